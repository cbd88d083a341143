// SPDX-License-Identifier: GPL-2.0
/* Freestyle, July 2018 edition, by P. Arun Babu and Jithin Jose Thomas. */

#include "freestyle.h"

#define PEPPER		3	/* words of the state */
#define COUNTER		12

#define ROUND_HASH_SIZE	2
#define NO_LABEL	0x10000

const struct sbx_freestyle_config sbx_freestyle_configs[SBX_FREESTYLE_LEVELS] = {
	[SBX_FREESTYLE_MIN] = { { 8, 8, 1 }, 8 },
	[SBX_FREESTYLE_FAST] = { { 8, 20, 4 }, 8 },
	[SBX_FREESTYLE_BALANCED] = { { 12, 28, 2 }, 10 },
	[SBX_FREESTYLE_STRONG] = { { 20, 36, 1 }, 12 },
};

static const struct sbx_freestyle_limits init_limits = { 12, 36, 1 };

struct stop {
	unsigned int rounds;
	u16 label;
};

/* Stirs four words into a pair. Both of Freestyle's hashes are made of this. */
static __always_inline void freestyle_absorb(u32 *u, u32 *v, u32 a, u32 b, u32 c, u32 d)
{
	sbx_chacha_mix(u, v, a, 16);
	sbx_chacha_mix(v, u, b, 12);
	sbx_chacha_mix(u, v, c, 8);
	sbx_chacha_mix(v, u, d, 7);
}

static bool is_label_among(const u16 *labels, unsigned int count, u16 label)
{
	while (count--)
		if (labels[count] == label)
			return true;
	return false;
}

/* Runs rounds on state->x until the stop that has @wanted as its label, or the one at @last. */
static struct stop freestyle_walk(struct sbx_freestyle_state *state,
				  const struct sbx_freestyle_limits *limits, unsigned int last,
				  u32 wanted)
{
	unsigned int next = limits->min, stops = 0;
	u32 x[SBX_DANCE_WORDS];	/* a copy, so that it can stay in registers */
	u64 sieve = 0;	/* the seen labels' low bits, which spare most searches */
	u16 label = 0;

	memcpy(x, state->x, sizeof(x));
	for (unsigned int round = 1;; round++) {
		u32 u = round, v = label;

		if (round % 2)
			sbx_chacha_columns(x);
		else
			sbx_chacha_diagonals(x);
		if (round < next)
			continue;

		freestyle_absorb(&u, &v, x[3], x[6], x[9], x[12]);
		label = u ^ u >> 16;
		while (sieve >> label % 64 & 1 && is_label_among(state->seen, stops, label))
			label++;
		if (label == wanted || round >= last) {
			memcpy(state->x, x, sizeof(x));
			memzero_explicit(x, sizeof(x));
			return (struct stop){ round, label };
		}
		state->seen[stops++] = label;
		sieve |= 1ULL << label % 64;
		next += limits->interval;
	}
}

/* The sender's walk: to a random stop, whose label it publishes. Returns the rounds. */
static unsigned int freestyle_choose_stop(struct sbx_freestyle_state *state,
					  const struct sbx_freestyle_limits *limits,
					  struct sbx_freestyle_dice *dice, u8 *hash)
{
	unsigned int stops = (limits->max - limits->min) / limits->interval + 1;
	unsigned int rounds = limits->min + dice->roll(dice, stops) * limits->interval;

	put_unaligned_le16(freestyle_walk(state, limits, rounds, NO_LABEL).label, hash);
	return rounds;
}

/* The receiver's walk. Returns the rounds, or 0 if no stop has that label. */
static unsigned int freestyle_find_stop(struct sbx_freestyle_state *state,
					const struct sbx_freestyle_limits *limits, const u8 *hash)
{
	u16 label = get_unaligned_le16(hash);
	struct stop stop = freestyle_walk(state, limits, limits->max, label);

	return stop.label == label ? stop.rounds : 0;
}

static void freestyle_start_walk(struct sbx_freestyle_state *state, u32 counter)
{
	memcpy(state->x, state->base, sizeof(state->x));
	state->x[COUNTER] = counter;
}

void sbx_freestyle_init(struct sbx_freestyle_state *state, enum sbx_freestyle_level level,
			const u8 *key, const u8 *nonce)
{
	const struct sbx_freestyle_config *config = &sbx_freestyle_configs[level];

	state->config = config;
	sbx_chacha_init(state->base, key, nonce + 4);
	state->base[COUNTER + 1] = get_unaligned_le32(nonce);
	state->base[PEPPER] ^= (u32)config->limits.min << 23 | config->limits.max << 14 |
			       config->limits.interval << 5 | config->pepper_bits % 32;
}

/* Folds the init walks' round counts into three constants and the counter's mask. */
static void freestyle_finish_setup(struct sbx_freestyle_state *state)
{
	for (unsigned int j = 0; j < 4; j++) {
		const u8 *n = &state->init_rounds[7 * j];
		u32 u = 0, v = 0;

		freestyle_absorb(&u, &v, n[0], n[1], n[2], n[3]);
		freestyle_absorb(&u, &v, n[4], n[5], n[6], n[0]);
		if (j < 3)
			state->base[j] ^= u;
		else
			state->counter_mask = u;
	}
}

static void freestyle_start_block(struct sbx_freestyle_state *state)
{
	freestyle_start_walk(state, state->base[COUNTER] ^ state->counter_mask);
}

static void freestyle_finish_block(struct sbx_freestyle_state *state, u8 *data)
{
	sbx_dance_output(data, data, state->x, state->base);
	state->base[COUNTER]++;
}

/*
 * The authors' sender also searches the peppers below its own, in case one
 * fits all 28 hashes. That has a chance below 2^-300, so this one does not.
 */
void sbx_freestyle_encrypt(struct sbx_freestyle_state *state, struct sbx_freestyle_dice *dice,
			   u8 *data, unsigned int len, u8 *hashes)
{
	state->base[PEPPER] += dice->roll(dice, 1U << state->config->pepper_bits);
	for (unsigned int i = 0; i < SBX_FREESTYLE_INIT_HASHES; i++, hashes += ROUND_HASH_SIZE) {
		freestyle_start_walk(state, i);
		state->init_rounds[i] = freestyle_choose_stop(state, &init_limits, dice, hashes);
	}
	freestyle_finish_setup(state);

	for (; len; len -= SBX_DANCE_BLOCK, data += SBX_DANCE_BLOCK, hashes += ROUND_HASH_SIZE) {
		freestyle_start_block(state);
		freestyle_choose_stop(state, &state->config->limits, dice, hashes);
		freestyle_finish_block(state, data);
	}
}

static bool pepper_fits(struct sbx_freestyle_state *state, const u8 *hashes)
{
	for (unsigned int i = 0; i < SBX_FREESTYLE_INIT_HASHES; i++, hashes += ROUND_HASH_SIZE) {
		freestyle_start_walk(state, i);
		state->init_rounds[i] = freestyle_find_stop(state, &init_limits, hashes);
		if (!state->init_rounds[i])
			return false;
	}
	return true;
}

bool sbx_freestyle_decrypt(struct sbx_freestyle_state *state, u8 *data, unsigned int len,
			   const u8 *hashes)
{
	unsigned int untried = 1U << state->config->pepper_bits;

	while (!pepper_fits(state, hashes)) {
		if (!--untried)
			return false;
		state->base[PEPPER]++;
	}
	freestyle_finish_setup(state);

	hashes += SBX_FREESTYLE_INIT_HASHES * ROUND_HASH_SIZE;
	for (; len; len -= SBX_DANCE_BLOCK, data += SBX_DANCE_BLOCK, hashes += ROUND_HASH_SIZE) {
		freestyle_start_block(state);
		if (!freestyle_find_stop(state, &state->config->limits, hashes))
			return false;
		freestyle_finish_block(state, data);
	}
	return true;
}
