// SPDX-License-Identifier: GPL-2.0
/* Known answers for Freestyle, as receiver and as sender. */

#include <linux/random.h>

#include "../../crypts/cores/freestyle.h"
#include "../../crypts/table.h"
#include "../../crypts/wrappers/crypt.h"
#include "crypts-records.h"

#define INIT_BYTES	(2 * SBX_FREESTYLE_INIT_HASHES)
#define HASH_BYTES	(INIT_BYTES + 2 * 4096 / SBX_DANCE_BLOCK)

/* Replays a record's choices. */
struct loaded_dice {
	struct sbx_freestyle_dice dice;
	const struct sbx_answers *answers;
	const u8 *init_rounds, *block_rounds;
	const struct sbx_freestyle_config *config;
	unsigned int rolls;
};

static u32 loaded_roll(struct sbx_freestyle_dice *dice, u32 sides)
{
	struct loaded_dice *loaded = container_of(dice, struct loaded_dice, dice);
	const struct sbx_freestyle_limits *limits = &loaded->config->limits;
	struct kunit *test = loaded->answers->test;
	unsigned int roll = loaded->rolls++;

	if (!roll--) {
		KUNIT_EXPECT_EQ(test, sides, 1U << loaded->config->pepper_bits);
		return sbx_answer_number(loaded->answers, "pepper");
	}
	if (roll < SBX_FREESTYLE_INIT_HASHES) {
		KUNIT_EXPECT_EQ(test, sides, 36 - 12 + 1);
		return loaded->init_rounds[roll] - 12;
	}
	KUNIT_EXPECT_EQ(test, limits->min + (sides - 1) * limits->interval, limits->max);
	return (loaded->block_rounds[roll - SBX_FREESTYLE_INIT_HASHES] - limits->min) /
	       limits->interval;
}

static struct sbx_freestyle_state *state_for(const struct sbx_answers *answers)
{
	struct sbx_freestyle_state *state = sbx_test_alloc(answers->test, sizeof(*state));
	struct sbx_freestyle_config config = {
		.limits.min = sbx_answer_number(answers, "min_rounds"),
		.limits.max = sbx_answer_number(answers, "max_rounds"),
		.limits.interval = sbx_answer_number(answers, "hash_interval"),
		.pepper_bits = sbx_answer_number(answers, "pepper_bits"),
	};
	unsigned int level = 0;

	while (memcmp(&config, &sbx_freestyle_configs[level], sizeof(config)))
		KUNIT_ASSERT_LT(answers->test, ++level, SBX_FREESTYLE_LEVELS);
	sbx_freestyle_init(state, level, sbx_answer(answers, "key", NULL),
			   sbx_answer(answers, "nonce", NULL));
	return state;
}

static u8 *hashes_of(const struct sbx_answers *answers)
{
	u8 *hashes = sbx_answer(answers, "init_hashes", NULL);

	memcpy(hashes + INIT_BYTES, sbx_answer(answers, "block_hashes", NULL),
	       HASH_BYTES - INIT_BYTES);
	return hashes;
}

/* A short last block is the start of a whole one. */
static bool decrypt_answer(const struct sbx_answers *answers, const u8 *hashes, u8 **data)
{
	size_t len;

	*data = sbx_answer(answers, "ciphertext", &len);
	return sbx_freestyle_decrypt(state_for(answers), *data, round_up(len, SBX_DANCE_BLOCK),
				     hashes);
}

static void receiver_answers(struct kunit *test)
{
	struct sbx_answers answers = sbx_answers_open(test, "freestyle");
	u8 *data;

	while (sbx_answers_next(&answers)) {
		KUNIT_EXPECT_TRUE(test, decrypt_answer(&answers, hashes_of(&answers), &data));
		sbx_answer_expect(&answers, "plaintext", data);
	}
}

static void sender_answers(struct kunit *test)
{
	struct sbx_answers answers = sbx_answers_open(test, "freestyle");

	while (sbx_answers_next(&answers)) {
		struct sbx_freestyle_state *state = state_for(&answers);
		struct loaded_dice loaded = {
			.dice.roll = loaded_roll,
			.answers = &answers,
			.init_rounds = sbx_answer(&answers, "init_rounds", NULL),
			.block_rounds = sbx_answer(&answers, "block_rounds", NULL),
			.config = state->config,
		};
		u8 *hashes = sbx_test_alloc(test, HASH_BYTES);
		size_t len;
		u8 *data = sbx_answer(&answers, "plaintext", &len);

		sbx_freestyle_encrypt(state, &loaded.dice, data, round_up(len, SBX_DANCE_BLOCK),
				      hashes);
		sbx_answer_expect(&answers, "init_hashes", hashes);
		sbx_answer_expect(&answers, "block_hashes", hashes + INIT_BYTES);
		sbx_answer_expect(&answers, "ciphertext", data);
	}
}

static void wrong_hashes_fail(struct kunit *test)
{
	static const unsigned int places[] = { 0, INIT_BYTES - 1, INIT_BYTES };
	struct sbx_answers answers = sbx_answers_open(test, "freestyle");
	u8 *data;

	KUNIT_ASSERT_TRUE(test, sbx_answers_next(&answers));
	for (unsigned int i = 0; i < ARRAY_SIZE(places); i++) {
		u8 *hashes = hashes_of(&answers);

		hashes[places[i]] ^= 0x40;
		KUNIT_EXPECT_FALSE(test, decrypt_answer(&answers, hashes, &data));
	}
}

static u32 highest_roll(struct sbx_freestyle_dice *dice, u32 sides)
{
	return sides - 1;
}

/* Each crypt reads its own level's messages, even with the last pepper and the longest walks. */
static void freestyle_crypt_is_the_cipher(struct kunit *test)
{
	static const char *const names[SBX_FREESTYLE_LEVELS] = {
		"freestyle-min", "freestyle-fast", "freestyle-balanced", "freestyle-strong",
	};
	struct sbx_freestyle_state *state = sbx_test_alloc(test, sizeof(*state));
	u8 key[SBX_ONE_TIME_KEY_SIZE], nonce[SBX_FREESTYLE_NONCE] = {};
	struct sbx_freestyle_dice dice = { highest_roll };
	u8 *first = sbx_test_alloc(test, 512);
	struct sbx_piece piece = {
		.key = key,
		.data = sbx_test_alloc(test, 512),
		.expansion = sbx_test_alloc(test, HASH_BYTES),
	};

	get_random_bytes(key, sizeof(key));
	for (unsigned int level = 0; level < SBX_FREESTYLE_LEVELS; level++) {
		const struct sbx_crypt *crypt = sbx_crypt_find(sbx_crypt_id(names[level]));
		struct sbx_instance instance;

		KUNIT_ASSERT_EQ(test, sbx_instance_open(&instance, crypt, 9, NULL), 0);
		sbx_freestyle_init(state, level, key, nonce);
		sbx_freestyle_encrypt(state, &dice, piece.data, 512, piece.expansion);
		KUNIT_EXPECT_EQ(test, crypt->decrypt(&instance, state, &piece, 1), 0);
		KUNIT_EXPECT_NULL(test, memchr_inv(piece.data, 0, 512));

		/* Ciphertext randomization: the same key and plaintext never encrypt alike. */
		for (unsigned int i = 0; i < 2; i++) {
			KUNIT_EXPECT_EQ(test, crypt->encrypt(&instance, state, &piece, 1), 0);
			KUNIT_EXPECT_NE(test, memcmp(first, piece.data, 512), 0);
			memcpy(first, piece.data, 512);
			memset(piece.data, 0, 512);
		}
		sbx_instance_close(&instance);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(receiver_answers),
	KUNIT_CASE(sender_answers),
	KUNIT_CASE(wrong_hashes_fail),
	KUNIT_CASE(freestyle_crypt_is_the_cipher),
	{}
};

static struct kunit_suite freestyle_suite = { .name = "crypts-freestyle", .test_cases = cases };

kunit_test_suite(freestyle_suite);
