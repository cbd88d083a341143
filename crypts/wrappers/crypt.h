/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a crypt implements. It sees flakes and their one-time keys or nonces, and
 * nothing else of the volume: flake/ derives those, and checks the tags.
 *
 * Every hook may sleep, except xor, aead and digest. Those that take flakes run concurrently
 * and must not allocate; their scratch memory is theirs alone, and is wiped afterwards.
 */
#ifndef SBX_CRYPT_H
#define SBX_CRYPT_H

#include "../../metadata/disk/format.h"
#include "../cores/portable.h"

#define SBX_ONE_TIME_KEY_SIZE	32
#define SBX_MAX_FIXED_KEY_SIZE	64
#define SBX_MAX_DIGEST_SIZE	128
#define SBX_AEAD_NONCE_SIZE	32
#define SBX_AEAD_BATCH		2

/* One flake, in private lowmem. */
struct sbx_piece {
	const u8 *key;		/* one-time */
	u8 *data;
	u8 *expansion;		/* NULL unless the crypt has any */
	u8 *plain;		/* see @direct; if NULL, the plaintext is in @data too */
};

/* One flake, for a crypt that makes its own tag. */
struct sbx_aead_job {
	bool encrypt;
	u8 nonce[SBX_AEAD_NONCE_SIZE];
	const u8 *src;		/* may be unaligned, and others may change a plaintext */
	u8 *dst;		/* private; @src or apart from it. NULL to get only the tag */
	u8 *tag;		/* is made, never compared */
	const u8 *soon;		/* NULL, or a flake that is used next. It may not be mapped */
};

static inline void sbx_aead_nonce(u8 *nonce, const u8 *keycount, unsigned int id, u64 nugget,
				  unsigned int flake)
{
	memcpy(nonce, keycount, SBX_KEYCOUNT_SIZE);
	put_unaligned_le16(id, nonce + 14);
	put_unaligned_le32(nugget, nonce + 16);
	put_unaligned_le32(nugget >> 32, nonce + 20);
	put_unaligned_le32(flake, nonce + 24);
	put_unaligned_le32(0, nonce + 28);
}

/* A crypt in use by one region. Constant once open has returned. */
struct sbx_instance {
	const struct sbx_crypt *crypt;
	unsigned int flake_size;

	/* open may change the rest. */
	unsigned int batch;		/* the most pieces in one call; at first 1 */
	size_t scratch_size;		/* at first the crypt's */
	size_t scratch_per_piece;	/* further bytes for each piece of the call */
	bool async;			/* calls sleep on an engine */
	bool prefetches;		/* it can use a job's @soon */
	bool slow;			/* too slow here for a thread that is not ours */
	/*
	 * The plaintext may be apart, in sector-aligned lowmem that others change.
	 * Only for a cipher that feeds nothing from there back into itself. A
	 * driver may put keystream there first, so two reads into one buffer can
	 * garble it, as with dm-crypt.
	 */
	bool direct;
	void *context;
};

/* Gives xor, or encrypt and decrypt, or aead. Lengths are multiples of 512. */
struct sbx_crypt {
	unsigned int variant;	/* for the crypt's own use, such as its rounds */
	size_t scratch_size;	/* for state too large for the stack */

	/*
	 * @dst is @src, or apart from it. Either may be unaligned, and may be
	 * memory that others change: never read back what was written to @dst.
	 */
	void (*xor)(const struct sbx_crypt *crypt, void *scratch, const u8 *key, u8 *dst,
		    const u8 *src, unsigned int len);

	/* In place unless @direct. decrypt gets authentic pieces; -EBADMSG rejects them all. */
	int (*encrypt)(const struct sbx_instance *instance, void *scratch,
		       const struct sbx_piece *pieces, unsigned int count);
	int (*decrypt)(const struct sbx_instance *instance, void *scratch,
		       const struct sbx_piece *pieces, unsigned int count);

	/*
	 * Up to SBX_AEAD_BATCH jobs of one kind, under the fixed key. It must read each byte of
	 * a source once. It has no scratch.
	 */
	void (*aead)(const struct sbx_instance *instance, const struct sbx_aead_job *jobs,
		     unsigned int count);

	/*
	 * Optional, with xor: a universal hash of the ciphertext under the fixed key,
	 * for Poly1305 to tag in its place. Returns its length.
	 */
	unsigned int (*digest)(const struct sbx_instance *instance, const u8 *data, u8 *digest);

	/* Optional, for a cipher that keeps one key. -ENOENT if the kernel lacks the cipher. */
	unsigned int fixed_key_size;
	int (*open)(struct sbx_instance *instance, const u8 *fixed_key);
	void (*close)(struct sbx_instance *instance);

	/* Optional: names the code or engine that does the work, in one word, if not "portable". */
	void (*driver)(const struct sbx_instance *instance, char *name, size_t size);
};

extern const struct sbx_crypt sbx_chacha20, sbx_chacha12, sbx_chacha8, sbx_chacha12_nh;
extern const struct sbx_crypt sbx_salsa20, sbx_salsa12, sbx_salsa8;
extern const struct sbx_crypt sbx_aes128_ctr, sbx_aes256_ctr, sbx_aes256_xts, sbx_aegis256x2;
extern const struct sbx_crypt sbx_rabbit, sbx_sosemanuk, sbx_hc128, sbx_hc256;
extern const struct sbx_crypt sbx_freestyle_min, sbx_freestyle_fast, sbx_freestyle_balanced,
	sbx_freestyle_strong;

/* NULL if this module does not know the id. */
const struct sbx_crypt *sbx_crypt_find(unsigned int id);

/* Prepares @instance and calls the crypt's open, if it has one. */
int sbx_instance_open(struct sbx_instance *instance, const struct sbx_crypt *crypt,
		      unsigned int flake_shift, const u8 *fixed_key);
void sbx_instance_close(struct sbx_instance *instance);

#endif
