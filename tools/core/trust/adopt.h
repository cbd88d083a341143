/* SPDX-License-Identifier: GPL-2.0 */
/* Making a copy of a shared image one machine's own: a new passphrase, master key and counter. */
#ifndef TOOLS_CORE_TRUST_ADOPT_H
#define TOOLS_CORE_TRUST_ADOPT_H

#include "core/recover.h"

struct adopt_request {
	const char *drive;
	const char *counter;		/* a spec; NULL takes what there is */
	struct counter_access access;
	struct key_source key;		/* the image's */
	const char *master_file;	/* the new key, for a volume that has no key slots */
	struct slot_cost cost;
	ask_fn *choose_passphrase;
	const char *new_key_file;	/* where that gets it, or NULL */
	progress_fn *progress;
};

/* Does whichever steps are left, so it may be cut off and run again. The counter comes last. */
struct error *adopt_volume(const struct adopt_request *request, struct recover_result *result);

#endif
