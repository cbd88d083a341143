/* SPDX-License-Identifier: GPL-2.0 */
/* A volume's plaintext, with no module. The drive and the counter are only read. */
#ifndef TOOLS_RESCUE_EXPORT_H
#define TOOLS_RESCUE_EXPORT_H

#include "core/base/notice.h"
#include "core/mapping/table.h"

struct export_request {
	const char *drive;
	const char *output;		/* a new file, or "-" */
	struct table_settings settings;	/* for its counter */
	bool accept_rollback;		/* take the newest whole commit, and ask no counter */
	struct key_source key;
	progress_fn *progress;
	/* Hears, in order, of each range of sectors that cannot be read. */
	void (*lost)(const struct export_request *request, uint64_t sector, uint64_t sectors);
};

struct error *export_volume(const struct export_request *request);

#endif
