/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Growing an open volume: the module's `grow`, then a longer table. The first step
 * is durable and idempotent, so doing this again finishes a broken-off run.
 */
#ifndef TOOLS_CORE_RESIZE_H
#define TOOLS_CORE_RESIZE_H

#include "core/base/notice.h"

struct resize_request {
	const char *name;
	bool has_size;	/* or else it takes all of the drive */
	uint64_t size;	/* in bytes */
	confirm_fn *confirm;
};

struct error *resize_volume(const struct resize_request *request);

#endif
