/* SPDX-License-Identifier: GPL-2.0 */
/* Freestyle, as tests/vectors/freestyle.md describes it. The rules of dance.h apply. */
#ifndef SBX_FREESTYLE_H
#define SBX_FREESTYLE_H

#include "dance.h"

#define SBX_FREESTYLE_NONCE		12
#define SBX_FREESTYLE_INIT_HASHES	28
#define SBX_FREESTYLE_MAX_STOPS		25

/* A walk may stop after min, min + interval, ..., max rounds. */
struct sbx_freestyle_limits {
	u8 min;
	u8 max;
	u8 interval;
};

struct sbx_freestyle_config {
	struct sbx_freestyle_limits limits;
	u8 pepper_bits;
};

enum sbx_freestyle_level {
	SBX_FREESTYLE_MIN,
	SBX_FREESTYLE_FAST,
	SBX_FREESTYLE_BALANCED,
	SBX_FREESTYLE_STRONG,
	SBX_FREESTYLE_LEVELS,
};

extern const struct sbx_freestyle_config sbx_freestyle_configs[SBX_FREESTYLE_LEVELS];

struct sbx_freestyle_state {
	const struct sbx_freestyle_config *config;
	u32 base[SBX_DANCE_WORDS];
	u32 counter_mask;
	u32 x[SBX_DANCE_WORDS];
	u16 seen[SBX_FREESTYLE_MAX_STOPS];
	u8 init_rounds[SBX_FREESTYLE_INIT_HASHES];
};

/* The sender's choices: the pepper, then a stop for each init hash and for each block. */
struct sbx_freestyle_dice {
	/* An unpredictable number below @sides, with all equally likely. */
	u32 (*roll)(struct sbx_freestyle_dice *dice, u32 sides);
};

/* Readies @state for one call of either function below. */
void sbx_freestyle_init(struct sbx_freestyle_state *state, enum sbx_freestyle_level level,
			const u8 *key, const u8 *nonce);

/* In place. @hashes has two bytes for each init hash, then two for each block. */
void sbx_freestyle_encrypt(struct sbx_freestyle_state *state, struct sbx_freestyle_dice *dice,
			   u8 *data, unsigned int len, u8 *hashes);
/* Searches for the pepper. False if no pepper, or no stop of a block, fits the hashes. */
bool sbx_freestyle_decrypt(struct sbx_freestyle_state *state, u8 *data, unsigned int len,
			   const u8 *hashes);

#endif
