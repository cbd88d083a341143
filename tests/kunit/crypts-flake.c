// SPDX-License-Identifier: GPL-2.0
/* The contract of crypts/flake.h, under every crypt. */

#include <linux/highmem.h>
#include <linux/random.h>

#include "../../crypts/cores/portable.h"
#include "../../crypts/flake.h"
#include "../../crypts/flake/keycount.h"
#include "../../crypts/list.h"
#include "../../crypts/table.h"
#include "crypts-records.h"

/* The buffer straddles the mask's two words, and holds more than one batch. */
#define FIRST		57
#define COUNT		20
#define MAX_BYTES	(COUNT << SBX_MAX_FLAKE_SHIFT)
#define MAX_SEGMENTS	(MAX_BYTES / 512)
#define FILLER		0x5a

struct fixture {
	struct kunit *test;
	struct sbx_keys *keys;
	struct sbx_cipher *cipher;
	unsigned int flake_size;
	struct sbx_buffer buffer;
	struct sbx_flakes flakes;
	struct bio bio;
	struct bio_vec segments[MAX_SEGMENTS + 1];
	struct page *pages[MAX_SEGMENTS + 1];
	u8 *plain;
	u8 *seen;
};

static int fixture_init(struct kunit *test)
{
	struct fixture *f = sbx_test_alloc(test, sizeof(*f));
	u8 key[SBX_KEY_SIZE];

	test->priv = f;
	f->test = test;
	f->plain = sbx_test_alloc(test, MAX_BYTES);
	f->seen = sbx_test_alloc(test, MAX_BYTES);
	get_random_bytes(f->plain, MAX_BYTES);
	f->buffer.nr_pages = DIV_ROUND_UP(MAX_BYTES + COUNT * SBX_MAX_EXPANSION, PAGE_SIZE);
	for (unsigned int i = 0; i < f->buffer.nr_pages; i++)
		f->buffer.pages[i] = virt_to_page(sbx_test_alloc(test, PAGE_SIZE));
	for (unsigned int i = 0; i < ARRAY_SIZE(f->pages); i++) {
		f->pages[i] = alloc_page(GFP_HIGHUSER);
		KUNIT_ASSERT_NOT_NULL(test, f->pages[i]);
	}
	get_random_bytes(key, sizeof(key));
	f->keys = sbx_keys_create(key, key, 0);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, f->keys);
	return 0;
}

static void fixture_exit(struct kunit *test)
{
	struct fixture *f = test->priv;

	if (!f)
		return;
	if (!IS_ERR(f->cipher))
		sbx_cipher_destroy(f->cipher);
	if (!IS_ERR(f->keys))
		sbx_keys_destroy(f->keys);
	for (unsigned int i = 0; i < ARRAY_SIZE(f->pages) && f->pages[i]; i++)
		__free_page(f->pages[i]);
}

/* Cuts the bio into segments of @segment bytes, behind a sector that is not the flakes'. */
static void shape_fixture(struct fixture *f, unsigned int flake_shift, unsigned int segment)
{
	unsigned int left = COUNT << flake_shift;

	sbx_cipher_destroy(f->cipher);
	f->cipher = sbx_cipher_create(f->keys, f->plain, flake_shift);
	KUNIT_ASSERT_NOT_ERR_OR_NULL(f->test, f->cipher);
	f->flake_size = 1 << flake_shift;
	f->buffer.first = FIRST;
	f->buffer.count = COUNT;
	f->buffer.flake_shift = flake_shift;
	f->buffer.expanded = true;

	bio_init(&f->bio, NULL, f->segments, ARRAY_SIZE(f->segments), REQ_OP_READ);
	__bio_add_page(&f->bio, f->pages[0], 512, 0);
	for (unsigned int i = 1; left; i++, left -= min(left, segment))
		__bio_add_page(&f->bio, f->pages[i], min(left, segment), segment < 3584 ? 4 : 0);

	f->flakes = (struct sbx_flakes){
		.nugget = 7,
		.mask = sbx_mask_range(FIRST, COUNT),
		.buffer = &f->buffer,
		.bio = &f->bio,
		.iter = f->bio.bi_iter,
	};
	bio_advance_iter(&f->bio, &f->flakes.iter, 512);
}

static void copy_bio(struct fixture *f, u8 *bytes, bool fill)
{
	struct bvec_iter iter;
	struct bio_vec bvec;

	__bio_for_each_segment(bvec, &f->bio, iter, f->flakes.iter) {
		if (fill)
			memcpy_to_bvec(&bvec, bytes);
		else
			memcpy_from_bvec(bytes, &bvec);
		bytes += bvec.bv_len;
	}
}

static void encrypt_fixture(struct fixture *f, unsigned int id, struct sbx_mask mask)
{
	struct sbx_flakes flakes = f->flakes;

	flakes.mask = mask;
	KUNIT_ASSERT_EQ(f->test, sbx_cipher_enable(f->cipher, id), 0);
	copy_bio(f, f->plain, true);
	KUNIT_ASSERT_EQ(f->test, sbx_flakes_encrypt(f->cipher, id, &flakes), 0);
	copy_bio(f, f->seen, false);
	KUNIT_EXPECT_EQ(f->test, memcmp(f->seen, f->plain, COUNT * f->flake_size), 0);
}

/* Expects just @refused to be bad, the rest of the mask decrypted, and nothing else written. */
static void expect_decrypt(struct fixture *f, struct sbx_mask refused)
{
	struct sbx_mask good = sbx_mask_minus(f->flakes.mask, refused), bad = SBX_NO_FLAKES;
	unsigned int size = f->flake_size;
	bool left = false;

	memset(f->seen, FILLER, MAX_BYTES);
	copy_bio(f, f->seen, true);
	f->buffer.plaintext = false;
	KUNIT_ASSERT_EQ(f->test, sbx_flakes_decrypt(f->cipher, &f->flakes, &bad), 0);
	KUNIT_EXPECT_EQ(f->test, bad.word[0], refused.word[0]);
	KUNIT_EXPECT_EQ(f->test, bad.word[1], refused.word[1]);

	copy_bio(f, f->seen, false);
	for (unsigned int i = 0; i < COUNT; i++) {
		const u8 *seen = f->seen + i * size;
		bool wrong = sbx_mask_test(good, FIRST + i) ?
			     !!memcmp(seen, f->plain + i * size, size) :
			     !!memchr_inv(seen, FILLER, size);

		KUNIT_EXPECT_FALSE_MSG(f->test, wrong, "flake %u of %u bytes", FIRST + i, size);
		left |= sbx_mask_test(good, FIRST + i) &&
			!memcmp(sbx_buffer_flake(&f->buffer, FIRST + i), f->plain + i * size, size);
	}
	/* An unmarked buffer is not wiped, and a needless wipe slows every read. */
	if (left || !sbx_mask_any(refused))
		KUNIT_EXPECT_EQ(f->test, f->buffer.plaintext, left);
}

static void name_crypt(const struct sbx_crypt_facts *facts, char *name)
{
	strscpy(name, facts->name, KUNIT_PARAM_DESC_SIZE);
}

KUNIT_ARRAY_PARAM(crypt, sbx_crypt_list, name_crypt);

static unsigned int crypt_of(struct kunit *test)
{
	return ((const struct sbx_crypt_facts *)test->param_value)->id;
}

static void round_trips(struct kunit *test)
{
	static const struct {
		unsigned int flake_shift, segment;
	} shapes[] = {
		{ 12, 4096 }, { 12, 512 }, { 11, 3072 }, { 11, 3584 }, { 10, 1536 }, { 9, 4096 },
	};
	struct sbx_mask holes = sbx_mask_or(sbx_mask_range(FIRST, 1), sbx_mask_range(FIRST + 4, 2));
	struct fixture *f = test->priv;

	for (unsigned int i = 0; i < ARRAY_SIZE(shapes); i++) {
		shape_fixture(f, shapes[i].flake_shift, shapes[i].segment);
		f->flakes.mask = sbx_mask_minus(f->flakes.mask, holes);
		encrypt_fixture(f, crypt_of(test), f->flakes.mask);
		for (unsigned int n = 0; sbx_mask_seek(f->flakes.mask, &n); n++)
			KUNIT_EXPECT_NE(test, memcmp(sbx_buffer_flake(&f->buffer, n),
						     f->plain + (n - FIRST) * f->flake_size, 8), 0);
		expect_decrypt(f, SBX_NO_FLAKES);
	}
}

static void works_without_a_bio(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct sbx_mask bad = SBX_NO_FLAKES;
	struct sbx_flakes private;

	/* As a re-cipher goes: from a bio, out and back in the buffer, and to a bio. */
	shape_fixture(f, 9, 4096);
	encrypt_fixture(f, crypt_of(test), f->flakes.mask);
	private = f->flakes;
	private.bio = NULL;
	KUNIT_EXPECT_EQ(test, sbx_flakes_decrypt(f->cipher, &private, &bad), 0);
	KUNIT_EXPECT_EQ(test, memcmp(sbx_buffer_flake(&f->buffer, FIRST), f->plain, 512), 0);
	KUNIT_EXPECT_EQ(test, sbx_flakes_encrypt(f->cipher, crypt_of(test), &private), 0);
	expect_decrypt(f, SBX_NO_FLAKES);
}

static void refuses_changes(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct sbx_buffer *buffer = &f->buffer;
	unsigned int id = crypt_of(test), other = id == 1 ? 2 : 1;
	unsigned int expansion = sbx_crypt_expansion(id, 9), n = FIRST + 1;

	shape_fixture(f, 9, 4096);
	KUNIT_ASSERT_EQ(test, sbx_cipher_enable(f->cipher, other), 0);
	encrypt_fixture(f, id, f->flakes.mask);

	sbx_buffer_flake(buffer, n++)[0] ^= 1;
	sbx_buffer_flake(buffer, n++)[511] ^= 0x80;
	buffer->records[n++].tag[SBX_TAG_SIZE - 1] ^= 1;
	buffer->records[n++].keycount[0] ^= 1;
	buffer->records[n++].keycount[SBX_KEYCOUNT_SIZE - 1] ^= 1;
	buffer->records[n++].info = cpu_to_le16(other);
	buffer->records[n++].info = cpu_to_le16(SBX_MAX_CRYPTS - 1);
	buffer->records[n++].info = 0;
	/* A whole, authentic flake in the wrong place. */
	memcpy(sbx_buffer_flake(buffer, n), sbx_buffer_flake(buffer, FIRST), 512);
	memcpy(sbx_buffer_expansion(buffer, n), sbx_buffer_expansion(buffer, FIRST), expansion);
	buffer->records[n++] = buffer->records[FIRST];
	if (expansion)
		sbx_buffer_expansion(buffer, n++)[expansion - 1] ^= 1;
	expect_decrypt(f, sbx_mask_range(FIRST + 1, n - FIRST - 1));

	encrypt_fixture(f, id, f->flakes.mask);
	f->flakes.nugget ^= BIT_ULL(40);
	expect_decrypt(f, f->flakes.mask);
}

/* Merges copy what this leaves in the buffer. */
static void verifies_and_keeps_the_ciphertext(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct sbx_mask bad = SBX_NO_FLAKES, changed = sbx_mask_range(FIRST + 2, 1);

	shape_fixture(f, 12, 4096);
	f->flakes.mask = sbx_mask_range(FIRST, 4);
	encrypt_fixture(f, crypt_of(test), f->flakes.mask);
	sbx_buffer_flake(&f->buffer, FIRST + 2)[4095] ^= 1;
	sbx_flakes_verify(f->cipher, &f->flakes, &bad);
	KUNIT_EXPECT_EQ(test, memcmp(&bad, &changed, sizeof(bad)), 0);
	expect_decrypt(f, changed);
}

/* With its last byte changed, all the rest of a flake would decrypt rightly. */
static void leaves_nothing_of_a_forgery(struct kunit *test)
{
	struct fixture *f = test->priv;

	shape_fixture(f, 9, 4096);
	for (unsigned int with_bio = 0; with_bio < 2; with_bio++) {
		struct sbx_flakes flakes = f->flakes;
		struct sbx_mask bad = SBX_NO_FLAKES;

		flakes.bio = with_bio ? &f->bio : NULL;
		flakes.mask = sbx_mask_range(FIRST, 1);
		encrypt_fixture(f, crypt_of(test), flakes.mask);
		sbx_buffer_flake(&f->buffer, FIRST)[511] ^= 1;
		KUNIT_EXPECT_EQ(test, sbx_flakes_decrypt(f->cipher, &flakes, &bad), 0);
		KUNIT_EXPECT_TRUE(test, sbx_mask_test(bad, FIRST));
		KUNIT_EXPECT_NE(test, memcmp(sbx_buffer_flake(&f->buffer, FIRST), f->plain, 16), 0);
	}
}

static void never_repeats_a_pad(struct kunit *test)
{
	struct fixture *f = test->priv;
	u8 *seen = sbx_test_alloc(test, 2 * COUNT * 16);

	shape_fixture(f, 9, 4096);
	memset(f->plain, 0, MAX_BYTES);
	for (unsigned int i = 0; i < 2 * COUNT; i++) {
		if (i % COUNT == 0)
			encrypt_fixture(f, crypt_of(test), f->flakes.mask);
		memcpy(seen + 16 * i, sbx_buffer_flake(&f->buffer, FIRST + i % COUNT), 16);
		for (unsigned int j = 0; j < i; j++)
			KUNIT_EXPECT_NE(test, memcmp(seen + 16 * i, seen + 16 * j, 16), 0);
	}
}

/* No volume is open while the module loads, so nothing else changes the history. */
static void feeds_the_history(struct kunit *test)
{
	struct sbx_history *history = &sbx_module_history;
	struct fixture *f = test->priv;
	u8 key[sizeof(history->keys)];
	u64 tags = 0, mask;

	memcpy(key, history->keys, sizeof(key));
	shape_fixture(f, 9, 4096);
	KUNIT_EXPECT_NE(test, memcmp(key, history->keys, sizeof(key)), 0);

	memcpy(key, history->keys, sizeof(key));
	KUNIT_ASSERT_EQ(test, sbx_keycounts_prepare(), 0);
	KUNIT_EXPECT_NE(test, memcmp(key, history->keys, sizeof(key)), 0);

	mask = history->mask[0];
	encrypt_fixture(f, 1, f->flakes.mask);
	KUNIT_EXPECT_NE(test, mask, history->mask[0]);
	for (unsigned int i = 0; i < COUNT; i++)
		tags += get_unaligned_le64(f->buffer.records[FIRST + i].tag);
	KUNIT_EXPECT_EQ(test, history->tags, tags);
}

static void clears_unused_expansion(struct kunit *test)
{
	unsigned int used = sbx_crypt_expansion(crypt_of(test), 9);
	struct fixture *f = test->priv;
	u8 *expansion;

	shape_fixture(f, 9, 4096);
	expansion = sbx_buffer_expansion(&f->buffer, FIRST);
	memset(expansion, FILLER, SBX_MAX_EXPANSION);
	encrypt_fixture(f, crypt_of(test), sbx_mask_range(FIRST, 1));
	KUNIT_EXPECT_NULL(test, memchr_inv(expansion + used, 0, SBX_MAX_EXPANSION - used));
	KUNIT_EXPECT_EQ(test, used % 8, 0);
	KUNIT_EXPECT_LE(test, sbx_crypt_expansion(crypt_of(test), SBX_MAX_FLAKE_SHIFT),
			SBX_MAX_EXPANSION);
}

static void mixes_crypts_and_keycounts(struct kunit *test)
{
	struct fixture *f = test->priv;

	shape_fixture(f, 10, 1536);
	encrypt_fixture(f, 1, f->flakes.mask);
	for (unsigned int i = 0; i < SBX_NR_CRYPTS; i++)
		encrypt_fixture(f, sbx_crypt_list[i].id,
				sbx_mask_range(FIRST + 1 + i % (COUNT - 2), 1));
	expect_decrypt(f, SBX_NO_FLAKES);

	for (unsigned int i = 0; i < COUNT; i += 3)
		encrypt_fixture(f, 1, sbx_mask_range(FIRST + i, COUNT - i));
	expect_decrypt(f, SBX_NO_FLAKES);
}

static void refuses_unusable_crypts(struct kunit *test)
{
	unsigned int freestyle = sbx_crypt_id("freestyle-min");
	struct fixture *f = test->priv;

	shape_fixture(f, 9, 4096);
	KUNIT_EXPECT_EQ(test, sbx_cipher_enable(f->cipher, 0), -SBX_ETOONEW);
	KUNIT_EXPECT_EQ(test, sbx_cipher_enable(f->cipher, SBX_MAX_CRYPTS - 1), -SBX_ETOONEW);
	KUNIT_EXPECT_EQ(test, sbx_cipher_enable(f->cipher, SBX_MAX_CRYPTS), -SBX_ETOONEW);
	KUNIT_EXPECT_EQ(test, sbx_flakes_encrypt(f->cipher, 1, &f->flakes), -EINVAL);
	KUNIT_EXPECT_EQ(test, sbx_flakes_encrypt(f->cipher, SBX_MAX_CRYPTS, &f->flakes), -EINVAL);

	encrypt_fixture(f, freestyle, f->flakes.mask);
	f->buffer.expanded = false;
	KUNIT_EXPECT_EQ(test, sbx_flakes_encrypt(f->cipher, freestyle, &f->flakes), -EINVAL);
	expect_decrypt(f, f->flakes.mask);
}

static struct kunit_case cases[] = {
	KUNIT_CASE_PARAM(round_trips, crypt_gen_params),
	KUNIT_CASE_PARAM(works_without_a_bio, crypt_gen_params),
	KUNIT_CASE_PARAM(refuses_changes, crypt_gen_params),
	KUNIT_CASE_PARAM(verifies_and_keeps_the_ciphertext, crypt_gen_params),
	KUNIT_CASE_PARAM(leaves_nothing_of_a_forgery, crypt_gen_params),
	KUNIT_CASE_PARAM(never_repeats_a_pad, crypt_gen_params),
	KUNIT_CASE_PARAM(clears_unused_expansion, crypt_gen_params),
	KUNIT_CASE(feeds_the_history),
	KUNIT_CASE(mixes_crypts_and_keycounts),
	KUNIT_CASE(refuses_unusable_crypts),
	{}
};

static struct kunit_suite flake_suite = {
	.name = "crypts-flake",
	.init = fixture_init,
	.exit = fixture_exit,
	.test_cases = cases,
};

kunit_test_suite(flake_suite);
