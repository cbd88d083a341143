// SPDX-License-Identifier: GPL-2.0
/*
 * Flakes under a crypt that makes its own tags.
 *
 * Its tag is known only after decryption, and the plaintext of a forged flake would
 * give the cipher's state away. So it decrypts in the private buffer, and only an
 * authentic flake is copied from there.
 */

#include <crypto/algapi.h>

#include "aead.h"
#include "cursor.h"

/* Flakes that go to the crypt together. */
struct batch {
	const struct sbx_instance *instance;
	const struct sbx_flakes *flakes;
	struct sbx_mask mask;
	unsigned int count;
	unsigned int flake[SBX_AEAD_BATCH];
	struct sbx_aead_job job[SBX_AEAD_BATCH];
};

/* Sets up each job's nonce, with the flake in the buffer as its source. False at the end. */
static bool next_aead_batch(struct batch *batch)
{
	struct sbx_buffer *buffer = batch->flakes->buffer;
	unsigned int flake = batch->count ? batch->flake[batch->count - 1] + 1 : 0, i;

	if (buffer->count > SBX_QUICK_FLAKES)
		cond_resched();
	for (i = 0; i < SBX_AEAD_BATCH && sbx_mask_seek(batch->mask, &flake); i++, flake++) {
		const struct sbx_disk_record *record = &buffer->records[flake];

		batch->flake[i] = flake;
		batch->job[i].src = sbx_buffer_flake(buffer, flake);
		sbx_aead_nonce(batch->job[i].nonce, record->keycount, sbx_record_crypt(record),
			       batch->flakes->nugget, flake);
	}
	batch->count = i;
	return i;
}

/* A fast crypt waits for the bio's pages longer than it computes, unless it fetches them early. */
static void foretell_bio_flakes(struct batch *batch, struct sbx_cursor ahead, unsigned int distance)
{
	if (!batch->instance->prefetches || !ahead.bio || batch->count < SBX_AEAD_BATCH)
		return;
	for (unsigned int i = 0; i < batch->count; i++) {
		unsigned int flake = batch->flake[i] + distance;
		struct bio_vec bvec;

		if (flake >= SBX_MAX_FLAKES || !sbx_mask_test(batch->mask, flake))
			return;
		bvec = sbx_cursor_seek(&ahead, flake);
		batch->job[i].soon = page_address(bvec.bv_page) + bvec.bv_offset;
	}
}

void sbx_aead_encrypt(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
		      struct sbx_mask mask)
{
	struct batch batch = { instance, flakes, mask };
	struct sbx_cursor at = sbx_cursor_start(flakes);
	unsigned int i;

	while (next_aead_batch(&batch)) {
		foretell_bio_flakes(&batch, at, SBX_AEAD_BATCH);
		for (i = 0; i < batch.count; i++) {
			struct bio_vec bvec = sbx_cursor_seek(&at, batch.flake[i]);
			struct sbx_aead_job *job = &batch.job[i];

			job->encrypt = true;
			job->dst = (u8 *)job->src;
			job->tag = flakes->buffer->records[batch.flake[i]].tag;
			if (bvec.bv_len < at.flake_size)
				sbx_cursor_copy(&at, batch.flake[i], job->dst, false);
			else
				job->src = bvec_kmap_local(&bvec);
		}
		instance->crypt->aead(instance, batch.job, batch.count);
		while (i--)
			if (batch.job[i].src != batch.job[i].dst)
				kunmap_local(batch.job[i].src);
	}
}

/* Either way the plaintexts are in each job's @dst, unless that is NULL. */
static void open_aead_batch(struct batch *batch, struct sbx_mask *bad)
{
	const struct sbx_disk_record *records = batch->flakes->buffer->records;
	u8 right[SBX_AEAD_BATCH][SBX_TAG_SIZE];
	unsigned int i;

	for (i = 0; i < batch->count; i++)
		batch->job[i].tag = right[i];
	batch->instance->crypt->aead(batch->instance, batch->job, batch->count);
	for (i = 0; i < batch->count; i++)
		if (crypto_memneq(right[i], records[batch->flake[i]].tag, SBX_TAG_SIZE))
			sbx_mask_set(bad, batch->flake[i]);
	/* The right tag of a forged flake is itself a forgery. */
	memzero_explicit(right, sizeof(right));
}

static void decrypt_aead_in_place(struct batch *batch, struct sbx_mask *bad)
{
	unsigned int i;

	batch->flakes->buffer->plaintext = true;
	while (next_aead_batch(batch)) {
		for (i = 0; i < batch->count; i++)
			batch->job[i].dst = (u8 *)batch->job[i].src;
		open_aead_batch(batch, bad);
		for (i = 0; i < batch->count; i++)
			if (sbx_mask_test(*bad, batch->flake[i]))
				memzero_explicit(batch->job[i].dst, batch->instance->flake_size);
	}
}

/* All pass through the first batch's bytes, which stay in the cache and are wiped once. */
static void decrypt_aead_to_bio(struct batch *batch, struct sbx_mask *bad)
{
	struct sbx_cursor at = sbx_cursor_start(batch->flakes);
	unsigned int i;

	while (next_aead_batch(batch)) {
		foretell_bio_flakes(batch, at, 0);
		for (i = 0; i < batch->count; i++)
			if (!batch->job[i].dst)
				batch->job[i].dst = (u8 *)batch->job[i].src;
		open_aead_batch(batch, bad);
		for (i = 0; i < batch->count; i++)
			if (!sbx_mask_test(*bad, batch->flake[i]))
				sbx_cursor_copy(&at, batch->flake[i], batch->job[i].dst, true);
	}
	for (i = 0; i < SBX_AEAD_BATCH && batch->job[i].dst; i++)
		memzero_explicit(batch->job[i].dst, batch->instance->flake_size);
}

void sbx_aead_decrypt(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
		      struct sbx_mask mask, struct sbx_mask *bad)
{
	struct batch batch = { instance, flakes, mask };

	if (flakes->bio)
		decrypt_aead_to_bio(&batch, bad);
	else
		decrypt_aead_in_place(&batch, bad);
}

void sbx_aead_verify(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
		     struct sbx_mask mask, struct sbx_mask *bad)
{
	struct batch batch = { instance, flakes, mask };

	while (next_aead_batch(&batch))
		open_aead_batch(&batch, bad);
}
