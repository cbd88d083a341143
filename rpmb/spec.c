// SPDX-License-Identifier: GPL-2.0
/* The table's <counter> argument: which flaws the module refuses, and in what words. */

#include "counter.h"

#define LACKS_DEVICE	(SBX_SPEC_NO_DEVICE | SBX_SPEC_EMPTY_DEVICE)
#define LACKS_LOCATION	(SBX_SPEC_NO_LOCATION | SBX_SPEC_EMPTY_LOCATION)
#define LACKS_KEY	(SBX_SPEC_NO_KEY | SBX_SPEC_EMPTY_KEY)

/* The first that applies is given. A spec whose kind could not be read has kind none. */
static const struct {
	enum sbx_counter_kind kind;
	unsigned int flaws;
	char *error;
} spec_errors[] = {
	{ SBX_COUNTER_NONE, SBX_SPEC_TOO_LONG, "The counter's name is longer than 255 bytes" },
	{ SBX_COUNTER_NONE, SBX_SPEC_UNKNOWN_KIND,
	  "Unknown counter: use none, rpmb, tpm, tee or dev" },
	{ SBX_COUNTER_NONE, SBX_SPEC_ARGUMENTS, "Counter none takes no arguments" },

	{ SBX_COUNTER_RPMB, LACKS_DEVICE, "The RPMB counter names no device" },
	{ SBX_COUNTER_RPMB, LACKS_LOCATION, "The RPMB counter names no block" },
	{ SBX_COUNTER_RPMB, SBX_SPEC_NOT_A_NUMBER | SBX_SPEC_BAD_LOCATION,
	  "The RPMB counter's block is not a number from 0 to 65535" },
	{ SBX_COUNTER_RPMB, LACKS_KEY, "The RPMB counter names no key description" },

	{ SBX_COUNTER_TPM, LACKS_LOCATION, "The TPM counter names no NV index" },
	{ SBX_COUNTER_TPM, SBX_SPEC_NOT_A_NUMBER, "The TPM counter's NV index is not a number" },
	{ SBX_COUNTER_TPM, SBX_SPEC_BAD_LOCATION,
	  "The TPM counter's NV index is not 0x1000000 to 0x1ffffff" },

	{ SBX_COUNTER_DEV, LACKS_LOCATION, "The device counter names no sector" },
	{ SBX_COUNTER_DEV, SBX_SPEC_NOT_A_NUMBER, "The device counter's sector is not a number" },
	{ SBX_COUNTER_DEV, SBX_SPEC_BAD_LOCATION,
	  "The device counter's sector is not a multiple of 8" },
	{ SBX_COUNTER_DEV, LACKS_DEVICE, "The device counter names no device" },

	{ SBX_COUNTER_TEE, LACKS_LOCATION, "The TEE counter names no slot" },
	{ SBX_COUNTER_TEE, SBX_SPEC_NOT_A_NUMBER | SBX_SPEC_BAD_LOCATION,
	  "The TEE counter's slot is not a number from 0 to 31" },
};

int sbx_counter_parse(struct sbx_counter_spec *spec, const char *text, char **error)
{
	unsigned int flaws = sbx_counter_spec_parse(spec, text);
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(spec_errors); i++) {
		if (spec_errors[i].kind == spec->kind && (spec_errors[i].flaws & flaws)) {
			*error = spec_errors[i].error;
			return -EINVAL;
		}
	}
	return 0;
}
