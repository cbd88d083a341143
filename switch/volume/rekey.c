// SPDX-License-Identifier: GPL-2.0
/* Gives an open volume a new master key, and takes the old one away. jobs/rekey.c does the rest. */

#include <crypto/algapi.h>

#include "internal.h"

void sbx_forget_other_key(struct sbx_volume *volume)
{
	sbx_assert_control(&volume->table);
	sbx_keys_drop_other(volume->keys);
	sbx_io_quiesce(volume->parts.io);
	WARN_ON_ONCE(sbx_ciphers_follow_keys(volume->parts.policy));
	sbx_io_unquiesce(volume->parts.io);
}

static int check_rekey_can_begin(struct sbx_volume *volume)
{
	const struct sbx_table *table = &volume->table;

	if (!sbx_super_has_block_macs(table->super.disk))
		return sbx_deny(table, EOPNOTSUPP, "a volume of format 1 cannot change its key");
	if (sbx_rekey_is_under_way(volume->parts.jobs))
		return sbx_deny(table, EBUSY, "the last rekey is still under way");
	if (le32_to_cpu(table->super.disk->rekeys) == U32_MAX)
		return sbx_deny(table, EMLINK, "the volume cannot count another rekey");
	if (sbx_targets_in_other_tables(volume->ti->table))
		return sbx_deny(table, EBUSY,
				"an inactive table would keep the old key; resume or clear it first");
	return 0;
}

/* All that can fail comes before the switch. */
static int begin_rekey(struct sbx_volume *volume, struct sbx_given_keys *given)
{
	int r = check_rekey_can_begin(volume);

	if (r)
		return r;
	r = sbx_keys_add_other(volume->keys, given->master, volume->table.super.disk->salt);
	if (r)
		return r;
	r = sbx_ciphers_follow_keys(volume->parts.policy);
	if (!r)
		r = sbx_meta_switch_keys(volume->table.meta, volume->keys, volume->given.master,
					 given->master);
	if (r) {
		sbx_forget_other_key(volume);
		return r;
	}
	memcpy(given->chip, volume->given.chip, SBX_KEY_SIZE);
	sbx_swap_given_keys(volume, given);
	return 0;
}

int sbx_rekey(struct sbx_volume *volume, char *text)
{
	struct sbx_given_keys given = {};
	char *error;
	int r = sbx_given_keys_load(volume, text, &given, &error);

	if (r)
		DMERR("%s: %s", volume->table.name, error);
	else if (crypto_memneq(given.master, volume->given.master, SBX_KEY_SIZE))
		r = begin_rekey(volume, &given);
	else if (!sbx_rekey_is_under_way(volume->parts.jobs))
		r = sbx_deny(&volume->table, EEXIST, "that is the volume's key already");
	sbx_given_keys_free(&given);
	return r ?: sbx_rekey_go_on(volume);
}

/* Publishing also outwaits the writes that took the old key just before the switch. */
int sbx_rekey_go_on(struct sbx_volume *volume)
{
	sbx_rekey_wake(volume->parts.jobs);
	return sbx_jobs_publish(volume->parts.jobs);
}
