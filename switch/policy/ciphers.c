// SPDX-License-Identifier: GPL-2.0
/* Each region's cipher: making it, readying its crypts, and dropping it. */

#include <linux/random.h>

#include "../../crypts/table.h"
#include "internal.h"

struct sbx_cipher *const *sbx_policy_ciphers(const struct sbx_policy *policy)
{
	return policy->cipher;
}

/* @refusal may be NULL, here and in the next. */
static int ready_crypt(const struct sbx_table *table, struct sbx_cipher *cipher, unsigned int crypt,
		       struct sbx_refusal *refusal)
{
	int r = sbx_cipher_enable(cipher, crypt);

	if (r == -SBX_ETOONEW)
		return sbx_deny(table, SBX_ETOONEW, "crypt %u is newer than this module", crypt);
	if (r == -SBX_ENOCRYPT) {
		if (refusal)
			*refusal = (struct sbx_refusal){ .cause = SBX_CAUSE_MISSING_CRYPT,
							 .crypt = crypt };
		return sbx_deny(table, SBX_ENOCRYPT, "this kernel lacks the cipher of crypt %s",
				sbx_crypt_name(crypt));
	}
	if (!r && sbx_cipher_is_async(cipher))
		table->hooks->async_crypt(table);
	return r;
}

/* A cipher for the region with @salt, with each of @crypts ready. */
static int make_cipher(struct sbx_policy *policy, const u8 salt[SBX_SALT_SIZE], u64 crypts,
		       struct sbx_cipher **result, struct sbx_refusal *refusal)
{
	struct sbx_cipher *cipher;
	int r = 0;

	if (WARN_ON_ONCE(!policy->keys))
		return -ENOKEY;
	cipher = sbx_cipher_create(policy->keys, salt, policy->table->super.flake_shift);
	if (IS_ERR(cipher))
		return PTR_ERR(cipher);
	for (; !r && crypts; crypts &= crypts - 1)
		r = ready_crypt(policy->table, cipher, __ffs64(crypts), refusal);
	if (r) {
		sbx_cipher_destroy(cipher);
		return r;
	}
	*result = cipher;
	return 0;
}

int sbx_allow_crypt(struct sbx_policy *policy, unsigned int side, unsigned int crypt)
{
	const struct sbx_table *table = policy->table;
	unsigned int i;
	int r = 0;

	sbx_assert_control(table);
	for (i = 0; !r && i < SBX_MAX_REGIONS; i++) {
		const struct sbx_region *region = sbx_meta_region(table->meta, i);

		if (!region || region->side != side)
			continue;
		if (!(region->crypts & BIT_ULL(crypt)))
			return sbx_deny(table, EMSGSIZE,
					"side %u has no room for the expansion bytes of %s; move to it with a mirror, or format with --allow-crypts",
					side, sbx_crypt_name(crypt));
		r = ready_crypt(table, policy->cipher[i], crypt, NULL);
	}
	return r;
}

static int load_cipher(struct sbx_policy *policy, const struct sbx_disk_state *state,
		       const struct sbx_region *region, struct sbx_refusal *refusal)
{
	u64 required = BIT_ULL(state->policy.crypt[region->side]);
	u64 wanted = sbx_hinted_crypts(&state->policy) | sbx_region_counted_crypts(region);
	unsigned int i;

	for (i = 0; i < SBX_MAX_PINS && state->pin[i].sectors; i++)
		required |= BIT_ULL(state->pin[i].crypt);
	if (required & ~region->crypts)
		return sbx_deny(policy->table, SBX_EDAMAGED,
				"damaged: the policy names a crypt that its region cannot hold");
	for (i = 1; i < SBX_MAX_CRYPTS; i++)
		if (state->region[region->index].flakes[i])
			wanted |= BIT_ULL(i);
	return make_cipher(policy, region->salt, (wanted | required) & region->crypts,
			   &policy->cipher[region->index], refusal);
}

int sbx_ciphers_load(struct sbx_policy *policy, struct sbx_meta *meta, const struct sbx_keys *keys,
		     struct sbx_refusal *refusal)
{
	unsigned int i;
	int r = 0;

	sbx_assert_control(policy->table);
	/* A cipher that is lost track of would keep its keys past `key wipe`. */
	if (WARN_ON_ONCE(policy->keys))
		sbx_ciphers_drop(policy);
	policy->keys = keys;
	for (i = 0; !r && i < SBX_MAX_REGIONS; i++)
		if (sbx_meta_region(meta, i))
			r = load_cipher(policy, sbx_meta_state(meta), sbx_meta_region(meta, i),
					refusal);
	return r;
}

int sbx_policy_add_regions(struct sbx_policy *policy, struct sbx_disk_region *disks,
			   const u64 *crypts, unsigned int count, const struct sbx_patch *patch)
{
	struct sbx_cipher *ciphers[SBX_SIDES] = {};
	struct sbx_meta *meta = policy->table->meta;
	unsigned int i;
	int r;

	sbx_assert_control(policy->table);
	if (WARN_ON_ONCE(count > SBX_SIDES))
		return -EINVAL;
	for (i = 0; i < count; i++) {
		get_random_bytes(disks[i].salt, sizeof(disks[i].salt));
		r = make_cipher(policy, disks[i].salt, crypts[i], &ciphers[i], NULL);
		if (r)
			goto err;
	}
	r = sbx_meta_add_regions(meta, disks, count, patch, 1);
	if (r)
		goto err;
	for (i = 0; i < count; i++) {
		u64 first = le64_to_cpu(disks[i].first_nugget);

		policy->cipher[sbx_meta_region_at(meta, disks[i].side, first)->index] = ciphers[i];
	}
	return 0;

err:
	for (i = 0; i < count; i++)
		sbx_cipher_destroy(ciphers[i]);
	return r;
}

int sbx_ciphers_follow_keys(struct sbx_policy *policy)
{
	unsigned int i;
	int r = 0;

	sbx_assert_control(policy->table);
	for (i = 0; !r && i < SBX_MAX_REGIONS; i++) {
		if (!policy->cipher[i])
			continue;
		r = sbx_cipher_follow_keys(policy->cipher[i]);
		if (sbx_cipher_is_async(policy->cipher[i]))
			policy->table->hooks->async_crypt(policy->table);
	}
	return r;
}

static void drop_cipher(struct sbx_policy *policy, unsigned int index)
{
	sbx_cipher_destroy(policy->cipher[index]);
	policy->cipher[index] = NULL;
}

void sbx_ciphers_prune(struct sbx_policy *policy)
{
	unsigned int i;

	sbx_assert_control(policy->table);
	for (i = 0; i < SBX_MAX_REGIONS; i++)
		if (!sbx_meta_region(policy->table->meta, i))
			drop_cipher(policy, i);
}

void sbx_ciphers_drop(struct sbx_policy *policy)
{
	unsigned int i;

	WARN_ON_ONCE(policy->table->active);
	for (i = 0; i < SBX_MAX_REGIONS; i++)
		drop_cipher(policy, i);
	policy->keys = NULL;
}
