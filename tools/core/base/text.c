// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "core/base/text.h"

/* Returns what follows the digits, or NULL. */
static const char *parse_digits(const char *text, uint64_t *value)
{
	const char *next;

	*value = 0;
	for (next = text; *next >= '0' && *next <= '9'; next++) {
		if (__builtin_mul_overflow(*value, 10, value) ||
		    __builtin_add_overflow(*value, *next - '0', value))
			return NULL;
	}
	return next == text ? NULL : next;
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

static const char hex_digits[] = "0123456789abcdef";

bool parse_hex(const char *text, void *data, size_t size)
{
	uint8_t *byte = data;
	size_t i;

	if (strlen(text) != 2 * size)
		return false;
	for (i = 0; i < 2 * size; i++) {
		const char *digit = strchr(hex_digits, tolower((unsigned char)text[i]));

		if (!digit)
			return false;
		byte[i / 2] = (i % 2 ? byte[i / 2] << 4 : 0) | (digit - hex_digits);
	}
	return true;
}

char *print_hex(char *text, const void *data, size_t size)
{
	const uint8_t *byte = data;
	size_t i;

	for (i = 0; i < size; i++) {
		text[2 * i] = hex_digits[byte[i] >> 4];
		text[2 * i + 1] = hex_digits[byte[i] & 15];
	}
	text[2 * size] = '\0';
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

static bool steers_terminal(uint32_t code)
{
	return code < 0x20 || (code >= 0x7f && code < 0xa0) ||
	       (code >= 0x2028 && code <= 0x202e) ||	/* line breaks, text direction */
	       (code >= 0x2066 && code <= 0x2069);
}

/* The length of the plain UTF-8 character at @byte, or 0. */
static size_t plain_character(const uint8_t *byte, size_t size)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length, i;
	uint32_t code;

	if (byte[0] < 0x80)
		return !steers_terminal(byte[0]);
	if (byte[0] < 0xc0 || byte[0] >= 0xf8)
		return 0;
	length = byte[0] < 0xe0 ? 2 : byte[0] < 0xf0 ? 3 : 4;
	if (length > size)
		return 0;
	code = byte[0] & (0x7f >> length);
	for (i = 1; i < length; i++) {
		if ((byte[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (byte[i] & 0x3f);
	}
	if (code < least[length] || code > 0x10ffff || (code >= 0xd800 && code < 0xe000))
		return 0;
	return steers_terminal(code) ? 0 : length;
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
