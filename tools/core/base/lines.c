// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "core/base/lines.h"
#include "core/base/text.h"

#define BYTE_ORDER_MARK	"\xef\xbb\xbf"
#define BLANKS		" \t\r\n"
#define MAX_SHOWN	64

/* Word processors and web pages put these in place of what was typed. */
static const char *const typographic_quotes[] = {
	"\u2018", "\u2019", "\u201a", "\u201c", "\u201d", "\u201e", "\u00ab", "\u00bb", NULL
};

static const char *const unseen[] = {
	"\u00a0", "\u00ad", "\u2000", "\u2001", "\u2002", "\u2003", "\u2004", "\u2005", "\u2006",
	"\u2007", "\u2008", "\u2009", "\u200a", "\u200b", "\u200e", "\u200f", "\u202f", "\u205f",
	"\u2060", "\u3000", BYTE_ORDER_MARK, NULL
};

struct splitter {
	const char *from;
	char *to;
	enum comments comments;
};

static bool starts_with_any(const char *text, const char *const *list)
{
	while (*list && strncmp(text, *list, strlen(*list)))
		list++;
	return *list;
}

static bool at_word_end(const struct splitter *at)
{
	return !*at->from || strchr(BLANKS, *at->from) ||
	       (at->comments == COMMENTS_ANYWHERE && *at->from == '#');
}

/* These give a flaw, or NULL. A value's commas are escaped, so that they part no list. */
static const char *copy_quoted(struct splitter *at, bool is_value)
{
	const char *end = strchr(at->from + 1, *at->from);

	if (!end)
		return "A quote is not closed. To make it part of the text, write \\042 or \\047.";
	while (++at->from < end) {
		if (is_value && *at->from == ',')
			at->to = stpcpy(at->to, "\\054");
		else
			*at->to++ = *at->from;
	}
	at->from++;
	if (!at_word_end(at) && *at->from != ',')
		return "Text follows a closing quote: put the quotes around all of it.";
	return NULL;
}

/* Quotes count at the start of a word, an item or a value. Elsewhere, as in Bob's, they are text. */
static const char *copy_word(struct splitter *at)
{
	const char *flaw = NULL;
	char before = ',';

	while (!flaw && !at_word_end(at)) {
		bool may_quote = before == ',' || before == '=';

		if (may_quote && strchr("\"'", *at->from))
			flaw = copy_quoted(at, before == '=');
		else if (may_quote && starts_with_any(at->from, typographic_quotes))
			flaw = "There is a typographic quote: write a plain \" or '.";
		else if (starts_with_any(at->from, unseen))
			flaw = "There is a no-break or invisible space: retype it, or quote it if it is meant.";
		else
			*at->to++ = *at->from++;
		before = at->from[-1];
	}
	*at->to++ = '\0';
	return flaw;
}

static void split_words(struct line *line, char *words, enum comments comments)
{
	struct splitter at = { line->text, words, comments };

	while (!line->flaw) {
		at.from += strspn(at.from, BLANKS);
		if (!*at.from || *at.from == '#')
			break;
		if (line->count < LINE_WORDS)
			line->word[line->count] = at.to;
		line->count++;
		line->flaw = copy_word(&at);
	}
}

struct line *line_new(const char *text, size_t size, enum comments comments)
{
	bool has_nul = memchr(text, '\0', size);
	struct line *line;
	size_t length;

	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	line = calloc(1, sizeof(*line) + length + 1 + ESCAPED_SIZE(length));
	if (!line)
		return NULL;
	line->text = memcpy(line->storage, text, length);

	if (has_nul)
		line->flaw = "There is a NUL byte: save the file as UTF-8.";
	/* With such line ends, a comment at the top would hide every entry. */
	else if (strchr(line->text, '\r'))
		line->flaw = "A CR stands alone: end lines with LF or CRLF.";
	else
		split_words(line, line->storage + length + 1, comments);
	return line;
}

static struct error *explain_unopened(const char *path, int error)
{
	struct stat link;

	if (error != ENOENT)
		return fail_errno(error, "Cannot open %s", path);
	if (!lstat(path, &link))
		return fail(STATUS_USAGE, "%s is a link to a file that does not exist.", path);
	return NULL;
}

static bool is_utf16(const char *start)
{
	return !strncmp(start, "\xff\xfe", 2) || !strncmp(start, "\xfe\xff", 2);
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
		return explain_unopened(path, errno);
	while ((size = getline(&text, &room, file)) >= 0) {
		struct line *line;

		if (!number && is_utf16(text)) {
			err = fail(STATUS_USAGE, "%s is UTF-16: save the file as UTF-8.", path);
			goto out;
		}
		line = line_new(text, size, comments);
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
	if (!feof(file))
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

static bool needs_escape(const char *text)
{
	return (unsigned char)*text <= ' ' || strchr("\"'\\#,", *text) ||
	       starts_with_any(text, typographic_quotes) || starts_with_any(text, unseen);
}

void line_print_word(FILE *out, const char *text, const char *kept)
{
	bool escapes = false;

	for (; *text; text++) {
		/* The later bytes of a character go as its first does, so the file stays UTF-8. */
		if ((*text & 0xc0) != 0x80)
			escapes = needs_escape(text) && !strchr(kept, *text);
		fprintf(out, escapes ? "\\%03o" : "%c", (unsigned char)*text);
	}
}
