// SPDX-License-Identifier: GPL-2.0
/* Known answers from the master key to the flake and to a block's MAC, and for tags. */

#include <linux/prandom.h>

#include "../../crypts/block-mac.h"
#include "../../crypts/flake.h"
#include "../../crypts/flake/secret.h"
#include "crypts-records.h"

static void tag_answers(struct kunit *test)
{
	struct sbx_answers answers = sbx_answers_open(test, "poly1305");

	while (sbx_answers_next(&answers)) {
		const struct sbx_secret *secret = (void *)sbx_answer(&answers, "key", NULL);
		u8 tag[SBX_TAG_SIZE];
		size_t len;
		const u8 *message = sbx_answer(&answers, "plaintext", &len);

		sbx_secret_tag(secret, message, len, NULL, 0, tag);
		sbx_answer_expect(&answers, "tag", tag);
		/* Expansion bytes follow the ciphertext with no padding. */
		sbx_secret_tag(secret, message, len / 2, message + len / 2, len - len / 2, tag);
		sbx_answer_expect(&answers, "tag", tag);
		for (size_t cut = 0; cut <= min_t(size_t, len, 40); cut++) {
			sbx_poly1305(secret->tag_key, message, cut, message + cut, len - cut, tag);
			sbx_answer_expect(&answers, "tag", tag);
		}
	}
}

/* Runs of ones take the limbs to their limits. */
static void own_poly1305_agrees_with_the_kernels(struct kunit *test)
{
	struct sbx_secret secret;
	u8 message[100], ours[SBX_TAG_SIZE], theirs[SBX_TAG_SIZE];
	struct rnd_state random;

	if (!__is_defined(SBX_HAVE_POLY1305_LIBRARY))
		kunit_skip(test, "this kernel exports no Poly1305");
	prandom_seed_state(&random, 1);
	for (unsigned int i = 0; i < 4096; i++) {
		unsigned int len = i % (sizeof(message) + 1);

		prandom_bytes_state(&random, &secret, sizeof(secret));
		prandom_bytes_state(&random, message, sizeof(message));
		if (i & 1)
			memset(message, 0xff, prandom_u32_state(&random) % sizeof(message));
		if (i & 2)
			memset(&secret, 0xff, sizeof(secret) / (i & 4 ? 2 : 4));
		sbx_poly1305(secret.tag_key, message, len, NULL, 0, ours);
		sbx_secret_tag(&secret, message, len, NULL, 0, theirs);
		KUNIT_ASSERT_EQ_MSG(test, memcmp(ours, theirs, sizeof(ours)), 0, "case %u", i);
	}
}

static struct sbx_keys *keys_with_parity(const struct sbx_answers *answers, unsigned int parity)
{
	struct sbx_keys *keys = sbx_keys_create(sbx_answer(answers, "key", NULL),
						sbx_answer(answers, "salt", NULL), parity);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(answers->test, keys);
	return keys;
}

static struct sbx_keys *keys_of(const struct sbx_answers *answers)
{
	return keys_with_parity(answers, 0);
}

static void mac_answers(struct kunit *test)
{
	struct sbx_answers answers = sbx_answers_open(test, "flake");

	while (sbx_answers_next(&answers)) {
		struct sbx_keys *keys = keys_of(&answers);
		u8 mac[SBX_HASH_SIZE];
		size_t len;
		const u8 *data = sbx_answer(&answers, "plaintext", &len);

		KUNIT_EXPECT_EQ(test, sbx_keys_mac(keys, SBX_MAC_COMMIT, data, len, mac), 0);
		sbx_answer_expect(&answers, "commit_mac", mac);
		KUNIT_EXPECT_EQ(test, sbx_keys_verify(keys, SBX_MAC_COMMIT, data, len, mac), 0);
		KUNIT_EXPECT_EQ(test, sbx_keys_verify(keys, SBX_MAC_SUPER, data, len, mac),
				-EBADMSG);
		mac[SBX_HASH_SIZE - 1] ^= 1;
		KUNIT_EXPECT_EQ(test, sbx_keys_verify(keys, SBX_MAC_COMMIT, data, len, mac),
				-EBADMSG);
		sbx_keys_destroy(keys);
	}
}

static void block_answers(struct kunit *test)
{
	struct sbx_answers answers = sbx_answers_open(test, "block");

	while (sbx_answers_next(&answers)) {
		u64 address = get_unaligned_be64(sbx_answer(&answers, "address", NULL));
		u8 *block = sbx_answer(&answers, "plaintext", NULL);
		u8 *mac = sbx_answer(&answers, "mac", NULL);
		struct sbx_keys *keys = keys_with_parity(&answers, sbx_mac_parity(mac));

		KUNIT_EXPECT_TRUE(test, sbx_keys_check_block(keys, block, address, mac));
		for (unsigned int bit = 0; bit < 64; bit++)
			KUNIT_EXPECT_FALSE(test, sbx_keys_check_block(keys, block,
								      address ^ BIT_ULL(bit), mac));
		for (unsigned int at = 0; at < SBX_HASH_SIZE + SBX_BLOCK_SIZE; at++) {
			u8 *byte = at < SBX_HASH_SIZE ? &mac[at] : &block[at - SBX_HASH_SIZE];

			*byte ^= BIT(at % 8);
			KUNIT_EXPECT_FALSE(test, sbx_keys_check_block(keys, block, address, mac));
			*byte ^= BIT(at % 8);
		}
		sbx_keys_destroy(keys);
	}
}

static void every_byte_of_a_nonce_is_fresh(struct kunit *test)
{
	u8 *block = sbx_test_alloc(test, SBX_BLOCK_SIZE);
	struct sbx_block_key *key = sbx_block_key_create(block);
	u8 first[SBX_HASH_SIZE] = {}, differences[SBX_NONCE_SIZE] = {};

	KUNIT_ASSERT_NOT_NULL(test, key);
	sbx_block_mac_make(key, 0, block, 1, first);
	for (unsigned int i = 0; i < 16; i++) {
		u8 mac[SBX_HASH_SIZE] = {};

		sbx_block_mac_make(key, i % 2, block, 1, mac);
		KUNIT_EXPECT_EQ(test, sbx_mac_parity(mac), i % 2);
		KUNIT_EXPECT_TRUE(test, sbx_block_mac_holds(key, block, 1, mac));
		for (unsigned int at = 0; at < SBX_NONCE_SIZE; at++)
			differences[at] |= mac[at] ^ first[at];
	}
	KUNIT_EXPECT_NULL(test, memchr(differences, 0, sizeof(differences)));
	kfree_sensitive(key);
}

static void check_flake(const struct sbx_answers *answers, struct sbx_cipher *cipher)
{
	struct kunit *test = answers->test;
	struct sbx_buffer *buffer = sbx_test_alloc(test, sizeof(*buffer));
	u32 flake = sbx_answer_number(answers, "flake"), id = sbx_answer_number(answers, "crypt");
	struct sbx_disk_record *record = &buffer->records[flake];
	u8 *data = sbx_test_alloc(test, PAGE_SIZE);
	struct sbx_mask bad = SBX_NO_FLAKES;
	struct sbx_flakes flakes = {
		.nugget = (u64)sbx_answer_number(answers, "nugget_high") << 32 |
			  sbx_answer_number(answers, "nugget_low"),
		.mask = sbx_mask_range(flake, 1),
		.buffer = buffer,
	};

	buffer->first = flake;
	buffer->count = 1;
	buffer->flake_shift = 9;
	buffer->pages[buffer->nr_pages++] = virt_to_page(data);
	memcpy(data, sbx_answer(answers, "ciphertext", NULL), 512);
	memcpy(record->tag, sbx_answer(answers, "tag", NULL), SBX_TAG_SIZE);
	memcpy(record->keycount, sbx_answer(answers, "keycount", NULL), SBX_KEYCOUNT_SIZE);
	record->info = cpu_to_le16(id | SBX_RECORD_HINTED);

	KUNIT_EXPECT_EQ(test, sbx_cipher_enable(cipher, id), 0);
	KUNIT_EXPECT_EQ(test, sbx_flakes_decrypt(cipher, &flakes, &bad), 0);
	KUNIT_EXPECT_FALSE(test, sbx_mask_any(bad));
	sbx_answer_expect(answers, "plaintext", data);
}

static void flake_answers(struct kunit *test)
{
	struct sbx_answers answers = sbx_answers_open(test, "flake");

	while (sbx_answers_next(&answers)) {
		const u8 *salt = sbx_answer(&answers, "region_salt", NULL);
		struct sbx_keys *keys = keys_of(&answers);
		struct sbx_cipher *cipher = sbx_cipher_create(keys, salt, 9);

		KUNIT_ASSERT_NOT_ERR_OR_NULL(test, cipher);
		check_flake(&answers, cipher);
		sbx_cipher_destroy(cipher);
		sbx_keys_destroy(keys);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(tag_answers),
	KUNIT_CASE(own_poly1305_agrees_with_the_kernels),
	KUNIT_CASE(mac_answers),
	KUNIT_CASE(block_answers),
	KUNIT_CASE(every_byte_of_a_nonce_is_fresh),
	KUNIT_CASE(flake_answers),
	{}
};

static struct kunit_suite keys_suite = { .name = "crypts-keys", .test_cases = cases };

kunit_test_suite(keys_suite);
