/* SPDX-License-Identifier: GPL-2.0 */
/* Asking a volume's counter which commit is current, with no module. Nothing here writes. */
#ifndef TOOLS_RESCUE_CURRENT_H
#define TOOLS_RESCUE_CURRENT_H

#include "core/mapping/table.h"

/*
 * After trust_choose_counter(). Chooses the commit that the module would open, and refuses what
 * it would refuse. @counter gets its keys, and goes to secret_free() even on failure.
 */
struct error *current_commit(struct table *table, struct counter **counter, uint64_t *value);

#endif
