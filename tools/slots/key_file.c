// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/base/secret.h"
#include "core/system/wait.h"
#include "core/volume/drive.h"
#include "slots/key_file.h"
#include "slots/library.h"

/* A NULL @path is stdin. Returns the library's result. */
static int read_with_library(struct passphrase *passphrase, const char *path, uint64_t offset,
			     size_t size, uint32_t flags)
{
	char *bytes;
	int result;

	library_listen();
	wait_begin("the key from %s", path ?: "standard input");
	result = crypt_keyfile_device_read(NULL, path, &bytes, &size, offset, size, flags);
	wait_end();
	if (result)
		return result;
	passphrase->bytes = secret_alloc(size);
	if (passphrase->bytes) {
		memcpy(passphrase->bytes, bytes, size);
		passphrase->size = size;
	}
	crypt_safe_free(bytes);
	return passphrase->bytes ? 0 : -ENOMEM;
}

/* The library has one errno for several causes. It is never told of a locale to translate to. */
static bool library_said(const char *words)
{
	return strstr(library_complaint(), words);
}

static struct error *refuse_input(int result)
{
	if (library_said("size exceeded"))
		return fail(STATUS_USAGE, "A passphrase or key file has at most 8 MiB.");
	if (library_said("Cannot seek"))
		return fail(STATUS_USAGE, "The key file ends before the offset.");
	if (result == -ENOMEM || library_said("Out of memory"))
		return fail_memory();
	return library_fail(result, "Cannot read the key");
}

struct error *key_file_read_part(struct passphrase *passphrase, const struct key_file *file)
{
	const char *path = strcmp(file->path, "-") ? file->path : NULL;
	int result;

	*passphrase = (struct passphrase){ .source = PASSPHRASE_FILE };
	if (file->size > MAX_PASSPHRASE)
		return fail(STATUS_USAGE, "--%s is at most 8 MiB.", file->size_name);
	/* The library would not say why. */
	if (path && eaccess(path, R_OK))
		return fail_errno(errno, "Cannot open the key file %s", path);

	result = read_with_library(passphrase, path, file->offset, file->size, 0);
	if (result && !library_said("requested amount") && !library_said("Nothing to read"))
		return refuse_input(result);
	if (passphrase->size < file->size)
		return fail(STATUS_USAGE, "The key file %s is shorter than --%s.", file->path,
			    file->size_name);
	if (!passphrase->size)
		return fail(STATUS_USAGE, "There is nothing to read in the key file %s.",
			    file->path);
	return NULL;
}

struct error *key_file_read_line(struct passphrase *passphrase)
{
	int result;

	*passphrase = (struct passphrase){ .source = PASSPHRASE_PIPE };
	result = read_with_library(passphrase, NULL, 0, 0, CRYPT_KEYFILE_STOP_EOL);
	if (!result)
		return NULL;
	if (library_said("Nothing to read"))
		return error_set_cause(fail(STATUS_USAGE, "The input ended before a passphrase."),
				       CAUSE_NO_INPUT);
	return refuse_input(result);
}

struct error *key_file_write(const char *path, const uint8_t key[SBX_KEY_SIZE])
{
	struct drive file = { .path = (char *)path };
	struct error *err;
	ssize_t written;

	file.fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
	if (file.fd < 0)
		return fail_errno(errno, "Cannot create %s", path);
	/* drive_write() would leave a copy in memory that nobody wipes. */
	written = write(file.fd, key, SBX_KEY_SIZE);
	if (written != SBX_KEY_SIZE)
		err = fail_errno(written < 0 ? errno : ENOSPC, "Cannot write to %s", path);
	else
		err = drive_sync(&file);
	if (!err)
		err = drive_sync_name(&file);
	close(file.fd);
	if (err)
		unlink(path);
	return err;
}
