/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which counter a volume must answer to. Whoever replaces an image also chooses the counter
 * that it names, so that must come from the user, the strongboxtab or the ledger.
 */
#ifndef TOOLS_CORE_TRUST_TRUST_H
#define TOOLS_CORE_TRUST_TRUST_H

#include "core/mapping/table.h"
#include "core/trust/copies.h"
#include "core/trust/retire.h"

/*
 * Sets the table's counter and commit, and refuses a binding that the machine has retired.
 * @name is the mapping's, or NULL. So may @standing be. Writes nothing.
 */
struct error *trust_choose_counter(struct table *table, const char *name,
				   struct standing *standing);
/* The same before a rebind to @spec, which takes a retired or unknown binding too. */
struct error *trust_choose_former(struct table *table, const char *spec, struct standing *standing);
/* Makes the note of a new binding live, or warns that the counter must be named. */
void trust_settle(struct retirement *retirement, struct note *note);
/* Warns if the volume's entry does not name its new counter. */
void trust_check_tab(const struct volume *volume, const struct sbx_counter_spec *counter);

/* Says that the drive is a copy, and of what. */
struct error *trust_refuse_copy(const struct table *table, const struct standing *standing);
struct error *trust_advise_making_live(struct error *err, const struct table *table);

/* Fails if the binding has a note that cannot be changed. */
struct error *trust_need_movable(const struct volume *volume, const uint8_t id[SBX_ID_SIZE]);
/* Notes that the table's drive, which the module has opened for writing, is the live one. */
void trust_remember(const struct table *table);
/* The same where the user has not asked for that. */
void trust_remember_opened(const struct table *table);

#endif
