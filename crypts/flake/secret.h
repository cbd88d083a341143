/* SPDX-License-Identifier: GPL-2.0 */
/* Flake secrets: blocks of XChaCha20 under the region key. Nothing here blocks. */
#ifndef SBX_SECRET_H
#define SBX_SECRET_H

#include "../../dm-strongbox.h"
#include "../wrappers/library.h"

struct sbx_secret {
	u8 tag_key[POLY1305_KEY_SIZE];
	u8 crypt_key[SBX_ONE_TIME_KEY_SIZE];
};

/* Yields the secrets of one nugget's flakes under one crypt. Its owner wipes it. */
struct sbx_secret_source {
	const u8 *region_key;
	u64 nugget;
	unsigned int crypt;
	const u8 *keycount;		/* that @state was made for, or NULL */
	struct chacha_state state;
};

/* Fills @secrets, in order, for the flakes in @mask, from the keycounts in their records. */
void sbx_secrets_derive(struct sbx_secret_source *source, const struct sbx_disk_record *records,
			struct sbx_mask mask, struct sbx_secret *secrets);

/* Poly1305 of a flake's ciphertext and expansion bytes. */
void sbx_secret_tag(const struct sbx_secret *secret, const u8 *data, unsigned int len,
		    const u8 *expansion, unsigned int expansion_len, u8 tag[SBX_TAG_SIZE]);

#endif
