// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <unistd.h>

#include "cli/output.h"
#include "cli/prompt.h"
#include "cli/requests.h"

const struct key_file_options key_file_options = {
	OPT_KEY_FILE, OPT_KEYFILE_OFFSET, OPT_KEYFILE_SIZE
};

const struct key_file_options new_key_file_options = {
	OPT_NEW_KEYFILE, OPT_NEW_KEYFILE_OFFSET, OPT_NEW_KEYFILE_SIZE
};

static bool is_terminal(const char *path)
{
	return path && !strcmp(path, "-") && isatty(STDIN_FILENO);
}

struct error *request_key_file(const struct key_file_options *from, struct key_file *file)
{
	const char *path = option(from->file);
	struct error *err;

	*file = (struct key_file){
		.path = is_terminal(path) ? NULL : path,
		.size_name = option_name(from->size),
	};
	if (!file->path && (option(from->offset) || option(from->size)))
		return fail(STATUS_USAGE, "--%s and --%s need a file, from --%s.",
			    option_name(from->offset), option_name(from->size),
			    option_name(from->file));
	err = option_size(from->offset, &file->offset);
	if (err)
		return err;
	return option_size(from->size, &file->size);
}

struct error *request_slot(enum option_id id, unsigned int *slot)
{
	uint64_t value = *slot;
	struct error *err = option_value(id, &rule_key_slot, &value);

	*slot = value;
	return err;
}

static struct error *request_tokens(struct key_source *source)
{
	const enum option_id *other = OPTIONS(OPT_NO_TOKENS, OPT_KEY_FILE, OPT_VOLUME_KEY_FILE,
					      OPT_VOLUME_KEY_KEYRING);
	struct error *err = NULL;

	for (; *other && !err; other++)
		err = options_exclude(option(OPT_TOKEN_ID) ? OPT_TOKEN_ID : OPT_TOKEN_ONLY, *other);
	if (err)
		return err;
	if (!option(OPT_NO_TOKENS))
		source->tokens = option(OPT_TOKEN_ONLY) ? TOKENS_ONLY : TOKENS_FIRST;
	source->has_token = option(OPT_TOKEN_ID);
	/* A script that pipes in a passphrase must not use up a token's tries with it. */
	if (isatty(STDIN_FILENO) || option(OPT_TOKEN_ONLY) || option(OPT_TOKEN_ID))
		source->ask_pin = prompt_pin;
	return request_slot(OPT_TOKEN_ID, &source->token);
}

struct error *request_key_source(struct key_source *source)
{
	uint64_t tries = DEFAULT_TRIES;
	struct error *err;

	*source = (struct key_source){
		.master_file = option(OPT_VOLUME_KEY_FILE),
		.keyring_name = option(OPT_VOLUME_KEY_KEYRING),
		.ask = prompt_passphrase,
		.slot = KEYSLOT_ANY,
	};
	err = options_exclude(OPT_KEY_FILE, OPT_VOLUME_KEY_FILE);
	if (err)
		return err;
	err = options_exclude(OPT_KEY_FILE, OPT_VOLUME_KEY_KEYRING);
	if (err)
		return err;
	err = options_exclude(OPT_VOLUME_KEY_FILE, OPT_VOLUME_KEY_KEYRING);
	if (err)
		return err;
	err = request_tokens(source);
	if (err || source->master_file || source->keyring_name)
		return err;

	err = option_number(OPT_TRIES, 1, MAX_TRIES, &tries);
	if (err)
		return err;
	source->tries = tries;
	err = request_slot(OPT_KEY_SLOT, &source->slot);
	if (err)
		return err;
	return request_key_file(&key_file_options, &source->file);
}

struct error *request_carried_key(struct key_source *source)
{
	*source = (struct key_source){
		.master_file = option(OPT_VOLUME_KEY_FILE),
		.keyring_name = option(OPT_VOLUME_KEY_KEYRING),
		.ask = prompt_passphrase,
		.slot = KEYSLOT_ANY,
		.tries = DEFAULT_TRIES,
	};
	return options_exclude(OPT_VOLUME_KEY_FILE, OPT_VOLUME_KEY_KEYRING) ?:
	       request_key_file(&key_file_options, &source->file);
}

struct error *request_cost(struct slot_cost *cost)
{
	struct error *err;

	*cost = (struct slot_cost){ .pbkdf = option(OPT_PBKDF) };
	err = options_exclude(OPT_ITER_TIME, OPT_PBKDF_ITERATIONS);
	if (err)
		return err;
	err = option_number(OPT_ITER_TIME, 1, UINT32_MAX, &cost->time_ms);
	if (err)
		return err;
	err = option_number(OPT_PBKDF_MEMORY, 1, UINT32_MAX, &cost->memory_kib);
	if (err)
		return err;
	err = option_number(OPT_PBKDF_PARALLEL, 1, UINT32_MAX, &cost->threads);
	if (err)
		return err;
	return option_number(OPT_PBKDF_ITERATIONS, 1, UINT32_MAX, &cost->iterations);
}

struct counter_access request_access(void)
{
	return (struct counter_access){
		.rpmb_key_file = option(OPT_RPMB_KEY_FILE),
		.no_rpmb_key_copy = option(OPT_NO_RPMB_KEY_COPY),
		.tpm_owner_file = option(OPT_TPM_OWNER_FILE),
		.ask_tpm_owner = is_terminal(option(OPT_TPM_OWNER_FILE)) ? prompt_passphrase : NULL,
		.force = option(OPT_FORCE),
	};
}

struct error *request_table(struct table_settings *settings, struct key_source *source)
{
	struct error *err;

	*settings = (struct table_settings){
		.has_counter = option(OPT_COUNTER),
		.access = request_access(),
		.readonly = option(OPT_READONLY),
		.ignore_counter = option(OPT_IGNORE_COUNTER),
		.allow_discards = option(OPT_ALLOW_DISCARDS),
		.allow_unsealed = option(OPT_ALLOW_UNSEALED),
		.has_seal = option(OPT_SEAL),
	};
	err = option_value(OPT_SEAL, &rule_seal, &settings->seal);
	if (err)
		return err;
	if (settings->allow_unsealed && settings->has_seal && settings->seal == SEAL_AT_FLUSH)
		return fail(STATUS_USAGE, "--seal flush and --allow-unsealed exclude each other.");
	err = option_value(OPT_CACHE, &rule_cache, &settings->cache);
	if (err)
		return err;
	err = option_value(OPT_BACKGROUND_RATE, &rule_rate, &settings->background_rate);
	if (err)
		return err;
	err = counter_parse(&settings->counter, option(OPT_COUNTER) ?: "none");
	if (err)
		return err;
	return request_key_source(source);
}

progress_fn *request_wait(void)
{
	return option(OPT_WAIT) ? output_progress : NULL;
}
