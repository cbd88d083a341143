/* SPDX-License-Identifier: GPL-2.0 */
/* Why the module would not open a volume, and which command recovers. Each gives the exit code. */
#ifndef TOOLS_CORE_MAPPING_REFUSAL_H
#define TOOLS_CORE_MAPPING_REFUSAL_H

#include "core/mapping/table.h"

int refusal_explain(const struct target *target, const struct mapper_refusal *refusal);
/* No commit is bound to the target's counter. Its commit is the newest of another binding. */
int refusal_other_counter(const struct target *target);
/* The counter, at @value, is more than a step behind the target's commit. */
int refusal_counter_behind(const struct target *target, uint64_t value);

#endif
