/* SPDX-License-Identifier: GPL-2.0 */
/* Erasing key slots so that no older image of them opens either: the counter goes too. */
#ifndef TOOLS_CORE_TRUST_ERASURE_H
#define TOOLS_CORE_TRUST_ERASURE_H

#include "core/counter/counter.h"
#include "core/unlock.h"

struct erasure_request {
	const char *drive;
	const char *counter;		/* the volume's, on the user's word; or NULL */
	struct counter_access access;
	/* Only for the volume's copy of the RPMB key, or as proof. With no `ask`, nobody is asked. */
	struct key_source key;
	struct error *(*erase_slots)(const char *drive);
};

/* Nothing about the counter keeps the slots from being erased, or makes this fail. */
struct error *erasure_run(const struct erasure_request *request);
/* After the slots were restored: takes back a retirement that has released no counter yet. */
void erasure_undo(const char *drive);

#endif
