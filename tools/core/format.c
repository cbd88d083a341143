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
#include "core/mapping/turn.h"
#include "core/volume/create.h"
#include "core/volume/geometry.h"
#include "core/volume/signatures.h"

struct format {
	const struct format_request *request;
	struct volume volume;
	struct plan plan;
	struct counter *counter;
};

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

static struct error *choose_master_key(struct volume *volume, const char *file)
{
	volume->keys = secret_alloc(sizeof(*volume->keys));
	if (!volume->keys)
		return fail_memory();
	if (file)
		return key_file_read(file, "master key",
				     volume->keys->master);
	return random_fill(volume->keys->master, SBX_KEY_SIZE);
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
	err = binding_choose(volume, request->counter, &spec);
	if (err)
		return err;
	err = choose_master_key(volume, request->master_file);
	if (err)
		return err;
	err = create_super(volume, &format->plan);
	if (err)
		return err;
	err = binding_alloc(&spec, &request->access, &format->counter);
	if (err)
		return err;
	return binding_new(volume, format->counter);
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
	err = parts.slots->set_cost(volume->keyslots, &format->request->cost);
	if (err)
		return err;
	return chip_key_store(volume, format->counter);
}

static struct error *warn_of_drive(const struct volume *volume)
{
	uint64_t offset;

	geometry_warn(volume);
	if (volume_search(&volume->drive, &offset))
		warning("%s holds a StrongBox volume.", volume->drive.path);
	return signatures_report(&volume->drive);
}

static struct error *add_first_slot(struct volume *volume, const struct format_request *request)
{
	struct passphrase passphrase = {};
	struct error *err;

	if (!volume->keyslots)
		return NULL;
	err = request->choose_passphrase(&passphrase, volume->drive.path);
	if (!err)
		err = parts.slots->add(volume->keyslots, request->slot, &passphrase,
				       volume->keys->master);
	passphrase_free(&passphrase);
	return err;
}

static struct error *bind_and_write(struct format *format)
{
	const struct volume *volume = &format->volume;
	struct sbx_disk_commit commit;
	struct error *err;
	uint64_t version;

	err = turn_take_keyslots(&volume->drive);
	if (err)
		return err;
	interrupt_defer();
	err = counter_create(format->counter, &version);
	if (err)
		return err;
	err = create_commit(&commit, volume, &format->plan, format->counter, version);
	if (err)
		goto release;
	err = create_write(volume, &commit);
	if (err)
		goto release;
	return NULL;

release:
	return error_join(err, counter_release(format->counter, OWNER_THIS));
}

struct error *format_volume(const struct format_request *request, struct format_result *result)
{
	struct format format = {
		.request = request,
		.volume.offset = request->has_keyslots ? KEYSLOTS_SIZE : 0,
	};
	struct volume *volume = &format.volume;
	struct error *err;

	if (request->has_keyslots && !parts.slots)
		return error_add(fail_no_part("slots", "A passphrase"),
				 "Format with --no-keyslots and --volume-key-file.");
	err = prepare_volume(&format);
	if (err)
		goto out;
	err = prepare_header(&format);
	if (err)
		goto out;
	err = warn_of_drive(volume);
	if (err)
		goto out;
	err = request->confirm("This destroys whatever %s holds.", volume->drive.path);
	if (err)
		goto out;
	err = add_first_slot(volume, request);
	if (err)
		goto out;
	err = bind_and_write(&format);
	if (err)
		goto out;

	snprintf(result->drive, sizeof(result->drive), "%s", volume->drive.path);
	volume_uuid(volume, result->uuid);
	counter_text(&format.counter->spec, result->counter);
	result->size = format.plan.sectors * SECTOR_SIZE;
out:
	secret_free(format.counter);
	volume_close(volume);
	return err;
}
