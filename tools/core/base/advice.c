// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/advice.h"
#include "core/base/text.h"

#define MAX_REPEATED	12
#define MAX_WORDS	24
#define PURPOSE_WIDTH	24
#define NEEDS_NO_QUOTES	"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789%+,-./:=@_"

static struct {
	const char *option, *value;
} repeated[MAX_REPEATED];
static unsigned int repeated_count;
static bool (*verb_takes)(char **words, const char *option);

struct command {
	char *word[MAX_WORDS + 1];
	unsigned int count;
	unsigned int first_operand, first_option;
	bool has_dashed_operand;
};

void advice_learn_verbs(bool (*takes)(char **words, const char *option))
{
	verb_takes = takes;
}

/* Such a path, as the shell gives for <(...), ends with this process. */
static bool is_descriptor(const char *path)
{
	return !strncmp(path, "/dev/fd/", 8) || !strncmp(path, "/proc/self/", 11);
}

void advice_repeat(const char *option, const char *value)
{
	unsigned int i = 0;

	if (!value || is_descriptor(value))
		return;
	while (i < repeated_count && strcmp(repeated[i].option, option))
		i++;
	if (i == MAX_REPEATED)
		return;
	repeated[i].option = option;
	repeated[i].value = value;
	if (i == repeated_count)
		repeated_count++;
}

void advice_forget(void)
{
	repeated_count = 0;
}

static void split(struct command *command, char *format, va_list args)
{
	char *word;

	command->first_operand = MAX_WORDS;
	command->first_option = MAX_WORDS;
	while ((word = strsep(&format, " ")) && command->count < MAX_WORDS) {
		bool has_options = command->first_option < command->count;

		if (word[0] == '-' && !has_options)
			command->first_option = command->count;
		if (!strcmp(word, "%s")) {
			word = va_arg(args, char *);
			if (!word) {
				command->count--;
				continue;
			}
			if (!has_options && command->first_operand == MAX_WORDS)
				command->first_operand = command->count;
			command->has_dashed_operand |= !has_options && word[0] == '-';
		}
		command->word[command->count++] = word;
	}
	command->word[command->count] = NULL;
	if (command->first_option > command->count)
		command->first_option = command->count;
}

static void print_word(FILE *out, const char *word)
{
	bool is_plain = is_plain_text(word);
	const unsigned char *byte;

	if (*word && !word[strspn(word, NEEDS_NO_QUOTES)]) {
		fprintf(out, " %s", word);
		return;
	}
	fputs(is_plain ? " '" : " $'", out);
	for (byte = (const unsigned char *)word; *byte; byte++) {
		if (!is_plain && !strchr(NEEDS_NO_QUOTES, *byte))
			fprintf(out, "\\%03o", *byte);
		else if (*byte == '\'')
			fputs("'\\''", out);
		else
			fputc(*byte, out);
	}
	fputc('\'', out);
}

static void print_words(FILE *out, const struct command *command, unsigned int from,
			unsigned int end)
{
	while (from < end)
		print_word(out, command->word[from++]);
}

static bool wants(struct command *command, const char *option)
{
	unsigned int i;

	for (i = command->first_option; i < command->count; i++) {
		if (!strncmp(command->word[i], "--", 2) && !strcmp(command->word[i] + 2, option))
			return false;
	}
	return verb_takes && !strcmp(command->word[0], "strongbox") &&
	       verb_takes(command->word + 1, option);
}

static void print_command(FILE *out, struct command *command)
{
	/* An operand that looks like an option must come last, after a double dash. */
	unsigned int late = command->has_dashed_operand ? command->first_operand :
							  command->first_option;
	unsigned int i;

	print_words(out, command, 0, late);
	print_words(out, command, command->first_option, command->count);
	for (i = 0; i < repeated_count; i++) {
		if (wants(command, repeated[i].option)) {
			fprintf(out, " --%s", repeated[i].option);
			print_word(out, repeated[i].value);
		}
	}
	if (command->has_dashed_operand)
		fputs(" --", out);
	print_words(out, command, late, command->first_option);
}

struct error *advise(struct error *err, const char *purpose, const char *command, ...)
{
	int padding = PURPOSE_WIDTH - (int)strlen(purpose);
	struct command words = {};
	char *line = NULL;
	va_list args;
	size_t size;
	FILE *out;

	if (!err)
		return NULL;
	out = open_memstream(&line, &size);
	if (!out)
		return err;
	va_start(args, command);
	split(&words, strdupa(command), args);
	va_end(args);
	fprintf(out, "  %s:%*s", purpose, padding > 0 ? padding : 0, "");
	print_command(out, &words);
	if (!fclose(out))
		error_add(err, "%s", line);
	free(line);
	return err;
}
