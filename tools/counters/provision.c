// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/base/advice.h"
#include "core/base/interrupt.h"
#include "core/base/passphrase.h"
#include "core/base/secret.h"
#include "core/mapping/keyring.h"
#include "counters/frames.h"
#include "counters/provision.h"

/* Only what outlasts a power cut counts as saved. */
static struct error *need_saved(const char *path, bool force)
{
	struct statfs filesystem;
	struct stat file;
	int fd, error;

	if (!strcmp(path, "-") || stat(path, &file) || !S_ISREG(file.st_mode) || !file.st_nlink)
		return advise(fail(STATUS_USAGE,
				   "The key must already be saved in a regular file, which %s is not.",
				   path), "To make a new one", "sh -c %s",
			      "umask 077; set -C; head -c 32 /dev/random >rpmb.key");
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(errno, "Cannot open the key file %s", path);
	/* Not fsync(), which may leave out the file's name. */
	error = fstatfs(fd, &filesystem) || syncfs(fd) ? errno : 0;
	close(fd);
	if (error)
		return fail_errno(error, "Cannot flush the key file %s", path);
	if ((filesystem.f_type == TMPFS_MAGIC || (uint32_t)filesystem.f_type == RAMFS_MAGIC) &&
	    !force)
		return fail(STATUS_USAGE,
			    "%s is only in memory. If the key is saved elsewhere too, --force goes ahead.",
			    path);
	return NULL;
}

static struct error *read_new_key(const struct provision_request *request, uint8_t key[SBX_KEY_SIZE])
{
	const char *path = request->key_file;
	struct error *err;

	if (!request->is_in_keyring)
		err = need_saved(path, request->force) ?: key_file_read(path, "RPMB key", key);
	else if (request->force)
		err = keyring_read_named(path, key);
	else
		err = fail(STATUS_USAGE,
			   "The keyring is only in memory. If the key is saved elsewhere too, --force goes ahead.");
	if (!err && !memcmp(key, key + 1, SBX_KEY_SIZE - 1))
		return fail(STATUS_USAGE, "%s holds one byte over and over, which is no key.", path);
	return err;
}

/* Other verbs take a script's silence for consent. This one can never be undone. */
static struct error *confirm_programming(const struct chip *chip,
					 const struct provision_request *request)
{
	if (!request->confirm)
		return fail(STATUS_USAGE,
			    "A chip takes a key once in its life. Confirm that on a terminal, or with -q.");
	return request->confirm("This gives the RPMB chip %s (%s) the key in %s, for good.\n"
				"Without that file nobody can write to its RPMB again, and firmware that\n"
				"would set a key of its own, such as OP-TEE, never can.\n"
				"No other chip may have the same key.",
				chip->name, chip->node, request->key_file);
}

static struct error *program(const struct chip *chip, const uint8_t *key,
			     const struct provision_request *request, bool *had_key)
{
	struct chip_state state;
	struct error *err = chip_examine(chip, key, &state);

	if (!err && state.key != CHIP_BLANK)
		err = chip_need_no_optee(chip);
	if (err)
		return err;
	if (state.key == CHIP_FOREIGN)
		return fail(STATUS_BUSY,
			    "The RPMB chip %s was programmed before, with another key, and takes no second.\n"
			    "Find that key, or use a tpm or dev counter.", chip->name);
	*had_key = state.key == CHIP_OURS;
	if (*had_key)
		return NULL;
	err = confirm_programming(chip, request);
	if (err)
		return err;

	interrupt_defer();
	chip_program(chip, key);
	err = chip_examine(chip, key, &state);
	if (!err && state.key == CHIP_OURS)
		return NULL;
	err = error_join(err, fail(STATUS_DEVICE,
				   "The RPMB chip %s does not show the key. Keep %s, and try again.",
				   chip->name, request->key_file));
	return error_set_status(err, STATUS_DEVICE);
}

struct error *provision_chip(const struct provision_request *request,
			     struct provision_result *result)
{
	uint8_t *key = secret_alloc(SBX_KEY_SIZE);
	struct chip chip = { .fd = -1 };
	struct error *err;

	if (!key)
		return fail_memory();
	err = read_new_key(request, key);
	if (err)
		goto out;
	err = chip_open(&chip, request->device);
	if (err)
		goto out;
	strcpy(result->chip, chip.name);
	err = program(&chip, key, request, &result->had_key);
out:
	chip_close(&chip);
	secret_free(key);
	return err;
}
