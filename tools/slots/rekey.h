/* SPDX-License-Identifier: GPL-2.0 */
/* The key slots' half of a rekey. core/volume/keyslots.h describes the calls and their order. */
#ifndef TOOLS_SLOTS_REKEY_H
#define TOOLS_SLOTS_REKEY_H

#include "core/volume/volume.h"
#include "slots/tokens.h"

struct slots_rekey {
	struct volume *volume;
	slot_set kept, dropped;
	slot_set ahead;				/* the kept ones that hold @next */
	struct slot_secret secret[KEYSLOTS_MAX];
	bool has_next;
	struct keys next;
	uint8_t scratch[SBX_KEY_SIZE];
};

/* gather.c */
struct error *rekey_gather(struct volume *volume, const struct slots_rekey_request *request,
			   struct slots_rekey **rekey);
void rekey_free(struct slots_rekey *rekey);

struct error *rekey_prepare(struct slots_rekey *rekey, const struct keys **next);
struct error *rekey_finish(struct slots_rekey *rekey);
struct error *rekey_undo(struct slots_rekey *rekey);
struct error *rekey_settle(struct volume *volume);

#endif
