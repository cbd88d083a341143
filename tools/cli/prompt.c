// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "cli/prompt.h"
#include "core/base/error.h"
#include "core/base/secret.h"

#define MAX_PASSPHRASE (8 * MIB)

const struct key_file_options key_file = { OPT_KEY_FILE, OPT_KEYFILE_OFFSET, OPT_KEYFILE_SIZE };
const struct key_file_options new_key_file = {
	OPT_NEW_KEYFILE, OPT_NEW_KEYFILE_OFFSET, OPT_NEW_KEYFILE_SIZE
};

void passphrase_free(struct passphrase *passphrase)
{
	secret_free(passphrase->bytes);
	passphrase->bytes = NULL;
	passphrase->size = 0;
}

static int grow(struct passphrase *passphrase, size_t *room)
{
	char *bytes = secret_alloc(2 * *room);

	if (!bytes)
		return fail_memory();
	if (passphrase->bytes)
		memcpy(bytes, passphrase->bytes, passphrase->size);
	secret_free(passphrase->bytes);
	passphrase->bytes = bytes;
	*room *= 2;
	return 0;
}

/* Reads to the end, or @most bytes. A line is read bytewise, to leave the next one unread. */
static int read_secret(struct passphrase *passphrase, int fd, size_t most, bool line)
{
	size_t room = 1024, wanted;
	int status = grow(passphrase, &room);

	while (!status && passphrase->size < most) {
		char *next = passphrase->bytes + passphrase->size;
		ssize_t got;

		wanted = (room < most ? room : most) - passphrase->size;
		got = TEMP_FAILURE_RETRY(read(fd, next, line ? 1 : wanted));
		if (got < 0)
			return fail_errno(errno, "Cannot read the key");
		if (!got && line && !passphrase->size)
			return fail(STATUS_USAGE, "The input ended before a passphrase.");
		if (!got || (line && *next == '\n'))
			break;
		passphrase->size += got;
		if (passphrase->size == room)
			status = grow(passphrase, &room);
	}
	if (!status && passphrase->size > MAX_PASSPHRASE)
		return fail(STATUS_USAGE, "A passphrase or key file has at most 8 MiB.");
	return status;
}

static struct termios saved_terminal;

static void restore_terminal(int number)
{
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved_terminal);
	raise(number);
}

static int ask(struct passphrase *passphrase, const char *question, const char *device)
{
	static const int signals[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };
	struct sigaction restore = { .sa_handler = restore_terminal, .sa_flags = SA_RESETHAND };
	struct sigaction former[ARRAY_SIZE(signals)];
	struct termios silent;
	size_t i;
	int status;

	if (tcgetattr(STDIN_FILENO, &saved_terminal))
		return fail_errno(errno, "Cannot use the terminal");
	for (i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &restore, &former[i]);
	silent = saved_terminal;
	silent.c_lflag &= ~ECHO;
	if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &silent)) {
		status = fail_errno(errno, "Cannot turn off the terminal's echo");
	} else {
		fprintf(stderr, "%s for %s: ", question, device);
		status = read_secret(passphrase, STDIN_FILENO, MAX_PASSPHRASE + 1, true);
		tcsetattr(STDIN_FILENO, TCSANOW, &saved_terminal);
		fputc('\n', stderr);
	}
	for (i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &former[i], NULL);
	return status;
}

static int skip(int fd, uint64_t bytes)
{
	char junk[512];
	ssize_t got = 1;

	if (!bytes || (bytes <= INT64_MAX && lseek(fd, bytes, SEEK_CUR) >= 0))
		return 0;
	for (; bytes && got > 0; bytes -= got)
		got = read(fd, junk, bytes < sizeof(junk) ? bytes : sizeof(junk));
	explicit_bzero(junk, sizeof(junk));
	return got > 0 ? 0 : fail(STATUS_USAGE, "The key file ends before the offset.");
}

static int read_file(struct passphrase *passphrase, const char *path, uint64_t offset, size_t most)
{
	int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
	int status;

	if (fd < 0)
		return fail_errno(errno, "Cannot open the key file %s", path);
	status = skip(fd, offset) ?: read_secret(passphrase, fd, most, false);
	close(fd);
	return status;
}

static int read_key_file(struct passphrase *passphrase, const struct key_file_options *from)
{
	const char *path = option(from->file);
	uint64_t offset = 0, size = 0;
	int status;

	status = option_size(from->offset, &offset) ?: option_size(from->size, &size);
	if (status)
		return status;
	if (size > MAX_PASSPHRASE)
		return fail(STATUS_USAGE, "--%s is at most 8 MiB.", option_name(from->size));
	status = read_file(passphrase, path, offset, size ?: MAX_PASSPHRASE + 1);
	if (status)
		return status;
	if (passphrase->size < size)
		return fail(STATUS_USAGE, "The key file %s is shorter than --%s.", path,
			    option_name(from->size));
	if (!passphrase->size)
		return fail(STATUS_USAGE, "There is nothing to read in the key file %s.", path);
	return 0;
}

static int obtain(struct passphrase *passphrase, const struct key_file_options *from,
		  const char *question, const char *device)
{
	const char *path = option(from->file);

	*passphrase = (struct passphrase){ .source = PASSPHRASE_FILE };
	if (path && (strcmp(path, "-") || !isatty(STDIN_FILENO)))
		return read_key_file(passphrase, from);
	if (option(from->offset) || option(from->size))
		return fail(STATUS_USAGE, "--%s and --%s need a file, from --%s.",
			    option_name(from->offset), option_name(from->size),
			    option_name(from->file));
	if (isatty(STDIN_FILENO)) {
		passphrase->source = PASSPHRASE_TERMINAL;
		return ask(passphrase, question, device);
	}
	passphrase->source = PASSPHRASE_PIPE;
	return read_secret(passphrase, STDIN_FILENO, MAX_PASSPHRASE + 1, true);
}

int passphrase_read(struct passphrase *passphrase, const struct key_file_options *from,
		    const char *device)
{
	return obtain(passphrase, from, "Enter passphrase", device);
}

static bool ends_with(const struct passphrase *passphrase, const char *ending)
{
	size_t length = strlen(ending);

	return passphrase->size >= length &&
	       !memcmp(passphrase->bytes + passphrase->size - length, ending, length);
}

/* A random key that happens to end in a newline deserves no warning. */
static bool is_one_line(const struct passphrase *passphrase)
{
	size_t i = 0;

	while (i < passphrase->size && (unsigned char)passphrase->bytes[i] >= ' ')
		i++;
	return ends_with(passphrase, "\n") &&
	       i == passphrase->size - (ends_with(passphrase, "\r\n") ? 2 : 1);
}

static int ask_again(const struct passphrase *first, const char *device)
{
	struct passphrase second = {};
	int status = ask(&second, "Verify passphrase", device);

	if (!status && (second.size != first->size ||
			memcmp(second.bytes, first->bytes, first->size)))
		status = fail(STATUS_DENIED, "The passphrases do not match.");
	passphrase_free(&second);
	return status;
}

int passphrase_choose(struct passphrase *passphrase, const struct key_file_options *from,
		      const char *device)
{
	int status = obtain(passphrase, from, "Enter new passphrase", device);

	if (status)
		return status;
	if (!passphrase->size)
		return fail(STATUS_USAGE, "The new passphrase is empty.");
	if (passphrase->source == PASSPHRASE_FILE && is_one_line(passphrase))
		warning("the key file's final newline counts, so typing its text will not unlock.");
	if (passphrase->source == PASSPHRASE_PIPE && ends_with(passphrase, "\r"))
		warning("the line ends in CRLF, and the carriage return counts as passphrase.");
	if (passphrase->source == PASSPHRASE_TERMINAL &&
	    (!option(OPT_BATCH_MODE) || option(OPT_VERIFY_PASSPHRASE)))
		return ask_again(passphrase, device);
	return 0;
}

void passphrase_hint(const struct passphrase *passphrase)
{
	if (passphrase->source == PASSPHRASE_FILE && ends_with(passphrase, "\n"))
		complain("The key file ends in a newline%s, which counts, unlike a typed one.",
			 ends_with(passphrase, "\r\n") ? " (CRLF)" : "");
	else if (passphrase->source == PASSPHRASE_PIPE && ends_with(passphrase, "\r"))
		complain("The line ends in CRLF: the newline is dropped, but the CR counts.");
	else if (passphrase->source == PASSPHRASE_PIPE)
		complain("Piped input stops before the first newline; --key-file - takes it all.");
}

int key_file_read(const char *path, const char *what, uint8_t key[SBX_KEY_SIZE])
{
	struct passphrase content = {};
	int status = read_file(&content, path, 0, SBX_KEY_SIZE + 1);

	if (!status && content.size != SBX_KEY_SIZE)
		status = fail(STATUS_USAGE, "The %s in %s must be exactly %d raw bytes.", what,
			      path, SBX_KEY_SIZE);
	if (!status)
		memcpy(key, content.bytes, SBX_KEY_SIZE);
	passphrase_free(&content);
	return status;
}
