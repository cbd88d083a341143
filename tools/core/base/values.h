/* SPDX-License-Identifier: GPL-2.0 */
/* What a setting may be, whether an option gives it or a line of the strongboxtab. */
#ifndef TOOLS_CORE_BASE_VALUES_H
#define TOOLS_CORE_BASE_VALUES_H

#include "core/base/util.h"

#define MAX_TRIES	1000
#define DEFAULT_TRIES	3
/* In place of a number of seconds. */
#define SEAL_AT_FLUSH	UINT64_MAX

struct value_rule {
	bool (*parse)(const char *text, uint64_t *value);
	uint64_t least, most;
	bool or_zero, or_flush;
	const char *takes;	/* completes "<the setting> takes ..." */
};

extern const struct value_rule rule_size, rule_cache, rule_rate, rule_seal, rule_key_slot,
	rule_tries, rule_wait;

bool value_parse(const struct value_rule *rule, const char *text, uint64_t *value);

#endif
