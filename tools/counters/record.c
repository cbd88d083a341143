// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>
#include <string.h>

#include "cli/output.h"
#include "core/base/error.h"
#include "core/volume/derive.h"
#include "counters/record.h"

void record_encode(const struct counter *counter, uint64_t value, struct sbx_counter_record *record)
{
	memset(record, 0, sizeof(*record));
	memcpy(record->magic, SBX_COUNTER_MAGIC, SBX_MAGIC_SIZE);
	record->value = htole64(value);
	record->binding.kind = htole32(counter->spec.kind);
	record->binding.location = htole64(counter->spec.location);
	memcpy(record->binding.id, counter->id, SBX_ID_SIZE);
	hmac_bytes(counter->secret, record, offsetof(struct sbx_counter_record, mac), record->mac);
}

bool record_is_at(const void *place)
{
	return !memcmp(place, SBX_COUNTER_MAGIC, SBX_MAGIC_SIZE);
}

/* Erased flash reads as all zeros or all ones, as its maker chose. */
static bool is_blank(const uint8_t *place, size_t size)
{
	return (!place[0] || place[0] == 0xff) && !memcmp(place, place + 1, size - 1);
}

enum holding record_examine(const struct counter *counter, const void *place, size_t size)
{
	struct sbx_counter_record found, right;
	enum holding holding = HOLDS_OURS;

	if (!record_is_at(place))
		return is_blank(place, size) ? HOLDS_NOTHING : HOLDS_DATA;
	memcpy(&found, place, sizeof(found));
	record_encode(counter, le64toh(found.value), &right);
	if (sbx_is_another_id(found.binding.id, counter->id))
		holding = HOLDS_ANOTHER;
	else if (CRYPTO_memcmp(&found, &right, sizeof(right)))
		holding = HOLDS_DAMAGED;
	explicit_bzero(&right, sizeof(right));
	return holding;
}

void record_describe(const struct sbx_counter_record *record, const struct counter_spec *spec,
		     struct json_object *list)
{
	struct json_object *facts = counter_describe(spec, list);

	output_hex(facts, "binding", record->binding.id, SBX_ID_SIZE);
	output_number(facts, "value", le64toh(record->value));
}

int holding_need_ours(const struct counter_spec *spec, enum holding holding)
{
	static const char *const found[] = {
		[HOLDS_NOTHING] = "is empty: erased, released or new",
		[HOLDS_DATA] = "holds something that is no counter",
		[HOLDS_ANOTHER] = "holds the counter of another volume or binding",
		[HOLDS_DAMAGED] = "holds a counter that reads as garbled, damaged or forged",
	};
	char place[SBX_COUNTER_TEXT];

	if (holding == HOLDS_OURS)
		return 0;
	return fail(STATUS_COUNTER, "%s %s.", counter_place(spec, place), found[holding]);
}

static int refuse_data(const struct counter_spec *spec)
{
	char place[SBX_COUNTER_TEXT];

	return fail(STATUS_BUSY, "%s holds data that is no counter, and is left as it is.",
		    counter_place(spec, place));
}

int holding_need_free(const struct counter_spec *spec, enum holding holding)
{
	if (holding == HOLDS_NOTHING)
		return 0;
	return holding == HOLDS_DATA ? refuse_data(spec) : counter_refuse_taken(spec);
}

int holding_need_releasable(const struct counter_spec *spec, enum holding holding,
			    enum counter_owner owner)
{
	if (holding == HOLDS_NOTHING)
		return 0;
	if (owner == OWNER_THIS)
		return holding_need_ours(spec, holding);
	return holding == HOLDS_DATA ? refuse_data(spec) : 0;
}
