// SPDX-License-Identifier: GPL-2.0
/* Keycounts of two copies of one machine, whose kernels give the same random bytes. */

#include <kunit/test.h>

#include "../../crypts/flake/keycount.h"

#define DRAWS	64
#define FLAKES	3

struct copy {
	struct sbx_history history;
	struct sbx_sample sample;
	struct sbx_disk_record records[FLAKES];
	u8 keycount[SBX_KEYCOUNT_SIZE];
};

static void resume_copy(struct copy *copy)
{
	memset(copy, 0, sizeof(*copy));
	spin_lock_init(&copy->history.lock);
}

static void draw_in_copy(struct copy *copy)
{
	sbx_keycount_make(&copy->history, &copy->sample, copy->keycount, sizeof(copy->keycount));
}

static bool copies_agree(const struct copy *a, const struct copy *b)
{
	return !memcmp(a->keycount, b->keycount, SBX_KEYCOUNT_SIZE);
}

/* Of the next draws, with nothing but their histories to tell the copies apart. */
static unsigned int count_repeats(struct copy *a, struct copy *b)
{
	unsigned int count = 0;

	b->sample = a->sample;
	for (unsigned int i = 0; i < DRAWS; i++) {
		draw_in_copy(a);
		draw_in_copy(b);
		count += copies_agree(a, b);
	}
	return count;
}

/* The inputs are those of SipHash's own test vector for 32 bytes. */
static void masks_the_random_bytes_with_two_hashes(struct kunit *test)
{
	u64 expected[2] = { 0x7127512f72f27cceULL };
	struct copy copy;

	resume_copy(&copy);
	copy.history.keys[0] = (siphash_key_t){ { 0x0706050403020100ULL, 0x0f0e0d0c0b0a0908ULL } };
	copy.history.mask[0] = 0x0706050403020100ULL;
	copy.history.mask[1] = 0x0f0e0d0c0b0a0908ULL;
	copy.sample = (struct sbx_sample){ { 0x1122334455667788ULL, 0x99aabbccddeeff00ULL },
					   0x1f1e1d1c1b1a1918ULL, 0x13121110, 0x17161514 };
	expected[1] = siphash_4u64(copy.history.mask[0], copy.history.mask[1],
				   0x1716151413121110ULL, copy.sample.cpu_random,
				   &copy.history.keys[1]);
	draw_in_copy(&copy);
	KUNIT_EXPECT_EQ(test, memcmp(copy.history.mask, expected, sizeof(expected)), 0);
	expected[0] ^= copy.sample.random[0];
	expected[1] ^= copy.sample.random[1];
	KUNIT_EXPECT_EQ(test, memcmp(copy.keycount, expected, SBX_KEYCOUNT_SIZE), 0);
}

static void copies_that_differ_in_nothing_agree(struct kunit *test)
{
	struct copy a, b;

	resume_copy(&a);
	resume_copy(&b);
	KUNIT_EXPECT_EQ(test, count_repeats(&a, &b), DRAWS);
}

static void any_bit_of_a_sample_parts_copies_for_good(struct kunit *test)
{
	for (unsigned int bit = 8 * offsetof(struct sbx_sample, cpu_random);
	     bit < 8 * sizeof(struct sbx_sample); bit++) {
		struct copy a, b;

		resume_copy(&a);
		resume_copy(&b);
		((u8 *)&b.sample)[bit / 8] ^= BIT(bit % 8);
		draw_in_copy(&a);
		draw_in_copy(&b);
		KUNIT_EXPECT_FALSE_MSG(test, copies_agree(&a, &b), "bit %u", bit);
		KUNIT_EXPECT_EQ_MSG(test, count_repeats(&a, &b), 0, "bit %u", bit);
	}
}

static void any_tag_parts_copies_for_good(struct kunit *test)
{
	struct sbx_mask all = sbx_mask_range(0, FLAKES);

	for (unsigned int flake = 0; flake < FLAKES; flake++) {
		struct copy a, b;

		resume_copy(&a);
		resume_copy(&b);
		b.records[flake].tag[0] = 1;
		sbx_history_add_tags(&a.history, a.records, all);
		sbx_history_add_tags(&b.history, b.records, all);
		/* Another write ends before the next draw. */
		sbx_history_add_tags(&a.history, a.records, all);
		sbx_history_add_tags(&b.history, a.records, all);
		KUNIT_EXPECT_EQ_MSG(test, count_repeats(&a, &b), 0, "flake %u", flake);
	}
}

static void a_seed_parts_copies(struct kunit *test)
{
	struct copy a, b;

	resume_copy(&a);
	resume_copy(&b);
	sbx_history_seed(&b.history);
	KUNIT_EXPECT_EQ(test, count_repeats(&a, &b), 0);
}

static void any_bit_of_a_nonce_parts_copies_for_good(struct kunit *test)
{
	for (unsigned int bit = 0; bit < 8 * SBX_NONCE_SIZE; bit++) {
		u8 nonce[SBX_NONCE_SIZE] = {};
		struct copy a, b;

		resume_copy(&a);
		resume_copy(&b);
		sbx_history_diverge(&a.history, nonce);
		nonce[bit / 8] ^= BIT(bit % 8);
		sbx_history_diverge(&b.history, nonce);
		KUNIT_EXPECT_EQ(test, count_repeats(&a, &b), 0);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(masks_the_random_bytes_with_two_hashes),
	KUNIT_CASE(copies_that_differ_in_nothing_agree),
	KUNIT_CASE(any_bit_of_a_sample_parts_copies_for_good),
	KUNIT_CASE(any_tag_parts_copies_for_good),
	KUNIT_CASE(a_seed_parts_copies),
	KUNIT_CASE(any_bit_of_a_nonce_parts_copies_for_good),
	{}
};

static struct kunit_suite keycount_suite = {
	.name = "crypts-keycount",
	.test_cases = cases,
};

kunit_test_suite(keycount_suite);
