/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Overriding a counter. The module does the work, in a short-lived mapping whose
 * override names one commit and one counter value, and so cannot be replayed.
 */
#ifndef TOOLS_CORE_RECOVER_H
#define TOOLS_CORE_RECOVER_H

#include <limits.h>

#include "core/base/notice.h"
#include "core/mapping/table.h"

struct recover_request {
	const char *drive;
	const char *rebind;	/* the new counter's spec, or NULL to accept a rollback */
	bool make_live;		/* with no rollback: only a copy that is current will do */
	struct table_settings settings;
	struct key_source key;
	confirm_fn *confirm;
};

/* It holds what was done even after an error. */
struct recover_result {
	char drive[PATH_MAX];
	bool was_current;		/* so there was no rollback to accept */
	char counter[SBX_COUNTER_TEXT];	/* the new one in full, or empty */
};

struct error *recover_volume(const struct recover_request *request, struct recover_result *result);

#endif
