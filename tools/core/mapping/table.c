// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/counter/chip_key.h"
#include "core/mapping/mapping.h"
#include "core/mapping/refusal.h"
#include "core/mapping/table.h"
#include "core/mapping/turn.h"
#include "core/strongboxtab.h"
#include "core/volume/loop.h"

void target_add_option(struct target *target, const char *format, ...)
{
	size_t used = strlen(target->options);
	va_list args;

	target->options[used++] = ' ';
	va_start(args, format);
	vsnprintf(target->options + used, sizeof(target->options) - used, format, args);
	va_end(args);
	target->option_count++;
}

static int add_seal(struct target *target, const char *when)
{
	uint64_t seconds;

	if (!when)
		return 0;
	if (!strcmp(when, "flush"))
		target_add_option(target, "seal:flush");
	else if (parse_number(when, &seconds) && seconds <= MAX_SEAL_SECONDS)
		target_add_option(target, "seal:%" PRIu64, seconds);
	else
		return fail(STATUS_USAGE, "--seal takes flush, or 0 to %d seconds.",
			    MAX_SEAL_SECONDS);
	return 0;
}

static int add_limits(struct target *target)
{
	uint64_t cache = MIN_CACHE, rate = 0;
	int status = option_size(OPT_CACHE, &cache) ?: option_size(OPT_BACKGROUND_RATE, &rate);

	if (status)
		return status;
	if (cache < MIN_CACHE || cache > MAX_CACHE)
		return fail(STATUS_USAGE, "--cache takes a size from 16K to 16G.");
	if ((rate && rate < MIN_RATE) || rate > MAX_RATE)
		return fail(STATUS_USAGE, "--background-rate takes a size from 1K to 1T, or 0.");
	if (option(OPT_CACHE))
		target_add_option(target, "cache_kib:%u", (unsigned int)(cache / KIB));
	if (rate)
		target_add_option(target, "background_kibps:%u", (unsigned int)(rate / KIB));
	return 0;
}

int target_init(struct target *target, struct volume *volume)
{
	*target = (struct target){
		.volume = volume,
		.readonly = option(OPT_READONLY) || option(OPT_IGNORE_COUNTER),
	};
	if (option(OPT_ALLOW_DISCARDS))
		target_add_option(target, "allow_discards");
	if (option(OPT_IGNORE_COUNTER))
		target_add_option(target, "ignore_counter");
	return add_seal(target, option(OPT_SEAL)) ?: add_limits(target) ?:
	       counter_parse(&target->counter, option(OPT_COUNTER) ?: "none");
}

int target_unlock(struct target *target)
{
	const char *description = keyring_logon_name(option(OPT_VOLUME_KEY_KEYRING));

	if (!description || option(OPT_KEY_FILE) || option(OPT_VOLUME_KEY_FILE))
		return volume_unlock(target->volume);
	if (!is_table_word(description) || strlen(description) >= SBX_COUNTER_TEXT)
		return fail(STATUS_USAGE, "A key's description is one short word of ASCII.");
	if (!keyring_has_logon(description))
		return fail(STATUS_DENIED, "The keyring has no logon key `%s`.", description);
	return 0;
}

static int take_own_counter(struct target *target)
{
	int status;

	if (!target->volume->keys)
		return fail(STATUS_USAGE,
			    "With a logon key the drive's note of its counter cannot be verified.\n"
			    "Name the counter with --counter, or in the strongboxtab.");
	status = commit_counter(&target->commit, &target->counter);
	if (!status)
		warning("taking the drive's word that its counter is %s.\n"
			"An image from before a rebind or reformat could open: name it with --counter.",
			target->commit.counter_text);
	return status;
}

static int complete_named_counter(struct counter_spec *spec)
{
	if (counter_is_complete(spec))
		return 0;
	if (!spec->has_location)
		return fail(STATUS_USAGE,
			    "Name the counter in full: only a new one may leave its place open.");
	return counter_locate(spec);
}

int target_choose_counter(struct target *target, const char *name)
{
	bool named = option(OPT_COUNTER);
	int status = commit_newest(target->volume, &target->commit);

	if (!status && option(OPT_IGNORE_COUNTER)) {
		warning("the counter is ignored, so this may be an old state of the volume.");
		target->counter = (struct counter_spec){ .kind = SBX_COUNTER_NONE };
		return 0;
	}
	if (!status && !named)
		status = strongboxtab_counter(target->volume, name, &target->counter, &named);
	if (!status)
		status = named ? complete_named_counter(&target->counter) : take_own_counter(target);
	if (!status && !commit_bound_to(target->volume, &target->counter, &target->commit))
		return refusal_other_counter(target);
	return status;
}

static int offer_chip_key(const struct counter *counter, enum key_life life)
{
	const char *description = counter->spec.key_description;

	/* The user's own key stays as it is, and gets no time limit. */
	if (keyring_has_logon(description) ? life == KEY_FOR_SESSION && !option(OPT_RPMB_KEY_FILE) :
					     keyring_holds(description, counter->chip))
		return 0;
	return keyring_load(description, counter->chip, life);
}

static int find_chip_key(const struct target *target, enum key_life life)
{
	struct counter *counter = secret_alloc(sizeof(*counter));
	bool optional, muted;
	int status;

	if (!counter)
		return fail_memory();
	counter->spec = target->counter;
	memcpy(counter->id, target->commit.binding.id, SBX_ID_SIZE);
	optional = !option(OPT_RPMB_KEY_FILE) && keyring_has_logon(counter->spec.key_description);
	muted = report_mute(optional);
	status = chip_key_find(target->volume, counter);
	report_mute(muted);
	if (!status)
		status = offer_chip_key(counter, life);
	else if (optional)
		status = 0;
	secret_free(counter);
	return status;
}

int target_load_keys(struct target *target, const struct counter *counter, enum key_life life)
{
	const char *description = keyring_logon_name(option(OPT_VOLUME_KEY_KEYRING));
	char own[sizeof(KEYRING_PREFIX) + UUID_TEXT], uuid[UUID_TEXT];
	const struct volume *volume = target->volume;
	int status = 0;

	snprintf(own, sizeof(own), KEYRING_PREFIX "%s", volume_uuid(volume, uuid));
	snprintf(target->key, sizeof(target->key), ":%d:logon:%s", SBX_KEY_SIZE, description ?: own);
	if (target->counter.kind == SBX_COUNTER_RPMB)
		status = counter ? offer_chip_key(counter, life) : find_chip_key(target, life);
	if (!status && !description)
		status = keyring_load(own, volume->keys->master, life);
	return status;
}

void target_line(const struct target *target, const char *device, char line[MAPPER_LINE])
{
	char counter[SBX_COUNTER_TEXT];
	int length;

	counter_print(&target->counter, counter);
	length = snprintf(line, MAPPER_LINE, "%s %.2048s %" PRIu64 " %s", target->key, device,
			  target->volume->offset / SECTOR_SIZE, counter);
	if (target->option_count)
		snprintf(line + length, MAPPER_LINE - length, " %u%s", target->option_count,
			 target->options);
}

/* Without the keys, the length came from a commit that anybody could have written. */
static int check_length(const struct target *target, const char *name)
{
	struct mapping mapping = { .name = name };
	int status = mapping_refresh(&mapping);

	if (!status && mapping_number(&mapping, "sectors") != mapping.status.sectors)
		status = fail(STATUS_DAMAGED,
			      "%s holds a forged or damaged commit, which gives a wrong size.\n"
			      "Open it with a passphrase or a key that the tool can read.",
			      target->volume->drive.path);
	if (status)
		mapper_remove(name, false);
	return status;
}

static int map_over(const struct target *target, const char *name, dev_t drive)
{
	char device[24], line[MAPPER_LINE], uuid[80], hex[HEX_SIZE(SBX_ID_SIZE)];
	struct mapper_table table = {
		.type = TARGET,
		.line = line,
		.uuid = uuid,
		.sectors = le64toh(target->commit.sectors),
		.readonly = target->readonly,
		.hidden = target->hidden,
	};
	struct mapper_refusal refusal;
	int status;

	snprintf(device, sizeof(device), "%u:%u", major(drive), minor(drive));
	snprintf(uuid, sizeof(uuid), "STRONGBOX-%s-%s",
		 print_hex(hex, target->volume->super.uuid, SBX_ID_SIZE), device);
	target_line(target, device, line);
	status = mapper_create(name, &table, &refusal);
	if (refusal.error)
		return refusal_explain(target, &refusal);
	return status || target->volume->keys ? status : check_length(target, name);
}

int target_map(struct target *target, const char *name)
{
	struct drive *drive = &target->volume->drive;
	int status = turn_take(name);
	struct loop loop;

	if (status)
		return status;
	interrupt_defer();
	if (!drive_is_image(drive))
		return drive_share(drive) ?: map_over(target, name, drive->stat.st_rdev);
	status = loop_attach(&loop, drive->fd, target->readonly);
	if (status)
		return status;
	status = map_over(target, name, loop.number);
	close(loop.fd);
	return status;
}
