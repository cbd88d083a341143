/* SPDX-License-Identifier: GPL-2.0 */
/* Making a new volume. All that can be refused is, before the first write to the drive. */
#ifndef TOOLS_CORE_FORMAT_H
#define TOOLS_CORE_FORMAT_H

#include <limits.h>

#include "core/base/notice.h"
#include "core/counter/counter.h"
#include "core/unlock.h"
#include "core/volume/plan.h"
#include "core/volume/volume.h"

struct format_request {
	const char *drive;
	const char *label, *uuid;	/* NULL for none, and for a random one */
	const char *master_file;	/* NULL for a random key, unless the next is set */
	const char *keyring_name;	/* [%TYPE:]DESCRIPTION */
	struct plan_request shape;
	const char *counter;		/* a spec; NULL keeps the drive's, or takes what there is */
	struct counter_access access;
	struct key_source old_key;	/* of the former volume: a file, or its tokens and `ask` */
	confirm_fn *confirm;

	bool has_keyslots;		/* or else the rest is not used */
	unsigned int slot;		/* or KEYSLOT_ANY */
	struct slot_cost cost;
	ask_fn *choose_passphrase;
};

struct format_result {
	char drive[PATH_MAX];
	char uuid[UUID_TEXT];
	char counter[SBX_COUNTER_TEXT];	/* in full */
	uint64_t size;			/* in bytes */
};

struct error *format_volume(const struct format_request *request, struct format_result *result);

#endif
