// SPDX-License-Identifier: GPL-2.0
/* strongbox format. */
#include <stdio.h>
#include <string.h>

#include "cli/output.h"
#include "cli/prompt.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "cli/verbs/format.h"
#include "core/base/crypt.h"
#include "core/base/text.h"

struct error *request_check_keys(void)
{
	struct error *err;

	if (option(OPT_NO_KEYSLOTS) && !option(OPT_VOLUME_KEY_FILE) &&
	    !option(OPT_VOLUME_KEY_KEYRING))
		return fail(STATUS_USAGE,
			    "--no-keyslots needs --volume-key-file or --volume-key-keyring, or the key would be lost.");
	err = options_exclude(OPT_VOLUME_KEY_FILE, OPT_VOLUME_KEY_KEYRING);
	if (err)
		return err;
	err = options_exclude(OPT_NO_KEYSLOTS, OPTS_PASSPHRASE);
	if (err)
		return err;
	return options_exclude(OPT_NO_KEYSLOTS, OPTS_PBKDF);
}

static struct error *read_shape(struct plan_request *shape)
{
	struct error *err;

	*shape = (struct plan_request){
		.crypt = option(OPT_CRYPT),
		.allow_crypts = option(OPT_ALLOW_CRYPTS),
		.flake_size = SBX_BLOCK_SIZE,
		.nugget_flakes = SBX_MAX_FLAKES,
		.sector_size = SECTOR_SIZE,
		.has_free_slots = option(OPT_FREE_SLOTS),
		.has_size = option(OPT_SIZE),
	};
	err = option_size(OPT_FLAKE_SIZE, &shape->flake_size);
	if (err)
		return err;
	err = option_number(OPT_NUGGET_FLAKES, 1, SBX_MAX_FLAKES, &shape->nugget_flakes);
	if (err)
		return err;
	err = option_size(OPT_SECTOR_SIZE, &shape->sector_size);
	if (err)
		return err;
	err = option_number(OPT_FREE_SLOTS, 0, SBX_MAX_FREE_SLOTS, &shape->free_slots);
	if (err)
		return err;
	err = option_size(OPT_SIZE, &shape->size);
	if (err)
		return err;
	return option_number(OPT_SPARES, 1, SBX_MAX_SPARES, &shape->spares);
}

static struct error *choose_passphrase(struct passphrase *passphrase, const char *drive)
{
	return prompt_new_passphrase(passphrase, &key_file_options, drive);
}

static void print_json(const struct format_result *result, const char *crypt)
{
	struct json_object *facts = facts_record();

	facts_text(facts, "device", result->drive);
	facts_text(facts, "uuid", result->uuid);
	facts_text(facts, "counter", result->counter);
	facts_text(facts, "crypt", crypt);
	facts_number(facts, "sectors", result->size / SECTOR_SIZE);
	output_print(facts);
	json_object_put(facts);
}

struct error *request_format(struct format_request *request, const char *drive)
{
	*request = (struct format_request){
		.drive = drive,
		.label = option(OPT_LABEL),
		.uuid = option(OPT_UUID),
		.master_file = option(OPT_VOLUME_KEY_FILE),
		.keyring_name = option(OPT_VOLUME_KEY_KEYRING),
		.counter = option(OPT_COUNTER),
		.access = request_access(),
		.old_key = {
			.file.path = option(OPT_OLD_KEY_FILE),
			.tokens = TOKENS_FIRST,
			.ask = prompt_is_possible() ? prompt_passphrase : NULL,
			.slot = KEYSLOT_ANY,
			.tries = DEFAULT_TRIES,
		},
		.confirm = prompt_confirm,
		.has_keyslots = !option(OPT_NO_KEYSLOTS),
		.slot = KEYSLOT_ANY,
		.choose_passphrase = choose_passphrase,
	};
	return read_shape(&request->shape) ?: request_slot(OPT_KEY_SLOT, &request->slot) ?:
	       request_cost(&request->cost);
}

void print_new_volume(const struct format_request *request, const struct format_result *result)
{
	char size[SIZE_TEXT], name[CRYPT_NAME];
	const char *crypt = name_of_crypt(result->crypt, name);

	if (option(OPT_JSON)) {
		print_json(result, crypt);
		return;
	}
	/* Another machine must be told it, and so must the strongboxtab. */
	if (strcmp(result->counter, request->counter ?: ""))
		printf("The volume's counter is %s\n", result->counter);
	/* Not on standard output, where scripts look for the counter. */
	if (!request->shape.crypt && !strcmp(crypt, default_crypt()))
		remark("The volume's crypt is %s, which suits this CPU.", crypt);
	inform("%s holds the volume %s, of %s.", result->drive, result->uuid,
	       print_size(size, result->size));
}

static struct error *run_format(char **operands)
{
	struct format_request request;
	struct format_result result;
	struct error *err = request_check_keys() ?: request_format(&request, operands[0]) ?:
			    format_volume(&request, &result);

	if (!err)
		print_new_volume(&request, &result);
	return err;
}

const struct verb verb_format = {
	.name = "format",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "make a new, empty volume",
	.options = OPTIONS(OPTS_FORMAT),
	.run = run_format,
};
