// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <string.h>
#include <uuid.h>

#include "core/base/interrupt.h"
#include "core/base/parts.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/counter/binding.h"
#include "core/counter/chip_key.h"
#include "core/format.h"
#include "core/mapping/handover.h"
#include "core/mapping/keyring.h"
#include "core/mapping/turn.h"
#include "core/trust/trust.h"
#include "core/volume/create.h"
#include "core/volume/geometry.h"
#include "core/volume/signatures.h"

static struct error *choose_names(struct sbx_disk_super *super, const struct format_request *request)
{
	const char *label = request->label ?: "";

	if (strlen(label) >= sizeof(super->label))
		return fail(STATUS_USAGE, "A label has at most %zu bytes.",
			    sizeof(super->label) - 1);
	if (!is_plain_text(label))
		return fail(STATUS_USAGE, "A label is UTF-8 text with no control characters.");
	strcpy((char *)super->label, label);
	if (!request->uuid)
		uuid_generate_random(super->uuid);
	else if (uuid_parse(request->uuid, super->uuid))
		return fail(STATUS_USAGE,
			    "--uuid takes the form 12345678-1234-1234-1234-123456789abc.");
	return NULL;
}

static struct error *choose_master_key(struct volume *volume, const struct format_request *request)
{
	const char *name = request->keyring_name;

	volume->keys = secret_alloc(sizeof(*volume->keys));
	if (!volume->keys)
		return fail_memory();
	if (request->master_file)
		return key_file_read(request->master_file, "master key", volume->keys->master);
	if (name && !keyring_is_hidden(name))
		return keyring_read_named(name, volume->keys->master);
	if (name && request->has_keyslots)
		return fail(STATUS_USAGE,
			    "Only the kernel can read that key, so no key slot can hold it: add --no-keyslots.");
	return random_fill(volume->keys->master, SBX_KEY_SIZE);
}

static bool leaves_place_to(const struct sbx_counter_spec *given, const struct sbx_counter_spec *own)
{
	return !given->has_location && given->kind == own->kind &&
	       (!given->device[0] || !strcmp(given->device, own->device));
}

/* A reformat takes over its counter's place, so that the strongboxtab stays right. */
static struct error *choose_counter(struct format *format, struct sbx_counter_spec *spec)
{
	const struct format_request *request = format->request;
	struct former *former = &format->former;
	const struct sbx_counter_spec *own;
	struct error *err;

	err = request->counter ? counter_parse(spec, request->counter) : NULL;
	if (err)
		return err;
	former_find(former, &format->volume.drive, request->counter ? spec : NULL, &request->access);
	if (request->access.force)
		former_believe(former);
	own = former_counter(former);
	if (own && (!request->counter || leaves_place_to(spec, own)))
		*spec = *own;
	else if (!request->counter)
		err = binding_detect(spec, &request->access, chip_key_has_copy(&former->volume));
	if (err)
		return err;
	return binding_check(&format->volume, spec, request->access.force);
}

/* So does the UUID or label by which the entry finds the drive. */
static void keep_listed_names(struct format *format, const struct sbx_counter_spec *spec)
{
	const struct former *former = &format->former;
	struct sbx_disk_super *super = &format->volume.super;
	const char *label = (const char *)former->volume.super.label;

	if (former->standing.is_copy || !(former->own || former->claimed) ||
	    former->listed.kind != spec->kind || former->listed.location != spec->location)
		return;
	if (former->by_uuid && !format->request->uuid)
		memcpy(super->uuid, former->volume.super.uuid, SBX_ID_SIZE);
	if (former->by_label && !format->request->label && memchr(label, 0, sizeof(super->label)))
		strcpy((char *)super->label, label);
}

static struct error *draw_binding(struct format *format)
{
	struct error *err = binding_new(&format->volume, format->counter);

	format->lacks_chip_key = err && err->status == STATUS_DENIED &&
				 !format->request->access.rpmb_key_file &&
				 !format->former.volume.keys &&
				 chip_key_has_copy(&format->former.volume);
	if (!format->lacks_chip_key)
		return err;
	error_free(err);
	return NULL;
}

static struct error *prepare_volume(struct format *format)
{
	const struct format_request *request = format->request;
	struct volume *volume = &format->volume;
	struct sbx_counter_spec spec;
	struct error *err;

	err = choose_names(&volume->super, request);
	if (err)
		return err;
	err = drive_open(&volume->drive, request->drive, DRIVE_WRITE | DRIVE_EXCLUSIVE);
	if (err)
		return err;
	volume->offset += geometry_shift(&volume->drive);
	err = geometry_check(volume);
	if (err)
		return err;
	err = plan_volume(&format->plan, &request->shape, &volume->drive, volume->offset);
	if (err)
		return err;
	err = choose_counter(format, &spec);
	if (err)
		return err;
	keep_listed_names(format, &spec);
	err = choose_master_key(volume, request);
	if (!err && keyring_is_hidden(request->keyring_name))
		err = handover_check(request->keyring_name);
	if (err)
		return err;
	err = create_super(volume, &format->plan);
	if (err)
		return err;
	err = binding_alloc(&spec, &request->access, &format->counter);
	if (err)
		return err;
	return draw_binding(format);
}

static struct error *prepare_header(struct format *format)
{
	struct volume *volume = &format->volume;
	struct error *err;

	if (!format->request->has_keyslots)
		return NULL;
	err = parts.slots->create(volume);
	if (err)
		return err;
	return parts.slots->set_cost(volume->keyslots, &format->request->cost);
}

static struct error *warn_of_drive(const struct volume *volume)
{
	uint64_t offset;

	geometry_warn(volume);
	if (keyslots_signature(&volume->drive) == SIGNATURE_CONVERSION)
		warning("%s is half converted to a StrongBox volume.", volume->drive.path);
	if (volume_search(&volume->drive, &offset))
		warning("%s holds a StrongBox volume.", volume->drive.path);
	return signatures_report(&volume->drive);
}

static struct error *confirm_format(const struct format *format)
{
	const struct note *own = format->former.own;
	const char *path = format->volume.drive.path;

	if (!own || own->state != NOTE_LIVE || own->counter.kind == SBX_COUNTER_NONE)
		return format->request->confirm("This destroys whatever %s holds.", path);
	return format->request->confirm("This destroys whatever %s holds, and retires its counter.\n"
					"A backup of that volume then needs a new one.", path);
}

static bool wants_claimed_place(const struct format *format)
{
	const struct note *claimed = format->former.claimed;

	return claimed && counter_is_same_place(&claimed->counter, &format->counter->spec);
}

/* The new key is often the old one too. The user is asked only if the format depends on it. */
static struct error *unlock_former(struct format *format, const struct passphrase *passphrase)
{
	const struct format_request *request = format->request;
	bool is_needed = format->lacks_chip_key || wants_claimed_place(format);
	struct key_source key = { .slot = KEYSLOT_ANY, .tries = 1 };
	struct former *former = &format->former;
	struct error *err;

	if (!is_needed && !former->claimed && !former_keeps_chip_key(former))
		return NULL;
	if (request->old_key.file.path)
		return former_unlock(former, &request->old_key);
	key.master_file = request->master_file;
	key.keyring_name = request->keyring_name;
	if ((key.master_file || key.keyring_name) && !failed(former_unlock(former, &key)))
		return NULL;
	key.master_file = NULL;
	key.keyring_name = NULL;
	key.passphrase = passphrase;
	if (!former->volume.keyslots || (passphrase->size && !failed(former_unlock(former, &key))) ||
	    !is_needed)
		return NULL;
	if (request->old_key.ask)
		remark("Taking over the counter needs a passphrase of the former volume.");
	err = former_unlock(former, &request->old_key);
	error_free(request->old_key.ask ? error_report(err) : err);
	return NULL;
}

static struct error *inherit(struct format *format, const struct passphrase *passphrase)
{
	struct error *err = unlock_former(format, passphrase);
	const uint8_t *chip = format->former.retirement.chip;

	if (err || !format->lacks_chip_key)
		return err;
	if (chip)
		chip_key_give(format->counter, chip);
	err = binding_new(&format->volume, format->counter);
	if (!chip)
		error_add(err, "The former volume has a copy: give its passphrase with --old-key-file.");
	return err;
}

struct error *format_add_keys(struct format *format)
{
	const struct format_request *request = format->request;
	struct volume *volume = &format->volume;
	struct passphrase chosen = {};
	const struct passphrase *passphrase = request->passphrase ?: &chosen;
	struct error *err = NULL;

	if (volume->keyslots && !request->passphrase)
		err = request->choose_passphrase(&chosen, volume->drive.path);
	if (!err)
		err = inherit(format, passphrase);
	if (!err)
		err = chip_key_store(volume, format->counter);
	if (!err && volume->keyslots)
		err = parts.slots->add(volume->keyslots, request->slot, passphrase,
				       volume->keys->master);
	passphrase_free(&chosen);
	return err;
}

static struct error *explain_taken(const struct format *format, struct error *err)
{
	if (err->status != STATUS_BUSY)
		return err;
	if (wants_claimed_place(format))
		return error_add(err, "If it is this drive's own, prove that with --old-key-file, or add --force.");
	if (format->former.standing.is_copy)
		return error_add(err, "%s holds only a copy of the volume that needs that counter.",
				 format->volume.drive.path);
	return err;
}

struct error *format_make_counter(struct format *format, struct note **note, uint64_t *value)
{
	struct retirement *retirement = &format->former.retirement;
	struct error *err;

	interrupt_defer();
	former_refresh(&format->former);
	*note = ledger_get(&retirement->ledger, &format->volume, format->counter->id);
	err = retire_create(retirement, *note, format->counter, value);
	return err ? explain_taken(format, err) : NULL;
}

/* Until its note is live the new volume does not open, and another format takes its place. */
static struct error *bind_and_write(struct format *format, format_fill_fn *fill)
{
	struct retirement *retirement = &format->former.retirement;
	const char *key_name = format->request->keyring_name;
	struct volume *volume = &format->volume;
	struct sbx_disk_commit commit;
	struct error *err;
	struct note *note;
	uint64_t version;

	err = turn_take_keyslots(&volume->drive) ?: format_make_counter(format, &note, &version);
	if (err)
		return err;
	err = create_commit(&commit, volume, &format->plan, format->counter, version);
	if (err)
		goto release;
	retire_mark(retirement);
	err = create_clear(volume);
	if (!err && fill)
		err = fill(format) ?:
		      create_commit(&commit, volume, &format->plan, format->counter, version);
	if (!err)
		err = create_write(volume, &commit);
	if (!err && keyring_is_hidden(key_name))
		err = handover_volume(volume, format->counter, &commit, key_name);
	if (err)
		goto release;
	trust_settle(retirement, note);
	former_retire(&format->former);
	trust_check_tab(volume, &format->counter->spec);
	return NULL;

release:
	return error_join(err, retire_abandon(note, format->counter));
}

struct error *format_prepare(struct format *format)
{
	bool has_keyslots = format->request->has_keyslots;

	if (has_keyslots && !parts.slots)
		return error_add(fail_no_part("slots", "A passphrase"),
				 "Format with --no-keyslots, and --volume-key-file or --volume-key-keyring.");
	format->volume.offset = has_keyslots ? KEYSLOTS_SIZE : 0;
	return prepare_volume(format) ?: prepare_header(format);
}

struct error *format_write(struct format *format, format_fill_fn *fill)
{
	return warn_of_drive(&format->volume) ?: confirm_format(format) ?:
	       format_add_keys(format) ?: bind_and_write(format, fill);
}

void format_describe(const struct format *format, struct format_result *result)
{
	snprintf(result->drive, sizeof(result->drive), "%s", format->volume.drive.path);
	volume_uuid(&format->volume, result->uuid);
	counter_text(&format->counter->spec, result->counter);
	result->size = format->plan.sectors * SECTOR_SIZE;
	result->crypt = format->plan.crypt;
}

void format_end(struct format *format)
{
	former_close(&format->former);
	secret_free(format->counter);
	volume_close(&format->volume);
}

struct error *format_volume(const struct format_request *request, struct format_result *result)
{
	struct format format = { .request = request };
	struct error *err = format_prepare(&format) ?: format_write(&format, NULL);

	if (!err)
		format_describe(&format, result);
	format_end(&format);
	return err;
}
