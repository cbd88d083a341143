// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/secret.h"
#include "core/base/sysfs.h"
#include "core/counter/binding.h"
#include "core/counter/chip_key.h"
#include "core/mapping/keyring.h"
#include "core/mapping/mapping.h"
#include "core/system/stack.h"
#include "core/trust/retire.h"

static dev_t disk_of(dev_t device)
{
	return stack_number(device, "partition") ? stack_only_lower(device) : device;
}

static bool lies_on(const struct sbx_counter_spec *spec, const struct drive *drive, bool force)
{
	dev_t device = block_device_number(spec->device);
	struct home ours, its;

	if (drive_is(drive, spec->device))
		return true;
	if (!device)
		return false;
	/* A drive may lie on a trusted disk in part, as with a cache. */
	if (!drive_is_image(drive) && stack_share_disk(drive->stat.st_rdev, device) &&
	    (!force || disk_of(device) == disk_of(drive->stat.st_rdev)))
		return true;
	home_of(drive, &ours);
	home_of_device(device, &its);
	return home_is_file(&ours) && !strcmp(ours.id, its.id);
}

static bool keyring_has_chip_key(const struct sbx_counter_spec *spec)
{
	uint8_t *key = secret_alloc(SBX_KEY_SIZE);
	bool found = key && keyring_read(spec->key_description, key);

	secret_free(key);
	return found;
}

/* Asked for its storage, OP-TEE may give a blank chip its key, which cannot be undone. */
static bool find_other_than_rpmb(struct sbx_counter_spec *spec, bool is_blank)
{
	*spec = (struct sbx_counter_spec){ .kind = SBX_COUNTER_TPM };
	if (!counter_is_present(spec->kind) && !is_blank)
		spec->kind = SBX_COUNTER_TEE;
	return counter_is_present(spec->kind) && !failed(counter_locate_new(spec));
}

/* Why to look for other hardware, or NULL. @err is from locating the chip. */
static const char *rpmb_drawback(const struct sbx_counter_spec *spec, const struct error *err,
				 bool has_chip_key)
{
	if (!err)
		return has_chip_key || keyring_has_chip_key(spec) ? NULL :
								    "needs a key that was not given";
	if (err->cause == CAUSE_FOREIGN)
		return "is in use by firmware";
	return err->cause == CAUSE_COUNTER_GONE ? "is blank" : NULL;
}

struct error *binding_detect(struct sbx_counter_spec *spec, const struct counter_access *access,
			     bool has_chip_key)
{
	struct error *err = counter_detect(spec);
	struct sbx_counter_spec other;
	const char *drawback;

	/* Who gives the chip's key wants the chip. */
	if (err || spec->kind != SBX_COUNTER_RPMB || access->rpmb_key_file)
		return err;
	err = counter_locate_new(spec);
	drawback = rpmb_drawback(spec, err, has_chip_key);
	if (!drawback || !find_other_than_rpmb(&other, error_is(err, CAUSE_COUNTER_GONE)))
		return err;
	remark("The RPMB %s, so the counter is %s.", drawback,
	       other.kind == SBX_COUNTER_TPM ? "the TPM's" : "OP-TEE's");
	error_free(err);
	*spec = other;
	return NULL;
}

struct error *binding_check(const struct volume *volume, struct sbx_counter_spec *spec, bool force)
{
	if (spec->kind == SBX_COUNTER_DEV && lies_on(spec, &volume->drive, force))
		return fail(STATUS_USAGE,
			    "The counter must be on another drive, or it rolls back with the volume.");
	return counter_locate_new(spec);
}

struct error *binding_alloc(const struct sbx_counter_spec *spec,
			    const struct counter_access *access, struct counter **counter)
{
	*counter = secret_alloc(sizeof(**counter));
	if (!*counter)
		return fail_memory();
	(*counter)->spec = *spec;
	(*counter)->access = access;
	return NULL;
}

struct error *binding_new(const struct volume *volume, struct counter *counter)
{
	const char *description = counter->spec.key_description;
	struct error *err;

	err = random_fill(counter->id, SBX_ID_SIZE);
	if (err)
		return err;
	derive_counter_key(volume->keys, counter->id, counter->key);
	err = chip_key_find(volume, counter);
	if (err)
		return err;
	/* `open` would fail to pass the key on, and by then the volume would be made. */
	if (counter->spec.kind == SBX_COUNTER_RPMB && !strchr(description, ':') &&
	    !keyring_holds(description, counter->chip))
		return fail(STATUS_USAGE, "The key description `%s` needs a prefix, as in `a:b`.",
			    description);
	return NULL;
}

static struct error *read_for_commit(const struct volume *volume, struct counter *counter,
				     const struct sbx_disk_commit *commit, uint64_t *value)
{
	derive_counter_key(volume->keys, commit->binding.id, counter->key);
	memcpy(counter->id, commit->binding.id, SBX_ID_SIZE);
	counter->reached = sbx_counter_reached(commit);
	return counter_read(counter, value);
}

struct error *binding_read(const struct volume *volume, struct counter *counter,
			   struct sbx_disk_commit *commit, uint64_t *value)
{
	struct sbx_disk_commit next;
	struct error *first, *err;
	uint64_t tried = 0;

	commit_next_candidate(volume, &counter->spec, &tried, commit);
	first = read_for_commit(volume, counter, commit, value);
	if (!error_is(first, CAUSE_COUNTER_GONE))
		return first;
	while (commit_next_candidate(volume, &counter->spec, &tried, &next)) {
		err = read_for_commit(volume, counter, &next, value);
		if (!err)
			*commit = next;
		if (!error_is(err, CAUSE_COUNTER_GONE)) {
			error_free(first);
			return err;
		}
		error_free(err);
	}
	return first;
}

struct error *binding_of(const struct volume *volume, struct counter *counter,
			 const struct sbx_disk_commit *commit)
{
	memcpy(counter->id, commit->binding.id, SBX_ID_SIZE);
	return chip_key_find(volume, counter);
}

static struct error *refuse_user(const char *name, dev_t number, void *spec)
{
	struct sbx_counter_spec its;
	struct mapping mapping;

	(void)number;
	if (failed(mapping_find(&mapping, name)) || failed(counter_parse(&its, mapping.counter)) ||
	    !counter_is_same_place(spec, &its))
		return NULL;
	return fail(STATUS_BUSY, "The open volume %s uses that counter.", name);
}

struct error *binding_need_unused(const struct sbx_counter_spec *spec)
{
	struct error *err = devmapper_each(refuse_user, (void *)spec);

	/* Whoever cannot open a volume may still own a counter. */
	if (!error_is(err, CAUSE_NO_DEVMAPPER))
		return err;
	error_free(err);
	return NULL;
}

struct error *binding_release(struct counter *counter, confirm_fn *confirm)
{
	const struct volume no_volume = {};
	char place[SBX_COUNTER_TEXT];
	struct error *err;

	if (!counter->spec.has_location)
		return counter_advise_probe(fail(STATUS_USAGE, "Name the place in full."),
					    counter->spec.kind);
	err = counter_locate(&counter->spec);
	if (err)
		return err;
	err = binding_need_unused(&counter->spec);
	if (err)
		return err;
	err = chip_key_find(&no_volume, counter);
	if (err)
		return err;
	err = confirm("This removes the counter at %s. A volume that is bound to it\n"
		      "will not open until it is bound anew.",
		      counter_place(&counter->spec, place));
	if (err)
		return err;
	err = counter_release(counter, OWNER_ANY);
	if (err)
		return err;
	retire_note_release(&counter->spec);
	inform("%s is free.", place);
	return NULL;
}
