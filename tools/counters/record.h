/* SPDX-License-Identifier: GPL-2.0 */
/* The authenticated record that RPMB and a trusted device both keep. */
#ifndef TOOLS_COUNTERS_RECORD_H
#define TOOLS_COUNTERS_RECORD_H

#include "core/counter/counter.h"
#include "metadata/disk/counter.h"

/* What a place holds. The later tells more, should two copies differ. */
enum holding {
	HOLDS_NOTHING,
	HOLDS_DATA,		/* that is no counter */
	HOLDS_ANOTHER,
	HOLDS_DAMAGED,		/* this binding's, or nearly, but not authentic */
	HOLDS_OURS,
};

void record_encode(const struct counter *counter, uint64_t value,
		   struct sbx_counter_record *record);
/* @place has @size bytes, and starts with the record if there is one. */
enum holding record_examine(const struct counter *counter, const void *place, size_t size);
/* Whether @place starts as a record does. That proves nothing. */
bool record_is_at(const void *place);
/* Adds what the record claims to a list of counters, for `counter probe`. */
void record_describe(const struct sbx_counter_record *record, const struct counter_spec *spec,
		     struct json_object *list);

/* These give 0, or say why the place will not do. */
int holding_need_ours(const struct counter_spec *spec, enum holding holding);
int holding_need_free(const struct counter_spec *spec, enum holding holding);
/* An empty place will do, and needs no wiping. */
int holding_need_releasable(const struct counter_spec *spec, enum holding holding,
			    enum counter_owner owner);

#endif
