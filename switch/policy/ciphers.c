// SPDX-License-Identifier: GPL-2.0
/* Each region's cipher: making it, readying its crypts, and dropping it. */

#include "../../crypts/table.h"
#include "../volume.h"

static int ready_crypt(struct sbx_volume *volume, struct sbx_cipher *cipher, unsigned int crypt)
{
	int r = sbx_cipher_enable(cipher, crypt);

	if (r == -SBX_ETOONEW)
		return sbx_deny(volume, SBX_ETOONEW, "crypt %u is newer than this module", crypt);
	if (r == -SBX_ENOCRYPT) {
		if (!volume->active)
			volume->refusal = (struct sbx_refusal){ .cause = SBX_CAUSE_MISSING_CRYPT,
								.crypt = crypt };
		return sbx_deny(volume, SBX_ENOCRYPT, "this kernel lacks the cipher of crypt %s",
				sbx_crypt_name(crypt));
	}
	if (!r && sbx_cipher_is_async(cipher)) {
		workqueue_set_max_active(volume->queue[SBX_QUEUE_WRITE], SBX_WIDE_QUEUE);
		workqueue_set_max_active(volume->queue[SBX_QUEUE_READ], SBX_WIDE_QUEUE);
		workqueue_set_max_active(volume->queue[SBX_QUEUE_DONE], SBX_WIDE_QUEUE);
	}
	return r;
}

struct sbx_cipher *sbx_cipher_make(struct sbx_volume *volume, const u8 salt[SBX_SALT_SIZE],
				   u64 crypts)
{
	struct sbx_cipher *cipher;
	int r = 0;

	cipher = sbx_cipher_create(volume->keys, salt, volume->super.flake_shift);
	if (IS_ERR(cipher))
		return cipher;
	for (; !r && crypts; crypts &= crypts - 1)
		r = ready_crypt(volume, cipher, __ffs64(crypts));
	if (r) {
		sbx_cipher_destroy(cipher);
		return ERR_PTR(r);
	}
	return cipher;
}

int sbx_allow_crypt(struct sbx_volume *volume, unsigned int side, unsigned int crypt)
{
	unsigned int i;
	int r = 0;

	for (i = 0; !r && i < SBX_MAX_REGIONS; i++) {
		const struct sbx_region *region = sbx_meta_region(volume->meta, i);

		if (!region || region->side != side)
			continue;
		if (!(region->crypts & BIT_ULL(crypt)))
			return sbx_deny(volume, EMSGSIZE,
					"side %u has no room for the expansion bytes of %s; move to it with a mirror, or format with --allow-crypts",
					side, sbx_crypt_name(crypt));
		r = ready_crypt(volume, volume->cipher[i], crypt);
	}
	return r;
}

static int load_cipher(struct sbx_volume *volume, const struct sbx_disk_state *state,
		       const struct sbx_region *region)
{
	u64 required = BIT_ULL(state->policy.crypt[region->side]);
	u64 wanted = sbx_hinted_crypts(&state->policy) | region->counted;
	struct sbx_cipher *cipher;
	unsigned int i;

	for (i = 0; i < SBX_MAX_PINS && state->pin[i].sectors; i++)
		required |= BIT_ULL(state->pin[i].crypt);
	if (required & ~region->crypts)
		return sbx_deny(volume, SBX_EDAMAGED,
				"damaged: the policy names a crypt that its region cannot hold");
	for (i = 1; i < SBX_MAX_CRYPTS; i++)
		wanted |= state->region[region->index].flakes[i] ? BIT_ULL(i) : 0;

	cipher = sbx_cipher_make(volume, region->salt, (wanted | required) & region->crypts);
	if (IS_ERR(cipher))
		return PTR_ERR(cipher);
	volume->cipher[region->index] = cipher;
	return 0;
}

int sbx_ciphers_load(struct sbx_volume *volume, struct sbx_meta *meta)
{
	unsigned int i;
	int r = 0;

	for (i = 0; !r && i < SBX_MAX_REGIONS; i++)
		if (sbx_meta_region(meta, i))
			r = load_cipher(volume, sbx_meta_state(meta), sbx_meta_region(meta, i));
	return r;
}

void sbx_ciphers_drop(struct sbx_volume *volume)
{
	unsigned int i;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		sbx_cipher_destroy(volume->cipher[i]);
		volume->cipher[i] = NULL;
	}
}
