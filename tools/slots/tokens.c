// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "core/base/facts.h"
#include "core/base/notice.h"
#include "core/base/text.h"
#include "core/capture.h"
#include "core/system/wait.h"
#include "slots/device.h"
#include "slots/key_file.h"
#include "slots/pbkdf.h"
#include "slots/tokens.h"
#include "slots/unlock.h"

#define RECOVERY_TYPE	"systemd-recovery"
/* The library takes no longer name for a plugin. */
#define TYPE_SIZE	64

struct attempt {
	const struct volume *volume;
	const struct key_source *source;
	int index;
	slot_set slots;
	char name[ESCAPED_SIZE(TYPE_SIZE) + 32];	/* as in "1 (systemd-tpm2)" */
};

void slot_secret_free(struct slot_secret *secret)
{
	crypt_keyslot_context_free(secret->context);
	passphrase_free(&secret->text);
	*secret = (struct slot_secret){};
}

static const char *type_of(const struct keyslots *keyslots, int index)
{
	const char *type = "";

	crypt_token_status(keyslots->device, index, &type);
	return type;
}

slot_set token_slots(const struct keyslots *keyslots, int index)
{
	slot_set slots = 0;
	unsigned int slot;

	for_each_slot(slot, keyslots_used(keyslots)) {
		if (!crypt_token_is_assigned(keyslots->device, index, slot))
			slots |= SLOT_BIT(slot);
	}
	return slots && strcmp(type_of(keyslots, index), RECOVERY_TYPE) ? slots : 0;
}

/* Returns the library's result, which is the slot on success. */
static int try_once(const struct attempt *attempt, struct slot_secret *secret,
		    uint8_t key[SBX_KEY_SIZE])
{
	const struct keyslots *keyslots = attempt->volume->keyslots;
	size_t size = SBX_KEY_SIZE;
	uint32_t memory_kib = 0;
	unsigned int slot;
	int turn, result;

	crypt_keyslot_context_free(secret->context);
	secret->context = NULL;
	result = crypt_keyslot_context_init_by_token(keyslots->device, attempt->index, NULL,
						     secret->text.bytes, secret->text.size, NULL,
						     &secret->context);
	if (result)
		return result;
	for_each_slot(slot, attempt->slots)
		memory_kib = MAX(memory_kib, keyslots_memory_kib(keyslots, slot));
	turn = pbkdf_take_turn(memory_kib);
	wait_begin("token %s", attempt->name);
	/* It tries all the token's slots. Naming one keeps it from passing over unbound ones. */
	result = !pbkdf_fits(memory_kib) ? -ENOMEM :
		 crypt_volume_key_get_by_keyslot_context(keyslots->device,
							 slot_next(attempt->slots, 0), (char *)key,
							 &size, secret->context);
	wait_end();
	pbkdf_end_turn(turn);
	library_listen();
	return result;
}

static struct error *ask_program(const char *program, const char *what, struct passphrase *pin)
{
	struct key_file file = {};
	struct capture capture;
	char question[PATH_MAX + 64];
	const char *const words[] = { program, question, NULL };
	struct error *err;

	snprintf(question, sizeof(question), "Enter PIN for %s:", what);
	err = capture_run(&capture, words);
	if (err)
		return err;
	file.path = capture.file.path;
	if (capture_size(&capture))
		err = key_file_read_part(pin, &file);
	capture_wipe(&capture);
	return err;
}

static struct error *ask_pin(const struct attempt *attempt, struct passphrase *pin)
{
	const struct key_source *source = attempt->source;
	char what[PATH_MAX];

	passphrase_free(pin);
	snprintf(what, sizeof(what), "token %s of %s%s", attempt->name, attempt->volume->drive.path,
		 source->tokens == TOKENS_FIRST ? ", or nothing to skip it" : "");
	if (source->pin_program)
		return ask_program(source->pin_program, what, pin);
	return source->ask_pin(pin, what);
}

/* The library turns most of a plugin's errors into ENOENT. The plugin has printed its own. */
static struct error *explain(const struct attempt *attempt, int result, bool had_pin)
{
	const char *name = attempt->name;

	if (result == -ENOMEM)
		return fail(STATUS_MEMORY, "Token %s needs more memory than is available.", name);
	if (result == -EAGAIN)
		return fail(STATUS_DENIED, "The hardware of token %s is not there.", name);
	if (result == -EPERM)
		return fail(STATUS_DENIED, "What token %s gives opens no key slot.", name);
	if (result == -ENOANO && !had_pin)
		return error_set_cause(fail(STATUS_DENIED, "Token %s needs a PIN.", name),
				       CAUSE_NEEDS_PIN);
	if (had_pin)
		return fail(STATUS_DENIED, "Token %s gives no key for this PIN.", name);
	return fail(STATUS_DENIED, "Token %s gives no key on this machine, as it is now.", name);
}

static struct error *need_usable(const struct attempt *attempt)
{
	const struct keyslots *keyslots = attempt->volume->keyslots;
	crypt_token_info status = crypt_token_status(keyslots->device, attempt->index, NULL);
	unsigned int slot;

	if (status != CRYPT_TOKEN_INTERNAL && status != CRYPT_TOKEN_EXTERNAL)
		return fail(STATUS_DENIED, "Token %s needs a plugin that is not installed.",
			    attempt->name);
	for_each_slot(slot, attempt->slots) {
		if (keyslots_flaw(keyslots, slot))
			return fail(STATUS_DAMAGED, "Token %s names key slot %u, but %s.",
				    attempt->name, slot, keyslots_flaw(keyslots, slot));
	}
	return NULL;
}

struct error *token_open(const struct volume *volume, int index, const struct key_source *source,
			 struct slot_secret *secret, unsigned int *slot, uint8_t key[SBX_KEY_SIZE])
{
	struct attempt attempt = { volume, source, index, token_slots(volume->keyslots, index), "" };
	bool can_ask = source->ask_pin || source->pin_program;
	char type[ESCAPED_SIZE(TYPE_SIZE)];
	unsigned int tries = source->tries;
	struct error *err;
	int result;

	*secret = (struct slot_secret){ .is_token = true };
	snprintf(attempt.name, sizeof(attempt.name), "%d (%s)", index,
		 print_escaped(type, type_of(volume->keyslots, index), TYPE_SIZE));
	err = need_usable(&attempt);
	if (err)
		return err;
	result = try_once(&attempt, secret, key);
	if (result < 0 && (result != -ENOANO || !can_ask))
		return explain(&attempt, result, false);
	while (result < 0) {
		err = ask_pin(&attempt, &secret->text);
		if (err)
			return err;
		if (!secret->text.size)
			return fail(STATUS_DENIED, "Token %s is skipped.", attempt.name);
		result = try_once(&attempt, secret, key);
		if (result >= 0)
			break;
		err = explain(&attempt, result, true);
		/* Each wrong PIN brings the hardware closer to locking itself. */
		if (!--tries || secret->text.source == PASSPHRASE_PIPE || result == -EAGAIN ||
		    result == -EPERM || result == -ENOMEM)
			return err;
		error_free(error_report(err));
	}
	*slot = result;
	return NULL;
}

static bool is_wanted(const struct volume *volume, const struct key_source *source, int index)
{
	slot_set slots = token_slots(volume->keyslots, index);

	if (source->slot != KEYSLOT_ANY)
		slots &= SLOT_BIT(source->slot);
	return slots && (!source->has_token || source->token == (unsigned int)index);
}

/* Tries the tokens in the set @left, and gives those that are worth another round. */
static uint32_t try_all(struct volume *volume, const struct key_source *source, uint32_t left,
			bool is_last_round, uint8_t master[SBX_KEY_SIZE])
{
	struct slot_secret secret;
	unsigned int slot = 0;
	struct error *err;
	int index;

	for (index = 0; index < TOKENS_MAX && volume->slot < 0; index++) {
		if (!(left & 1U << index))
			continue;
		err = token_open(volume, index, source, &secret, &slot, master);
		slot_secret_free(&secret);
		if (!err)
			err = slot_accept(volume, slot, master);
		if (!err)
			volume->slot = slot;
		if (is_last_round || !error_is(err, CAUSE_NEEDS_PIN)) {
			error_report(err);
			left &= ~(1U << index);
		}
		error_free(err);
	}
	return left;
}

struct error *tokens_unlock(struct volume *volume, const struct key_source *source,
			    uint8_t master[SBX_KEY_SIZE])
{
	struct key_source unattended = *source;
	uint32_t left = 0;
	int index;

	for (index = 0; index < TOKENS_MAX; index++)
		left |= (uint32_t)is_wanted(volume, source, index) << index;
	if (!left && source->has_token)
		return fail(STATUS_USAGE, "%s has no token %u that could open it.",
			    volume->drive.path, source->token);
	if (!left && source->tokens == TOKENS_ONLY)
		return fail(STATUS_DENIED, "%s has no token that could open it.", volume->drive.path);
	/* Nobody is asked while some other token may do without. */
	unattended.ask_pin = NULL;
	unattended.pin_program = NULL;
	volume->slot = -1;
	left = try_all(volume, &unattended, left, false, master);
	try_all(volume, source, left, true, master);
	if (volume->slot >= 0)
		return NULL;
	return error_set_cause(fail(STATUS_DENIED, "%s", ""), CAUSE_WRONG_KEY);
}

struct json_object *tokens_describe(const struct keyslots *keyslots)
{
	struct json_object *list = facts_list(), *entry, *slots;
	unsigned int slot;
	int index;

	for (index = 0; index < TOKENS_MAX; index++) {
		if (!token_slots(keyslots, index))
			continue;
		entry = facts_append(list, facts_record());
		facts_number(entry, "token", index);
		facts_text(entry, "type", type_of(keyslots, index));
		slots = facts_add(entry, "slots", facts_list());
		for_each_slot(slot, token_slots(keyslots, index))
			facts_append(slots, json_object_new_int(slot));
	}
	return list;
}
