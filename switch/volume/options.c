// SPDX-License-Identifier: GPL-2.0
/* Parses the table's offset, counter and options. */

#include <linux/ctype.h>
#include <linux/sizes.h>
#include <linux/swap.h>

#include "internal.h"

#define MIN_CACHE_KIB		(SBX_CACHE_MIN_BLOCKS * SBX_BLOCK_SIZE / 1024)
#define MAX_CACHE_KIB		SZ_16M
/* By default the cache may grow to this part of the memory that the kernel can use for it. */
#define CACHE_SHARE		16
#define SEAL_SECONDS		5
#define MAX_SEAL_SECONDS	(7 * 24 * 60 * 60)

/* Each take_*() consumes a field and its terminator. */
static bool take_number(const char **text, char terminator, u64 *value)
{
	const char *at = *text;

	for (*value = 0; isdigit(*at); at++)
		if (check_mul_overflow(*value, 10ULL, value) ||
		    check_add_overflow(*value, (u64)(*at - '0'), value))
			return false;
	if (at == *text || *at != terminator)
		return false;
	*text = at + 1;
	return true;
}

static bool take_hex(const char **text, char terminator, u8 *bytes, size_t size)
{
	if (strlen(*text) < 2 * size || (*text)[2 * size] != terminator ||
	    hex2bin(bytes, *text, size))
		return false;
	*text += 2 * size + 1;
	return true;
}

bool sbx_parse_number(const char *text, u64 *value)
{
	return take_number(&text, '\0', value);
}

static bool parse_within(const char *text, unsigned int least, unsigned int most,
			 unsigned int *result)
{
	u64 value;

	if (!sbx_parse_number(text, &value) || value < least || value > most)
		return false;
	*result = value;
	return true;
}

static bool parse_allow_discards(struct sbx_options *options, const char *value)
{
	options->allow_discards = true;
	return !*value;
}

static bool parse_allow_unsealed(struct sbx_options *options, const char *value)
{
	options->meta.allow_unsealed = true;
	return !*value;
}

static bool parse_cache_kib(struct sbx_options *options, const char *value)
{
	return *value == ':' &&
	       parse_within(value + 1, MIN_CACHE_KIB, MAX_CACHE_KIB, &options->meta.cache_kib);
}

static bool parse_seal_policy(struct sbx_options *options, const char *value)
{
	options->meta.seal_on_flush = !strcmp(value, ":flush");
	options->meta.seal_is_fixed = !options->meta.seal_on_flush;
	return options->meta.seal_on_flush ||
	       (*value == ':' &&
		parse_within(value + 1, 0, MAX_SEAL_SECONDS, &options->meta.seal_seconds));
}

static bool parse_background(struct sbx_options *options, const char *value)
{
	return *value == ':' && parse_within(value + 1, 0, UINT_MAX, &options->background_kibps);
}

static bool parse_rollback(struct sbx_options *options, const char *value)
{
	struct sbx_meta_options *meta = &options->meta;

	return *value++ == ':' && take_hex(&value, ':', meta->commit, sizeof(meta->commit)) &&
	       take_number(&value, '\0', &meta->counter_value);
}

static bool parse_rebind(struct sbx_options *options, const char *value)
{
	struct sbx_meta_options *meta = &options->meta;

	return *value++ == ':' && take_hex(&value, ':', meta->commit, sizeof(meta->commit)) &&
	       take_number(&value, ':', &meta->counter_value) &&
	       take_hex(&value, '\0', meta->binding_id, sizeof(meta->binding_id));
}

static bool parse_ignore(struct sbx_options *options, const char *value)
{
	return !*value;
}

static const struct option {
	const char *name;
	bool (*parse)(struct sbx_options *options, const char *value);
	enum sbx_override_kind override;
	char *usage;
} known[] = {
	{ "allow_discards", parse_allow_discards, SBX_OVERRIDE_NONE,
	  "allow_discards takes no value" },
	{ "allow_unsealed", parse_allow_unsealed, SBX_OVERRIDE_NONE,
	  "allow_unsealed takes no value" },
	{ "cache_kib", parse_cache_kib, SBX_OVERRIDE_NONE,
	  "cache_kib takes a number from 16 to 16777216" },
	{ "seal", parse_seal_policy, SBX_OVERRIDE_NONE,
	  "seal takes flush, or seconds from 0 to 604800" },
	{ "background_kibps", parse_background, SBX_OVERRIDE_NONE,
	  "background_kibps takes a number below 2^32" },
	{ "accept_rollback", parse_rollback, SBX_OVERRIDE_ROLLBACK,
	  "accept_rollback takes <64 hex digits>:<counter value>" },
	{ "rebind", parse_rebind, SBX_OVERRIDE_REBIND,
	  "rebind takes <64 hex digits>:<counter value>:<32 hex digits>" },
	{ "ignore_counter", parse_ignore, SBX_OVERRIDE_IGNORE,
	  "ignore_counter takes no value" },
};

/* Gives the complaint, or NULL. */
static char *parse_option(struct sbx_options *options, const char *text, unsigned long *seen)
{
	size_t length = strcspn(text, ":");
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(known); i++) {
		const struct option *option = &known[i];

		if (strlen(option->name) != length || strncmp(option->name, text, length))
			continue;
		if (__test_and_set_bit(i, seen))
			return "An option is given twice";
		if (option->override && options->meta.override)
			return "accept_rollback, rebind and ignore_counter exclude one another";
		if (option->override)
			options->meta.override = option->override;
		return option->parse(options, text + length) ? NULL : option->usage;
	}
	return "Unknown option";
}

static char *parse_options(struct sbx_options *options, unsigned int argc, char **argv,
			   bool read_only)
{
	unsigned long seen = 0;
	unsigned int i;

	if (argc && (!parse_within(argv[0], 0, UINT_MAX, &options->count) ||
		     options->count != argc - 1))
		return "The option count does not match the options that follow it";
	for (i = 1; i < argc; i++) {
		char *complaint = parse_option(options, argv[i], &seen);

		if (complaint)
			return complaint;
	}
	if (options->meta.override == SBX_OVERRIDE_IGNORE && !read_only)
		return "ignore_counter needs a read-only table";
	if (options->meta.seal_on_flush && options->meta.allow_unsealed)
		return "seal:flush and allow_unsealed exclude each other";
	return NULL;
}

static char *join_options(unsigned int argc, char **argv)
{
	size_t size = 1, used = 0;
	unsigned int i;
	char *text;

	for (i = 1; i < argc; i++)
		size += 1 + strlen(argv[i]);
	text = kzalloc(size, GFP_KERNEL);
	for (i = 1; text && i < argc; i++)
		used += scnprintf(text + used, size - used, " %s", argv[i]);
	return text;
}

int sbx_options_parse(struct sbx_options *options, unsigned int argc, char **argv, bool read_only,
		      char **error)
{
	unsigned long share = nr_free_buffer_pages() / CACHE_SHARE * (PAGE_SIZE / 1024);
	u64 offset;
	int r;

	if (!sbx_parse_number(argv[0], &offset)) {
		*error = "The offset must be a number of sectors";
		return -EINVAL;
	}
	options->offset = offset;
	r = sbx_counter_parse(&options->counter, argv[1], error);
	if (r)
		return r;

	options->meta.cache_kib = clamp_t(unsigned long, share, MIN_CACHE_KIB, MAX_CACHE_KIB);
	options->meta.seal_seconds = SEAL_SECONDS;
	*error = parse_options(options, argc - 2, argv + 2, read_only);
	if (*error)
		return -EINVAL;
	options->text = join_options(argc - 2, argv + 2);
	if (!options->text) {
		*error = "Cannot allocate the options";
		return -ENOMEM;
	}
	return 0;
}

void sbx_options_free(struct sbx_options *options)
{
	kfree(options->text);
}
