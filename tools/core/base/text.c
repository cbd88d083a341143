// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/text.h"

#define MAX_UTF8_BYTES	4
#define LAST_CODE_POINT	0x10ffff
#define IS_SURROGATE(code) ((code) >> 11 == 0xd800 >> 11)

/* Returns what follows the digits, or NULL. */
static const char *parse_digits(const char *text, uint64_t *value)
{
	char *rest;

	errno = 0;
	*value = strtoull(text, &rest, 10);
	return isdigit((unsigned char)*text) && !errno ? rest : NULL;
}

bool parse_number(const char *text, uint64_t *value)
{
	const char *rest = parse_digits(text, value);

	return rest && !*rest;
}

bool parse_size(const char *text, uint64_t *bytes)
{
	static const char prefixes[] = "KMGTP";
	const char *unit = parse_digits(text, bytes), *prefix;
	unsigned int base;
	int power;

	if (!unit)
		return false;
	if (!*unit || !strcasecmp(unit, "B"))
		return true;
	if (!strcasecmp(unit, "s"))
		return !__builtin_mul_overflow(*bytes, SECTOR_SIZE, bytes);

	prefix = strchr(prefixes, toupper((unsigned char)*unit));
	if (!prefix)
		return false;
	if (!unit[1] || !strcasecmp(unit + 1, "iB"))
		base = 1024;
	else if (!strcasecmp(unit + 1, "B"))
		base = 1000;
	else
		return false;
	for (power = prefix - prefixes; power >= 0; power--) {
		if (__builtin_mul_overflow(*bytes, base, bytes))
			return false;
	}
	return true;
}

/* A letter has bit 6 set, and its low bits count from 1 in either case. */
static uint8_t hex_digit(char digit)
{
	return (digit & 0xf) + 9 * (digit >> 6);
}

bool parse_hex(const char *text, void *data, size_t size)
{
	uint8_t *byte = data;

	if (strlen(text) != 2 * size || text[strspn(text, "0123456789abcdefABCDEF")])
		return false;
	for (; *text; text += 2)
		*byte++ = hex_digit(text[0]) << 4 | hex_digit(text[1]);
	return true;
}

char *print_hex(char *text, const void *data, size_t size)
{
	const uint8_t *byte = data;
	size_t i;

	*text = '\0';
	for (i = 0; i < size; i++)
		sprintf(text + 2 * i, "%02x", byte[i]);
	return text;
}

char *print_size(char text[SIZE_TEXT], uint64_t bytes)
{
	static const char *const units[] = { "bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	unsigned int unit = 0;
	double amount = bytes;

	while (amount >= 1024) {
		amount /= 1024;
		unit++;
	}
	snprintf(text, SIZE_TEXT, "%.*f %s", amount != (unsigned int)amount, amount, units[unit]);
	return text;
}

void lower_case(char *text, size_t length)
{
	for (; length && *text; text++, length--)
		*text = tolower((unsigned char)*text);
}

static bool steers_terminal(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) ||
	       (code >= 0x2028 && code <= 0x202e) ||	/* line breaks, text direction */
	       (code >= 0x2066 && code <= 0x2069);
}

/* The length of the plain UTF-8 character at @byte, or 0. */
static size_t plain_character(const uint8_t *byte, size_t size)
{
	/* mbrtowc() needs a locale that an initramfs lacks, and iconv() brings 150 KB of tables. */
	static const uint32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length = 0, i;
	uint32_t code;

	if (*byte < 0x80)
		return !steers_terminal(*byte);
	while (*byte & 0x80 >> length)
		length++;
	if (length < 2 || length > MAX_UTF8_BYTES || length > size)
		return 0;
	code = *byte & 0x7f >> length;
	for (i = 1; i < length; i++) {
		if ((byte[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (byte[i] & 0x3f);
	}
	if (code < least[length] || code > LAST_CODE_POINT || IS_SURROGATE(code) ||
	    steers_terminal(code))
		return 0;
	return length;
}

bool is_plain_text(const char *text)
{
	size_t size = strlen(text), length;

	for (; size; text += length, size -= length) {
		length = plain_character((const uint8_t *)text, size);
		if (!length)
			return false;
	}
	return true;
}

bool is_table_word(const char *text)
{
	const unsigned char *letter = (const unsigned char *)text;

	while (*letter > ' ' && *letter < 0x7f && *letter != '\\')
		letter++;
	return *text && !*letter;
}

char *print_escaped(char *text, const void *data, size_t size)
{
	const uint8_t *byte = data;
	char *next = text;
	size_t length;

	for (size = strnlen(data, size); size; byte += length, size -= length) {
		length = plain_character(byte, size);
		if (length) {
			next = mempcpy(next, byte, length);
		} else {
			next += sprintf(next, "\\x%02x", *byte);
			length = 1;
		}
	}
	*next = '\0';
	return text;
}
