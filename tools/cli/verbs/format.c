// SPDX-License-Identifier: GPL-2.0
/* strongbox format. All that can be refused is, before the first write to the drive. */
#include <string.h>
#include <uuid.h>

#include "cli/confirm.h"
#include "cli/verbs.h"
#include "core/base/error.h"
#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/counter/binding.h"
#include "core/counter/chip_key.h"
#include "core/mapping/turn.h"
#include "core/volume/create.h"
#include "core/volume/signatures.h"
#include "slots/backup.h"

static int check_key_options(void)
{
	if (option(OPT_NO_KEYSLOTS) && !option(OPT_VOLUME_KEY_FILE))
		return fail(STATUS_USAGE,
			    "--no-keyslots needs --volume-key-file, or the key would be lost.");
	return options_exclude(OPT_NO_KEYSLOTS, OPTS_PASSPHRASE) ?:
	       options_exclude(OPT_NO_KEYSLOTS, OPTS_PBKDF);
}

static int choose_names(struct sbx_disk_super *super)
{
	const char *label = option(OPT_LABEL) ?: "";

	if (strlen(label) >= sizeof(super->label))
		return fail(STATUS_USAGE, "A label has at most %zu bytes.",
			    sizeof(super->label) - 1);
	if (!is_plain_text(label))
		return fail(STATUS_USAGE, "A label is UTF-8 text with no control characters.");
	strcpy((char *)super->label, label);
	if (!option(OPT_UUID))
		uuid_generate_random(super->uuid);
	else if (uuid_parse(option(OPT_UUID), super->uuid))
		return fail(STATUS_USAGE,
			    "--uuid takes the form 12345678-1234-1234-1234-123456789abc.");
	return 0;
}

static int choose_master_key(struct volume *volume)
{
	volume->keys = secret_alloc(sizeof(*volume->keys));
	if (!volume->keys)
		return fail_memory();
	if (option(OPT_VOLUME_KEY_FILE))
		return key_file_read(option(OPT_VOLUME_KEY_FILE), "master key",
				     volume->keys->master);
	return random_fill(volume->keys->master, SBX_KEY_SIZE);
}

static int prepare_header(struct volume *volume, const struct counter *counter, uint64_t *slot)
{
	char uuid[UUID_TEXT];

	if (option(OPT_NO_KEYSLOTS))
		return 0;
	return option_number(OPT_KEY_SLOT, 0, KEYSLOTS_MAX - 1, slot) ?:
	       keyslots_create(&volume->keyslots, volume_uuid(volume, uuid),
			       (const char *)volume->super.label) ?:
	       keyslots_set_cost(volume->keyslots) ?: backup_mark(volume) ?:
	       chip_key_store(volume, counter);
}

static int add_first_slot(struct volume *volume, unsigned int slot)
{
	struct passphrase passphrase;
	int status;

	if (!volume->keyslots)
		return 0;
	status = passphrase_choose(&passphrase, &key_file, volume->drive.path) ?:
		 keyslots_add(volume->keyslots, slot, &passphrase, volume->keys->master);
	passphrase_free(&passphrase);
	return status;
}

static int bind_and_write(const struct volume *volume, const struct plan *plan,
			  struct counter *counter)
{
	char uuid[UUID_TEXT], size[SIZE_TEXT];
	struct sbx_disk_commit commit;
	uint64_t version;
	int status;

	turn_take_keyslots(&volume->drive);
	interrupt_defer();
	status = counter_create(counter, &version);
	if (status)
		return status;
	status = create_commit(&commit, volume, plan, counter, version) ?:
		 create_write(volume, &commit);
	if (status) {
		counter_release(counter, OWNER_THIS);
		return status;
	}
	/* What the tool chose, the user must know: `open` should be told it. */
	if (strcmp((const char *)commit.counter_text, option(OPT_COUNTER) ?: ""))
		printf("The volume's counter is %s\n", commit.counter_text);
	inform("%s holds the volume %s, of %s.", volume->drive.path, volume_uuid(volume, uuid),
	       print_size(size, plan->sectors * SECTOR_SIZE));
	return 0;
}

static int run(char **operands)
{
	struct volume volume = { .offset = option(OPT_NO_KEYSLOTS) ? 0 : KEYSLOTS_SIZE };
	struct counter *counter = NULL;
	uint64_t slot = KEYSLOT_ANY;
	struct counter_spec spec;
	struct plan plan;
	int status;

	status = check_key_options() ?: choose_names(&volume.super) ?:
		 drive_open(&volume.drive, operands[0], DRIVE_WRITE | DRIVE_EXCLUSIVE) ?:
		 plan_volume(&plan, &volume.drive, volume.offset) ?:
		 binding_choose(&volume, option(OPT_COUNTER), &spec) ?:
		 choose_master_key(&volume) ?: create_super(&volume, &plan) ?:
		 binding_new(&volume, &spec, &counter) ?:
		 prepare_header(&volume, counter, &slot) ?:
		 signatures_report(&volume.drive) ?:
		 confirm("This destroys whatever %s holds.", volume.drive.path) ?:
		 add_first_slot(&volume, slot) ?: bind_and_write(&volume, &plan, counter);
	secret_free(counter);
	volume_close(&volume);
	return status;
}

const struct verb verb_format = {
	.name = "format",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "make a new, empty volume",
	.options = OPTIONS(OPT_COUNTER, OPT_RPMB_KEY_FILE, OPT_NO_RPMB_KEY_COPY, OPT_CRYPT,
			   OPT_ALLOW_CRYPTS, OPT_FLAKE_SIZE, OPT_NUGGET_FLAKES, OPT_SPARES, OPT_SIZE,
			   OPT_LABEL, OPT_UUID, OPTS_PASSPHRASE, OPT_VERIFY_PASSPHRASE, OPTS_PBKDF,
			   OPT_VOLUME_KEY_FILE, OPT_NO_KEYSLOTS, OPT_TPM_OWNER_FILE, OPT_FORCE),
	.run = run,
};
