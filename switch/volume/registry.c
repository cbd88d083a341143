// SPDX-License-Identifier: GPL-2.0
/*
 * Every loaded table of this target. The registry lets one copy of a volume be
 * written, passes what must last from a table to its successor, and seals all
 * volumes before the system sleeps or goes down.
 */

#include <linux/reboot.h>
#include <linux/suspend.h>
#include <linux/xarray.h>

#include "internal.h"

/* Belongs to the tables of one device that map one volume. */
struct sbx_shared {
	unsigned int tables;
	bool outrun;		/* another device has had a copy of the volume to write */
	struct sbx_handover handover;
};

/*
 * The list, newest first; each volume's given keys and sealers; and all but the
 * handover of what they share. The last is the resumed table's alone. Never held
 * across I/O, which may wait for a volume beneath to be reloaded or resumed.
 */
static DEFINE_MUTEX(registry_lock);
static LIST_HEAD(volumes);
static DECLARE_WAIT_QUEUE_HEAD(sealer_left);
static unsigned long seals_ended;

/* The core shows user space neither a table that is loading nor one that is being swapped in. */
static DEFINE_XARRAY(targets);

int sbx_list_target(struct dm_target *ti)
{
	return xa_insert(&targets, (unsigned long)ti, ti, GFP_KERNEL);
}

void sbx_unlist_target(struct dm_target *ti)
{
	xa_erase(&targets, (unsigned long)ti);
}

unsigned int sbx_targets_in_other_tables(struct dm_table *table)
{
	unsigned int count = 0;
	struct dm_target *ti;
	unsigned long index;

	xa_lock(&targets);
	xa_for_each(&targets, index, ti)
		count += ti->table != table && dm_table_get_md(ti->table) == dm_table_get_md(table);
	xa_unlock(&targets);
	return count;
}

static bool same_mapped_device(const struct sbx_volume *a, const struct sbx_volume *b)
{
	return dm_table_get_md(a->ti->table) == dm_table_get_md(b->ti->table);
}

bool sbx_same_place(const struct sbx_volume *a, const struct sbx_volume *b)
{
	return sbx_drive_is_same(a->table.drive, b->table.drive);
}

/* The salt names the volume, by whatever path or clone it is reached. */
static bool same_volume(const struct sbx_volume *a, const struct sbx_volume *b)
{
	return !memcmp(a->table.super.disk->salt, b->table.super.disk->salt, SBX_SALT_SIZE);
}

/* A copy may be read beside its origin. Two writers would share one counter. */
static bool may_coexist(const struct sbx_volume *a, const struct sbx_volume *b)
{
	if (same_mapped_device(a, b))
		return a->ti->table != b->ti->table;
	return !sbx_same_place(a, b) && (a->table.read_only || b->table.read_only);
}

/* What a reader knows of the counter is then old, so a reload must not make it a writer. */
static void mark_outrun(struct sbx_volume *volume)
{
	struct sbx_volume *other;

	lockdep_assert_held(&registry_lock);
	list_for_each_entry(other, &volumes, registered) {
		if (!same_volume(volume, other) || same_mapped_device(volume, other))
			continue;
		volume->shared->outrun |= !other->table.read_only;
		other->shared->outrun |= !volume->table.read_only;
	}
}

int sbx_register(struct sbx_volume *volume)
{
	struct sbx_shared *fresh = kzalloc(sizeof(*fresh), GFP_KERNEL), *shared = fresh;
	struct sbx_volume *other;
	int r = 0;

	if (!fresh)
		return -ENOMEM;
	mutex_lock(&registry_lock);
	list_for_each_entry(other, &volumes, registered) {
		if (!same_volume(volume, other)) {
			/* It may have the same key, and would escape the handover. */
			if (same_mapped_device(volume, other) && sbx_same_place(volume, other))
				r = sbx_deny(&volume->table, SBX_EROLLBACK,
					     "rolled back: another volume has taken this one's place");
			continue;
		}
		if (!may_coexist(volume, other))
			r = -SBX_EINUSE;
		if (same_mapped_device(volume, other))
			shared = other->shared;
	}
	if (!r && shared->outrun && !volume->table.read_only)
		r = -SBX_EINUSE;
	if (!r) {
		shared->tables++;
		volume->shared = shared;
		mark_outrun(volume);
		list_add(&volume->registered, &volumes);
	}
	mutex_unlock(&registry_lock);
	if (volume->shared != fresh)
		kfree(fresh);
	return r;
}

void sbx_unregister(struct sbx_volume *volume)
{
	if (!volume->shared)
		return;
	mutex_lock(&registry_lock);
	while (volume->sealers) {
		mutex_unlock(&registry_lock);
		wait_event(sealer_left, !READ_ONCE(volume->sealers));
		mutex_lock(&registry_lock);
	}
	list_del(&volume->registered);
	if (!--volume->shared->tables)
		kfree(volume->shared);
	mutex_unlock(&registry_lock);
}

struct sbx_handover *sbx_handover_of(struct sbx_volume *volume)
{
	return &volume->shared->handover;
}

static struct sbx_volume *find_predecessor(const struct sbx_volume *volume)
{
	struct sbx_volume *other;

	lockdep_assert_held(&registry_lock);
	list_for_each_entry(other, &volumes, registered)
		if (other != volume && other->shared == volume->shared && sbx_volume_meta(other))
			return other;
	return NULL;
}

int sbx_visit_predecessor(struct sbx_volume *volume, bool idle,
			  int (*visit)(struct sbx_volume *volume, struct sbx_volume *last))
{
	struct sbx_volume *last;
	int r;

	mutex_lock(&registry_lock);
	while ((last = find_predecessor(volume)) && idle && last->sealers) {
		unsigned long seen = seals_ended;

		mutex_unlock(&registry_lock);
		wait_event(sealer_left, READ_ONCE(seals_ended) != seen);
		mutex_lock(&registry_lock);
	}
	r = last ? visit(volume, last) : 0;
	mutex_unlock(&registry_lock);
	return r;
}

bool sbx_has_heir(struct sbx_volume *volume)
{
	struct sbx_volume *other;
	bool found = false;

	mutex_lock(&registry_lock);
	list_for_each_entry(other, &volumes, registered) {
		if (other == volume)
			break;
		if (other->shared == volume->shared && !other->table.read_only &&
		    other->table.options.meta.override != SBX_OVERRIDE_REBIND)
			found = true;
	}
	mutex_unlock(&registry_lock);
	return found;
}

static bool same_text(const char *a, const char *b)
{
	return a && b && !strcmp(a, b);
}

/*
 * The key that @other loaded under the name @master_text, which is empty for a hex key or,
 * given NULL, as our chip key.
 */
static const u8 *key_to_inherit(const struct sbx_volume *volume, const struct sbx_volume *other,
				const char *master_text)
{
	if (!same_mapped_device(volume, other) || !other->given.present)
		return NULL;
	if (master_text)
		return same_text(master_text, other->given.text ?: "") ? other->given.master : NULL;
	if (other->counter && same_text(volume->table.options.counter.key_description,
					other->table.options.counter.key_description))
		return other->given.chip;
	return NULL;
}

static bool inherit_key(struct sbx_volume *volume, const char *master_text, u8 key[SBX_KEY_SIZE])
{
	struct sbx_volume *other;
	const u8 *found = NULL;

	mutex_lock(&registry_lock);
	list_for_each_entry(other, &volumes, registered) {
		found = key_to_inherit(volume, other, master_text);
		if (found) {
			memcpy(key, found, SBX_KEY_SIZE);
			break;
		}
	}
	mutex_unlock(&registry_lock);
	return found;
}

bool sbx_inherit_master(struct sbx_volume *volume, const char *text, u8 key[SBX_KEY_SIZE])
{
	return inherit_key(volume, text, key);
}

bool sbx_inherit_chip_key(struct sbx_volume *volume, u8 key[SBX_KEY_SIZE])
{
	return inherit_key(volume, NULL, key);
}

/* With no new keys, the old description stays, so that the table prints as before. */
void sbx_swap_given_keys(struct sbx_volume *volume, struct sbx_given_keys *given)
{
	struct sbx_given_keys *held = &volume->given;

	sbx_assert_control(&volume->table);
	mutex_lock(&registry_lock);
	memcpy(held->master, given->master, SBX_KEY_SIZE);
	memcpy(held->chip, given->chip, SBX_KEY_SIZE);
	spin_lock(&volume->lock);
	held->present = given->present;
	if (given->present)
		swap(held->text, given->text);
	spin_unlock(&volume->lock);
	mutex_unlock(&registry_lock);
}

static u64 commits_of(struct sbx_meta *meta)
{
	struct sbx_meta_status status;

	sbx_meta_status(meta, &status);
	return status.commits;
}

/* Drops the lock meanwhile. Gives 0 for a table with no metadata. */
static int visit_volume(struct sbx_volume *volume, int (*visit)(struct sbx_volume *volume))
{
	int r;

	lockdep_assert_held(&registry_lock);
	if (!sbx_volume_meta(volume))
		return 0;
	WRITE_ONCE(volume->sealers, volume->sealers + 1);
	mutex_unlock(&registry_lock);

	r = visit(volume);

	mutex_lock(&registry_lock);
	WRITE_ONCE(volume->sealers, volume->sealers - 1);
	WRITE_ONCE(seals_ended, seals_ended + 1);
	wake_up_all(&sealer_left);
	return r;
}

int sbx_visit_volumes(int (*visit)(struct sbx_volume *volume))
{
	struct sbx_volume *volume;
	int r = 0;

	mutex_lock(&registry_lock);
	list_for_each_entry(volume, &volumes, registered) {
		r = visit_volume(volume, visit);
		if (r)
			break;
	}
	mutex_unlock(&registry_lock);
	return r;
}

/* These two give whether they wrote anything. */
static int seal_volume(struct sbx_volume *volume)
{
	u64 commits = commits_of(volume->table.meta);

	sbx_meta_seal(volume->table.meta);
	return commits_of(volume->table.meta) != commits;
}

static int seal_volume_for_good(struct sbx_volume *volume)
{
	u64 commits = commits_of(volume->table.meta);

	sbx_meta_seal_for_good(volume->table.meta);
	return commits_of(volume->table.meta) != commits;
}

/* A task that waits for a flush cannot be frozen, and a seal may wait for one beneath it. */
static void hurry_all_volumes(bool on)
{
	struct sbx_volume *volume;

	mutex_lock(&registry_lock);
	list_for_each_entry(volume, &volumes, registered)
		if (sbx_volume_meta(volume))
			sbx_meta_hurry(volume->table.meta, SBX_HURRY_SYSTEM, on);
	mutex_unlock(&registry_lock);
}

/*
 * A seal writes to the volumes beneath, which may come earlier in the list. No
 * stack is deeper than the list is long, so a busy volume cannot keep this going.
 */
static void seal_all_volumes(int (*seal)(struct sbx_volume *volume))
{
	unsigned int passes = 0, length;
	struct sbx_volume *volume;
	bool again;

	hurry_all_volumes(true);
	mutex_lock(&registry_lock);
	do {
		again = false;
		length = 0;
		list_for_each_entry(volume, &volumes, registered) {
			again |= visit_volume(volume, seal);
			length++;
		}
	} while (again && ++passes <= length);
	mutex_unlock(&registry_lock);
}

static int on_sleep(struct notifier_block *block, unsigned long event, void *unused)
{
	bool starts = event == PM_HIBERNATION_PREPARE || event == PM_RESTORE_PREPARE;
	bool ends = event == PM_POST_HIBERNATION || event == PM_POST_RESTORE;

	if (IS_ENABLED(CONFIG_HIBERNATION) && starts) {
		int r = sbx_hibernation_begin(event == PM_RESTORE_PREPARE);

		if (r)
			return notifier_from_errno(r);
	}
	if (IS_ENABLED(CONFIG_HIBERNATION) && ends)
		sbx_hibernation_end();
	if (starts)
		hurry_all_volumes(true);
	if (event == PM_SUSPEND_PREPARE)
		seal_all_volumes(seal_volume);
	if (ends || event == PM_POST_SUSPEND)
		hurry_all_volumes(false);
	return NOTIFY_OK;
}

static int on_reboot(struct notifier_block *block, unsigned long event, void *unused)
{
	if (!IS_ENABLED(CONFIG_HIBERNATION) || !sbx_hibernation_power_off())
		seal_all_volumes(seal_volume_for_good);
	return NOTIFY_OK;
}

/* Ahead of the drivers' own notifiers, which may stop the drive or the counter. */
static struct notifier_block sleep_notifier = { .notifier_call = on_sleep, .priority = INT_MAX };
static struct notifier_block reboot_notifier = { .notifier_call = on_reboot, .priority = INT_MAX };

int sbx_registry_init(void)
{
	int r = register_pm_notifier(&sleep_notifier);

	if (r)
		return r;
	r = register_reboot_notifier(&reboot_notifier);
	if (r)
		unregister_pm_notifier(&sleep_notifier);
	return r;
}

void sbx_registry_exit(void)
{
	unregister_reboot_notifier(&reboot_notifier);
	unregister_pm_notifier(&sleep_notifier);
}
