// SPDX-License-Identifier: GPL-2.0
/* Known answers for AEGIS-256X2 and NH, on every path that can compute them. */

#include <linux/random.h>

#include "../../crypts/vector/aegis.h"
#include "../../crypts/vector/unit.h"
#include "../../crypts/vector/vector.h"
#include "crypts-records.h"

struct message {
	const u8 *key;
	const u8 *associated;	/* at most one block */
	size_t associated_len, len;
	struct sbx_aead_job job;
};

/* Flakes have no associated data and no part blocks, so this pads, and stirs the former in. */
static void run_message_steps(enum sbx_aes_unit unit, const struct message *message,
			      const struct sbx_aead_job *jobs)
{
	unsigned int width = sbx_aes_unit_width(unit), i;
	struct sbx_aegis aegis[SBX_AEAD_BATCH];

	for (i = 0; i < width; i++)
		sbx_aegis_begin(&aegis[i], message->key, jobs[i].nonce);
	sbx_aegis_stir_on(unit, aegis);
	for (i = 0; message->associated_len && i < width; i++) {
		memcpy(aegis[i].input[0], message->associated, SBX_AEGIS_RATE);
		memset(aegis[i].context, 0, sizeof(aegis[i].context));
		aegis[i].updates = 1;
	}
	if (message->associated_len)
		sbx_aegis_stir_on(unit, aegis);
	if (message->len)
		sbx_aegis_crypt_on(unit, aegis, jobs, round_up(message->len, 64));
	for (i = 0; i < width; i++)
		sbx_aegis_end(&aegis[i], message->associated_len, message->len);
	sbx_aegis_stir_on(unit, aegis);
	for (i = 0; i < width; i++)
		sbx_aegis_tag(&aegis[i], jobs[i].tag);
}

/* A unit that takes two messages gets this one at @place, beside one with another nonce. */
static void run_message(struct kunit *test, enum sbx_aes_unit unit, unsigned int place,
			const struct message *message)
{
	struct sbx_aead_job jobs[SBX_AEAD_BATCH] = { message->job, message->job };
	struct sbx_aead_job *other = &jobs[!place];

	other->nonce[0] ^= 1;
	other->tag = sbx_test_alloc(test, SBX_AEGIS_TAG_SIZE);
	other->dst = other->dst ? sbx_test_alloc(test, 4096) : NULL;
	memset(message->job.tag, 0, SBX_AEGIS_TAG_SIZE);
	if (message->len && !message->associated_len)
		sbx_aegis_run(unit, message->key, jobs, sbx_aes_unit_width(unit), message->len);
	else if (unit == SBX_AES_PORTABLE)
		run_message_steps(unit, message, jobs);
	else
		KUNIT_ASSERT_TRUE(test, SBX_ON_VECTOR_UNIT(run_message_steps(unit, message, jobs)));
}

static void check_aegis_answer(const struct sbx_answers *answers, enum sbx_aes_unit unit,
			       unsigned int place)
{
	struct message message = { .key = sbx_answer(answers, "key", NULL) };
	struct kunit *test = answers->test;
	u8 *sealed = sbx_test_alloc(test, 4096), *opened = sbx_test_alloc(test, 4096);
	u8 tag[SBX_AEGIS_TAG_SIZE];

	message.associated = sbx_answer(answers, "associated", &message.associated_len);
	message.job = (struct sbx_aead_job){
		.encrypt = true,
		.src = sbx_answer(answers, "plaintext", &message.len),
		.dst = sealed,
		.tag = tag,
	};
	memcpy(message.job.nonce, sbx_answer(answers, "nonce", NULL), SBX_AEGIS_NONCE_SIZE);
	run_message(test, unit, place, &message);
	sbx_answer_expect(answers, "ciphertext", sealed);
	sbx_answer_expect(answers, "tag", tag);

	message.job.encrypt = false;
	message.job.src = sealed;
	message.job.dst = NULL;
	run_message(test, unit, place, &message);
	sbx_answer_expect(answers, "ciphertext", sealed);
	sbx_answer_expect(answers, "tag", tag);

	message.job.dst = opened;
	run_message(test, unit, place, &message);
	sbx_answer_expect(answers, "plaintext", opened);
	sbx_answer_expect(answers, "tag", tag);
}

static void aegis_answers(struct kunit *test)
{
	for (enum sbx_aes_unit unit = 0; unit < SBX_AES_UNITS; unit++) {
		struct sbx_answers answers = sbx_answers_open(test, "aegis256x2");

		if (!sbx_has_aes_unit(unit))
			continue;
		kunit_info(test, "on %s", sbx_aes_unit_name(unit));
		while (sbx_answers_next(&answers))
			for (unsigned int place = 0; place < sbx_aes_unit_width(unit); place++)
				check_aegis_answer(&answers, unit, place);
	}
}

/* For one message and for two, with unaligned buffers, and with nothing written around them. */
static void aegis_units_agree(struct kunit *test)
{
	const size_t margin = 67, each = 4096 + 2 * margin, size = SBX_AEAD_BATCH * each;
	u8 *src = sbx_test_alloc(test, size), *dst = sbx_test_alloc(test, size);
	u8 tags[SBX_AEAD_BATCH][SBX_AEGIS_TAG_SIZE], right[SBX_AEAD_BATCH][SBX_AEGIS_TAG_SIZE];
	u8 *expected = sbx_test_alloc(test, size);
	u8 key[SBX_AEGIS_KEY_SIZE];

	for (unsigned int round = 0; round < 16 * SBX_AES_UNITS; round++) {
		unsigned int len = 512 << round % 4, count = round & 8 ? SBX_AEAD_BATCH : 1, i;
		struct sbx_aead_job jobs[SBX_AEAD_BATCH];

		if (!sbx_has_aes_unit(round / 16))
			continue;
		get_random_bytes(key, sizeof(key));
		get_random_bytes(src, size);
		get_random_bytes(dst, size);
		memcpy(expected, dst, size);
		for (i = 0; i < count; i++) {
			jobs[i] = (struct sbx_aead_job){ round & 4, {}, src + i * each + 1,
							 expected + i * each + margin, right[i] };
			get_random_bytes(jobs[i].nonce, sizeof(jobs[i].nonce));
			sbx_aegis_run(SBX_AES_PORTABLE, key, &jobs[i], 1, len);
			jobs[i].dst = dst + i * each + margin;
			jobs[i].tag = tags[i];
		}
		sbx_aegis_run(round / 16, key, jobs, count, len);
		KUNIT_EXPECT_EQ_MSG(test, memcmp(dst, expected, size), 0, "round %u", round);
		KUNIT_EXPECT_EQ_MSG(test, memcmp(tags, right, count * sizeof(*tags)), 0, "round %u",
				    round);
	}
}

static void nh_answers(struct kunit *test)
{
	struct sbx_answers answers = sbx_answers_open(test, "nh");
	struct sbx_nh_key *key = sbx_test_alloc(test, sizeof(*key));

	while (sbx_answers_next(&answers)) {
		u8 hash[SBX_NH_HASH_SIZE];
		size_t len;
		const u8 *message = sbx_answer(&answers, "plaintext", &len);

		sbx_load_words(key->words, sbx_answer(&answers, "key", NULL), SBX_NH_KEY_WORDS);
		sbx_nh(key, message, len, hash);
		sbx_answer_expect(&answers, "hash", hash);
		if (len % 512)
			continue;
		memset(hash, 0, sizeof(hash));
		sbx_nh_digest(key, message, len, hash);
		sbx_answer_expect(&answers, "hash", hash);
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(aegis_answers),
	KUNIT_CASE(aegis_units_agree),
	KUNIT_CASE(nh_answers),
	{}
};

static struct kunit_suite tags_suite = { .name = "crypts-tags", .test_cases = cases };

kunit_test_suite(tags_suite);
