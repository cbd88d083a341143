/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a crypt implements. It sees flakes and their one-time keys, and nothing
 * else of the volume: flake/ derives the keys and makes and checks the tags.
 *
 * Every hook may sleep. xor, encrypt and decrypt run concurrently and must not
 * allocate; their scratch memory is theirs alone, and is wiped afterwards.
 */
#ifndef SBX_CRYPT_H
#define SBX_CRYPT_H

#include "../cores/portable.h"

#define SBX_ONE_TIME_KEY_SIZE	32
#define SBX_MAX_FIXED_KEY_SIZE	64

/* One flake, in private lowmem. */
struct sbx_piece {
	const u8 *key;		/* one-time */
	u8 *data;
	u8 *expansion;		/* NULL unless the crypt has any */
	u8 *plain;		/* see @direct; if NULL, the plaintext is in @data too */
};

/* A crypt in use by one region. Constant once open has returned. */
struct sbx_instance {
	const struct sbx_crypt *crypt;
	unsigned int flake_size;

	/* open may change the rest. */
	unsigned int batch;		/* the most pieces in one call; at first 1 */
	size_t scratch_size;		/* at first the crypt's */
	size_t scratch_per_piece;	/* further bytes for each piece of the call */
	bool async;			/* calls sleep on an engine */
	/*
	 * The plaintext may be apart, in sector-aligned lowmem that others change.
	 * Only for a cipher that feeds nothing from there back into itself. A
	 * driver may put keystream there first, so two reads into one buffer can
	 * garble it, as with dm-crypt.
	 */
	bool direct;
	void *context;
};

/* Gives either xor, or encrypt and decrypt. Lengths are multiples of 512. */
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

	/* Optional, for a cipher that keeps one key. -ENOENT if the kernel lacks the cipher. */
	unsigned int fixed_key_size;
	int (*open)(struct sbx_instance *instance, const u8 *fixed_key);
	void (*close)(struct sbx_instance *instance);

	/* Optional: names the code or engine that does the work, in one word, if not "portable". */
	void (*driver)(const struct sbx_instance *instance, char *name, size_t size);
};

extern const struct sbx_crypt sbx_chacha20, sbx_chacha12, sbx_chacha8;
extern const struct sbx_crypt sbx_salsa20, sbx_salsa12, sbx_salsa8;
extern const struct sbx_crypt sbx_aes128_ctr, sbx_aes256_ctr, sbx_aes256_xts;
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
