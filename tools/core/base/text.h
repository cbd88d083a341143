/* SPDX-License-Identifier: GPL-2.0 */
/* Numbers, sizes, hex and untrusted bytes, to and from text. */
#ifndef TOOLS_CORE_BASE_TEXT_H
#define TOOLS_CORE_BASE_TEXT_H

#include "core/base/util.h"

/* Decimal digits alone: no sign, no space, no overflow. */
bool parse_number(const char *text, uint64_t *value);
/* Bytes; or K, M, G, T, P and KiB... of 1024, KB... of 1000, s of 512. */
bool parse_size(const char *text, uint64_t *bytes);
/* Exactly 2 * @size digits. */
bool parse_hex(const char *text, void *data, size_t size);

#define HEX_SIZE(size) (2 * (size) + 1)
char *print_hex(char *text, const void *data, size_t size);

#define SIZE_TEXT 24
/* For people, as in "1.5 GiB". */
char *print_size(char text[SIZE_TEXT], uint64_t bytes);

/* Puts the ASCII letters among the first @length bytes, or up to a NUL, in lower case. */
void lower_case(char *text, size_t length);

/* Whether @text is UTF-8 with nothing that could steer a terminal. */
bool is_plain_text(const char *text);
/* Whether device-mapper would take @text as one word, unchanged. */
bool is_table_word(const char *text);

#define ESCAPED_SIZE(size) (4 * (size) + 1)
/* Copies up to a NUL or @size bytes, with \xNN for each that is not plain text. */
char *print_escaped(char *text, const void *data, size_t size);

#endif
