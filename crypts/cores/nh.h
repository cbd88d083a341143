/* SPDX-License-Identifier: GPL-2.0 */
/*
 * NH as Adiantum has it, in portable C: two messages of one length share a hash
 * under at most 2^-128 of all keys. The hash gives the key away, so it must stay
 * secret. Nothing here blocks.
 */
#ifndef SBX_NH_H
#define SBX_NH_H

#include "portable.h"

#define SBX_NH_SEED_SIZE	32
#define SBX_NH_MESSAGE_SIZE	1024
#define SBX_NH_HASH_SIZE	32
/* Each of the four passes starts four words further on. */
#define SBX_NH_KEY_WORDS	(SBX_NH_MESSAGE_SIZE / 4 + 12)

struct sbx_nh_key {
	/* Rounded up to whole blocks of ChaCha. */
	u32 words[SBX_NH_KEY_WORDS + 4];
};

void sbx_nh_set_key(struct sbx_nh_key *key, const u8 *seed);
/* @len is a multiple of 16, and at most SBX_NH_MESSAGE_SIZE. */
void sbx_nh(const struct sbx_nh_key *key, const u8 *message, unsigned int len, u8 *hash);

static inline unsigned int sbx_nh_all_size(unsigned int len)
{
	return (len + SBX_NH_MESSAGE_SIZE - 1) / SBX_NH_MESSAGE_SIZE * SBX_NH_HASH_SIZE;
}

/* Joins the hashes, by @nh, of each SBX_NH_MESSAGE_SIZE bytes. @len is a power of two. */
static __always_inline void sbx_nh_all(typeof(sbx_nh) *nh, const struct sbx_nh_key *key,
				       const u8 *data, unsigned int len, u8 *digest)
{
	unsigned int step = len < SBX_NH_MESSAGE_SIZE ? len : SBX_NH_MESSAGE_SIZE;

	for (unsigned int at = 0; at < len; at += step, digest += SBX_NH_HASH_SIZE)
		nh(key, data + at, step, digest);
}

#endif
