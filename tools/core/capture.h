/* SPDX-License-Identifier: GPL-2.0 */
/* A key that another program prints. It is kept in a file in memory, which can be wiped. */
#ifndef TOOLS_CORE_CAPTURE_H
#define TOOLS_CORE_CAPTURE_H

#include "core/system/scratch.h"

struct capture {
	struct scratch file;
};

/* Runs @words, which end with NULL. Call capture_wipe() afterwards, unless this fails. */
struct error *capture_run(struct capture *capture, const char *const *words);
size_t capture_size(const struct capture *capture);
void capture_wipe(struct capture *capture);

#endif
