// SPDX-License-Identifier: GPL-2.0
/* UUIDs after RFC 9562. */
#include <string.h>
#include <uuid.h>

#include "core/base/secret.h"
#include "core/base/text.h"

static const char shape[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

void uuid_generate_random(unsigned char uuid[UUID_SIZE])
{
	struct error *err = random_fill(uuid, UUID_SIZE);

	if (err)
		error_fatal(err);
	/* The version, and the variant. */
	uuid[6] = (uuid[6] & 0x0f) | 0x40;
	uuid[8] = (uuid[8] & 0x3f) | 0x80;
}

int uuid_parse(const char *text, unsigned char uuid[UUID_SIZE])
{
	char digits[HEX_SIZE(UUID_SIZE)] = "", *next = digits;
	size_t i;

	if (strlen(text) != strlen(shape))
		return -1;
	for (i = 0; shape[i]; i++) {
		if (shape[i] != '-')
			*next++ = text[i];
		else if (text[i] != '-')
			return -1;
	}
	return parse_hex(digits, uuid, UUID_SIZE) ? 0 : -1;
}

void uuid_unparse_lower(const unsigned char uuid[UUID_SIZE], char *text)
{
	char digits[HEX_SIZE(UUID_SIZE)], *next = print_hex(digits, uuid, UUID_SIZE);
	size_t i;

	for (i = 0; i < sizeof(shape); i++)
		text[i] = shape[i] == 'x' ? *next++ : shape[i];
}
