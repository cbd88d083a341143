// SPDX-License-Identifier: GPL-2.0
/* Known answers for AES, and that extended requests give standard XTS. */

#include <linux/random.h>

#include "../../crypts/engine/xts.h"
#include "crypts-records.h"

static void check_ctr(struct kunit *test, const char *file)
{
	struct sbx_answers answers = sbx_answers_open(test, file);

	while (sbx_answers_next(&answers)) {
		u32 offset = sbx_answer_number(&answers, "offset");
		struct sbx_piece piece = { .key = sbx_answer(&answers, "iv", NULL) };
		struct sbx_engine engine = {};
		size_t key_len, len;
		const u8 *key = sbx_answer(&answers, "key", &key_len);
		int err;

		sbx_answer(&answers, "stream", &len);
		len = round_up(offset + len, 512);
		piece.data = sbx_test_alloc(test, len);
		KUNIT_ASSERT_EQ(test, sbx_engine_open(&engine, "ctr(aes)", false, key, key_len), 0);
		err = sbx_engine_crypt(&engine, sbx_test_alloc(test, engine.request_size), &piece,
				       1, len, AES_BLOCK_SIZE, true);
		sbx_engine_close(&engine);
		KUNIT_EXPECT_EQ(test, err, 0);
		sbx_answer_expect(&answers, "stream", piece.data + offset);
	}
}

static void ctr_answers(struct kunit *test)
{
	check_ctr(test, "aes128-ctr");
	check_ctr(test, "aes256-ctr");
}

static void run_xts(struct kunit *test, enum sbx_xts_mode mode, const u8 *key,
		    const struct sbx_piece *pieces, unsigned int count, size_t len, bool encrypt)
{
	struct sbx_instance sizes = {};
	struct sbx_xts xts = {};
	void *scratch;

	KUNIT_ASSERT_EQ(test, sbx_xts_open(&xts, mode, key, &sizes), 0);
	KUNIT_EXPECT_EQ(test, sbx_xts_is_extended(&xts), mode == SBX_XTS_EXTENDED);
	scratch = sbx_test_alloc(test, sizes.scratch_size + count * sizes.scratch_per_piece);
	KUNIT_EXPECT_EQ(test, sbx_xts_crypt(&xts, scratch, pieces, count, len, encrypt), 0);
	sbx_xts_close(&xts);
}

static void check_xts(struct kunit *test, enum sbx_xts_mode mode)
{
	struct sbx_answers answers = sbx_answers_open(test, "aes256-xts");

	while (sbx_answers_next(&answers)) {
		const u8 *key = sbx_answer(&answers, "key", NULL);
		struct sbx_piece piece = { .key = sbx_answer(&answers, "iv", NULL) };
		size_t len;

		piece.data = sbx_answer(&answers, "plaintext", &len);
		run_xts(test, mode, key, &piece, 1, len, true);
		sbx_answer_expect(&answers, "ciphertext", piece.data);
		run_xts(test, mode, key, &piece, 1, len, false);
		sbx_answer_expect(&answers, "plaintext", piece.data);
	}
}

static void standard_xts_answers(struct kunit *test)
{
	check_xts(test, SBX_XTS_STANDARD);
}

static void extended_xts_answers(struct kunit *test)
{
	check_xts(test, SBX_XTS_EXTENDED);
}

/* Pieces that are neighbours, that have gaps between them, and that cross pages. */
static void modes_read_each_other(struct kunit *test)
{
	const unsigned int count = 40, len = 512, size = 64 * len;
	struct sbx_piece *pieces = sbx_test_alloc(test, count * sizeof(*pieces));
	u8 *data = sbx_test_alloc(test, size), *plain = sbx_test_alloc(test, size);
	u8 key[SBX_XTS_KEY_SIZE];

	get_random_bytes(key, sizeof(key));
	get_random_bytes(plain, size);
	for (unsigned int i = 0; i < count; i++) {
		pieces[i].key = plain + i * SBX_ONE_TIME_KEY_SIZE;
		pieces[i].data = data + (i + i / 11) * len;
	}

	for (unsigned int extend = 0; extend < 2; extend++) {
		memcpy(data, plain, size);
		run_xts(test, extend ? SBX_XTS_EXTENDED : SBX_XTS_STANDARD, key, pieces, count, len,
			true);
		KUNIT_EXPECT_NE(test, memcmp(data, plain, len), 0);
		KUNIT_EXPECT_EQ(test, memcmp(data + 11 * len, plain + 11 * len, len), 0);
		run_xts(test, extend ? SBX_XTS_STANDARD : SBX_XTS_EXTENDED, key, pieces, count, len,
			false);
		KUNIT_EXPECT_EQ(test, memcmp(data, plain, size), 0);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(ctr_answers),
	KUNIT_CASE(standard_xts_answers),
	KUNIT_CASE(extended_xts_answers),
	KUNIT_CASE(modes_read_each_other),
	{}
};

static struct kunit_suite aes_suite = { .name = "crypts-aes", .test_cases = cases };

kunit_test_suite(aes_suite);
