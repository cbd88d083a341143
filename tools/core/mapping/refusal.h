/* SPDX-License-Identifier: GPL-2.0 */
/* Why the module would not open a volume, and which command recovers. Each gives an error. */
#ifndef TOOLS_CORE_MAPPING_REFUSAL_H
#define TOOLS_CORE_MAPPING_REFUSAL_H

#include "core/mapping/table.h"

/* Call it while the device @name still has the table: it asks the module for the cause. */
struct error *refusal_explain(const struct table *table, const char *name,
			      const struct devmapper_refusal *refusal);
/* No commit is bound to the table's counter. Its commit is the newest of another binding. */
struct error *refusal_other_counter(const struct table *table);
/* The counter, at @value, is more than a step behind the volume's @version. */
struct error *refusal_counter_behind(const struct table *table, uint64_t version, uint64_t value);
struct error *refusal_no_module(void);
/* Adds to @err the command that makes the state on the drive the current one. */
struct error *refusal_advise_rollback(struct error *err, const struct table *table);
/* That, and the command that copies the state out. */
struct error *refusal_advise_ways_back(struct error *err, const struct table *table);
/* For a volume that is open as @name, ahead of advice that needs its drive. */
struct error *refusal_advise_closing(struct error *err, const char *name);
struct error *refusal_advise_reading(struct error *err, const struct table *table);
/* Also advises reading. @former is the volume's counter so far, or NULL if recover knows that. */
struct error *refusal_advise_rebind(struct error *err, const struct table *table, const char *spec,
				    const char *former);

#endif
