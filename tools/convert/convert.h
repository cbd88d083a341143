/* SPDX-License-Identifier: GPL-2.0 */
/* Turning a plain, LUKS or format 1 drive into a volume of format 2, in place. */
#ifndef TOOLS_CONVERT_CONVERT_H
#define TOOLS_CONVERT_CONVERT_H

#include "core/format.h"

struct convert_request {
	/* For format 1, its counter and master key are the old volume's. */
	struct format_request format;
	bool has_sector_size;		/* or else it stays */
	const char *new_master_file;
	struct key_source key;		/* of the old volume, and so of the new one */
	bool accept_loss;		/* what cannot be read is given up */
	progress_fn *progress;
};

/* Starts a conversion, or goes on with one. @result stays zeroed if there is nothing to do. */
struct error *convert_volume(const struct convert_request *request, struct format_result *result);

#endif
