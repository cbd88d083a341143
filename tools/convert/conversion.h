/* SPDX-License-Identifier: GPL-2.0 */
/* Inside a conversion. All of it may block. */
#ifndef TOOLS_CONVERT_CONVERSION_H
#define TOOLS_CONVERT_CONVERSION_H

#include "convert/convert.h"
#include "convert/source.h"

struct conversion {
	const struct convert_request *request;
	struct passphrase *passphrase;	/* of the new volume; it has no bytes until it is known */
	struct format_request shaped;
	struct format format;
	struct cells cells;
	struct source source;
	struct marker marker;
	struct work *work;
	struct schedule schedule;
	uint64_t lost;			/* bytes that this run has given up */
};

static inline const struct drive *drive_of(const struct conversion *conversion)
{
	return &conversion->format.volume.drive;
}

static inline enum phase phase_of(const struct conversion *conversion)
{
	return le64toh(conversion->marker.phase);
}

/* prepare.c. Decides everything, with a source that has been found. Writes nothing. */
struct error *conversion_prepare(struct conversion *conversion, const char *path);

/* start.c. Hides the old volume, and makes the counter. The first step comes next. */
struct error *conversion_start(struct conversion *conversion);
/* Adds to @sum what the drive has where the cells of @batch are to go. */
struct error *conversion_digest_room(const struct conversion *conversion, uint32_t batch,
				     uint8_t sum[SBX_HASH_SIZE]);
/* For an earlier run's PHASE_STARTING: fails if the drive shows that it got further. */
struct error *conversion_check_undo(const struct conversion *conversion);
/* In PHASE_STARTING: makes the drive the old volume again. */
struct error *conversion_undo(struct conversion *conversion);

/* work.c */
/* Makes @conversion->work large enough for @dossier, which it then has. */
struct error *work_alloc(struct conversion *conversion, const struct dossier *dossier);
/* Enters the key slots and the secrets, and then the hashes. */
struct error *work_seal(struct conversion *conversion);
/* Copies it to its home. It does not flush the last write. */
struct error *work_write_home(const struct conversion *conversion);
/* Whether a copy of the dossier is there. */
bool work_is_at_home(const struct conversion *conversion);
/* With the drive open and the marker read. Unlocks the new volume, and authenticates the dossier. */
struct error *work_resume(struct conversion *conversion);
/* Each of these checks what it gives against the dossier. */
struct error *work_load_secrets(struct conversion *conversion);
struct error *work_load_needs(struct conversion *conversion);
/* Durably. */
struct error *marker_write(struct conversion *conversion, uint64_t offset);
/* Writes the first again, if only the second is left. */
struct error *marker_mend(struct conversion *conversion);
/* Neither authenticates anything. */
struct error *marker_read(const struct drive *drive, uint64_t offset, struct marker *marker,
			  bool *is_there);
bool marker_has_dossier(const struct drive *drive, const struct marker *marker,
			struct dossier *dossier);
struct error *refuse_stale(const struct conversion *conversion) NEW_ERROR;

/* input.c */
/* Adds @data to @sum, which starts as zeros. */
void input_digest(const struct conversion *conversion, const void *data, size_t size,
		  uint8_t sum[SBX_HASH_SIZE]);
/* For what is about to be overwritten, and may not be needed: a bad sector reads as zeros. */
void input_read_loosely(const struct conversion *conversion, uint64_t offset, uint8_t *data,
			size_t length);
/* Sets @sum from the chunks that are planned to move. */
struct error *input_digest_moves(struct conversion *conversion, uint8_t sum[SBX_HASH_SIZE]);
/* Moves them, and does not flush. @seen is their digest, or NULL if they have not been read. */
struct error *input_move(struct conversion *conversion, const uint8_t *seen);
struct error *refuse_loss(struct error *err);

/* steps.c */
/* From the schedule's step to the last. */
struct error *steps_run(struct conversion *conversion);
/* Finds out how far they have got, and does the rest. */
struct error *steps_resume(struct conversion *conversion);
bool steps_have_converted_any(const struct conversion *conversion);
bool summary_read(const struct conversion *conversion, uint32_t batch, struct summary *summary);

/* finish.c. After the last step: clears the rest of the drive, and makes it the new volume. */
struct error *conversion_finish(struct conversion *conversion);

#endif
