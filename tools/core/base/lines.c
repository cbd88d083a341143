// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/lines.h"
#include "core/base/text.h"

#define BYTE_ORDER_MARK	"\xef\xbb\xbf"
#define BLANKS		" \t\r\n"
#define MAX_SHOWN	64

static void split_words(struct line *line, enum comments comments)
{
	char *rest, *word;

	if (comments == COMMENTS_ANYWHERE)
		line->storage[strcspn(line->storage, "#")] = '\0';
	word = strtok_r(line->storage, BLANKS, &rest);
	for (; word && *word != '#'; word = strtok_r(NULL, BLANKS, &rest)) {
		if (line->count < LINE_WORDS)
			line->word[line->count] = word;
		line->count++;
	}
}

/* @text has @size bytes, and then a NUL. NULL if there is no memory. */
static struct line *new_line(const char *text, size_t size, enum comments comments)
{
	bool has_nul = memchr(text, '\0', size);
	struct line *line;
	size_t length;

	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	line = calloc(1, sizeof(*line) + 2 * (length + 1));
	if (!line)
		return NULL;
	memcpy(line->storage, text, length);
	line->text = memcpy(line->storage + length + 1, text, length);

	if (has_nul)
		line->flaw = "There is a NUL byte: save the file as UTF-8.";
	/* With such line ends, a comment at the top would hide every entry. */
	else if (strchr(line->text, '\r'))
		line->flaw = "A CR stands alone: end lines with LF or CRLF.";
	else
		split_words(line, comments);
	return line;
}

struct error *lines_read(const char *path, enum comments comments, struct line **lines)
{
	FILE *file = fopen(path, "re");
	struct error *err = NULL;
	unsigned int number = 0;
	char *text = NULL;
	size_t room = 0;
	ssize_t size;

	*lines = NULL;
	if (!file)
		return errno == ENOENT ? NULL : fail_errno(errno, "Cannot open %s", path);
	while ((size = getline(&text, &room, file)) >= 0) {
		struct line *line = new_line(text, size, comments);

		if (!line) {
			err = fail_memory();
			goto out;
		}
		line->number = ++number;
		if (line->count || line->flaw) {
			*lines = line;
			lines = &line->next;
		} else {
			free(line);
		}
	}
	if (ferror(file))
		err = fail_errno(errno, "Cannot read %s", path);
out:
	free(text);
	fclose(file);
	return err;
}

void lines_free(struct line *lines)
{
	struct line *next;

	for (; lines; lines = next) {
		next = lines->next;
		free(lines);
	}
}

struct error *line_unescape(char *word)
{
	char shown[ESCAPED_SIZE(MAX_SHOWN)], *from = word, *to = word;

	while (*from) {
		if (*from != '\\') {
			*to++ = *from++;
			continue;
		}
		if (strspn(from + 1, "01234567") < 3 || from[1] > '3' || !strncmp(from + 1, "000", 3))
			return fail(STATUS_USAGE,
				    "A backslash starts three octal digits, such as \\040 for a space.");
		*to++ = (from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0');
		from += 4;
	}
	*to = '\0';
	if (!is_plain_text(word))
		return fail(STATUS_USAGE, "`%s` is not plain UTF-8 text.",
			    print_escaped(shown, word, MAX_SHOWN));
	return NULL;
}
