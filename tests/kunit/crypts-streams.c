// SPDX-License-Identifier: GPL-2.0
/* Known answers for the keystream crypts, on every path that can compute them. */

#include <linux/random.h>

#include "../../crypts/cores/estream.h"
#include "../../crypts/table.h"
#include "../../crypts/vector/vector.h"
#include "../../crypts/wrappers/library.h"
#include "crypts-records.h"

enum cipher { CHACHA, SALSA, RABBIT, SOSEMANUK, HC128, HC256 };
enum route { PORTABLE, VECTOR, LIBRARY };

struct stream {
	const char *crypt;
	const char *file;
	enum cipher cipher;
	unsigned int rounds;
	bool iv_from_key;	/* as Documentation/crypts.md says: from byte 16, or else zero */
};

static const struct stream streams[] = {
	{ "chacha20", "chacha20", CHACHA, 20 },
	{ "chacha12", "chacha12", CHACHA, 12 },
	{ "chacha8", "chacha8", CHACHA, 8 },
	{ "salsa20", "salsa20-20", SALSA, 20 },
	{ "salsa12", "salsa20-12", SALSA, 12 },
	{ "salsa8", "salsa20-8", SALSA, 8 },
	{ "rabbit", "rabbit", RABBIT, .iv_from_key = true },
	{ "sosemanuk", "sosemanuk", SOSEMANUK },
	{ "hc128", "hc128", HC128, .iv_from_key = true },
	{ "hc256", "hc256", HC256 },
};

static void name_stream(const struct stream *stream, char *name)
{
	strscpy(name, stream->crypt, KUNIT_PARAM_DESC_SIZE);
}

KUNIT_ARRAY_PARAM(stream, streams, name_stream);

static void run_dance(struct kunit *test, const struct stream *stream, enum route path,
		      const u8 *key, const u8 *iv, u8 *data, unsigned int len)
{
	enum sbx_dance dance = stream->cipher == SALSA ? SBX_SALSA : SBX_CHACHA;
	struct chacha_state state;

	if (path == LIBRARY) {
		sbx_chacha_lib_init(&state, key);
		sbx_load_words(&state.x[14], iv, 2);
		sbx_chacha_lib_xor(&state, data, data, len, stream->rounds);
		return;
	}
	(dance == SBX_SALSA ? sbx_salsa_init : sbx_chacha_init)(state.x, key, iv);
	if (path == VECTOR)
		KUNIT_ASSERT_TRUE(test, sbx_vector_xor(dance, state.x, data, data, len,
						       stream->rounds));
	else if (dance == SBX_SALSA)
		sbx_salsa_xor(state.x, data, data, len, stream->rounds);
	else
		sbx_chacha_xor(state.x, data, data, len, stream->rounds);
}

static void run_stream(struct kunit *test, const struct stream *stream, enum route path,
		       const u8 *key, const u8 *iv, u8 *data, unsigned int len)
{
	/* The largest state. Nothing may depend on what it held before. */
	void *state = sbx_test_alloc(test, sizeof(struct sbx_hc256_state));

	memset(state, 0xa5, sizeof(struct sbx_hc256_state));
	if (stream->cipher == RABBIT)
		sbx_rabbit_xor(state, key, iv, data, data, len);
	else if (stream->cipher == SOSEMANUK)
		sbx_sosemanuk_xor(state, key, iv, data, data, len);
	else if (stream->cipher == HC128)
		sbx_hc128_xor(state, key, iv, data, data, len);
	else if (stream->cipher == HC256)
		sbx_hc256_xor(state, key, iv, data, data, len);
	else
		run_dance(test, stream, path, key, iv, data, len);
	kunit_kfree(test, state);
}

static void check_answers(struct kunit *test, const struct stream *stream, enum route path)
{
	struct sbx_answers answers = sbx_answers_open(test, stream->file);

	while (sbx_answers_next(&answers)) {
		u32 offset = sbx_answer_number(&answers, "offset");
		size_t key_len, len;
		u8 *key = sbx_answer(&answers, "key", &key_len);
		u8 *data;

		/* Sosemanuk's own padding: the crypt only ever has 32-byte keys. */
		if (stream->cipher == SOSEMANUK && key_len < 32)
			key[key_len] = 1;
		sbx_answer(&answers, "stream", &len);
		len = round_up(offset + len, 512);
		data = sbx_test_alloc(test, len);
		run_stream(test, stream, path, key, sbx_answer(&answers, "iv", NULL), data, len);
		sbx_answer_expect(&answers, "stream", data + offset);
		kunit_kfree(test, data);
	}
}

static void portable_answers(struct kunit *test)
{
	check_answers(test, test->param_value, PORTABLE);
}

static void vector_answers(struct kunit *test)
{
	if (!sbx_vector_unit())
		kunit_skip(test, "this CPU has neither AVX2 nor NEON");
	for (unsigned int i = 0; i < ARRAY_SIZE(streams); i++)
		if (streams[i].cipher == CHACHA || streams[i].cipher == SALSA)
			check_answers(test, &streams[i], VECTOR);
}

static void library_answers(struct kunit *test)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(streams); i++)
		if (streams[i].cipher == CHACHA && streams[i].rounds != 8)
			check_answers(test, &streams[i], LIBRARY);
}

/* Also with unaligned buffers apart from each other, and with nothing written around them. */
static void crypt_is_the_cipher(struct kunit *test)
{
	const struct stream *stream = test->param_value;
	const struct sbx_crypt *crypt = sbx_crypt_find(sbx_crypt_id(stream->crypt));
	const size_t margin = 67, size = 4096 + 2 * margin;
	u8 *src = sbx_test_alloc(test, size), *dst = sbx_test_alloc(test, size);
	u8 *expected = sbx_test_alloc(test, size);
	u8 key[SBX_ONE_TIME_KEY_SIZE], zeros[32] = {};
	void *scratch = sbx_test_alloc(test, crypt->scratch_size);

	for (unsigned int len = 512; len <= 4096; len *= 2) {
		get_random_bytes(key, sizeof(key));
		get_random_bytes(src, size);
		get_random_bytes(dst, size);
		memcpy(expected, dst, size);
		memcpy(expected + margin, src + 1, len);
		run_stream(test, stream, PORTABLE, key, stream->iv_from_key ? key + 16 : zeros,
			   expected + margin, len);

		crypt->xor(crypt, scratch, key, dst + margin, src + 1, len);
		KUNIT_EXPECT_EQ_MSG(test, memcmp(dst, expected, size), 0, "%u bytes", len);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(portable_answers, stream_gen_params),
	KUNIT_CASE(vector_answers),
	KUNIT_CASE(library_answers),
	KUNIT_CASE_PARAM(crypt_is_the_cipher, stream_gen_params),
	{}
};

static struct kunit_suite streams_suite = { .name = "crypts-streams", .test_cases = cases };

kunit_test_suite(streams_suite);
