// SPDX-License-Identifier: GPL-2.0
/* The Freestyle crypts. A flake is one message, and its hashes are the expansion bytes. */

#include <linux/errno.h>
#ifdef __KERNEL__
#include <linux/random.h>
#else
#include "rescue/dice.h"
#define get_random_u32_below dice_roll
#endif

#include "../cores/freestyle.h"
#include "crypt.h"

static const u8 nonce[SBX_FREESTYLE_NONCE];

static u32 freestyle_roll(struct sbx_freestyle_dice *dice, u32 sides)
{
	return sides > 1 ? get_random_u32_below(sides) : 0;
}

/* The batch stays at one piece, so that the caller can reschedule after each pepper search. */
static int freestyle_encrypt(const struct sbx_instance *instance, void *scratch,
			     const struct sbx_piece *piece, unsigned int count)
{
	struct sbx_freestyle_dice dice = { freestyle_roll };

	sbx_freestyle_init(scratch, instance->crypt->variant, piece->key, nonce);
	sbx_freestyle_encrypt(scratch, &dice, piece->data, instance->flake_size, piece->expansion);
	return 0;
}

static int freestyle_decrypt(const struct sbx_instance *instance, void *scratch,
			     const struct sbx_piece *piece, unsigned int count)
{
	sbx_freestyle_init(scratch, instance->crypt->variant, piece->key, nonce);
	if (!sbx_freestyle_decrypt(scratch, piece->data, instance->flake_size, piece->expansion))
		return -EBADMSG;
	return 0;
}

#define FREESTYLE(level) {					\
	.variant = (level),					\
	.scratch_size = sizeof(struct sbx_freestyle_state),	\
	.encrypt = freestyle_encrypt,				\
	.decrypt = freestyle_decrypt,				\
}

const struct sbx_crypt sbx_freestyle_min = FREESTYLE(SBX_FREESTYLE_MIN);
const struct sbx_crypt sbx_freestyle_fast = FREESTYLE(SBX_FREESTYLE_FAST);
const struct sbx_crypt sbx_freestyle_balanced = FREESTYLE(SBX_FREESTYLE_BALANCED);
const struct sbx_crypt sbx_freestyle_strong = FREESTYLE(SBX_FREESTYLE_STRONG);
