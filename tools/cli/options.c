// SPDX-License-Identifier: GPL-2.0
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cli/options.h"
#include "core/base/text.h"

/* getopt's codes for long options, clear of every letter. */
#define FIRST_CODE 256

static const struct {
	const char *name;
	char letter;
	const char *value;
	const char *help;
} table[OPT_COUNT] = {
	[OPT_ACCEPT_LOSS] = { "accept-loss", 0, NULL, "give up the sectors that cannot be read" },
	[OPT_ACCEPT_ROLLBACK] = { "accept-rollback", 0, NULL,
				  "take the drive's older state as the current one" },
	[OPT_ALLOW_CRYPTS] = { "allow-crypts", 0, "CRYPT,...",
			       "leave room for these crypts' expansion bytes" },
	[OPT_ALLOW_DISCARDS] = { "allow-discards", 0, NULL,
				 "take discards, and pass them on to the drive" },
	[OPT_ALLOW_UNSEALED] = { "allow-unsealed", 0, NULL,
				 "let flushes succeed however long the counter is away" },
	[OPT_ASKPASS] = { "askpass", 0, "PROGRAM", "takes a question, and prints the passphrase" },
	[OPT_BACKGROUND_RATE] = { "background-rate", 0, "SIZE",
				  "cap background jobs at this much a second" },
	[OPT_BATCH_MODE] = { "batch-mode", 'q', NULL, "ask for no confirmation" },
	[OPT_CACHE] = { "cache", 0, "SIZE", "cap the cache of tree blocks" },
	[OPT_CHECK] = { "check", 0, NULL, "change nothing, and fail unless it is all pinned" },
	[OPT_CONVERGE] = { "converge", 0, NULL, "re-cipher everything in the background" },
	[OPT_COUNTER] = { "counter", 0, "SPEC", "none, rpmb[:...], tpm[:N], tee[:N], dev:SECTOR:DEVICE" },
	[OPT_CRYPT] = { "crypt", 0, "CRYPT", "the crypt to start with (by the CPU), or to measure" },
	[OPT_DEFERRED] = { "deferred", 0, NULL, "close when the last user has gone" },
	[OPT_FILE] = { "file", 0, "PATH", "the sectors that this file occupies" },
	[OPT_FLAKE_SIZE] = { "flake-size", 0, "SIZE",
			     "the unit of encryption: 512 to 4096 bytes (4096)" },
	[OPT_FORCE] = { "force", 0, NULL, "go ahead although something may be lost for good" },
	[OPT_FORWARD] = { "forward", 0, "WHEN", "re-cipher a nugget on: off, write, read or reread" },
	[OPT_FREE_SLOTS] = { "free-slots", 0, "N",
			     "room in each nugget for small overwrites: 0 to 4 flakes" },
	[OPT_HELP] = { "help", 'h', NULL, "show this" },
	[OPT_IGNORE_COUNTER] = { "ignore-counter", 0, NULL, "only read, with no check for rollback" },
	[OPT_ITER_TIME] = { "iter-time", 'i', "MS", "the time that unlocking should take" },
	[OPT_JSON] = { "json", 0, NULL, "print JSON" },
	[OPT_KEYFILE_OFFSET] = { "keyfile-offset", 0, "SIZE", "skip this much of the key file" },
	[OPT_KEYFILE_SIZE] = { "keyfile-size", 'l', "SIZE", "read this much of the key file" },
	[OPT_KEY_FILE] = { "key-file", 'd', "FILE",
			   "the passphrase is every byte of FILE; - is stdin" },
	[OPT_KEY_SLOT] = { "key-slot", 'S', "N", "use this key slot alone" },
	[OPT_LABEL] = { "label", 0, "TEXT", "the volume's label" },
	[OPT_LONGER_WAIT] = { "longer-wait", 0, "SECONDS", "more time for an entry with no wait= or nofail" },
	[OPT_MAKE_LIVE] = { "make-live", 0, NULL, "let this copy take the live drive's place" },
	[OPT_MEANWHILE] = { "meanwhile", 0, "PROGRAM", "runs each second while a drive is awaited" },
	[OPT_NEW_KEYFILE] = { "new-keyfile", 0, "FILE", "the new passphrase is every byte of FILE" },
	[OPT_NEW_KEYFILE_OFFSET] = { "new-keyfile-offset", 0, "SIZE",
				     "skip this much of the new key file" },
	[OPT_NEW_KEYFILE_SIZE] = { "new-keyfile-size", 0, "SIZE",
				   "read this much of the new key file" },
	[OPT_NEW_KEY_SLOT] = { "new-key-slot", 0, "N", "the slot for the new passphrase" },
	[OPT_NEW_VOLUME_KEY_FILE] = { "new-volume-key-file", 0, "FILE",
				      "the new master key, if there are no key slots" },
	[OPT_NO_CONVERGE] = { "no-converge", 0, NULL, "first stop any converge that is running" },
	[OPT_NO_KEYSLOTS] = { "no-keyslots", 0, NULL,
			      "store no key on the drive; give the master key" },
	[OPT_NO_RPMB_KEY_COPY] = { "no-rpmb-key-copy", 0, NULL,
				   "keep no encrypted copy of the RPMB key on the drive" },
	[OPT_NO_TOKENS] = { "no-tokens", 0, NULL, "try no TPM, security key or other token" },
	[OPT_NUGGET_FLAKES] = { "nugget-flakes", 0, "N",
				"flakes in a nugget: a power of two up to 128 (128)" },
	[OPT_OFFSET] = { "offset", 0, "SIZE", "where the range starts in the volume" },
	[OPT_OLD_KEY_FILE] = { "old-key-file", 0, "FILE",
			       "the former volume's passphrase, if it is another" },
	[OPT_PBKDF] = { "pbkdf", 0, "NAME", "argon2id (the default), argon2i or pbkdf2" },
	[OPT_PBKDF_ITERATIONS] = { "pbkdf-force-iterations", 0, "N",
				   "use this cost, and run no benchmark" },
	[OPT_PBKDF_MEMORY] = { "pbkdf-memory", 0, "KIB", "the most memory that Argon2 may take" },
	[OPT_PBKDF_PARALLEL] = { "pbkdf-parallel", 0, "N", "Argon2's threads" },
	[OPT_READONLY] = { "readonly", 'r', NULL, "write nothing to the drive or the counter" },
	[OPT_REBIND] = { "rebind", 0, "SPEC", "bind the volume to this new counter" },
	[OPT_RPMB_KEY_FILE] = { "rpmb-key-file", 0, "FILE", "the RPMB chip's key: 32 bytes" },
	[OPT_SEAL] = { "seal", 0, "WHEN", "flush, or the seconds from a commit to its seal" },
	[OPT_SECTOR_SIZE] = { "sector-size", 0, "SIZE",
			      "the volume's sectors: 512 bytes up to a flake (512)" },
	[OPT_SIZE] = { "size", 0, "SIZE", "the size, such as 512M or 2048s" },
	[OPT_SPARES] = { "spares", 0, "N", "spare nuggets, for overwrites: 1 to 8192" },
	[OPT_TOKEN_ID] = { "token-id", 0, "N", "try this token, and no other" },
	[OPT_TOKEN_ONLY] = { "token-only", 0, NULL, "use a token, and ask for no passphrase" },
	[OPT_TPM_OWNER_FILE] = { "tpm-owner-file", 0, "FILE",
				 "the TPM's owner password is every byte of FILE" },
	[OPT_TRIES] = { "tries", 'T', "N", "how often a terminal asks for the passphrase (3)" },
	[OPT_UNLOCK] = { "unlock", 0, NULL, "ask for the passphrase, and authenticate" },
	[OPT_UUID] = { "uuid", 0, "UUID", "the volume's UUID (random)" },
	[OPT_VERBOSE] = { "verbose", 'v', NULL, "report success too" },
	[OPT_VERIFY_PASSPHRASE] = { "verify-passphrase", 'y', NULL,
				    "ask for a new passphrase twice, even with -q" },
	[OPT_VERSION] = { "version", 'V', NULL, "show the version" },
	[OPT_VOLUME_KEY_FILE] = { "volume-key-file", 0, "FILE", "the master key: 32 bytes, raw or in hex" },
	[OPT_VOLUME_KEY_KEYRING] = { "volume-key-keyring", 0, "KEY",
				     "the master key, as [%TYPE:]DESCRIPTION" },
	[OPT_WAIT] = { "wait", 0, NULL, "return when the background job has finished" },
};

#define GROUP(id) ((id) - OPT_COUNT)

static const enum option_id *const groups[] = {
	[GROUP(OPTS_PASSPHRASE)] = OPTIONS(OPT_KEY_FILE, OPT_KEYFILE_OFFSET, OPT_KEYFILE_SIZE,
					   OPT_KEY_SLOT),
	[GROUP(OPTS_UNLOCK)] = OPTIONS(OPTS_PASSPHRASE, OPT_TRIES, OPT_TOKEN_ID, OPT_TOKEN_ONLY,
				       OPT_NO_TOKENS, OPT_VOLUME_KEY_FILE, OPT_VOLUME_KEY_KEYRING),
	[GROUP(OPTS_PBKDF)] = OPTIONS(OPT_PBKDF, OPT_ITER_TIME, OPT_PBKDF_MEMORY,
				      OPT_PBKDF_PARALLEL, OPT_PBKDF_ITERATIONS),
	[GROUP(OPTS_NEW_KEY)] = OPTIONS(OPT_NEW_KEYFILE, OPT_NEW_KEYFILE_OFFSET,
					OPT_NEW_KEYFILE_SIZE, OPT_NEW_KEY_SLOT,
					OPT_VERIFY_PASSPHRASE, OPTS_PBKDF),
	[GROUP(OPTS_TARGET)] = OPTIONS(OPT_COUNTER, OPT_RPMB_KEY_FILE, OPT_IGNORE_COUNTER,
				       OPT_ALLOW_DISCARDS, OPT_ALLOW_UNSEALED, OPT_SEAL, OPT_CACHE,
				       OPT_BACKGROUND_RATE),
	[GROUP(OPTS_FORMAT)] = OPTIONS(OPT_COUNTER, OPT_RPMB_KEY_FILE, OPT_NO_RPMB_KEY_COPY, OPT_CRYPT,
				       OPT_ALLOW_CRYPTS, OPT_SECTOR_SIZE, OPT_FLAKE_SIZE,
				       OPT_NUGGET_FLAKES, OPT_FREE_SLOTS, OPT_SPARES, OPT_SIZE, OPT_LABEL,
				       OPT_UUID, OPTS_PASSPHRASE, OPT_VERIFY_PASSPHRASE, OPTS_PBKDF,
				       OPT_VOLUME_KEY_FILE, OPT_VOLUME_KEY_KEYRING, OPT_NO_KEYSLOTS,
				       OPT_TPM_OWNER_FILE, OPT_FORCE, OPT_OLD_KEY_FILE, OPT_JSON),
};

static const enum option_id common[] = { OPT_BATCH_MODE, OPT_VERBOSE, OPT_HELP, OPT_END };

static const char *given[OPT_COUNT];

static enum option_id id_of(int code)
{
	int id;

	if (code > FIRST_CODE)
		return code - FIRST_CODE;
	for (id = OPT_END + 1; code && id < OPT_COUNT; id++) {
		if (table[id].letter == code)
			return id;
	}
	return OPT_END;
}

static struct error *refuse(int code, const char *word)
{
	enum option_id id = id_of(optopt);

	if (code == ':')
		return fail(STATUS_USAGE, "--%s needs a value.", table[id].name);
	if (id)
		return fail(STATUS_USAGE, "--%s takes no value.", table[id].name);
	if (optopt)
		return fail(STATUS_USAGE, "Unknown option -%c. Try `strongbox --help`.", optopt);
	return fail(STATUS_USAGE, "Unknown option %.*s. Try `strongbox --help`.",
		    (int)strcspn(word, "="), word);
}

struct error *options_parse(int argc, char **argv, int *first_operand)
{
	struct option longs[OPT_COUNT] = {};
	char letters[2 * OPT_COUNT] = ":", *next = letters + 1;
	int id, code;

	for (id = OPT_END + 1; id < OPT_COUNT; id++) {
		longs[id - 1].name = table[id].name;
		longs[id - 1].has_arg = table[id].value ? required_argument : no_argument;
		longs[id - 1].val = FIRST_CODE + id;
		if (table[id].letter)
			*next++ = table[id].letter;
		if (table[id].letter && table[id].value)
			*next++ = ':';
	}
	while ((code = getopt_long(argc, argv, letters, longs, NULL)) != -1) {
		id = id_of(code);
		if (!id)
			return refuse(code, argv[optind - 1]);
		given[id] = table[id].value ? optarg : "";
	}
	*first_operand = optind;
	return NULL;
}

static bool is_listed(enum option_id id, const enum option_id *list)
{
	for (; list && *list; list++) {
		if (*list >= OPT_COUNT ? is_listed(id, groups[GROUP(*list)]) : *list == id)
			return true;
	}
	return false;
}

struct error *options_check(const char *verb, const enum option_id *allowed)
{
	int id;

	for (id = OPT_END + 1; id < OPT_COUNT; id++) {
		if (given[id] && !is_listed(id, allowed) && !is_listed(id, common))
			return fail(STATUS_USAGE, "`strongbox %s` does not take --%s.", verb,
				    table[id].name);
	}
	return NULL;
}

bool options_have(const enum option_id *allowed, const char *name)
{
	int id;

	for (id = OPT_END + 1; id < OPT_COUNT; id++) {
		if (!strcmp(table[id].name, name))
			return is_listed(id, allowed);
	}
	return false;
}

static void list_options(const enum option_id *list)
{
	char letter[8], usage[48];

	for (; list && *list; list++) {
		if (*list >= OPT_COUNT) {
			list_options(groups[GROUP(*list)]);
			continue;
		}
		snprintf(letter, sizeof(letter), "-%c,", table[*list].letter);
		snprintf(usage, sizeof(usage), "--%s %s", table[*list].name,
			 table[*list].value ?: "");
		printf("  %3s %-27s %s\n", table[*list].letter ? letter : "", usage,
		       table[*list].help);
	}
}

void options_help(const enum option_id *allowed)
{
	list_options(allowed);
	list_options(common);
}

const char *option(enum option_id id)
{
	return given[id];
}

const char *option_name(enum option_id id)
{
	return table[id].name;
}

struct error *option_number(enum option_id id, uint64_t least, uint64_t most, uint64_t *value)
{
	if (given[id] && (!parse_number(given[id], value) || *value < least || *value > most))
		return fail(STATUS_USAGE, "--%s takes a number from %" PRIu64 " to %" PRIu64 ".",
			    table[id].name, least, most);
	return NULL;
}

struct error *option_value(enum option_id id, const struct value_rule *rule, uint64_t *value)
{
	if (!given[id])
		return NULL;
	if (rule->parse == parse_size && !parse_size(given[id], value))
		return fail(STATUS_USAGE, "--%s takes a size, such as 4096, 64K, 2GiB or 8s.",
			    table[id].name);
	if (!value_parse(rule, given[id], value))
		return fail(STATUS_USAGE, "--%s takes %s.", table[id].name, rule->takes);
	return NULL;
}

struct error *option_size(enum option_id id, uint64_t *bytes)
{
	return option_value(id, &rule_size, bytes);
}

struct error *option_from_operand(enum option_id id, const char *operand)
{
	if (operand && given[id])
		return fail(STATUS_USAGE, "Give --%s or an operand, not both.", table[id].name);
	given[id] = operand ?: given[id];
	return NULL;
}

struct error *options_exclude(enum option_id one, enum option_id other)
{
	int id;

	for (id = OPT_END + 1; given[one] && id < OPT_COUNT; id++) {
		if (given[id] && is_listed(id, OPTIONS(other)))
			return fail(STATUS_USAGE, "--%s and --%s exclude each other.",
				    table[one].name, table[id].name);
	}
	return NULL;
}
