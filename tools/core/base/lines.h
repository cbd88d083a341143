/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The lines of a configuration file, as in fstab: blanks part the words, and # starts
 * a comment. CRLF, a byte order mark, and quotes around a word or a value are allowed.
 */
#ifndef TOOLS_CORE_BASE_LINES_H
#define TOOLS_CORE_BASE_LINES_H

#include <stdio.h>

#include "core/base/error.h"

#define LINE_WORDS 4

enum comments {
	COMMENTS_AT_WORDS,	/* only at a word's start, since a path may have a # */
	COMMENTS_ANYWHERE,
};

struct line {
	struct line *next;
	unsigned int number;
	const char *flaw;	/* why it cannot be split into words, or NULL */
	char *text;		/* as written, with no line ending */
	unsigned int count;	/* of its words, which may be more than are kept */
	char *word[LINE_WORDS];	/* with escapes, but no quotes; NULL after the last */
	char storage[];
};

/*
 * Gives the lines that have a word or a flaw. A missing file is an empty one.
 * Call lines_free() afterwards, even on failure.
 */
struct error *lines_read(const char *path, enum comments comments, struct line **lines);
void lines_free(struct line *lines);
/* One line, from @size bytes and then a NUL. NULL if there is no memory. */
struct line *line_new(const char *text, size_t size, enum comments comments);

/* In place, a backslash and three octal digits become a byte. The result is plain text. */
struct error *line_unescape(char *word);
/* Writes @text so that it is read back as one word. The marks in @kept get no escape. */
void line_print_word(FILE *out, const char *text, const char *kept);

#endif
