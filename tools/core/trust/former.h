/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a drive held before an erase or a format, and which counters go with it.
 *
 * The drive's bytes alone doom no counter, since a backup or a forgery names that of a live
 * volume. The ledger must know the drive, or the strongboxtab must name it by its path. Else
 * a counter that something trusted names is only *claimed*, until there is proof.
 */
#ifndef TOOLS_CORE_TRUST_FORMER_H
#define TOOLS_CORE_TRUST_FORMER_H

#include "core/trust/copies.h"
#include "core/trust/retire.h"
#include "core/unlock.h"

struct former {
	struct retirement retirement;
	const struct drive *drive;
	struct volume volume;
	bool is_shown;			/* the drive has a volume with a commit, ... */
	struct sbx_disk_commit commit;	/* ... and this is its newest */
	struct standing standing;
	struct counter *chip;		/* holds what retirement.chip points to */

	struct sbx_counter_spec given;	/* by the user; or zeroed */
	bool is_listed;			/* an entry names the drive and a counter */
	struct sbx_counter_spec listed;
	bool by_path, by_uuid, by_label;

	struct note *own;		/* the latest of the doomed notes, or NULL */
	struct note *claimed;		/* or NULL */
	bool is_proven;
};

/* @given may be NULL. Writes nothing. Call former_close() afterwards. */
void former_find(struct former *former, const struct drive *drive,
		 const struct sbx_counter_spec *given, const struct counter_access *access);
/* Reads the ledger again, since it may have changed during a question. */
void former_refresh(struct former *former);
void former_close(struct former *former);

/* The counter whose place a new volume should take over, or NULL. */
const struct sbx_counter_spec *former_counter(const struct former *former);
/* Whether only its own copy has the key of the RPMB that its counter is in. */
bool former_keeps_chip_key(const struct former *former);
/* Tries to unlock it. The claim is proven if the counter then vouches for the drive's state. */
struct error *former_unlock(struct former *former, const struct key_source *key);
/* Takes the claim for proven, on the user's word. */
void former_believe(struct former *former);
/* Retires what is doomed, and says why a counter that the drive names stays. */
void former_retire(struct former *former);

#endif
