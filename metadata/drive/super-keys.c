// SPDX-License-Identifier: GPL-2.0
/* The superblock's key check, and the keys that it hands down through a rekey. */

#include <crypto/algapi.h>
#include <linux/random.h>

#include "internal.h"

/* In the order of their pad. */
struct heirlooms {
	u8 counter_key[SBX_KEY_SIZE];
	u8 old_master[SBX_KEY_SIZE];
};

static int derive_pad(const struct sbx_disk_super *disk, const struct sbx_keys *keys,
		      struct heirlooms *pad)
{
	return sbx_keys_derive(keys, SBX_LABEL_INHERITED, disk->inherited.nonce, SBX_NONCE_SIZE,
			       (u8 *)pad, sizeof(*pad));
}

static int add_old_keys(const struct sbx_disk_super *disk, struct sbx_keys *keys)
{
	struct heirlooms clear;
	int r = derive_pad(disk, keys, &clear);

	crypto_xor(clear.old_master, disk->inherited.old_master, SBX_KEY_SIZE);
	if (!r)
		r = sbx_keys_add_other(keys, clear.old_master, disk->salt);
	memzero_explicit(&clear, sizeof(clear));
	return r;
}

struct sbx_keys *sbx_super_unlock(const struct sbx_disk_super *disk,
				  const u8 master[SBX_KEY_SIZE])
{
	struct sbx_keys *keys = sbx_keys_create(master, disk->salt, sbx_super_parity(disk));
	u8 check[SBX_HASH_SIZE];
	int r;

	if (IS_ERR(keys))
		return keys;
	r = sbx_keys_derive(keys, SBX_LABEL_CHECK, NULL, 0, check, sizeof(check));
	if (!r && crypto_memneq(check, disk->key_check, sizeof(check)))
		r = -SBX_EWRONGKEY;
	memzero_explicit(check, sizeof(check));
	if (!r && sbx_super_has_old_master(disk))
		r = add_old_keys(disk, keys);
	if (r) {
		sbx_keys_destroy(keys);
		return ERR_PTR(r);
	}
	return keys;
}

/* A TPM index cannot change its password, so a binding keeps its key for life. */
int sbx_super_counter_key(const struct sbx_disk_super *disk, const struct sbx_keys *keys,
			  const u8 id[SBX_ID_SIZE], u8 key[SBX_KEY_SIZE])
{
	struct heirlooms pad;
	int r;

	if (!disk->rekeys || memcmp(id, disk->inherited.binding_id, SBX_ID_SIZE))
		return sbx_keys_derive(keys, SBX_LABEL_COUNTER, id, SBX_ID_SIZE, key, SBX_KEY_SIZE);
	r = derive_pad(disk, keys, &pad);
	crypto_xor_cpy(key, pad.counter_key, disk->inherited.counter_key, SBX_KEY_SIZE);
	memzero_explicit(&pad, sizeof(pad));
	return r;
}

static int sign_super(struct sbx_drive *drive, struct sbx_disk_super *disk,
		      const struct sbx_keys *keys)
{
	int r = sbx_keys_mac(keys, SBX_MAC_SUPER, disk, offsetof(struct sbx_disk_super, mac),
			     disk->mac);

	if (r)
		return r;
	return sbx_sha256(drive, disk, offsetof(struct sbx_disk_super, checksum), disk->checksum);
}

static int hand_down(struct sbx_drive *drive, struct sbx_disk_super *disk,
		     const struct sbx_keys *heir, const struct heirlooms *clear)
{
	struct sbx_disk_inherited *inherited = &disk->inherited;
	struct heirlooms pad;
	int r;

	get_random_bytes(inherited->nonce, sizeof(inherited->nonce));
	r = derive_pad(disk, heir, &pad);
	if (r)
		return r;
	crypto_xor_cpy(inherited->counter_key, clear->counter_key, pad.counter_key, SBX_KEY_SIZE);
	crypto_xor_cpy(inherited->old_master, clear->old_master, pad.old_master, SBX_KEY_SIZE);
	memzero_explicit(&pad, sizeof(pad));
	r = sbx_keys_derive(heir, SBX_LABEL_CHECK, NULL, 0, disk->key_check, SBX_HASH_SIZE);
	if (r)
		return r;
	return sign_super(drive, disk, heir);
}

int sbx_super_rekey(struct sbx_drive *drive, struct sbx_disk_super *disk,
		    const struct sbx_keys *keys, const u8 old[SBX_KEY_SIZE],
		    const u8 new[SBX_KEY_SIZE], const u8 binding_id[SBX_ID_SIZE])
{
	struct sbx_keys *heir = sbx_keys_create(new, disk->salt, !sbx_keys_parity(keys));
	struct heirlooms clear;
	int r;

	if (IS_ERR(heir))
		return PTR_ERR(heir);
	memcpy(clear.old_master, old, SBX_KEY_SIZE);
	r = sbx_super_counter_key(disk, keys, binding_id, clear.counter_key);
	if (!r) {
		le32_add_cpu(&disk->rekeys, 1);
		memcpy(disk->inherited.binding_id, binding_id, SBX_ID_SIZE);
		r = hand_down(drive, disk, heir, &clear);
	}
	memzero_explicit(&clear, sizeof(clear));
	sbx_keys_destroy(heir);
	return r;
}

int sbx_super_drop_old_master(struct sbx_drive *drive, struct sbx_disk_super *disk,
			      const struct sbx_keys *keys)
{
	memset(disk->inherited.old_master, 0, SBX_KEY_SIZE);
	return sign_super(drive, disk, keys);
}
