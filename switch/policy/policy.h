/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Which crypt a flake gets, and the ciphers that serve those crypts.
 *
 * The policy exists twice. The *saved* one is in the metadata, and has the jobs'
 * progress. The *published* one, with its pins, is what I/O follows. A change is
 * saved first and published second, so no commit can claim a mirror that has
 * missed a write.
 *
 * The published policy changes only under control while I/O is quiesced or has
 * not begun. So whoever holds control or any range lock sees it steady, and may
 * use the cipher of any region that it names. The part's own spinlock only lets
 * the status take a copy.
 */
#ifndef SBX_POLICY_H
#define SBX_POLICY_H

#include "../../crypts/flake.h"
#include "../../metadata/nugget.h"
#include "../table.h"

struct sbx_policy;
struct sbx_pins;

static inline bool sbx_side_takes_writes(const struct sbx_disk_policy *policy, unsigned int side)
{
	return policy->side_state[side] == SBX_SIDE_LIVE ||
	       policy->side_state[side] == SBX_SIDE_FILLING;
}

/* Of the side that is not read. */
static inline enum sbx_side_state sbx_mirror_state(const struct sbx_disk_policy *policy)
{
	return policy->side_state[!policy->read_side];
}

static inline bool sbx_has_live_mirror(const struct sbx_disk_policy *policy)
{
	return sbx_mirror_state(policy) == SBX_SIDE_LIVE;
}

/* Whether a job is on its way through the free places. */
static inline bool sbx_is_erasing(const struct sbx_disk_policy *policy)
{
	return policy->converge == SBX_CONVERGE_ERASING || sbx_rekey_is_erasing(policy);
}

/* A bit for each crypt that a write hint names. */
static inline u64 sbx_hinted_crypts(const struct sbx_disk_policy *policy)
{
	unsigned int i;
	u64 crypts = 0;

	for (i = 0; i < SBX_HINTS; i++)
		crypts |= BIT_ULL(policy->hint[i]);
	return crypts & ~BIT_ULL(0);
}

/* The life cycle. These may sleep, and no I/O may be in flight. */

/* NULL if there is no memory. */
struct sbx_policy *sbx_policy_create(const struct sbx_table *table);
/* NULL is allowed. */
void sbx_policy_destroy(struct sbx_policy *policy);
/* Under control: publishes the policy and pins that @meta holds. */
int sbx_policy_load(struct sbx_policy *policy, struct sbx_meta *meta);
/*
 * Under control: makes the ciphers that @meta needs, and logs a crypt that is
 * refused. One that the kernel lacks also goes in any @refusal. @keys must last until
 * the ciphers are dropped, even if this fails.
 */
int sbx_ciphers_load(struct sbx_policy *policy, struct sbx_meta *meta, const struct sbx_keys *keys,
		     struct sbx_refusal *refusal);
void sbx_ciphers_drop(struct sbx_policy *policy);

/* These two addresses last as long as @policy. Read through them as the top comment says. */
const struct sbx_disk_policy *sbx_policy_published(const struct sbx_policy *policy);
/* By the index of their region. */
struct sbx_cipher *const *sbx_policy_ciphers(const struct sbx_policy *policy);

/* For writes, under a range lock. Only the second sleeps. */

/* The crypt of each flake that is about to be written to one side. */
struct sbx_plan {
	u64 crypts;
	struct sbx_mask pinned;		/* by a pin */
	struct sbx_mask hinted;		/* by a write hint */
	u8 crypt[SBX_MAX_FLAKES];
};

#define SBX_NO_HINT SBX_HINTS

void sbx_plan(const struct sbx_policy *policy, const struct sbx_region *region, u64 nugget,
	      struct sbx_mask mask, unsigned int write_hint, struct sbx_plan *plan);
int sbx_encrypt_planned(const struct sbx_policy *policy, const struct sbx_region *region,
			const struct sbx_plan *plan, struct sbx_flakes *flakes);

/* Changing the policy. All are under control and may sleep. */

/* A copy, to edit. */
struct sbx_disk_policy sbx_policy_saved(const struct sbx_policy *policy);
/* Saves @next and, in the same commit, any @pins. Those must differ from the published ones. */
int sbx_policy_save(struct sbx_policy *policy, const struct sbx_disk_policy *next,
		    const struct sbx_pins *pins);
/*
 * With I/O quiesced: publishes the saved policy and any @pins. Gives the pins that
 * those replace, for the caller to free.
 */
struct sbx_pins *sbx_policy_publish(struct sbx_policy *policy, struct sbx_pins *pins);

/* Readies @crypt on the regions of @side, or logs why they cannot hold it. */
int sbx_allow_crypt(struct sbx_policy *policy, unsigned int side, unsigned int crypt);
/*
 * Gives each placed region a salt, and a cipher with its set of @crypts ready, and
 * adds them in the same commit as @patch. No I/O may reach them before this returns.
 */
int sbx_policy_add_regions(struct sbx_policy *policy, struct sbx_disk_region *disks,
			   const u64 *crypts, unsigned int count, const struct sbx_patch *patch);
/* Calls sbx_cipher_follow_keys() on each. */
int sbx_ciphers_follow_keys(struct sbx_policy *policy);
/* Drops the ciphers of regions that are gone. */
void sbx_ciphers_prune(struct sbx_policy *policy);

/* Pins. All but the last are under control, and only the first and last sleep. */

/*
 * The published pins, with flakes @first to @end - 1 pinned to @crypt, or unpinned
 * if that is 0. NULL if there is no memory.
 */
struct sbx_pins *sbx_pins_edit(const struct sbx_policy *policy, u64 first, u64 end,
			       unsigned int crypt);
bool sbx_pins_are_published(const struct sbx_policy *policy, const struct sbx_pins *pins);
/* A bit for each crypt that a pin names. */
u64 sbx_pinned_crypts(const struct sbx_policy *policy);
/* Finds the first pin that reaches @nugget or beyond, and its nuggets from there on. */
bool sbx_next_pinned(const struct sbx_policy *policy, u64 *nugget, u64 *end);
void sbx_pins_list(const struct sbx_policy *policy, char *result, unsigned int maxlen);
/* NULL is allowed. */
void sbx_pins_free(struct sbx_pins *pins);

struct sbx_policy_status {
	struct sbx_disk_policy published;
	unsigned int pins;
};

/* Once the policy is loaded. Needs no lock, and never sleeps. */
void sbx_policy_status(struct sbx_policy *policy, struct sbx_policy_status *status);

#endif
