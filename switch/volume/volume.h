/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One loaded table of a volume: all that the target's hooks call.
 *
 * Every call may sleep, unless it says otherwise. The device-mapper core serializes
 * those of the life cycle. They and messages take the control lock themselves;
 * ../table.h gives the order of all locks.
 */
#ifndef SBX_VOLUME_H
#define SBX_VOLUME_H

#include "../../dm-strongbox.h"

struct sbx_volume;

int sbx_switch_module_init(void);
void sbx_switch_module_exit(void);

/* Takes the table's arguments, at least four. Writes nothing; sets @ti->error on failure. */
struct sbx_volume *sbx_volume_create(struct dm_target *ti, unsigned int argc, char **argv);
void sbx_volume_destroy(struct sbx_volume *volume);
/*
 * The first one recovers the volume. Logs the cause of a refusal. It starts no
 * work: if another target refuses to resume, no suspend follows.
 */
int sbx_volume_preresume(struct sbx_volume *volume);
void sbx_volume_resume(struct sbx_volume *volume);
/* Tells a long message that a suspend is coming, or no longer is. Never sleeps. */
void sbx_volume_expect_suspend(struct sbx_volume *volume, bool coming);
/* With no bio in flight: seals, and ends all I/O of our own. */
void sbx_volume_suspend(struct sbx_volume *volume);

/* What the core must know of a table. */
struct sbx_volume_shape {
	struct dm_dev *dev;
	sector_t offset;
	unsigned int sector_size;
	unsigned int flake_size;
	unsigned int nugget_sectors;
	size_t per_bio_size;
	bool allows_discards;
};

/* Never sleeps. */
struct sbx_volume_shape sbx_volume_shape(const struct sbx_volume *volume);

/* Takes over a bio that, unless it is a discard, lies within one nugget. */
void sbx_volume_submit(struct sbx_volume *volume, struct bio *bio);
/* Once for each of those. May be called in an interrupt. */
void sbx_volume_bio_ended(struct sbx_volume *volume);

/* None waits for I/O or for control, nor prints a key. */
void sbx_volume_status(struct sbx_volume *volume, char *result, unsigned int maxlen);
void sbx_volume_table(struct sbx_volume *volume, char *result, unsigned int maxlen);
void sbx_volume_measure(struct sbx_volume *volume, char *result, unsigned int maxlen);

/* Gives 1 if @result has a reply, and otherwise wipes the words. Logs why it refuses. */
int sbx_volume_message(struct sbx_volume *volume, unsigned int argc, char **argv, char *result,
		       unsigned int maxlen);

#endif
