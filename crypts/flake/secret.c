// SPDX-License-Identifier: GPL-2.0
/* Deriving flake secrets, and the tags that they key. */

#include "secret.h"

static_assert(sizeof(struct sbx_secret) == CHACHA_BLOCK_SIZE);

static bool has_keycount(const struct sbx_disk_record *record, const u8 *keycount)
{
	return keycount && !memcmp(record->keycount, keycount, SBX_KEYCOUNT_SIZE);
}

/* XChaCha20's first half: HChaCha20 of the keycount and the crypt id gives the key. */
static void set_keycount(struct sbx_secret_source *source, const u8 *keycount)
{
	struct chacha_state *state = &source->state;
	u32 subkey[8];

	sbx_chacha_lib_init(state, source->region_key);
	for (unsigned int i = 0; i < 3; i++)
		state->x[12 + i] = get_unaligned_le32(keycount + 4 * i);
	state->x[15] = get_unaligned_le16(keycount + 12) | source->crypt << 16;
	sbx_hchacha20_lib(state, subkey);

	memcpy(&state->x[4], subkey, sizeof(subkey));
	memzero_explicit(subkey, sizeof(subkey));
	state->x[13] = 0;
	state->x[14] = lower_32_bits(source->nugget);
	state->x[15] = upper_32_bits(source->nugget);
	source->keycount = keycount;
}

void sbx_secrets_derive(struct sbx_secret_source *source, const struct sbx_disk_record *records,
			struct sbx_mask mask, struct sbx_secret *secrets)
{
	unsigned int count;

	/* Neighbours that were written together share a keycount, and one vector pass. */
	for (unsigned int flake = 0; sbx_mask_seek(mask, &flake); flake += count) {
		unsigned int run = sbx_mask_run(mask, flake);

		if (!has_keycount(&records[flake], source->keycount))
			set_keycount(source, records[flake].keycount);
		count = 1;
		while (count < run && has_keycount(&records[flake + count], source->keycount))
			count++;

		source->state.x[12] = flake;
		memset(secrets, 0, count * sizeof(*secrets));
		sbx_chacha_lib_xor(&source->state, (u8 *)secrets, (u8 *)secrets,
				   count * sizeof(*secrets), 20);
		secrets += count;
	}
}

void sbx_secret_tag(const struct sbx_secret *secret, const u8 *data, unsigned int len,
		    const u8 *expansion, unsigned int expansion_len, u8 tag[SBX_TAG_SIZE])
{
	sbx_poly1305_lib(secret->tag_key, data, len, expansion, expansion_len, tag);
}
