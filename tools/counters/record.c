// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>
#include <string.h>

#include "core/base/error.h"
#include "core/base/facts.h"
#include "core/volume/derive.h"
#include "counters/record.h"

void record_encode(const struct counter *counter, uint64_t value, struct sbx_counter_record *record)
{
	sbx_counter_record_init(record, &counter->spec, counter->id, value);
	hmac_bytes(counter->key, record, SBX_COUNTER_SIGNED_SIZE, record->mac);
}

enum sbx_holding record_examine(const struct counter *counter, const void *place, size_t size)
{
	const struct sbx_counter_record *record = place;
	uint8_t mac[SBX_HASH_SIZE];
	bool mac_is_right;

	hmac_bytes(counter->key, record, SBX_COUNTER_SIGNED_SIZE, mac);
	mac_is_right = !CRYPTO_memcmp(mac, record->mac, sizeof(mac));
	explicit_bzero(mac, sizeof(mac));
	return sbx_counter_examine(place, size, &counter->spec, counter->id, mac_is_right);
}

void record_describe(const struct sbx_counter_record *record, const struct sbx_counter_spec *spec,
		     struct json_object *list)
{
	struct json_object *facts = counter_describe(spec, list);

	facts_hex(facts, "binding", record->binding.id, SBX_ID_SIZE);
	facts_number(facts, "value", le64toh(record->value));
}

struct error *holding_need_ours(const struct sbx_counter_spec *spec, enum sbx_holding holding)
{
	static const char *const found[] = {
		[SBX_HOLDS_NOTHING] = "is empty: erased, released or new",
		[SBX_HOLDS_DATA] = "holds something that is no counter",
		[SBX_HOLDS_ANOTHER] = "holds the counter of another volume or binding",
		[SBX_HOLDS_DAMAGED] = "holds a counter that reads as garbled, damaged or forged",
	};
	char place[SBX_COUNTER_TEXT];

	if (holding == SBX_HOLDS_OURS)
		return NULL;
	return fail(STATUS_COUNTER, "%s %s.", counter_place(spec, place), found[holding]);
}

static struct error *refuse_data(const struct sbx_counter_spec *spec)
{
	char place[SBX_COUNTER_TEXT];

	return fail(STATUS_BUSY, "%s holds data that is no counter, and is left as it is.",
		    counter_place(spec, place));
}

struct error *holding_need_free(const struct sbx_counter_spec *spec, enum sbx_holding holding)
{
	if (holding == SBX_HOLDS_NOTHING)
		return NULL;
	return holding == SBX_HOLDS_DATA ? refuse_data(spec) : counter_refuse_taken(spec);
}

/* Without its counter key, a record with the right id reads as damaged. */
bool holding_is_to_zero(enum sbx_holding holding, enum counter_owner owner)
{
	return holding >= (owner == OWNER_ID ? SBX_HOLDS_DAMAGED : SBX_HOLDS_DATA);
}

struct error *holding_need_releasable(const struct sbx_counter_spec *spec, enum sbx_holding holding,
				      enum counter_owner owner)
{
	if (!holding_is_to_zero(holding, owner))
		return NULL;
	if (owner == OWNER_THIS)
		return holding_need_ours(spec, holding);
	if (holding == SBX_HOLDS_DATA)
		return refuse_data(spec);
	return NULL;
}
