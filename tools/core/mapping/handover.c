// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "core/mapping/handover.h"
#include "core/mapping/job.h"
#include "core/mapping/refusal.h"
#include "core/mapping/turn.h"
#include "core/volume/create.h"

static char *own_name(char name[NAME_SIZE])
{
	snprintf(name, NAME_SIZE, "strongbox-format-%d", getpid());
	return name;
}

/* The module takes the key before it opens the drive, so a table with no drive tries the key. */
struct error *handover_check(const char *key_name)
{
	char name[NAME_SIZE], word[KEYRING_WORD], line[DEVMAPPER_LINE];
	const struct devmapper_table trial = {
		.type = TARGET,
		.line = line,
		.sectors = SBX_BLOCK_SIZE / SECTOR_SIZE,
	};
	struct devmapper_device device;
	struct error *err;
	int error;

	err = keyring_need_hidden(key_name);
	if (!err)
		err = devmapper_status(own_name(name), &device);
	if (!err)
		err = devmapper_create(name, "");
	if (err)
		return err;
	snprintf(line, sizeof(line), "%s /dev/null 0 none", keyring_table_word(key_name, word));
	error = devmapper_reload(name, &trial).error;
	if (!devmapper_has_target(TARGET))
		err = refusal_no_module();
	else if (error == EINVAL || error == ENOKEY)
		err = fail(STATUS_USAGE,
			   "The module cannot use the key %s (see dmesg). It must have %d bytes,\n"
			   "and its type must be built into the kernel.", key_name, SBX_KEY_SIZE);
	return error_join(err, devmapper_remove(name, false));
}

static bool has_old_key(const struct mapping *mapping)
{
	return !mapping_field_is(mapping, "rekey", "-") &&
	       !mapping_field_is(mapping, "rekey", "waiting");
}

static struct error *switch_key(const char *name, const char *key_name)
{
	char word[KEYRING_WORD];
	struct mapping mapping;
	struct error *err;

	err = mapping_find(&mapping, name);
	if (!err)
		err = job_order(&mapping, NULL, "rekey start %s", keyring_table_word(key_name, word));
	if (!err)
		err = job_wait(&mapping, has_old_key, true, NULL);
	return err ?: job_order(&mapping, NULL, "seal");
}

struct error *handover_volume(struct volume *volume, const struct counter *counter,
			      const struct sbx_disk_commit *commit, const char *key_name)
{
	const struct table_settings settings = { .counter = counter->spec, .access = *counter->access };
	char name[NAME_SIZE];
	struct table table;
	struct error *err;

	table_init(&table, volume, &settings);
	table.commit = *commit;
	table.hidden = true;
	err = table_load_keys(&table, counter, KEY_FOR_PROCESS);
	if (err) {
		keyring_drop_own();
		return error_join(err, create_undo(volume));
	}
	err = table_map(&table, own_name(name));
	if (!err) {
		err = switch_key(name, key_name);
		err = error_join(err, devmapper_remove(name, false));
	}
	turn_end();
	keyring_drop_own();
	/* Our claim is gone, so this is the mapping that would not close, or another program. */
	if (!err || (!drive_is_image(&volume->drive) && drive_is_claimed(&volume->drive)))
		return err;
	/* Nobody could open what is there, and no script would dare to format it. */
	return error_join(err, create_undo(volume));
}
