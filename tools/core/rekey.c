// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <string.h>

#include "core/base/advice.h"
#include "core/base/interrupt.h"
#include "core/base/parts.h"
#include "core/base/secret.h"
#include "core/mapping/job.h"
#include "core/mapping/keyring.h"
#include "core/mapping/turn.h"
#include "core/rekey.h"
#include "metadata/disk/rules.h"

static const struct reason reasons[] = {
	{ EEXIST, STATUS_USAGE, "that is its master key already" },
	{ EBUSY, STATUS_BUSY, "another program has loaded a table for it, or begun a rekey" },
	{}
};

static bool is_under_way(const struct mapping *mapping)
{
	return !mapping_field_is(mapping, "rekey", "-");
}

static struct error *check_mapping(const struct mapping *mapping)
{
	char phase[FIELD_SIZE];

	if (!mapping_field(mapping, "rekey", phase))
		return fail(STATUS_USAGE,
			    "The module that has %s open is too old to rekey. Load the new one.",
			    mapping->name);
	return NULL;
}

static struct error *find_volume(const struct mapping *mapping, struct volume *volume)
{
	char path[PATH_MAX];
	struct error *err = mapping_drive_path(mapping, path);

	if (err)
		return err;
	err = volume_find(volume, path, VOLUME_KEYSLOTS);
	if (err)
		return err;
	if (volume->offset != mapping->offset * SECTOR_SIZE)
		return fail(STATUS_DEVICE,
			    "%s has an offset of its own: use dmsetup's `rekey start` message.",
			    mapping->name);
	if (!sbx_super_has_block_macs(&volume->super))
		return fail(STATUS_USAGE,
			    "%s has format 1, which cannot change its key. Close it, and `convert` it first.",
			    mapping->name);
	return NULL;
}

/* Under the mapping's turn. */
static struct error *hand_over(const struct mapping *mapping, const struct volume *volume,
			       const uint8_t master[SBX_KEY_SIZE])
{
	char description[KEYRING_DESCRIPTION], uuid[UUID_TEXT];
	struct error *err;

	keyring_describe(description, volume_uuid(volume, uuid));
	mapping_drop_key(mapping);
	err = keyring_load(description, master, KEY_FOR_PROCESS);
	if (error_is(err, CAUSE_NO_KEYRING)) {
		error_free(err);
		return job_order_with_key(mapping, reasons, "rekey start", master);
	}
	if (err)
		return err;
	err = job_order(mapping, reasons, "rekey start :%d:logon:%s", SBX_KEY_SIZE, description);
	keyring_drop_own();
	return err;
}

/* The module's word counts, since the drive may get the new superblock only later. */
static bool has_surely_not_begun(struct mapping *mapping, const struct volume *volume)
{
	return !failed(mapping_refresh(mapping)) && mapping_field_is(mapping, "rekey", "-") &&
	       mapping_number(mapping, "rekeys") == le32toh(volume->super.rekeys);
}

static struct error *advise_going_on(struct error *err, const struct mapping *mapping)
{
	return advise(error_add(err, "Its passphrases still work. Restore no header backup over them."),
		      "To go on with the rekey", "strongbox rekey %s", mapping->name);
}

static struct error *switch_with_slots(struct mapping *mapping, struct volume *volume,
				       struct slots_rekey *slots)
{
	const struct slots_rekey_backend *backend = &parts.slots->rekey;
	const struct keys *next;
	struct error *err;

	err = mapping_reclaim(mapping);
	if (!err)
		err = mapping_need_running(mapping, true);
	if (err)
		return err;
	if (!has_surely_not_begun(mapping, volume))
		return fail(STATUS_BUSY, "%s has been rekeyed meanwhile.", mapping->name);
	err = backend->prepare(slots, &next);
	if (err)
		return advise_going_on(err, mapping);

	interrupt_defer();
	err = hand_over(mapping, volume, next->master);
	if (err && has_surely_not_begun(mapping, volume))
		return error_join(err, backend->undo(slots));
	if (!err)
		err = backend->finish(slots);
	return err ? advise_going_on(err, mapping) : NULL;
}

static struct error *begin_with_slots(struct mapping *mapping, struct volume *volume,
				      const struct rekey_request *request)
{
	struct slots_rekey *slots;
	struct error *err = volume_need_keyslots(volume);

	if (err)
		return err;
	if (request->master_file)
		return fail(STATUS_USAGE,
			    "%s has key slots, so its new key is random: leave out --new-volume-key-file.",
			    mapping->name);
	turn_end();
	err = parts.slots->rekey.gather(volume, &request->slots, &slots);
	if (!err)
		err = switch_with_slots(mapping, volume, slots);
	parts.slots->rekey.free(slots);
	return err;
}

/* The switch is durable at once, so the only copy of its key must be too. */
static struct error *secure_key_file(const struct mapping *mapping, const char *path)
{
	struct stat found;

	if (!stat(path, &found) && S_ISREG(found.st_mode) && found.st_dev == mapping->status.number)
		return fail(STATUS_USAGE, "%s lies on %s itself, where it could never be read again.",
			    path, mapping->name);
	return key_file_flush(path);
}

static struct error *begin_with_file(struct mapping *mapping, const struct volume *volume,
				     const char *path)
{
	struct error *err;
	uint8_t *master;

	if (!path)
		return fail(STATUS_USAGE,
			    "%s has no key slots. Save 32 random bytes, and name them with --new-volume-key-file.",
			    mapping->name);
	master = secret_alloc(SBX_KEY_SIZE);
	if (!master)
		return fail_memory();
	err = key_file_read(path, "new master key", master);
	if (!err)
		err = secure_key_file(mapping, path);
	if (!err) {
		interrupt_defer();
		err = hand_over(mapping, volume, master);
		if (err && !has_surely_not_begun(mapping, volume))
			error_add(err, "Keep both keys: until the drive works, either may be its own.");
	}
	secret_free(master);
	return err;
}

static enum rekey_stage stage_of(const struct volume *volume)
{
	return volume->keyslots ? parts.slots->rekey.stage(volume) : REKEY_NONE;
}

static struct error *settle_slots(struct volume *volume, const struct rekey_request *request)
{
	struct key_source key = *request->slots.key;
	struct error *err;

	if (stage_of(volume) != REKEY_SWITCHED)
		return NULL;
	turn_end();
	if (!key.file.path && request->slots.file_count)
		key.file.path = request->slots.files[0];
	err = unlock_volume(volume, &key);
	return err ?: parts.slots->rekey.settle(volume);
}

static struct error *begin_or_go_on(struct mapping *mapping, struct volume *volume,
				    const struct rekey_request *request)
{
	bool under_way = is_under_way(mapping);
	struct error *err = under_way ? job_order(mapping, NULL, "rekey continue") : NULL;

	/* Only now does the drive surely have the superblock that the module has. */
	if (!err)
		err = find_volume(mapping, volume);
	if (err)
		return err;
	if (under_way || stage_of(volume) != REKEY_NONE)
		warning("this goes on with the last rekey of %s, and chooses no new key.\n"
			"If a passphrase has leaked since that began, rekey again once it has ended.",
			mapping->name);
	if (under_way || stage_of(volume) == REKEY_SWITCHED)
		return settle_slots(volume, request);
	if (!volume_follows_keyslots(volume))
		return begin_with_file(mapping, volume, request->master_file);
	err = begin_with_slots(mapping, volume, request);
	if (!err)
		remark("%s has a new master key. Replace its header backups, and any copy of its key.",
		       mapping->name);
	return err;
}

/* The status shows the most urgent job, and only these come after a rekey's look. */
static bool is_working(const struct mapping *mapping)
{
	static const char *const later[] = { "retry", "heal", "forward", "scrub", "none" };
	size_t i;

	for (i = 0; mapping_field_is(mapping, "rekey", "waiting") && i < ARRAY_SIZE(later); i++)
		if (mapping_field_is(mapping, "job", later[i]))
			return false;
	return is_under_way(mapping);
}

static struct error *await_end(struct mapping *mapping, progress_fn *progress)
{
	uint64_t skips = mapping_number(mapping, "job_skips");
	struct error *err = job_wait(mapping, is_working, true, progress);
	char sides[FIELD_SIZE];

	if (err)
		return err;
	if (!is_under_way(mapping)) {
		if (mapping_number(mapping, "job_skips") == skips)
			inform("Nothing on %s has the old key any more.", mapping->name);
		else
			warning("the drive of %s has blocks that cannot be erased (see dmesg).\n"
				"They may keep ciphertext under the old key.", mapping->name);
		return NULL;
	}
	err = fail(STATUS_DAMAGED,
		   "Some sectors of %s cannot be read, so it keeps the old key for them.\n"
		   "The rekey ends by itself once they read again, or have been rewritten.",
		   mapping->name);
	mapping_field(mapping, "sides", sides);
	if (strchr(sides, ','))
		error_add(err, "If none is listed, the damage is on one side of its mirror, which dmesg\n"
			  "names. Dropping that side ends the rekey too.");
	return advise(err, "To list those sectors", "strongbox verify %s", mapping->name);
}

struct error *rekey_volume(const struct rekey_request *request)
{
	struct volume volume = {};
	struct mapping mapping;
	struct error *err;

	err = mapping_claim_running(&mapping, request->name, true);
	if (!err)
		err = check_mapping(&mapping);
	if (!err)
		err = begin_or_go_on(&mapping, &volume, request);
	volume_close(&volume);
	if (err)
		return err;
	if (!request->progress) {
		inform("%s moves its data to the new key in the background.", mapping.name);
		return NULL;
	}
	return await_end(&mapping, request->progress);
}
