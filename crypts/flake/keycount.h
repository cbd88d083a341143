/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Keycounts that differ between copies of a virtual machine.
 *
 * Nothing here sleeps. All calls may run concurrently, but not from an interrupt.
 */
#ifndef SBX_KEYCOUNT_H
#define SBX_KEYCOUNT_H

#include <linux/siphash.h>
#include <linux/spinlock.h>

#include "../../dm-strongbox.h"

/* A digest of all that may have set this copy apart. It tells nothing of any volume's keys. */
struct sbx_history {
	spinlock_t lock;		/* protects the rest, and nests inside any other */
	siphash_key_t keys[2];
	u64 mask[2];			/* the last one */
	u64 tags;			/* the sum of those made since the last step */
};

/* One for all volumes, so that no reload, new region or wiped key forgets a difference. */
extern struct sbx_history sbx_module_history;

/* What one draw reads from the machine. */
struct sbx_sample {
	u64 random[2];			/* from the kernel's generator */
	u64 cpu_random;			/* 0 if the CPU has no generator */
	u32 cycles;
	u32 seconds;			/* of the wall clock, which a host may set on resuming */
};

/* Stirs random bytes into the keys. They count only once the kernel's generator is ready. */
void sbx_history_seed(struct sbx_history *history);
/* Takes a step whose input is all of @nonce, which may be public. */
void sbx_history_diverge(struct sbx_history *history, const u8 nonce[SBX_NONCE_SIZE]);
/* Adds the tags of the flakes in @mask, which differ if their plaintexts did. */
void sbx_history_add_tags(struct sbx_history *history, const struct sbx_disk_record *records,
			  struct sbx_mask mask);
void sbx_history_add_tag(struct sbx_history *history, const u8 tag[SBX_TAG_SIZE]);

/* Gives a keycount, or the nonce of a block: @size is at most SBX_NONCE_SIZE. */
void sbx_keycount_draw(struct sbx_history *history, u8 *keycount, unsigned int size);
/* The same from a given sample, for tests. */
void sbx_keycount_make(struct sbx_history *history, const struct sbx_sample *sample, u8 *keycount,
		       unsigned int size);

#endif
