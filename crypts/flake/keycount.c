// SPDX-License-Identifier: GPL-2.0
/*
 * Drawing keycounts.
 *
 * Copies of a virtual machine that resume from one snapshot get the same bytes
 * from the kernel's generator until it reseeds, for up to a minute. So each draw
 * also takes one step of a cascade. SipHash under two keys is its keyed function:
 *
 *	mask = SipHash(keys, last mask || clocks || CPU's random word ^ recent tags)
 *	keycount = the kernel's random bytes ^ mask
 *
 * The mask does not depend on those bytes, so the keycount is as uniform as
 * they are. Where they repeat, the keys still hide the inputs. One input
 * that differs changes this mask, and with it every later one.
 */

#include <crypto/algapi.h>
#include <linux/random.h>
#include <linux/timekeeping.h>
#include <linux/timex.h>

#include "keycount.h"

static_assert(sizeof_field(struct sbx_sample, random) >= SBX_NONCE_SIZE);

struct sbx_history sbx_module_history = { .lock = __SPIN_LOCK_UNLOCKED(sbx_module_history.lock) };

void sbx_history_seed(struct sbx_history *history)
{
	u8 seed[sizeof(history->keys)];

	get_random_bytes(seed, sizeof(seed));
	spin_lock(&history->lock);
	crypto_xor((u8 *)history->keys, seed, sizeof(seed));
	spin_unlock(&history->lock);
	memzero_explicit(seed, sizeof(seed));
}

static void add_to_history(struct sbx_history *history, u64 tags)
{
	spin_lock(&history->lock);
	history->tags += tags;
	spin_unlock(&history->lock);
}

void sbx_history_add_tags(struct sbx_history *history, const struct sbx_disk_record *records,
			  struct sbx_mask mask)
{
	u64 sum = 0;

	/* Each tag has a key of its own, so their differences cancel only by chance. */
	for (unsigned int flake = 0; sbx_mask_seek(mask, &flake); flake++)
		sum += get_unaligned_le64(records[flake].tag);
	add_to_history(history, sum);
}

void sbx_history_add_tag(struct sbx_history *history, const u8 tag[SBX_TAG_SIZE])
{
	add_to_history(history, get_unaligned_le64(tag));
}

static void take_step(struct sbx_history *history, u64 first, u64 second, u64 mask[2])
{
	lockdep_assert_held(&history->lock);
	for (unsigned int i = 0; i < ARRAY_SIZE(history->mask); i++)
		mask[i] = siphash_4u64(history->mask[0], history->mask[1], first, second,
				       &history->keys[i]);
	memcpy(history->mask, mask, sizeof(history->mask));
}

void sbx_history_diverge(struct sbx_history *history, const u8 nonce[SBX_NONCE_SIZE])
{
	u64 mask[2];

	spin_lock(&history->lock);
	take_step(history, get_unaligned_le64(nonce), get_unaligned_le64(nonce + 8), mask);
	spin_unlock(&history->lock);
}

void sbx_keycount_make(struct sbx_history *history, const struct sbx_sample *sample, u8 *keycount,
		       unsigned int size)
{
	u64 clocks = (u64)sample->seconds << 32 | sample->cycles, mask[2];

	spin_lock(&history->lock);
	take_step(history, clocks, sample->cpu_random ^ history->tags, mask);
	history->tags = 0;
	spin_unlock(&history->lock);

	for (unsigned int i = 0; i < ARRAY_SIZE(mask); i++)
		mask[i] ^= sample->random[i];
	memcpy(keycount, mask, size);
}

/* RDRAND or RNDR. Their seed instructions are far slower, and may call the firmware. */
static u64 read_cpu_random(void)
{
	u64 sum = 0;

	/* User-Mode Linux asks its host, through a function that modules cannot reach. */
	if (IS_ENABLED(CONFIG_UML))
		return 0;
	for (unsigned int shift = 0; shift < 64; shift += BITS_PER_LONG) {
		unsigned long word;

		if (arch_get_random_longs(&word, 1))
			sum |= (u64)word << shift;
	}
	return sum;
}

void sbx_keycount_draw(struct sbx_history *history, u8 *keycount, unsigned int size)
{
	struct sbx_sample sample = {
		/* As good as get_random_bytes(), and batched. */
		.random = { get_random_u64(), get_random_u64() },
		.cpu_random = read_cpu_random(),
		.cycles = random_get_entropy(),
		.seconds = ktime_get_real_seconds(),
	};

	sbx_keycount_make(history, &sample, keycount, size);
	memzero_explicit(&sample, sizeof(sample));
}
