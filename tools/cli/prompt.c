// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <openssl/crypto.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "cli/prompt.h"
#include "core/base/parts.h"
#include "core/base/secret.h"

/* Linux drops the rest of a longer line without a sign, so one of this length may have been cut. */
#define MAX_TYPED 4095

bool prompt_is_possible(void)
{
	return isatty(STDIN_FILENO) && !option(OPT_BATCH_MODE);
}

struct error *prompt_confirm(const char *format, ...)
{
	char answer[8];
	size_t length = 0;
	va_list args;
	char letter;

	if (option(OPT_BATCH_MODE) || !isatty(STDIN_FILENO))
		return NULL;
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputs("\nAre you sure? (Type YES in capital letters): ", stderr);
	while (read(STDIN_FILENO, &letter, 1) == 1 && letter != '\n') {
		if (length < sizeof(answer) - 1)
			answer[length++] = letter;
	}
	answer[length] = '\0';
	if (strcmp(answer, "YES"))
		return fail(STATUS_USAGE, "Nothing was changed.");
	return NULL;
}

static struct error *read_typed_line(struct passphrase *passphrase)
{
	ssize_t got;
	char *next;

	passphrase->bytes = secret_alloc(MAX_TYPED);
	if (!passphrase->bytes)
		return fail_memory();
	for (; passphrase->size < MAX_TYPED; passphrase->size++) {
		next = passphrase->bytes + passphrase->size;
		got = TEMP_FAILURE_RETRY(read(STDIN_FILENO, next, 1));
		if (got < 0)
			return fail_errno(errno, "Cannot read the key");
		if (!got && !passphrase->size)
			return error_set_cause(fail(STATUS_USAGE,
						    "The input ended before a passphrase."),
					       CAUSE_NO_INPUT);
		if (!got || *next == '\n')
			return NULL;
	}
	/* The rest must not be left for the shell. */
	tcflush(STDIN_FILENO, TCIFLUSH);
	return fail(STATUS_USAGE,
		    "A terminal takes at most %d bytes. Pipe a longer passphrase in, or use a key file.",
		    MAX_TYPED - 1);
}

/* Takes what has been typed beyond the line, and says whether that is more than line ends. */
static bool more_was_typed(const struct termios *silent)
{
	struct termios single = *silent;
	bool found = false;
	char letter;

	single.c_lflag &= ~ICANON;
	single.c_cc[VMIN] = 0;
	single.c_cc[VTIME] = 1;
	if (tcsetattr(STDIN_FILENO, TCSANOW, &single))
		return false;
	while (read(STDIN_FILENO, &letter, 1) == 1)
		found |= letter != '\n' && letter != '\r';
	explicit_bzero(&letter, sizeof(letter));
	return found;
}

static struct termios saved_terminal;

static void restore_terminal(int number)
{
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &saved_terminal);
	raise(number);
}

static struct error *ask(struct passphrase *passphrase, const char *question, const char *device,
			 bool is_new)
{
	static const int signals[] = { SIGINT, SIGQUIT, SIGTERM, SIGHUP };
	struct sigaction restore = { .sa_handler = restore_terminal, .sa_flags = SA_RESETHAND };
	struct sigaction former[ARRAY_SIZE(signals)];
	struct termios silent;
	size_t i;
	struct error *err;

	*passphrase = (struct passphrase){ .source = PASSPHRASE_TERMINAL };
	if (tcgetattr(STDIN_FILENO, &saved_terminal))
		return fail_errno(errno, "Cannot use the terminal");
	for (i = 0; i < ARRAY_SIZE(signals); i++) {
		sigaction(signals[i], NULL, &former[i]);
		if (former[i].sa_handler != SIG_IGN)
			sigaction(signals[i], &restore, NULL);
	}
	silent = saved_terminal;
	silent.c_lflag &= ~ECHO;
	if (tcsetattr(STDIN_FILENO, TCSAFLUSH, &silent)) {
		err = fail_errno(errno, "Cannot turn off the terminal's echo");
	} else {
		fprintf(stderr, "%s for %s: ", question, device);
		err = read_typed_line(passphrase);
		if (!err && is_new && more_was_typed(&silent))
			err = fail(STATUS_USAGE, "A typed passphrase is one line. For more, use a key file.");
		tcsetattr(STDIN_FILENO, TCSANOW, &saved_terminal);
		fputc('\n', stderr);
	}
	for (i = 0; i < ARRAY_SIZE(signals); i++)
		sigaction(signals[i], &former[i], NULL);
	return err;
}

/* Only a volume with key slots, or a terminal, is asked for a passphrase. */
static struct error *ask_or_read(struct passphrase *passphrase, const char *question,
				 const char *what, bool is_new)
{
	if (isatty(STDIN_FILENO))
		return ask(passphrase, question, what, is_new);
	return parts.slots->read_line(passphrase);
}

struct error *prompt_passphrase(struct passphrase *passphrase, const char *what)
{
	return ask_or_read(passphrase, "Enter passphrase", what, false);
}

struct error *prompt_pin(struct passphrase *pin, const char *what)
{
	return ask_or_read(pin, "Enter PIN", what, false);
}

/* A random key that happens to end in a newline deserves no warning. */
static bool is_one_line(const struct passphrase *passphrase)
{
	size_t i = 0;

	while (i < passphrase->size && (unsigned char)passphrase->bytes[i] >= ' ')
		i++;
	return passphrase_ends_with(passphrase, "\n") &&
	       i == passphrase->size - (passphrase_ends_with(passphrase, "\r\n") ? 2 : 1);
}

/* Random bytes that were piped in have been read only up to the first that is a newline. */
static bool is_cut_key(const struct passphrase *passphrase)
{
	bool is_text = true;
	int pending;
	size_t i;

	for (i = 0; i < passphrase->size; i++) {
		unsigned char byte = passphrase->bytes[i];

		is_text &= byte >= ' ' || byte == '\t' || byte == '\r';
	}
	return !is_text && !ioctl(STDIN_FILENO, FIONREAD, &pending) && pending;
}

static struct error *ask_again(const struct passphrase *first, const char *device)
{
	struct passphrase second = {};
	struct error *err = ask(&second, "Verify passphrase", device, false);

	if (!err && (second.size != first->size ||
		     CRYPTO_memcmp(second.bytes, first->bytes, first->size)))
		err = fail(STATUS_DENIED, "The passphrases do not match.");
	passphrase_free(&second);
	return err;
}

struct error *prompt_new_passphrase(struct passphrase *passphrase,
				    const struct key_file_options *from, const char *drive)
{
	struct key_file file;
	struct error *err;

	err = request_key_file(from, &file);
	if (err)
		return err;
	if (file.path)
		err = parts.slots->read_key_file(passphrase, &file);
	else
		err = ask_or_read(passphrase, "Enter new passphrase", drive, true);
	if (err)
		return err;

	if (!passphrase->size)
		return fail(STATUS_USAGE, "The new passphrase is empty.");
	if (passphrase->source == PASSPHRASE_PIPE && is_cut_key(passphrase))
		return fail(STATUS_USAGE,
			    "The input is not text, and would be cut at its first newline. Give - as the\n"
			    "key file to take it whole.");
	if (passphrase->source == PASSPHRASE_FILE && is_one_line(passphrase))
		warning("the key file's final newline counts, so typing its text will not unlock.");
	if (passphrase->source == PASSPHRASE_PIPE && passphrase_ends_with(passphrase, "\r"))
		warning("the line ends in CRLF, and the carriage return counts as passphrase.");
	if (passphrase->source == PASSPHRASE_TERMINAL &&
	    (!option(OPT_BATCH_MODE) || option(OPT_VERIFY_PASSPHRASE)))
		return ask_again(passphrase, drive);
	return NULL;
}

struct error *prompt_added_passphrase(struct passphrase *passphrase, const char *drive)
{
	return prompt_new_passphrase(passphrase, &new_key_file_options, drive);
}
