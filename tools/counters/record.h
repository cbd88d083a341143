/* SPDX-License-Identifier: GPL-2.0 */
/* The authenticated record that RPMB and a trusted device both keep. */
#ifndef TOOLS_COUNTERS_RECORD_H
#define TOOLS_COUNTERS_RECORD_H

#include "core/counter/counter.h"

void record_encode(const struct counter *counter, uint64_t value,
		   struct sbx_counter_record *record);
/* @place has @size bytes, and starts with the record if there is one. */
enum sbx_holding record_examine(const struct counter *counter, const void *place, size_t size);
/* Adds what the record claims to a list of counters, for `counter probe`. */
void record_describe(const struct sbx_counter_record *record, const struct sbx_counter_spec *spec,
		     struct json_object *list);

/* These fail with why the place will not do. */
struct error *holding_need_ours(const struct sbx_counter_spec *spec, enum sbx_holding holding);
struct error *holding_need_free(const struct sbx_counter_spec *spec, enum sbx_holding holding);
/* An empty place will do, and needs no zeroing. Nor, for OWNER_ID, does that of another. */
bool holding_is_to_zero(enum sbx_holding holding, enum counter_owner owner);
struct error *holding_need_releasable(const struct sbx_counter_spec *spec, enum sbx_holding holding,
				      enum counter_owner owner);

#endif
