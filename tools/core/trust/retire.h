/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Retiring bindings, so that no image of them opens. The note comes first, since that alone
 * makes this machine refuse them, and then the counter is released. A counter that is away
 * or in use stays due, until its volume closes or its place is wanted.
 */
#ifndef TOOLS_CORE_TRUST_RETIRE_H
#define TOOLS_CORE_TRUST_RETIRE_H

#include "core/trust/ledger.h"

struct retirement {
	struct ledger ledger;		/* the caller marks notes as doomed */
	struct home here;
	const struct volume *volume;	/* for its copy of the RPMB key, if it is unlocked */
	const struct counter_access *access;
	const uint8_t *chip;		/* the RPMB key, if the caller has it; or NULL */
};

/* @drive may be NULL, and so may @volume. All must outlive it. Call retire_end() afterwards. */
void retire_begin(struct retirement *retirement, const struct drive *drive,
		  const struct volume *volume, const struct counter_access *access);
void retire_end(struct retirement *retirement);

/* A note that cannot be saved is no reason to stop, so this only warns. */
void retire_set_state(struct note *note, enum note_state state);
/*
 * Makes the counter of the new binding that @note is for, and saves that as forming. If a
 * counter that is doomed or due has the place, that one is released first.
 */
struct error *retire_create(struct retirement *retirement, struct note *note,
			    struct counter *counter, uint64_t *value);
/* Undoes that. If the counter stays so does the note, for the next try to find. */
struct error *retire_abandon(const struct note *note, const struct counter *counter);
/* Only the first step, for the doomed notes. */
void retire_mark(struct retirement *retirement);
/* Both steps. It warns of a counter that stays. */
void retire_doomed(struct retirement *retirement);
/* Saves @note as live, and at home here. Others can no longer claim that drive, or its place. */
struct error *retire_others_for(struct retirement *retirement, struct note *note);

/* Once a volume has closed: releases its counter, if that is due. */
void retire_if_due(const struct sbx_counter_spec *place);
/* The user has released this place. */
void retire_note_release(const struct sbx_counter_spec *place);

#endif
