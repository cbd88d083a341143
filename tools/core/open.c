// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <sys/sysmacros.h>

#include "core/base/advice.h"
#include "core/base/notice.h"
#include "core/base/text.h"
#include "core/base/values.h"
#include "core/fallback.h"
#include "core/mapping/mapping.h"
#include "core/mapping/refusal.h"
#include "core/mapping/turn.h"
#include "core/mapping/window.h"
#include "core/open.h"
#include "core/system/node.h"
#include "core/volume/geometry.h"
#include "core/volume/loop.h"

#define LEAST_TPM_SECONDS 60

#define LOST_WRITES "The drive may have lost writes that it had acknowledged."

static struct error *check_name_is_free(const char *name)
{
	struct devmapper_device device;
	struct error *err = devmapper_status(name, &device);

	if (!err && device.exists)
		return fail(STATUS_BUSY, "The device %s already exists.", name);
	return err;
}

static void warn_of_wear(const struct table *table)
{
	const struct table_settings *settings = table->settings;

	if (table->counter.kind == SBX_COUNTER_TPM && !table->readonly && settings->has_seal &&
	    (settings->seal == SEAL_AT_FLUSH || settings->seal < LEAST_TPM_SECONDS))
		warning("sealing this often can wear a TPM out within months.");
}

static struct error *complete_table(struct table *table, const struct key_source *key,
				    const char *name, enum key_life life)
{
	struct error *err;

	err = table_unlock(table, key);
	if (err)
		return err;
	err = table_choose_counter(table, name);
	if (err)
		return err;
	return table_load_keys(table, NULL, life);
}

static struct error *map_and_advise(struct table *table, const char *name)
{
	const struct volume *volume = table->volume;
	const char *path = volume->drive.path;
	/* Now, since the module will write. */
	bool suspect = volume->keys && fallback_is_likely(table);
	struct error *err = table_map(table, name);

	if (error_is(err, CAUSE_BAD_METADATA) && volume->keys && fallback_exists(table))
		return refusal_advise_ways_back(error_add(err, "An older commit is whole. " LOST_WRITES),
						table);
	if (err || !suspect)
		return err;
	err = fail(STATUS_DAMAGED,
		   "some of the newest data on %s cannot be read, but an older commit seems whole.\n"
		   LOST_WRITES "\nTo keep that commit, close the volume before anything writes to it.",
		   path);
	warning_from(refusal_advise_ways_back(refusal_advise_closing(err, name), table));
	return NULL;
}

struct error *open_volume(const struct open_request *request, const char *name)
{
	char path[NAME_PATH_SIZE];
	struct volume volume;
	struct table table;
	struct error *err;

	err = mapping_name(&name);
	if (err)
		return err;
	err = check_name_is_free(name);
	if (err)
		return err;
	table_init(&table, &volume, &request->settings);
	err = volume_find(&volume, request->drive,
			  DRIVE_EXCLUSIVE | (table.readonly ? 0 : DRIVE_WRITE));
	if (err)
		goto out;
	err = geometry_check(&volume);
	if (err)
		goto out;
	err = complete_table(&table, &request->key, name, KEY_FOR_PROCESS);
	if (err)
		goto out;
	err = map_and_advise(&table, name);
	if (err)
		goto out;
	if (!table.readonly)
		geometry_warn(&volume);
	warn_of_wear(&table);
	window_report_last_close(name);
	inform("%s is open.", mapping_path(name, path));
out:
	turn_end();
	keyring_drop_own();
	volume_close(&volume);
	return err;
}

static struct error *name_device(const struct drive *drive, char device[PATH_MAX])
{
	dev_t number = drive_is_image(drive) ? loop_find(&drive->stat) : drive->stat.st_rdev;

	if (!number)
		return advise(fail(STATUS_USAGE, "A table needs a block device, and %s is a file.",
				   drive->path),
			      "To attach it to one", "losetup %s --find --show", drive->path);
	if (!drive_is_image(drive))
		snprintf(device, PATH_MAX, "%s", drive->path);
	else if (!node_find(number, device))
		*device = '\0';
	if (device[0] != '/' || !is_table_word(device))
		snprintf(device, PATH_MAX, "%u:%u", major(number), minor(number));
	return NULL;
}

struct error *open_by_hand(const struct open_request *request, uint64_t *sectors,
			   char line[DEVMAPPER_LINE])
{
	char device[PATH_MAX];
	struct volume volume;
	struct table table;
	struct error *err;

	table_init(&table, &volume, &request->settings);
	err = volume_find(&volume, request->drive, 0);
	if (err)
		goto out;
	err = name_device(&volume.drive, device);
	if (err)
		goto out;
	err = complete_table(&table, &request->key, NULL, KEY_FOR_SESSION);
	if (err)
		goto out;
	if (!volume.keys)
		warning("with a logon key the length is unverified: compare it with `sectors=` in the status.");
	*sectors = le64toh(table.commit.sectors);
	table_line(&table, device, line);
out:
	volume_close(&volume);
	return err;
}
