// SPDX-License-Identifier: GPL-2.0
/* Counter specs, to and from text. What this accepts in full, the module accepts too. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "core/counter/counter.h"
#include "metadata/disk/counter.h"

static bool parse_location(struct counter_spec *spec, const char *text, uint64_t least,
			   uint64_t most)
{
	size_t digits;

	spec->has_location = true;
	if (strncmp(text, "0x", 2)) {
		if (!parse_number(text, &spec->location))
			return false;
	} else {
		digits = strspn(text + 2, "0123456789abcdefABCDEF");
		if (!digits || digits > 16 || text[2 + digits])
			return false;
		spec->location = strtoull(text, NULL, 16);
	}
	return spec->location >= least && spec->location <= most;
}

/* Each parser takes what follows the kind, or NULL, and returns what is wrong, or NULL. */
static const char *parse_none(struct counter_spec *spec, char *rest)
{
	(void)spec;
	return rest ? "none takes no arguments" : NULL;
}

static const char *parse_rpmb(struct counter_spec *spec, char *rest)
{
	const char *device = strsep(&rest, ":"), *block = strsep(&rest, ":");

	if ((device && !*device) || (rest && !*rest))
		return "write rpmb[:<device>[:<block>[:<key description>]]]";
	if (block && !parse_location(spec, block, 0, SBX_RPMB_MAX_BLOCK))
		return "the RPMB block is a number from 0 to 65535";
	strcpy(spec->device, device ?: "");
	strcpy(spec->key_description, rest ?: "");
	return NULL;
}

static const char *parse_tpm(struct counter_spec *spec, char *rest)
{
	if (rest && !parse_location(spec, rest, SBX_TPM_FIRST_INDEX, SBX_TPM_LAST_INDEX))
		return "the NV index is a number from 0x1000000 to 0x1ffffff";
	return NULL;
}

static const char *parse_dev(struct counter_spec *spec, char *rest)
{
	const char *sector = strsep(&rest, ":");

	if (!rest || !*rest)
		return "write dev:<sector>:<device>";
	if (!parse_location(spec, sector, 0, SBX_MAX_BLOCKS * SBX_BLOCK_SECTORS) ||
	    spec->location % SBX_BLOCK_SECTORS)
		return "the sector is a multiple of 8";
	strcpy(spec->device, rest);
	return NULL;
}

static const struct {
	const char *name;
	const char *(*parse)(struct counter_spec *spec, char *rest);
} kinds[] = {
	[SBX_COUNTER_NONE] = { "none", parse_none },
	[SBX_COUNTER_RPMB] = { "rpmb", parse_rpmb },
	[SBX_COUNTER_TPM] = { "tpm", parse_tpm },
	[SBX_COUNTER_DEV] = { "dev", parse_dev },
};

static const char *parse(struct counter_spec *spec, const char *text)
{
	char fields[SBX_COUNTER_TEXT], *rest = fields;
	const char *name;

	if (strlen(text) >= sizeof(fields))
		return "it is longer than 255 bytes";
	if (!is_table_word(text))
		return "it must be plain ASCII, with no space or backslash";
	strcpy(fields, text);
	name = strsep(&rest, ":");
	for (spec->kind = 0; spec->kind < ARRAY_SIZE(kinds); spec->kind++) {
		if (!strcmp(name, kinds[spec->kind].name))
			return kinds[spec->kind].parse(spec, rest);
	}
	return "the kinds are none, rpmb, tpm and dev";
}

int counter_parse(struct counter_spec *spec, const char *text)
{
	char shown[ESCAPED_SIZE(SBX_COUNTER_TEXT)];
	const char *problem;

	memset(spec, 0, sizeof(*spec));
	problem = parse(spec, text);
	if (problem)
		return fail(STATUS_USAGE, "Bad counter `%s`: %s.",
			    print_escaped(shown, text, SBX_COUNTER_TEXT), problem);
	return 0;
}

bool counter_is_complete(const struct counter_spec *spec)
{
	if (spec->kind == SBX_COUNTER_RPMB && (!spec->device[0] || !spec->key_description[0]))
		return false;
	return spec->kind == SBX_COUNTER_NONE || spec->has_location;
}

int counter_print(const struct counter_spec *spec, char text[SBX_COUNTER_TEXT])
{
	int length;

	switch (spec->kind) {
	case SBX_COUNTER_RPMB:
		length = snprintf(text, SBX_COUNTER_TEXT, "rpmb:%s:%" PRIu64 ":%s", spec->device,
				  spec->location, spec->key_description);
		break;
	case SBX_COUNTER_TPM:
		length = snprintf(text, SBX_COUNTER_TEXT, "tpm:0x%" PRIx64, spec->location);
		break;
	case SBX_COUNTER_DEV:
		length = snprintf(text, SBX_COUNTER_TEXT, "dev:%" PRIu64 ":%s", spec->location,
				  spec->device);
		break;
	default:
		length = snprintf(text, SBX_COUNTER_TEXT, "none");
	}
	if (length >= SBX_COUNTER_TEXT)
		return fail(STATUS_USAGE, "The counter's full name is longer than 255 bytes.");
	return 0;
}

char *counter_place(const struct counter_spec *spec, char text[SBX_COUNTER_TEXT])
{
	if (spec->kind == SBX_COUNTER_RPMB)
		snprintf(text, SBX_COUNTER_TEXT, "rpmb:%.200s:%" PRIu64, spec->device,
			 spec->location);
	else
		counter_print(spec, text);
	return text;
}

const char *counter_kind_name(enum sbx_counter_kind kind)
{
	return kind < ARRAY_SIZE(kinds) ? kinds[kind].name : "unknown";
}
