// SPDX-License-Identifier: GPL-2.0
/* The table's <counter> argument. */

#include <linux/ctype.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "counter.h"
#include "record.h"

static int malformed(char **error, char *why)
{
	*error = why;
	return -EINVAL;
}

/* Decimal, or hex after 0x. A leading zero does not mean octal. */
static bool parse_number(const char *text, u64 *number)
{
	const char *digits = text + str_has_prefix(text, "0x");

	return isxdigit(*digits) && !kstrtou64(text, digits == text ? 10 : 16, number);
}

static int copy_field(char **copy, const char *field, char **error)
{
	*copy = kstrdup(field, GFP_KERNEL);
	if (*copy)
		return 0;
	*error = "Cannot allocate the counter's name";
	return -ENOMEM;
}

/* The description comes last because it may hold colons. */
static int parse_rpmb(struct sbx_counter_spec *spec, char *rest, char **error)
{
	char *device = strsep(&rest, ":");
	char *block = strsep(&rest, ":");

	if (!device || !*device)
		return malformed(error, "The RPMB counter names no device");
	if (!block || !*block)
		return malformed(error, "The RPMB counter names no block");
	if (!parse_number(block, &spec->location) || spec->location > SBX_RPMB_MAX_BLOCK)
		return malformed(error, "The RPMB counter's block is not a number from 0 to 65535");
	if (!rest || !*rest)
		return malformed(error, "The RPMB counter names no key description");

	return copy_field(&spec->device, device, error) ?:
	       copy_field(&spec->key_description, rest, error);
}

static int parse_tpm(struct sbx_counter_spec *spec, char *rest, char **error)
{
	if (!rest || !*rest)
		return malformed(error, "The TPM counter names no NV index");
	if (!parse_number(rest, &spec->location))
		return malformed(error, "The TPM counter's NV index is not a number");
	if (spec->location < SBX_TPM_FIRST_INDEX || spec->location > SBX_TPM_LAST_INDEX)
		return malformed(error, "The TPM counter's NV index is not 0x1000000 to 0x1ffffff");
	return 0;
}

static int parse_dev(struct sbx_counter_spec *spec, char *rest, char **error)
{
	char *sector = strsep(&rest, ":");

	if (!sector || !*sector)
		return malformed(error, "The device counter names no sector");
	if (!parse_number(sector, &spec->location))
		return malformed(error, "The device counter's sector is not a number");
	if (!IS_ALIGNED(spec->location, SBX_BLOCK_SECTORS))
		return malformed(error, "The device counter's sector is not a multiple of 8");
	if (!rest || !*rest)
		return malformed(error, "The device counter names no device");

	return copy_field(&spec->device, rest, error);
}

static int parse_none(struct sbx_counter_spec *spec, char *rest, char **error)
{
	return rest ? malformed(error, "Counter none takes no arguments") : 0;
}

static const struct {
	const char *name;
	unsigned int delay;
	int (*parse)(struct sbx_counter_spec *spec, char *rest, char **error);
} kinds[] = {
	[SBX_COUNTER_NONE] = { "none", 5, parse_none },
	[SBX_COUNTER_RPMB] = { "rpmb", 5, parse_rpmb },
	[SBX_COUNTER_TPM] = { "tpm", 600, parse_tpm },
	[SBX_COUNTER_DEV] = { "dev", 5, parse_dev },
};

int sbx_counter_parse(struct sbx_counter_spec *spec, const char *text, char **error)
{
	char fields[SBX_COUNTER_TEXT], *rest = fields, *name;
	unsigned int kind;
	int err;

	memset(spec, 0, sizeof(*spec));
	if (strscpy(fields, text, sizeof(fields)) < 0)
		return malformed(error, "The counter's name is longer than 255 bytes");

	name = strsep(&rest, ":");
	for (kind = 0; kind < ARRAY_SIZE(kinds); kind++)
		if (!strcmp(name, kinds[kind].name))
			break;
	if (kind == ARRAY_SIZE(kinds))
		return malformed(error, "Unknown counter: use none, rpmb, tpm or dev");

	spec->kind = kind;
	err = kinds[kind].parse(spec, rest, error) ?: copy_field(&spec->text, text, error);
	if (err)
		sbx_counter_spec_free(spec);
	return err;
}

void sbx_counter_spec_free(struct sbx_counter_spec *spec)
{
	kfree(spec->text);
	kfree(spec->device);
	kfree(spec->key_description);
	memset(spec, 0, sizeof(*spec));
}

const char *sbx_counter_kind_name(enum sbx_counter_kind kind)
{
	return kind < ARRAY_SIZE(kinds) ? kinds[kind].name : "unknown";
}

unsigned int sbx_counter_default_delay(enum sbx_counter_kind kind)
{
	return kinds[kind].delay;
}
