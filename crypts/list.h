/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every crypt, as constant data for the module and the tool. Nothing here blocks.
 * Ids are on disk: never reuse one.
 */
#ifndef SBX_CRYPTS_LIST_H
#define SBX_CRYPTS_LIST_H

#ifdef __KERNEL__
#include <linux/string.h>
#else
#include <string.h>
#endif

/* Why to think twice about a crypt. */
#define SBX_FEW_ROUNDS		0x1
#define SBX_128_BIT		0x2
#define SBX_LITTLE_STUDY	0x4
#define SBX_LEAKS_TIMING	0x8

#define SBX_NICHE_128		(SBX_128_BIT | SBX_LITTLE_STUDY)
#define SBX_NICHE_LEAKY		(SBX_LITTLE_STUDY | SBX_LEAKS_TIMING)

struct sbx_crypt_facts {
	unsigned int id;
	const char *name;
	unsigned int rounds;		/* FlexTrade scores, in hundredths */
	unsigned int randomization;
	unsigned int cautions;
	unsigned int fixed;		/* expansion bytes for each flake, */
	unsigned int per_block;		/* and for each 64 bytes of it */
};

static const struct sbx_crypt_facts sbx_crypt_list[] = {
	{ 1, "chacha20", 100, 0, 0, 0, 0 },
	{ 2, "chacha12", 50, 0, SBX_FEW_ROUNDS, 0, 0 },
	{ 3, "chacha8", 0, 0, SBX_FEW_ROUNDS, 0, 0 },
	{ 4, "salsa20", 100, 0, 0, 0, 0 },
	{ 5, "salsa12", 50, 0, SBX_FEW_ROUNDS, 0, 0 },
	{ 6, "salsa8", 0, 0, SBX_FEW_ROUNDS, 0, 0 },
	{ 7, "aes128-ctr", 0, 0, SBX_128_BIT, 0, 0 },
	{ 8, "aes256-ctr", 100, 0, 0, 0, 0 },
	{ 9, "aes256-xts", 100, 0, 0, 0, 0 },
	{ 10, "rabbit", 100, 0, SBX_NICHE_128, 0, 0 },
	{ 11, "sosemanuk", 100, 0, SBX_NICHE_128 | SBX_LEAKS_TIMING, 0, 0 },
	{ 12, "hc128", 0, 0, SBX_NICHE_128 | SBX_LEAKS_TIMING, 0, 0 },
	{ 13, "hc256", 100, 0, SBX_LITTLE_STUDY | SBX_LEAKS_TIMING, 0, 0 },
	{ 14, "freestyle-min", 0, 100, SBX_NICHE_LEAKY | SBX_FEW_ROUNDS, 56, 2 },
	{ 15, "freestyle-fast", 0, 134, SBX_NICHE_LEAKY | SBX_FEW_ROUNDS, 56, 2 },
	{ 16, "freestyle-balanced", 50, 167, SBX_NICHE_LEAKY | SBX_FEW_ROUNDS, 56, 2 },
	{ 17, "freestyle-strong", 100, 200, SBX_NICHE_LEAKY, 56, 2 },
	{ 18, "aegis256x2", 100, 0, 0, 0, 0 },
	{ 19, "chacha12-nh", 50, 0, SBX_FEW_ROUNDS, 0, 0 },
};

#define SBX_NR_CRYPTS (sizeof(sbx_crypt_list) / sizeof(struct sbx_crypt_facts))

/* NULL for an unknown id. */
static inline const struct sbx_crypt_facts *sbx_facts_by_id(unsigned int id)
{
	for (unsigned int i = 0; i < SBX_NR_CRYPTS; i++)
		if (sbx_crypt_list[i].id == id)
			return &sbx_crypt_list[i];
	return NULL;
}

/* NULL for an unknown name. */
static inline const struct sbx_crypt_facts *sbx_facts_by_name(const char *name)
{
	for (unsigned int i = 0; i < SBX_NR_CRYPTS; i++)
		if (!strcmp(sbx_crypt_list[i].name, name))
			return &sbx_crypt_list[i];
	return NULL;
}

/* Expansion bytes for each flake: a multiple of 8. */
static inline unsigned int sbx_facts_expansion(const struct sbx_crypt_facts *facts,
					       unsigned int flake_shift)
{
	return facts->fixed + (facts->per_block << (flake_shift - 6));
}

/* FlexTrade's expansion score, in hundredths: full marks for keeping the length. */
static inline unsigned int sbx_facts_expansion_score(const struct sbx_crypt_facts *facts)
{
	return facts->fixed || facts->per_block ? 0 : 100;
}

static inline unsigned int sbx_facts_trade_score(const struct sbx_crypt_facts *facts)
{
	return facts->rounds + facts->randomization;
}

#endif
