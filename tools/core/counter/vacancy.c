// SPDX-License-Identifier: GPL-2.0
#include <string.h>

#include "core/base/facts.h"
#include "core/base/text.h"
#include "core/counter/vacancy.h"

#define MAX_STEPS 64

/* A TPM does not show whose a counter is. */
static bool lists_another(struct json_object *counters, const char *place, const char *own)
{
	struct json_object *counter;
	size_t i;

	for (i = 0; counters && i < json_object_array_length(counters); i++) {
		counter = json_object_array_get_idx(counters, i);
		if (!strcmp(facts_get_text(counter, "place") ?: "", place))
			return strcmp(facts_get_text(counter, "binding") ?: "", own);
	}
	return false;
}

static bool is_taken(const struct sbx_counter_spec *spec, const char *own,
		     const struct counter_access *access)
{
	struct json_object *hardware = facts_list();
	char place[SBX_COUNTER_TEXT];
	bool taken = false;

	if (!failed(counter_probe(spec, access, hardware)) && json_object_array_length(hardware))
		taken = lists_another(json_object_object_get(json_object_array_get_idx(hardware, 0),
							     "counters"),
				      counter_place(spec, place), own);
	json_object_put(hardware);
	return taken;
}

const char *vacancy_near(const char *wanted, const uint8_t own[SBX_ID_SIZE],
			 const struct counter_access *access, char text[SBX_COUNTER_TEXT])
{
	struct sbx_counter_spec spec;
	char id[HEX_SIZE(SBX_ID_SIZE)];
	unsigned int steps = 0;

	print_hex(id, own, SBX_ID_SIZE);
	if (failed(counter_parse(&spec, wanted)) || !spec.has_location || !is_taken(&spec, id, access))
		return wanted;
	if (spec.kind != SBX_COUNTER_DEV)
		return sbx_counter_kind_name(spec.kind);
	do {
		spec.location += SBX_DEV_SECTORS;
	} while (++steps < MAX_STEPS && is_taken(&spec, id, access));
	return counter_text(&spec, text);
}
