// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/base/values.h"
#include "core/counter/binding.h"
#include "core/counter/lender.h"
#include "core/mapping/mapping.h"
#include "core/mapping/refusal.h"
#include "core/mapping/table.h"
#include "core/mapping/turn.h"
#include "core/volume/loop.h"

void table_add_option(struct table *table, const char *format, ...)
{
	size_t used = strlen(table->options);
	va_list args;

	table->options[used++] = ' ';
	va_start(args, format);
	vsnprintf(table->options + used, sizeof(table->options) - used, format, args);
	va_end(args);
	table->option_count++;
}

void table_init(struct table *table, struct volume *volume, const struct table_settings *settings)
{
	*table = (struct table){
		.volume = volume,
		.settings = settings,
		.counter = settings->counter,
		.readonly = settings->readonly || settings->ignore_counter,
	};
	if (settings->allow_discards)
		table_add_option(table, "allow_discards");
	if (settings->allow_unsealed)
		table_add_option(table, "allow_unsealed");
	if (settings->ignore_counter)
		table_add_option(table, "ignore_counter");
	if (settings->has_seal && settings->seal == SEAL_AT_FLUSH)
		table_add_option(table, "seal:flush");
	else if (settings->has_seal)
		table_add_option(table, "seal:%" PRIu64, settings->seal);
	if (settings->cache)
		table_add_option(table, "cache_kib:%llu", settings->cache / KIB);
	if (settings->background_rate)
		table_add_option(table, "background_kibps:%llu", settings->background_rate / KIB);
}

struct error *table_unlock(struct table *table, const struct key_source *source)
{
	if (!keyring_is_hidden(source->keyring_name) || source->master_file)
		return unlock_volume(table->volume, source);
	table->hidden_key = source->keyring_name;
	return keyring_need_hidden(table->hidden_key);
}

/* The user's own key stays as it is, and gets no time limit. */
static bool keyring_will_do(const struct counter *counter, enum key_life life)
{
	const char *description = counter->spec.key_description;

	/* Not every kernel lets the module read a user key. But a logon key needs a prefix. */
	if (life != KEY_FOR_SESSION && strchr(description, ':'))
		return false;
	if (keyring_has_logon(description))
		return !counter->access->rpmb_key_file;
	return keyring_holds(description, counter->chip);
}

static struct error *offer_chip_key(const struct counter *counter, enum key_life life)
{
	if (keyring_will_do(counter, life))
		return NULL;
	return keyring_load(counter->spec.key_description, counter->chip, life);
}

static struct error *find_chip_key(const struct table *table, enum key_life life)
{
	const struct counter_access *access = &table->settings->access;
	struct counter *counter;
	struct error *err = binding_alloc(&table->counter, access, &counter);

	if (err)
		return err;
	err = binding_of(table->volume, counter, &table->commit);
	if (!err) {
		err = offer_chip_key(counter, life);
	} else if (!access->rpmb_key_file && keyring_has_hidden(counter->spec.key_description)) {
		/* The module can read that one. */
		error_free(err);
		err = NULL;
	}
	secret_free(counter);
	return err;
}

struct error *table_load_keys(struct table *table, const struct counter *counter, enum key_life life)
{
	char own[KEYRING_DESCRIPTION], uuid[UUID_TEXT];
	const struct volume *volume = table->volume;
	struct error *err = NULL;

	keyring_describe(own, volume_uuid(volume, uuid));
	if (table->hidden_key)
		keyring_table_word(table->hidden_key, table->key);
	else
		snprintf(table->key, sizeof(table->key), ":%d:logon:%s", SBX_KEY_SIZE, own);
	if (table->counter.kind == SBX_COUNTER_RPMB) {
		/* The module may have its way already, and otherwise refuses the table. */
		err = lender_serve_module();
		if (err)
			warning_from(err);
		err = counter ? offer_chip_key(counter, life) : find_chip_key(table, life);
	}
	if (err || table->hidden_key)
		return err;
	err = keyring_load(own, volume->keys->master, life);
	/* Containers often bar the keyring. The module never shows a hex key again. */
	if (!error_is(err, CAUSE_NO_KEYRING) || life != KEY_FOR_PROCESS)
		return err;
	error_free(err);
	table->key[0] = '\0';
	return NULL;
}

const char *table_key(const struct table *table, char hex[HEX_SIZE(SBX_KEY_SIZE)])
{
	return table->key[0] ? table->key : print_hex(hex, table->volume->keys->master, SBX_KEY_SIZE);
}

char *table_uuid_start(const struct table *table, char uuid[NAME_SIZE])
{
	print_hex(stpcpy(uuid, UUID_PREFIX), table->volume->super.uuid, SBX_ID_SIZE);
	return uuid;
}

void table_line(const struct table *table, const char *device, char line[DEVMAPPER_LINE])
{
	char counter[SBX_COUNTER_TEXT], hex[HEX_SIZE(SBX_KEY_SIZE)];
	int length;

	counter_text(&table->counter, counter);
	length = snprintf(line, DEVMAPPER_LINE, "%s %.2048s %" PRIu64 " %s", table_key(table, hex),
			  device, table->volume->offset / SECTOR_SIZE, counter);
	explicit_bzero(hex, sizeof(hex));
	if (table->option_count)
		snprintf(line + length, DEVMAPPER_LINE - length, " %u%s", table->option_count,
			 table->options);
}

/* Without the keys, the length came from a commit that anybody could have written. */
static struct error *check_length(const struct table *table, const char *name)
{
	struct mapping mapping = { .name = name };
	struct error *err = mapping_refresh(&mapping);

	if (!err && mapping_number(&mapping, "sectors") != mapping.status.sectors)
		err = fail(STATUS_DAMAGED,
			   "%s holds a forged or damaged commit, which gives a wrong size.\n"
			   "Open it with a passphrase or a key that the tool can read.",
			   table->volume->drive.path);
	return err;
}

/* Leaves no device on failure. */
static struct error *map_over(const struct table *table, const char *name, dev_t drive)
{
	char device[24], line[DEVMAPPER_LINE], uuid[NAME_SIZE];
	const struct devmapper_table content = {
		.type = TARGET,
		.line = line,
		.sectors = le64toh(table->commit.sectors),
		.readonly = table->readonly,
		/* The filesystem in a copy has the UUID of the live one. */
		.yields = table->is_copy || table->settings->ignore_counter,
		.hidden = table->hidden,
	};
	struct devmapper_refusal refusal;
	struct error *err;

	snprintf(device, sizeof(device), "%u:%u", major(drive), minor(drive));
	strcat(strcat(table_uuid_start(table, uuid), "-"), device);
	err = devmapper_create(name, uuid);
	if (err)
		return err;
	table_line(table, device, line);
	refusal = devmapper_reload(name, &content);
	explicit_bzero(line, sizeof(line));
	if (refusal.error)
		err = refusal_explain(table, name, &refusal);
	else if (!table->volume->keys)
		err = check_length(table, name);
	if (err)
		return error_join(err, devmapper_remove(name, false));
	return NULL;
}

struct error *table_map(struct table *table, const char *name)
{
	struct drive *drive = &table->volume->drive;
	struct error *err = turn_take(name);
	struct loop loop;

	if (err)
		return err;
	interrupt_defer();
	if (!drive_is_image(drive)) {
		err = drive_share(drive);
		if (err)
			return err;
		return map_over(table, name, drive->stat.st_rdev);
	}
	err = loop_attach(&loop, drive->fd, table->readonly);
	if (err)
		return err;
	err = map_over(table, name, loop.number);
	close(loop.fd);
	return err;
}
