/* SPDX-License-Identifier: GPL-2.0 */
/* The old volume: plain, LUKS or of format 1. Nothing here writes to the drive. */
#ifndef TOOLS_CONVERT_SOURCE_H
#define TOOLS_CONVERT_SOURCE_H

#include "convert/schedule.h"
#include "convert/sectors.h"
#include "core/system/content.h"

/* Start with a zeroed one, which source_close() takes too. */
struct source {
	enum source_kind kind;
	struct secrets *secrets;
	uint64_t size;			/* known once it is open, unless it is resumed */
	unsigned int sector_size;
	struct content outside;		/* what the drive shows */
	struct luks luks;
	struct sectors *sectors;
	struct volume old;		/* of format 1 */
	struct walk *walk;

	/* The drive as it was before the conversion. */
	struct drive view;
	struct volume viewed;
	const struct drive *drive;
	const struct schedule *schedule;	/* NULL while nothing has moved */
	bool is_marked;				/* the saved blocks stand in for the drive's */
	struct survey *survey;
	uint8_t lost[SBX_KEY_SIZE];		/* starts a sector that was lost as it was moved */
};

/* Tells what @drive holds, with no key. A volume of format 2 passes for SOURCE_FORMAT_1. */
struct error *source_find(struct source *source, const struct drive *drive);
/* With the kind and the secrets. @volume is the new one, and must outlive it. */
struct error *source_open(struct source *source, const struct volume *volume);
void source_close(struct source *source);

/* Of the decrypted volume. */
struct error *source_measure(struct source *source, struct content *content);
/* Fills in the needs. @is_whole says whether all of the old metadata was read. */
struct error *source_survey(struct source *source, struct work *work, size_t nugget, bool *is_whole);
/* Whole sectors of its own. @kinds gets one for each 512 bytes, and all but data is zeros. */
struct error *source_read(struct source *source, uint64_t offset, size_t length, uint8_t *data,
			  enum extent_kind *kinds);

#endif
