// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/passphrase.h"
#include "core/base/secret.h"
#include "core/base/text.h"
#include "core/system/wait.h"

void passphrase_free(struct passphrase *passphrase)
{
	secret_free(passphrase->bytes);
	passphrase->bytes = NULL;
	passphrase->size = 0;
}

bool passphrase_ends_with(const struct passphrase *passphrase, const char *ending)
{
	size_t length = strlen(ending);

	return passphrase->size >= length &&
	       !memcmp(passphrase->bytes + passphrase->size - length, ending, length);
}

static struct error *read_start(struct passphrase *passphrase, const char *path, size_t most)
{
	struct error *err = NULL;
	FILE *file;

	*passphrase = (struct passphrase){ .bytes = secret_alloc(most), .source = PASSPHRASE_FILE };
	if (!passphrase->bytes)
		return fail_memory();
	file = strcmp(path, "-") ? fopen(path, "re") : fdopen(dup(STDIN_FILENO), "r");
	if (!file)
		return fail_errno(errno, "Cannot open the key file %s", path);
	/* A buffer would keep a copy that nobody wipes. */
	setbuf(file, NULL);
	passphrase->size = fread(passphrase->bytes, 1, most, file);
	if (ferror(file))
		err = fail_errno(errno, "Cannot read the key");
	fclose(file);
	return err;
}

/* It may be a pipe. */
struct error *passphrase_read_start(struct passphrase *passphrase, const char *path, size_t most)
{
	struct error *err;

	wait_begin("the key from %s", strcmp(path, "-") ? path : "standard input");
	err = read_start(passphrase, path, most);
	wait_end();
	return err;
}

/* As `key export` prints it, with any line ending. */
static bool parse_printed_key(struct passphrase *content, uint8_t key[SBX_KEY_SIZE])
{
	if (passphrase_ends_with(content, "\n"))
		content->size -= passphrase_ends_with(content, "\r\n") ? 2 : 1;
	if (content->size != 2 * SBX_KEY_SIZE)
		return false;
	content->bytes[content->size] = '\0';
	return parse_hex(content->bytes, key, SBX_KEY_SIZE);
}

struct error *key_file_read(const char *path, const char *what, uint8_t key[SBX_KEY_SIZE])
{
	struct passphrase content;
	struct error *err = passphrase_read_start(&content, path, HEX_SIZE(SBX_KEY_SIZE) + 2);

	if (!err && content.size == SBX_KEY_SIZE)
		memcpy(key, content.bytes, SBX_KEY_SIZE);
	else if (!err && !parse_printed_key(&content, key))
		err = fail(STATUS_USAGE,
			   "The %s in %s must be exactly %d raw bytes, or %d hex digits.", what,
			   path, SBX_KEY_SIZE, 2 * SBX_KEY_SIZE);
	passphrase_free(&content);
	return err;
}

struct error *key_file_flush(const char *path)
{
	struct error *err = NULL;
	struct stat found;
	int fd;

	if (!path || stat(path, &found) || !S_ISREG(found.st_mode))
		return NULL;
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || syncfs(fd))
		err = fail_errno(errno, "Cannot flush %s", path);
	if (fd >= 0)
		close(fd);
	return err;
}
