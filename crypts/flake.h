/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Authenticated encryption of flakes under one region's keys.
 *
 * Every call may sleep, but for the quick crypts'. Encryption and decryption run
 * concurrently and make progress with no free memory; the other calls allocate with
 * GFP_KERNEL. The caller needs no lock for the flakes' calls, and may hold any that can sleep.
 */
#ifndef SBX_FLAKE_H
#define SBX_FLAKE_H

#include <linux/bio.h>

#include "keys.h"

/* A region's keys, and the crypts that are enabled under them. */
struct sbx_cipher;

/* @keys must outlive the result. */
struct sbx_cipher *sbx_cipher_create(const struct sbx_keys *keys, const u8 salt[SBX_SALT_SIZE],
				     unsigned int flake_shift);
/* Wipes the keys. NULL is allowed. */
void sbx_cipher_destroy(struct sbx_cipher *cipher);

/*
 * Follows @keys after they have gained another master key, or lost it. In the second
 * case it cannot fail, and no call for flakes with that key's parity may be under way.
 */
int sbx_cipher_follow_keys(struct sbx_cipher *cipher);

/*
 * Readies a crypt for use, while others may be in use; calls must not overlap.
 * Idempotent. -SBX_ETOONEW for an unknown id, -SBX_ENOCRYPT if the kernel lacks it.
 */
int sbx_cipher_enable(struct sbx_cipher *cipher, unsigned int id);
/* A bit for each enabled id. Must not overlap sbx_cipher_enable(). */
u64 sbx_cipher_enabled(const struct sbx_cipher *cipher);
/* Whether an enabled crypt sleeps on an engine, so that more callers than CPUs help. */
bool sbx_cipher_is_async(const struct sbx_cipher *cipher);

/* A bit for each enabled crypt that is fast, and never sleeps over so few flakes. */
u64 sbx_cipher_quick_crypts(const struct sbx_cipher *cipher);
#define SBX_QUICK_FLAKES 8

/*
 * Some flakes of a nugget. With @bio, the plaintext is in the bio, and @iter
 * stands at flake @buffer->first; without, it is in the buffer.
 */
struct sbx_flakes {
	u64 nugget;		/* within the region */
	struct sbx_mask mask;
	struct sbx_buffer *buffer;
	struct bio *bio;
	struct bvec_iter iter;
};

/*
 * Waits until the kernel's generator is ready, unless a signal comes, and seeds
 * the keycounts from it. Must precede the first encryption of data for a drive.
 */
int sbx_keycounts_prepare(void);
/* Draws as for a keycount, so it differs between copies of a machine. Never sleeps. */
void sbx_draw_unique(u8 bytes[SBX_NONCE_SIZE]);
/* Parts all later keycounts from those of any copy that is not given @nonce. Never sleeps. */
void sbx_keycounts_diverge(const u8 nonce[SBX_NONCE_SIZE]);
/* Fills the buffer with ciphertext, records and expansion bytes, under the current key. */
int sbx_flakes_encrypt(struct sbx_cipher *cipher, unsigned int id, const struct sbx_flakes *flakes);

/*
 * Verifies the buffer's ciphertext against its records, and decrypts what is
 * authentic. Flakes that are not, or whose crypt or key is missing, are added to
 * @bad and yield nothing; those already in @bad are skipped. Fails only if an
 * engine does. The ciphertext does not survive, even with a bio. Marks the
 * buffer if it may leave plaintext there.
 */
int sbx_flakes_decrypt(struct sbx_cipher *cipher, const struct sbx_flakes *flakes,
		       struct sbx_mask *bad);
/* Checks the tags alone, in the same way. It leaves no plaintext, and keeps the ciphertext. */
void sbx_flakes_verify(struct sbx_cipher *cipher, const struct sbx_flakes *flakes,
		       struct sbx_mask *bad);

#endif
