// SPDX-License-Identifier: GPL-2.0
/* Parses a counter's spec. A field that may hold colons comes last. */

#include "counter.h"

#define MAX_HEX_DIGITS 16

static const char *const kind_names[] = {
	[SBX_COUNTER_NONE] = "none",
	[SBX_COUNTER_RPMB] = "rpmb",
	[SBX_COUNTER_TPM] = "tpm",
	[SBX_COUNTER_DEV] = "dev",
	[SBX_COUNTER_TEE] = "tee",
};

const char *sbx_counter_kind_name(enum sbx_counter_kind kind)
{
	return kind <= SBX_COUNTER_TEE ? kind_names[kind] : "unknown";
}

/* These take a field, or NULL if the text has ended, and give its flaws. */
static unsigned int parse_spec_device(struct sbx_counter_spec *spec, const char *field)
{
	if (!field)
		return SBX_SPEC_NO_DEVICE;
	memcpy(spec->device, field, strlen(field));
	return *field ? 0 : SBX_SPEC_EMPTY_DEVICE;
}

static unsigned int parse_spec_key(struct sbx_counter_spec *spec, const char *field)
{
	if (!field)
		return SBX_SPEC_NO_KEY;
	memcpy(spec->key_description, field, strlen(field));
	return *field ? 0 : SBX_SPEC_EMPTY_KEY;
}

static bool is_counter_location(enum sbx_counter_kind kind, __u64 location)
{
	switch (kind) {
	case SBX_COUNTER_RPMB:
		return location <= SBX_RPMB_MAX_BLOCK;
	case SBX_COUNTER_TPM:
		return location >= SBX_TPM_FIRST_INDEX && location <= SBX_TPM_LAST_INDEX;
	case SBX_COUNTER_TEE:
		return location <= SBX_TEE_LAST_SLOT;
	default:
		return !(location % SBX_BLOCK_SECTORS);
	}
}

static unsigned int parse_spec_location(struct sbx_counter_spec *spec, const char *field)
{
	const char *digits;
	bool hex;

	if (!field)
		return SBX_SPEC_NO_LOCATION;
	if (!*field)
		return SBX_SPEC_EMPTY_LOCATION;

	/* No sign is allowed, and a leading zero does not mean octal. */
	hex = !strncmp(field, "0x", 2);
	digits = hex ? field + 2 : field;
	if (!isxdigit((unsigned char)*digits) || kstrtou64(field, hex ? 16 : 10, &spec->location))
		return SBX_SPEC_NOT_A_NUMBER;
	spec->has_location = true;

	if (!is_counter_location(spec->kind, spec->location))
		return SBX_SPEC_BAD_LOCATION;
	if ((hex && strlen(digits) > MAX_HEX_DIGITS) ||
	    spec->location > SBX_MAX_BLOCKS * SBX_BLOCK_SECTORS)
		return SBX_SPEC_HUGE_LOCATION;
	return 0;
}

static unsigned int parse_spec_fields(struct sbx_counter_spec *spec, char *rest)
{
	unsigned int flaws;

	switch (spec->kind) {
	case SBX_COUNTER_RPMB:
		flaws = parse_spec_device(spec, strsep(&rest, ":"));
		flaws |= parse_spec_location(spec, strsep(&rest, ":"));
		return flaws | parse_spec_key(spec, rest);
	case SBX_COUNTER_TPM:
	case SBX_COUNTER_TEE:
		return parse_spec_location(spec, rest);
	case SBX_COUNTER_DEV:
		flaws = parse_spec_location(spec, strsep(&rest, ":"));
		return flaws | parse_spec_device(spec, rest);
	default:
		return rest ? SBX_SPEC_ARGUMENTS : 0;
	}
}

unsigned int sbx_counter_spec_parse(struct sbx_counter_spec *spec, const char *text)
{
	char fields[SBX_COUNTER_TEXT], *rest = fields;
	size_t size = strlen(text) + 1;
	enum sbx_counter_kind kind;
	const char *name;

	memset(spec, 0, sizeof(*spec));
	if (size > sizeof(fields))
		return SBX_SPEC_TOO_LONG;
	memcpy(spec->text, text, size);
	memcpy(fields, text, size);

	name = strsep(&rest, ":");
	for (kind = SBX_COUNTER_NONE; kind <= SBX_COUNTER_TEE; kind++) {
		if (!strcmp(name, kind_names[kind])) {
			spec->kind = kind;
			return parse_spec_fields(spec, rest);
		}
	}
	return SBX_SPEC_UNKNOWN_KIND;
}
