// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>

#include "core/counter/binding.h"
#include "rescue/current.h"

static struct error *judge_version(const struct table *table, uint64_t value)
{
	uint64_t version = le64toh(table->commit.version);

	switch (sbx_judge_version(&table->commit, value)) {
	case SBX_VERSION_CURRENT:
		return NULL;
	case SBX_VERSION_ROLLED_BACK:
		return fail(STATUS_ROLLBACK, "%s has been rolled back: it is at version %" PRIu64
			    ", but its counter is at %" PRIu64 ".", table->volume->drive.path,
			    version, value);
	default:
		return fail(STATUS_COUNTER, "The counter was reset: it is at %" PRIu64
			    ", behind the volume's version %" PRIu64 ".", value, version);
	}
}

struct error *current_commit(struct table *table, struct counter **counter, uint64_t *value)
{
	struct error *err = binding_alloc(&table->counter, &table->settings->access, counter) ?:
			    binding_of(table->volume, *counter, &table->commit);

	if (err || table->counter.kind == SBX_COUNTER_NONE)
		return err;
	return binding_read(table->volume, *counter, &table->commit, value) ?:
	       judge_version(table, *value);
}
