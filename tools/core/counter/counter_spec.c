// SPDX-License-Identifier: GPL-2.0
/* Counter specs, to and from text. The format's rules parse them; this words what is wrong. */
#include <stdio.h>

#include "core/base/text.h"
#include "core/counter/counter.h"

#define LOCATION_FLAWS (SBX_SPEC_EMPTY_LOCATION | SBX_SPEC_NOT_A_NUMBER | SBX_SPEC_BAD_LOCATION | \
			SBX_SPEC_HUGE_LOCATION)

/* What is wrong, or NULL. All but a device's spec may stop early, for format to complete. */
static const char *word_flaws(const char *text, enum sbx_counter_kind kind, unsigned int flaws)
{
	if (flaws & SBX_SPEC_TOO_LONG)
		return "it is longer than 255 bytes";
	if (!is_table_word(text))
		return "it must be plain ASCII, with no space or backslash";
	if (flaws & SBX_SPEC_UNKNOWN_KIND)
		return "the kinds are none, rpmb, tpm, tee and dev";

	switch (kind) {
	case SBX_COUNTER_RPMB:
		if (flaws & (SBX_SPEC_EMPTY_DEVICE | SBX_SPEC_EMPTY_KEY))
			return "write rpmb[:<device>[:<block>[:<key description>]]]";
		return flaws & LOCATION_FLAWS ? "the RPMB block is a number from 0 to 65535" : NULL;
	case SBX_COUNTER_TPM:
		if (flaws & LOCATION_FLAWS)
			return "the NV index is a number from 0x1000000 to 0x1ffffff";
		return NULL;
	case SBX_COUNTER_DEV:
		if (flaws & (SBX_SPEC_NO_DEVICE | SBX_SPEC_EMPTY_DEVICE))
			return "write dev:<sector>:<device>";
		return flaws ? "the sector is a multiple of 8" : NULL;
	case SBX_COUNTER_TEE:
		return flaws & LOCATION_FLAWS ? "write tee, or tee:<slot> with 0 to 31" : NULL;
	default:
		return flaws ? "none takes no arguments" : NULL;
	}
}

struct error *counter_parse(struct sbx_counter_spec *spec, const char *text)
{
	char shown[ESCAPED_SIZE(SBX_COUNTER_TEXT)];
	unsigned int flaws = sbx_counter_spec_parse(spec, text);
	const char *problem = word_flaws(text, spec->kind, flaws);

	if (problem)
		return fail(STATUS_USAGE, "Bad counter `%s`: %s.",
			    print_escaped(shown, text, SBX_COUNTER_TEXT), problem);
	return NULL;
}

bool counter_is_complete(const struct sbx_counter_spec *spec)
{
	if (spec->kind == SBX_COUNTER_RPMB && (!spec->device[0] || !spec->key_description[0]))
		return false;
	return spec->kind == SBX_COUNTER_NONE || spec->has_location;
}

struct error *counter_print(const struct sbx_counter_spec *spec, char text[SBX_COUNTER_TEXT])
{
	int length;

	switch (spec->kind) {
	case SBX_COUNTER_RPMB:
		length = snprintf(text, SBX_COUNTER_TEXT, "rpmb:%s:%llu:%s", spec->device,
				  spec->location, spec->key_description);
		break;
	case SBX_COUNTER_TPM:
		length = snprintf(text, SBX_COUNTER_TEXT, "tpm:0x%llx", spec->location);
		break;
	case SBX_COUNTER_DEV:
		length = snprintf(text, SBX_COUNTER_TEXT, "dev:%llu:%s", spec->location,
				  spec->device);
		break;
	case SBX_COUNTER_TEE:
		length = snprintf(text, SBX_COUNTER_TEXT, "tee:%llu", spec->location);
		break;
	default:
		length = snprintf(text, SBX_COUNTER_TEXT, "none");
	}
	if (length >= SBX_COUNTER_TEXT)
		return fail(STATUS_USAGE, "The counter's full name is longer than 255 bytes.");
	return NULL;
}

char *counter_text(const struct sbx_counter_spec *spec, char text[SBX_COUNTER_TEXT])
{
	error_free(counter_print(spec, text));
	return text;
}

char *counter_place(const struct sbx_counter_spec *spec, char text[SBX_COUNTER_TEXT])
{
	if (spec->kind == SBX_COUNTER_RPMB)
		snprintf(text, SBX_COUNTER_TEXT, "rpmb:%.200s:%llu", spec->device,
			 spec->location);
	else
		counter_text(spec, text);
	return text;
}
