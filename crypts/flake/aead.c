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

static void run_aead_job(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
			 unsigned int flake, struct sbx_aead_job *job)
{
	const struct sbx_disk_record *record = &flakes->buffer->records[flake];

	sbx_aead_nonce(job->nonce, record->keycount, sbx_record_crypt(record), flakes->nugget,
		       flake);
	instance->crypt->aead(instance, job);
	if (flakes->buffer->count > SBX_QUICK_FLAKES)
		cond_resched();
}

void sbx_aead_encrypt(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
		      struct sbx_mask mask)
{
	struct sbx_cursor at = sbx_cursor_start(flakes);
	struct sbx_aead_job job = { .encrypt = true };

	for (unsigned int flake = 0; sbx_mask_seek(mask, &flake); flake++) {
		struct bio_vec bvec = sbx_cursor_seek(&at, flake);

		job.dst = sbx_buffer_flake(flakes->buffer, flake);
		job.tag = flakes->buffer->records[flake].tag;
		if (bvec.bv_len < at.flake_size) {
			sbx_cursor_copy(&at, flake, job.dst, false);
			job.src = job.dst;
			run_aead_job(instance, flakes, flake, &job);
		} else {
			job.src = bvec_kmap_local(&bvec);
			run_aead_job(instance, flakes, flake, &job);
			kunmap_local(job.src);
		}
	}
}

/* Whether the flake is authentic. Either way its plaintext is in @dst, unless that is NULL. */
static bool open_aead_flake(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
			    unsigned int flake, u8 *dst, struct sbx_mask *bad)
{
	u8 right[SBX_TAG_SIZE];
	struct sbx_aead_job job = {
		.src = sbx_buffer_flake(flakes->buffer, flake),
		.dst = dst,
		.tag = right,
	};
	bool authentic;

	run_aead_job(instance, flakes, flake, &job);
	authentic = !crypto_memneq(right, flakes->buffer->records[flake].tag, sizeof(right));
	/* The right tag of a forged flake is itself a forgery. */
	memzero_explicit(right, sizeof(right));
	if (!authentic)
		sbx_mask_set(bad, flake);
	return authentic;
}

static void decrypt_aead_in_place(const struct sbx_instance *instance,
				  const struct sbx_flakes *flakes, struct sbx_mask mask,
				  struct sbx_mask *bad)
{
	flakes->buffer->plaintext = true;
	for (unsigned int flake = 0; sbx_mask_seek(mask, &flake); flake++) {
		u8 *data = sbx_buffer_flake(flakes->buffer, flake);

		if (!open_aead_flake(instance, flakes, flake, data, bad))
			memzero_explicit(data, instance->flake_size);
	}
}

void sbx_aead_decrypt(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
		      struct sbx_mask mask, struct sbx_mask *bad)
{
	struct sbx_cursor at = sbx_cursor_start(flakes);
	u8 *plain;

	if (!flakes->bio) {
		decrypt_aead_in_place(instance, flakes, mask, bad);
		return;
	}
	/* All pass through the first one's bytes, which stay in the cache and are wiped once. */
	plain = sbx_buffer_flake(flakes->buffer, sbx_mask_next(mask, 0));
	for (unsigned int flake = 0; sbx_mask_seek(mask, &flake); flake++)
		if (open_aead_flake(instance, flakes, flake, plain, bad))
			sbx_cursor_copy(&at, flake, plain, true);
	memzero_explicit(plain, instance->flake_size);
}

void sbx_aead_verify(const struct sbx_instance *instance, const struct sbx_flakes *flakes,
		     struct sbx_mask mask, struct sbx_mask *bad)
{
	for (unsigned int flake = 0; sbx_mask_seek(mask, &flake); flake++)
		open_aead_flake(instance, flakes, flake, NULL, bad);
}
