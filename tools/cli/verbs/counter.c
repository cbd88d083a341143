// SPDX-License-Identifier: GPL-2.0
/* strongbox counter probe, provision and release: the hardware, apart from any volume. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cli/confirm.h"
#include "cli/output.h"
#include "cli/prompt.h"
#include "cli/verbs.h"
#include "core/base/interrupt.h"
#include "core/base/secret.h"
#include "core/counter/binding.h"
#include "core/counter/chip_key.h"
#include "counters/frames.h"

static int probe(char **operands)
{
	struct json_object *facts = output_record();
	struct json_object *list = output_add(facts, "hardware", output_list());
	struct counter_spec spec;
	int status;

	if (operands[0])
		status = counter_parse(&spec, operands[0]) ?: counter_probe(&spec, list);
	else
		status = counter_detect(&spec) ? STATUS_COUNTER : counter_probe(NULL, list);
	if (!status)
		output_print(facts);
	json_object_put(facts);
	return status;
}

/* Only what outlasts a power cut counts as saved. */
static int need_saved(const char *path)
{
	struct statfs filesystem;
	struct stat file;
	int fd, error;

	if (!strcmp(path, "-") || stat(path, &file) || !S_ISREG(file.st_mode) || !file.st_nlink)
		return fail(STATUS_USAGE,
			    "The key must already be saved in a regular file, which %s is not. For a new one:\n"
			    "  (umask 077; head -c 32 /dev/random >FILE)", path);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(errno, "Cannot open the key file %s", path);
	/* Not fsync(), which may leave out the file's name. */
	error = fstatfs(fd, &filesystem) || syncfs(fd) ? errno : 0;
	close(fd);
	if (error)
		return fail_errno(error, "Cannot flush the key file %s", path);
	if ((filesystem.f_type == TMPFS_MAGIC || (uint32_t)filesystem.f_type == RAMFS_MAGIC) &&
	    !option(OPT_FORCE))
		return fail(STATUS_USAGE,
			    "%s is only in memory. If the key is saved elsewhere too, --force goes ahead.",
			    path);
	return 0;
}

static int read_new_key(const char *path, uint8_t key[SBX_KEY_SIZE])
{
	int status = need_saved(path) ?: key_file_read(path, "RPMB key", key);

	if (!status && !memcmp(key, key + 1, SBX_KEY_SIZE - 1))
		return fail(STATUS_USAGE, "%s holds one byte over and over, which is no key.", path);
	return status;
}

/* Other verbs take a script's silence for consent. This one can never be undone. */
static int confirm_programming(const struct chip *chip, const char *path)
{
	if (!option(OPT_BATCH_MODE) && !isatty(STDIN_FILENO))
		return fail(STATUS_USAGE,
			    "A chip takes a key once in its life. Confirm that on a terminal, or with -q.");
	return confirm("This gives the RPMB chip %s (%s) the key in %s, for good.\n"
		       "Without that file nobody can write to its RPMB again, and firmware that\n"
		       "would set a key of its own, such as OP-TEE, never can.",
		       chip->name, chip->node, path);
}

static int program(const struct chip *chip, const uint8_t *key, const char *path)
{
	struct chip_state state;
	int status = chip_examine(chip, key, &state);

	if (status)
		return status;
	if (state.key == CHIP_FOREIGN)
		return fail(STATUS_BUSY,
			    "The RPMB chip %s was programmed before, with another key, and takes no second.\n"
			    "Find that key, or use a tpm or dev counter.", chip->name);
	if (state.key == CHIP_OURS) {
		printf("The RPMB chip %s has this key already.\n", chip->name);
		return 0;
	}
	status = confirm_programming(chip, path);
	if (status)
		return status;

	interrupt_defer();
	chip_program(chip, key);
	if (chip_examine(chip, key, &state) || state.key != CHIP_OURS)
		return fail(STATUS_DEVICE,
			    "The RPMB chip %s does not show the key. Keep %s, and try again.",
			    chip->name, path);
	printf("The RPMB chip %s now has the key in %s. Keep that file safe.\n", chip->name, path);
	return 0;
}

static int provision(char **operands)
{
	const char *path = option(OPT_RPMB_KEY_FILE);
	struct chip chip = { .fd = -1 };
	struct counter_spec spec;
	uint8_t *key;
	int status = counter_parse(&spec, operands[0] ?: "rpmb");

	if (status)
		return status;
	if (spec.kind != SBX_COUNTER_RPMB)
		return fail(STATUS_USAGE, "Only an RPMB needs provisioning: format makes the others.");
	if (!path)
		return fail(STATUS_USAGE, "Give the chip's new key with --rpmb-key-file.");
	key = secret_alloc(SBX_KEY_SIZE);
	if (!key)
		return fail_memory();
	status = read_new_key(path, key) ?: chip_open(&chip, spec.device) ?:
		 program(&chip, key, path);
	chip_close(&chip);
	secret_free(key);
	return status;
}

static int release(char **operands)
{
	struct counter *counter = secret_alloc(sizeof(*counter));
	const struct volume no_volume = {};
	char place[SBX_COUNTER_TEXT];
	int status;

	if (!counter)
		return fail_memory();
	status = counter_parse(&counter->spec, operands[0]);
	if (!status && !counter->spec.has_location)
		status = fail(STATUS_USAGE, "Name the place in full, as `strongbox counter probe` does.");
	status = status ?: counter_locate(&counter->spec) ?: binding_need_unused(&counter->spec) ?:
		 chip_key_find(&no_volume, counter) ?:
		 confirm("This removes the counter at %s. A volume that is bound to it\n"
			 "will not open until `strongbox recover --rebind`.",
			 counter_place(&counter->spec, place)) ?:
		 counter_release(counter, OWNER_ANY);
	if (!status)
		inform("%s is free.", place);
	secret_free(counter);
	return status;
}

const struct verb verb_counter_probe = {
	.name = "counter probe",
	.operands = "[SPEC]",
	.most = 1,
	.summary = "list the hardware, and the counters that it holds",
	.options = OPTIONS(OPT_RPMB_KEY_FILE, OPT_JSON),
	.run = probe,
};

const struct verb verb_counter_provision = {
	.name = "counter provision",
	.operands = "[SPEC]",
	.most = 1,
	.summary = "give a blank RPMB chip its key, once and for all",
	.options = OPTIONS(OPT_RPMB_KEY_FILE, OPT_FORCE),
	.run = provision,
};

const struct verb verb_counter_release = {
	.name = "counter release",
	.operands = "SPEC",
	.least = 1,
	.most = 1,
	.summary = "free the place of a counter that no volume needs",
	.options = OPTIONS(OPT_RPMB_KEY_FILE, OPT_TPM_OWNER_FILE),
	.run = release,
};
