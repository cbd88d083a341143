/* SPDX-License-Identifier: GPL-2.0 */
/* Making a new volume that holds a plain image. It needs neither the module nor root. */
#ifndef TOOLS_CONVERT_IMPORT_H
#define TOOLS_CONVERT_IMPORT_H

#include "core/format.h"

/* @image is a file, whose holes stay unwritten, or a block device. */
struct error *import_volume(const char *image, const struct format_request *request,
			    struct format_result *result, progress_fn *progress);

#endif
