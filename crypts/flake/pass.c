// SPDX-License-Identifier: GPL-2.0
/*
 * Encrypt-then-MAC for flakes, over any crypt that leaves the tags to us.
 *
 * The submitter may change a bio's pages at any time, so tags are made and
 * checked in the private buffer only. A keystream crypt passes each byte once,
 * and may therefore go straight between the bio and the buffer.
 */

#include <crypto/algapi.h>

#include "aead.h"
#include "cipher.h"
#include "cursor.h"
#include "keycount.h"
#include "secret.h"

/* Enough secrets to fill the widest ChaCha, and few enough for the stack. */
#define STREAM_BATCH	8
static_assert(SBX_QUICK_FLAKES <= STREAM_BATCH, "a quick call must not yield");

/* One call's work under one crypt. It visits flakes in rising order. */
struct pass {
	const struct sbx_enabled_crypt *crypt;
	struct sbx_buffer *buffer;
	unsigned int flake_size;
	struct sbx_mask *bad;		/* NULL when encrypting */
	bool tags_only;
	struct sbx_cursor at;

	struct sbx_secret_source source;
	struct sbx_secret *secrets;
	struct sbx_piece *pieces;
	void *scratch;
};

static bool is_crypt_usable(const struct sbx_keyed_cipher *cipher, unsigned int id,
			    const struct sbx_buffer *buffer)
{
	/* Pairs with enable_under(). */
	const struct sbx_enabled_crypt *crypt = smp_load_acquire(&cipher->crypts[id]);

	return crypt && (buffer->expanded || !crypt->expansion);
}

/* Copies plaintext from the bio when encrypting, and to it when decrypting. */
static void copy_bio_flake(struct pass *pass, unsigned int flake)
{
	sbx_cursor_copy(&pass->at, flake, sbx_buffer_flake(pass->buffer, flake), pass->bad);
}

static void xor_flake(struct pass *pass, unsigned int flake, const u8 *key)
{
	const struct sbx_crypt *crypt = pass->crypt->instance.crypt;
	u8 *data = sbx_buffer_flake(pass->buffer, flake);
	struct bio_vec bvec = sbx_cursor_seek(&pass->at, flake);
	u8 *mapped;

	/* Not every keystream can resume, so a flake in several segments goes by the buffer. */
	if (bvec.bv_len < pass->flake_size) {
		if (pass->bad)
			pass->buffer->plaintext = true;
		else
			copy_bio_flake(pass, flake);
		crypt->xor(crypt, pass->scratch, key, data, data, pass->flake_size);
		if (pass->bad)
			copy_bio_flake(pass, flake);
		return;
	}

	mapped = bvec_kmap_local(&bvec);
	if (pass->bad) {
		crypt->xor(crypt, pass->scratch, key, mapped, data, pass->flake_size);
		flush_dcache_page(bvec.bv_page);
	} else {
		crypt->xor(crypt, pass->scratch, key, data, mapped, pass->flake_size);
	}
	kunmap_local(mapped);
}

static u8 *flake_expansion(const struct pass *pass, unsigned int flake)
{
	return pass->crypt->expansion ? sbx_buffer_expansion(pass->buffer, flake) : NULL;
}

static void tag_flake_digest(const struct sbx_instance *instance, const u8 *data,
			     const struct sbx_secret *secret, u8 tag[SBX_TAG_SIZE])
{
	u8 digest[SBX_MAX_DIGEST_SIZE];

	sbx_secret_tag(secret, digest, instance->crypt->digest(instance, data, digest), NULL, 0,
		       tag);
	memzero_explicit(digest, sizeof(digest));
}

static void make_flake_tag(const struct pass *pass, unsigned int flake,
			   const struct sbx_secret *secret, u8 tag[SBX_TAG_SIZE])
{
	const struct sbx_instance *instance = &pass->crypt->instance;
	const u8 *data = sbx_buffer_flake(pass->buffer, flake);

	if (instance->crypt->digest)
		tag_flake_digest(instance, data, secret, tag);
	else
		sbx_secret_tag(secret, data, pass->flake_size, flake_expansion(pass, flake),
			       pass->crypt->expansion, tag);
}

static bool verify_flake(const struct pass *pass, unsigned int flake,
			 const struct sbx_secret *secret)
{
	u8 right[SBX_TAG_SIZE];
	bool authentic;

	make_flake_tag(pass, flake, secret, right);
	authentic = !crypto_memneq(right, pass->buffer->records[flake].tag, sizeof(right));
	/* A second tag under a one-time key would give the key away. */
	memzero_explicit(right, sizeof(right));
	if (!authentic)
		sbx_mask_set(pass->bad, flake);
	return authentic;
}

static void xor_batch(struct pass *pass, struct sbx_mask batch)
{
	const struct sbx_secret *secret = pass->secrets;

	for (unsigned int flake = 0; sbx_mask_seek(batch, &flake); flake++, secret++) {
		if (!pass->bad) {
			xor_flake(pass, flake, secret->crypt_key);
			make_flake_tag(pass, flake, secret, pass->buffer->records[flake].tag);
		} else if (verify_flake(pass, flake, secret)) {
			xor_flake(pass, flake, secret->crypt_key);
		}
	}
}

/* Where the crypt can reach the flake in the bio, or NULL if it must be copied. */
static u8 *direct_plaintext(struct pass *pass, unsigned int flake)
{
	struct bio_vec bvec;

	if (!pass->crypt->instance.direct)
		return NULL;
	bvec = sbx_cursor_seek(&pass->at, flake);
	if (bvec.bv_len < pass->flake_size || !IS_ALIGNED(bvec.bv_offset, SECTOR_SIZE) ||
	    PageHighMem(bvec.bv_page))
		return NULL;
	return page_address(bvec.bv_page) + bvec.bv_offset;
}

static struct sbx_piece flake_piece(struct pass *pass, unsigned int flake,
				    const struct sbx_secret *secret)
{
	return (struct sbx_piece){
		.key = secret->crypt_key,
		.data = sbx_buffer_flake(pass->buffer, flake),
		.expansion = flake_expansion(pass, flake),
		.plain = direct_plaintext(pass, flake),
	};
}

static int encrypt_batch(struct pass *pass, struct sbx_mask batch)
{
	const struct sbx_instance *instance = &pass->crypt->instance;
	const struct sbx_secret *secret = pass->secrets;
	unsigned int flake, count = 0;
	int err;

	for (flake = 0; sbx_mask_seek(batch, &flake); flake++, count++) {
		pass->pieces[count] = flake_piece(pass, flake, &secret[count]);
		if (!pass->pieces[count].plain)
			copy_bio_flake(pass, flake);
	}
	err = instance->crypt->encrypt(instance, pass->scratch, pass->pieces, count);
	if (err)
		return err;
	for (flake = 0; sbx_mask_seek(batch, &flake); flake++, secret++)
		make_flake_tag(pass, flake, secret, pass->buffer->records[flake].tag);
	return 0;
}

static int decrypt_batch(struct pass *pass, struct sbx_mask batch)
{
	const struct sbx_instance *instance = &pass->crypt->instance;
	const struct sbx_secret *secret = pass->secrets;
	struct sbx_mask authentic = SBX_NO_FLAKES;
	struct sbx_cursor start = pass->at;
	unsigned int flake, count = 0;
	int err;

	for (flake = 0; sbx_mask_seek(batch, &flake); flake++, secret++) {
		if (verify_flake(pass, flake, secret)) {
			sbx_mask_set(&authentic, flake);
			pass->pieces[count] = flake_piece(pass, flake, secret);
			pass->buffer->plaintext |= !pass->pieces[count++].plain;
		}
	}
	if (!count)
		return 0;

	err = instance->crypt->decrypt(instance, pass->scratch, pass->pieces, count);
	if (err == -EBADMSG) {
		*pass->bad = sbx_mask_or(*pass->bad, authentic);
		return 0;
	}
	pass->at = start;
	for (flake = 0, count = 0; !err && sbx_mask_seek(authentic, &flake); flake++)
		if (!pass->pieces[count++].plain)
			copy_bio_flake(pass, flake);
	return err;
}

static void verify_batch(struct pass *pass, struct sbx_mask batch)
{
	const struct sbx_secret *secret = pass->secrets;

	for (unsigned int flake = 0; sbx_mask_seek(batch, &flake); flake++, secret++)
		verify_flake(pass, flake, secret);
}

/* Removes the first @limit members from @mask, and returns them. */
static struct sbx_mask take_flake_batch(struct sbx_mask *mask, unsigned int limit)
{
	struct sbx_mask batch;
	unsigned int end = 0;

	while (limit && sbx_mask_seek(*mask, &end)) {
		unsigned int count = min(sbx_mask_run(*mask, end), limit);

		end += count;
		limit -= count;
	}
	batch = sbx_mask_and(*mask, sbx_mask_below(end));
	*mask = sbx_mask_minus(*mask, batch);
	return batch;
}

static int run_crypt_batches(struct pass *pass, struct sbx_mask todo, unsigned int limit)
{
	for (;;) {
		struct sbx_mask batch = take_flake_batch(&todo, limit);
		int err = 0;

		sbx_secrets_derive(&pass->source, pass->buffer->records, batch, pass->secrets);
		if (pass->tags_only)
			verify_batch(pass, batch);
		else if (pass->crypt->instance.crypt->xor)
			xor_batch(pass, batch);
		else if (pass->bad)
			err = decrypt_batch(pass, batch);
		else
			err = encrypt_batch(pass, batch);
		if (err || !sbx_mask_any(todo))
			return err;
		cond_resched();
	}
}

static bool is_in_buffer(const struct sbx_buffer *buffer, struct sbx_mask mask)
{
	return !sbx_mask_any(sbx_mask_minus(mask, sbx_mask_range(buffer->first, buffer->count)));
}

static int run_secrets_pass(const struct sbx_keyed_cipher *cipher, unsigned int id,
			    const struct sbx_flakes *flakes, struct sbx_mask mask,
			    struct sbx_mask *bad, bool tags_only)
{
	const struct sbx_enabled_crypt *crypt = cipher->crypts[id];
	const struct sbx_instance *instance = &crypt->instance;
	unsigned int limit = instance->crypt->xor ? STREAM_BATCH : instance->batch;
	struct sbx_secret secrets[STREAM_BATCH];
	struct pass pass = {
		.crypt = crypt,
		.buffer = flakes->buffer,
		.flake_size = instance->flake_size,
		.bad = bad,
		.tags_only = tags_only,
		.at = sbx_cursor_start(flakes),
		.source.region_key = cipher->region_key,
		.source.nugget = flakes->nugget,
		.source.crypt = id,
		.secrets = secrets,
	};
	void *workspace = NULL;
	int err;

	limit = min(limit, sbx_mask_weight(mask));
	if (crypt->workspaces) {
		workspace = mempool_alloc(crypt->workspaces, GFP_NOIO);
		pass.scratch = workspace + crypt->scratch_offset;
	}
	if (!instance->crypt->xor) {
		pass.secrets = workspace;
		pass.pieces = workspace + instance->batch * sizeof(struct sbx_secret);
	}

	err = run_crypt_batches(&pass, mask, limit);

	memzero_explicit(&pass.source, sizeof(pass.source));
	memzero_explicit(pass.secrets, limit * sizeof(struct sbx_secret));
	if (workspace) {
		memzero_explicit(pass.scratch, sbx_scratch_size(instance, limit));
		mempool_free(workspace, crypt->workspaces);
	}
	return err;
}

/* Encrypts the flakes in @mask or, given @bad, verifies them and decrypts unless @tags_only. */
static int run_crypt_pass(const struct sbx_keyed_cipher *cipher, unsigned int id,
			  const struct sbx_flakes *flakes, struct sbx_mask mask,
			  struct sbx_mask *bad, bool tags_only)
{
	const struct sbx_instance *instance = &cipher->crypts[id]->instance;

	WARN_ON_ONCE(!is_in_buffer(flakes->buffer, mask));
	if (!instance->crypt->aead)
		return run_secrets_pass(cipher, id, flakes, mask, bad, tags_only);
	if (!bad)
		sbx_aead_encrypt(instance, flakes, mask);
	else if (tags_only)
		sbx_aead_verify(instance, flakes, mask, bad);
	else
		sbx_aead_decrypt(instance, flakes, mask, bad);
	return 0;
}

int sbx_flakes_encrypt(struct sbx_cipher *cipher, unsigned int id, const struct sbx_flakes *flakes)
{
	unsigned int parity = sbx_keys_parity(cipher->keys);
	const struct sbx_keyed_cipher *keyed = &cipher->under[parity];
	struct sbx_disk_record record = { .info = cpu_to_le16(id | parity * SBX_RECORD_PARITY) };
	struct sbx_buffer *buffer = flakes->buffer;
	int err;

	if (id >= SBX_MAX_CRYPTS || !is_crypt_usable(keyed, id, buffer))
		return -EINVAL;
	if (!sbx_mask_any(flakes->mask))
		return 0;

	sbx_keycount_draw(&sbx_module_history, record.keycount, sizeof(record.keycount));
	for (unsigned int flake = 0; sbx_mask_seek(flakes->mask, &flake); flake++) {
		buffer->records[flake] = record;
		/* The region may store more expansion bytes than this crypt fills. */
		if (buffer->expanded)
			memset(sbx_buffer_expansion(buffer, flake), 0, SBX_MAX_EXPANSION);
	}
	err = run_crypt_pass(keyed, id, flakes, flakes->mask, NULL, false);
	sbx_history_add_tags(&sbx_module_history, buffer->records, flakes->mask);
	return err;
}

static int authenticate_flakes(struct sbx_cipher *cipher, const struct sbx_flakes *flakes,
			       struct sbx_mask *bad, bool tags_only)
{
	const struct sbx_disk_record *records = flakes->buffer->records;
	struct sbx_mask todo = sbx_mask_minus(flakes->mask, *bad);
	unsigned int first = 0;
	int err = 0;

	/* A pass for each crypt and key, so that an engine gets all of its flakes together. */
	while (!err && sbx_mask_seek(todo, &first)) {
		const struct sbx_disk_record *leader = &records[first];
		const struct sbx_keyed_cipher *keyed = &cipher->under[sbx_record_parity(leader)];
		unsigned int id = sbx_record_crypt(leader);
		struct sbx_mask same = SBX_NO_FLAKES;

		for (unsigned int flake = first; sbx_mask_seek(todo, &flake); flake++)
			if (!((records[flake].info ^ leader->info) &
			      cpu_to_le16(SBX_RECORD_CRYPT | SBX_RECORD_PARITY)))
				sbx_mask_set(&same, flake);
		todo = sbx_mask_minus(todo, same);

		if (is_crypt_usable(keyed, id, flakes->buffer))
			err = run_crypt_pass(keyed, id, flakes, same, bad, tags_only);
		else
			*bad = sbx_mask_or(*bad, same);
	}
	return err;
}

int sbx_flakes_decrypt(struct sbx_cipher *cipher, const struct sbx_flakes *flakes,
		       struct sbx_mask *bad)
{
	return authenticate_flakes(cipher, flakes, bad, false);
}

void sbx_flakes_verify(struct sbx_cipher *cipher, const struct sbx_flakes *flakes,
		       struct sbx_mask *bad)
{
	/* No engine takes part, so nothing can fail. */
	authenticate_flakes(cipher, flakes, bad, true);
}
