/* SPDX-License-Identifier: GPL-2.0 */
/* Giving an open volume a new master key. */
#ifndef TOOLS_CORE_REKEY_H
#define TOOLS_CORE_REKEY_H

#include "core/unlock.h"

struct rekey_request {
	const char *name;
	struct slots_rekey_request slots;
	const char *master_file;	/* the new key, for a volume that has no key slots */
	progress_fn *progress;		/* NULL: do not wait for the background work */
};

/* If one is under way or was cut off, goes on with that instead. */
struct error *rekey_volume(const struct rekey_request *request);

#endif
