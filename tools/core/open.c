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
#include "core/trust/trust.h"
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

/* Writing to a copy would move the counter, and the live drive would then be rolled back. */
static struct error *restrict_copy(struct table *table, const struct standing *standing)
{
	struct error *err;

	if (!standing->is_copy)
		return NULL;
	table->is_copy = true;
	if (table->settings->is_exact) {
		if (table->readonly)
			return NULL;
		err = refusal_advise_reading(trust_refuse_copy(table, standing), table);
		return standing->origin_is_open ? err : trust_advise_making_live(err, table);
	}
	table->readonly = true;
	/* The counter moves on with the origin, for which this cannot be mistaken. */
	if (standing->origin_is_open) {
		table->counter = (struct sbx_counter_spec){ .kind = SBX_COUNTER_NONE };
		table_add_option(table, "ignore_counter");
	}
	return NULL;
}

static void tell_of_copy(const struct table *table, const struct standing *standing)
{
	struct error *err = trust_refuse_copy(table, standing);

	if (standing->origin_is_open)
		error_add(err, "It is open read-only, and may be an old state of the volume.");
	else
		trust_advise_making_live(error_add(err, "It is open read-only."), table);
	error_free(error_report(err));
}

static struct error *complete_table(struct table *table, const struct key_source *key,
				    const char *name, enum key_life life, struct standing *standing)
{
	struct error *err;

	err = table_unlock(table, key);
	if (err)
		return err;
	err = trust_choose_counter(table, name, standing);
	if (err)
		return err;
	err = restrict_copy(table, standing);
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
	struct standing standing;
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
	err = complete_table(&table, &request->key, name, KEY_FOR_PROCESS, &standing);
	if (err)
		goto out;
	err = map_and_advise(&table, name);
	if (err && err->status == STATUS_ROLLBACK && standing.is_copy)
		err = error_join(err, error_add(trust_refuse_copy(&table, &standing),
						"Accepting this state would lock that drive out."));
	if (err)
		goto out;
	if (standing.is_copy)
		tell_of_copy(&table, &standing);
	if (!table.readonly)
		trust_remember_opened(&table);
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
	struct table_settings settings = request->settings;
	struct standing standing;
	char device[PATH_MAX];
	struct volume volume;
	struct table table;
	struct error *err;

	/* Only ignore_counter keeps dmsetup from making the table writable. */
	settings.is_exact = true;
	settings.readonly = false;
	table_init(&table, &volume, &settings);
	err = volume_find(&volume, request->drive, 0);
	if (err)
		goto out;
	err = name_device(&volume.drive, device);
	if (err)
		goto out;
	err = complete_table(&table, &request->key, NULL, KEY_FOR_SESSION, &standing);
	if (err)
		goto out;
	if (!volume.keys)
		warning("with a key that only the kernel reads, the length is unverified: compare it with `sectors=` in the status.");
	*sectors = le64toh(table.commit.sectors);
	table_line(&table, device, line);
out:
	volume_close(&volume);
	return err;
}
