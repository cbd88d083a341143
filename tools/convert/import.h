/* SPDX-License-Identifier: GPL-2.0 */
/* Making a new volume that holds a plain image. It needs neither the module nor root. */
#ifndef TOOLS_CONVERT_IMPORT_H
#define TOOLS_CONVERT_IMPORT_H

#include "core/format.h"

struct import_request {
	const char *image;	/* a file, whose holes stay unwritten, or a block device */
	struct format_request format;
	progress_fn *progress;
};

struct error *import_volume(const struct import_request *request, struct format_result *result);

#endif
