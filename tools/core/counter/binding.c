// SPDX-License-Identifier: GPL-2.0
#include <glob.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/secret.h"
#include "core/base/sysfs.h"
#include "core/counter/binding.h"
#include "core/counter/chip_key.h"
#include "core/mapping/keyring.h"
#include "core/mapping/mapping.h"

static bool lies_on(const struct counter_spec *spec, const struct drive *drive)
{
	return drive_is(drive, spec->device) ||
	       (!drive_is_image(drive) &&
		block_devices_share_disk(drive->stat.st_rdev, block_device_number(spec->device)));
}

int binding_choose(const struct volume *volume, const char *text, struct counter_spec *spec)
{
	int status = text ? counter_parse(spec, text) : counter_detect(spec);

	if (status)
		return status;
	if (spec->kind == SBX_COUNTER_DEV && lies_on(spec, &volume->drive))
		return fail(STATUS_USAGE,
			    "The counter must be on another drive, or it rolls back with the volume.");
	return counter_locate(spec);
}

static int find_keys(const struct volume *volume, const struct counter_spec *spec,
		     const uint8_t id[SBX_ID_SIZE], struct counter **counter)
{
	*counter = secret_alloc(sizeof(**counter));
	if (!*counter)
		return fail_memory();
	(*counter)->spec = *spec;
	memcpy((*counter)->id, id, SBX_ID_SIZE);
	derive_key(volume->keys, SBX_LABEL_COUNTER, id, SBX_ID_SIZE, (*counter)->secret);
	return chip_key_find(volume, *counter);
}

int binding_new(const struct volume *volume, const struct counter_spec *spec,
		struct counter **counter)
{
	const char *description = spec->key_description;
	uint8_t id[SBX_ID_SIZE];
	int status;

	*counter = NULL;
	status = random_fill(id, sizeof(id)) ?: find_keys(volume, spec, id, counter);
	/* `open` would fail to pass the key on, and by then the volume would be made. */
	if (!status && spec->kind == SBX_COUNTER_RPMB && !strchr(description, ':') &&
	    !keyring_holds(description, (*counter)->chip))
		return fail(STATUS_USAGE, "The key description `%s` needs a prefix, as in `a:b`.",
			    description);
	return status;
}

int binding_of(const struct volume *volume, const struct counter_spec *spec,
	       const struct sbx_disk_commit *commit, struct counter **counter)
{
	int status = find_keys(volume, spec, commit->binding.id, counter);

	if (*counter)
		(*counter)->reached = (le64toh(commit->version) ?: 1) - 1;
	return status;
}

static bool uses(const char *name, const struct counter_spec *spec)
{
	bool muted = report_mute(true), same;
	struct mapping mapping;
	struct counter_spec its;

	same = !mapping_find(&mapping, name) && !counter_parse(&its, mapping.counter) &&
	       counter_is_same_place(spec, &its);
	report_mute(muted);
	return same;
}

int binding_need_unused(const struct counter_spec *spec)
{
	char name[NAME_MAX];
	glob_t names;
	int status = 0;
	size_t i;

	if (glob("/sys/block/dm-*/dm/name", 0, NULL, &names))
		return 0;
	for (i = 0; !status && i < names.gl_pathc; i++) {
		if (sysfs_read(name, sizeof(name), "%s", names.gl_pathv[i]) && uses(name, spec))
			status = fail(STATUS_BUSY, "The open volume %s uses that counter.", name);
	}
	globfree(&names);
	return status;
}
