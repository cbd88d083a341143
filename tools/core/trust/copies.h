/* SPDX-License-Identifier: GPL-2.0 */
/* Whether a drive is a volume's live one, which alone may move the counter, or a copy. */
#ifndef TOOLS_CORE_TRUST_COPIES_H
#define TOOLS_CORE_TRUST_COPIES_H

#include "core/trust/ledger.h"

struct standing {
	bool is_copy;
	bool origin_is_open;		/* for writing */
	char origin[PATH_MAX];		/* the live drive, as last seen; or empty */
};

/*
 * Judges the drive at @here for one binding of its volume. @note is that binding's. Unless it
 * is live, only what is attached now can show that the drive is a copy.
 */
void copies_judge(const struct volume *volume, const struct home *here, const struct note *note,
		  struct standing *standing);
/* Whether an open volume writes to this counter, and if so from which drive. */
bool copies_find_writer(const struct sbx_counter_spec *place, struct home *home);

#endif
