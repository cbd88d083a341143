// SPDX-License-Identifier: GPL-2.0
/* The record that RPMB and a trusted device both keep. */

#include "counter.h"

static struct sbx_disk_binding counter_binding(const struct sbx_counter_spec *spec,
					       const __u8 id[SBX_ID_SIZE])
{
	struct sbx_disk_binding binding = {
		.kind = cpu_to_le32(spec->kind),
		.location = cpu_to_le64(spec->location),
	};

	memcpy(binding.id, id, SBX_ID_SIZE);
	return binding;
}

void sbx_counter_record_init(struct sbx_counter_record *record, const struct sbx_counter_spec *spec,
			     const __u8 id[SBX_ID_SIZE], __u64 value)
{
	memset(record, 0, sizeof(*record));
	memcpy(record->magic, SBX_COUNTER_MAGIC, SBX_MAGIC_SIZE);
	record->value = cpu_to_le64(value);
	record->binding = counter_binding(spec, id);
}

bool sbx_counter_record_is_at(const void *place)
{
	return !memcmp(place, SBX_COUNTER_MAGIC, SBX_MAGIC_SIZE);
}

bool sbx_counter_record_names(const struct sbx_counter_record *record,
			      const struct sbx_counter_spec *spec, const __u8 id[SBX_ID_SIZE])
{
	struct sbx_disk_binding binding = counter_binding(spec, id);

	return !memcmp(&record->binding, &binding, sizeof(binding));
}

/* Blank flash reads as all zeros or all ones, as its maker chose. */
static bool is_blank_flash(const __u8 *place, size_t size)
{
	return (!place[0] || place[0] == 0xff) && !memcmp(place, place + 1, size - 1);
}

enum sbx_holding sbx_counter_examine(const void *place, size_t size,
				     const struct sbx_counter_spec *spec,
				     const __u8 id[SBX_ID_SIZE], bool mac_is_right)
{
	const struct sbx_counter_record *record = place;

	if (!sbx_counter_record_is_at(place))
		return is_blank_flash(place, size) ? SBX_HOLDS_NOTHING : SBX_HOLDS_DATA;
	if (sbx_is_another_id(record->binding.id, id))
		return SBX_HOLDS_ANOTHER;
	if (!mac_is_right || !sbx_counter_record_names(record, spec, id))
		return SBX_HOLDS_DAMAGED;
	return SBX_HOLDS_OURS;
}
