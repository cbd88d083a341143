// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/text.h"
#include "core/base/values.h"

const struct value_rule rule_size = {
	parse_size, .most = UINT64_MAX, .takes = "a size",
};

const struct value_rule rule_cache = {
	parse_size, 16 * KIB, 16384 * MIB, .takes = "a size from 16K to 16G",
};

const struct value_rule rule_rate = {
	parse_size, KIB, MIB * MIB, .or_zero = true, .takes = "a size from 1K to 1T, or 0",
};

const struct value_rule rule_seal = {
	parse_number, 0, 604800, .or_flush = true, .takes = "flush, or 0 to 604800 seconds",
};

const struct value_rule rule_key_slot = {
	parse_number, 0, 31, .takes = "a number from 0 to 31",
};

const struct value_rule rule_tries = {
	parse_number, 0, MAX_TRIES, .takes = "a number from 0 to 1000",
};

const struct value_rule rule_wait = {
	parse_number, 0, INT32_MAX, .takes = "a number of seconds",
};

bool value_parse(const struct value_rule *rule, const char *text, uint64_t *value)
{
	if (rule->or_flush && !strcasecmp(text, "flush")) {
		*value = SEAL_AT_FLUSH;
		return true;
	}
	if (!rule->parse(text, value))
		return false;
	return (*value >= rule->least && *value <= rule->most) || (rule->or_zero && !*value);
}
