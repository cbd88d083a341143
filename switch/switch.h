/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the target's hooks call. Every call may sleep; the device-mapper core
 * serializes those of the life cycle.
 */
#ifndef SBX_SWITCH_H
#define SBX_SWITCH_H

#include "../dm-strongbox.h"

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

unsigned int sbx_volume_flake_size(const struct sbx_volume *volume);
unsigned int sbx_volume_nugget_sectors(const struct sbx_volume *volume);
bool sbx_volume_allows_discards(const struct sbx_volume *volume);
struct dm_dev *sbx_volume_device(const struct sbx_volume *volume, sector_t *offset);

size_t sbx_per_bio_size(void);
/* Takes over a bio that, unless it is a discard, lies within one nugget. */
void sbx_volume_submit(struct sbx_volume *volume, struct bio *bio, sector_t sector);

/* Neither waits for I/O, nor prints a key. */
void sbx_volume_status(struct sbx_volume *volume, char *result, unsigned int maxlen);
void sbx_volume_table(struct sbx_volume *volume, char *result, unsigned int maxlen);

/* Messages run one at a time, each between these two. End even if the begin refuses. */
enum sbx_need {
	SBX_NEED_NOTHING,
	SBX_NEED_SUSPENDED,
	SBX_NEED_ACTIVE,
	SBX_NEED_WRITABLE,
};

int sbx_message_begin(struct sbx_volume *volume, enum sbx_need need);
void sbx_message_end(struct sbx_volume *volume);

/* Each logs why it refuses. */
int sbx_seal_now(struct sbx_volume *volume);
int sbx_fold_now(struct sbx_volume *volume);
void sbx_key_wipe(struct sbx_volume *volume);
int sbx_key_set(struct sbx_volume *volume, char *text);

int sbx_scrub_start(struct sbx_volume *volume);
void sbx_scrub_stop(struct sbx_volume *volume);
void sbx_refusal_describe(struct sbx_volume *volume, char *result, unsigned int maxlen);
void sbx_scrub_list(struct sbx_volume *volume, char *result, unsigned int maxlen);

int sbx_switch_crypt(struct sbx_volume *volume, unsigned int crypt);
int sbx_switch_forward(struct sbx_volume *volume, enum sbx_forward mode);
int sbx_converge(struct sbx_volume *volume, bool start);
extern const char *const sbx_forward_names[SBX_FORWARD_REREAD + 1];

/* Crypt 0 removes the pins, or the hint. */
int sbx_pin(struct sbx_volume *volume, u64 sector, u64 sectors, unsigned int crypt);
void sbx_pins_list(struct sbx_volume *volume, char *result, unsigned int maxlen);
int sbx_hint(struct sbx_volume *volume, unsigned int hint, unsigned int crypt);

int sbx_mirror_add(struct sbx_volume *volume, unsigned int crypt);
int sbx_mirror_use(struct sbx_volume *volume, unsigned int side);
int sbx_mirror_drop(struct sbx_volume *volume, unsigned int side);

/* To that size in all or, given NULL, as far as the drive allows. */
int sbx_grow(struct sbx_volume *volume, const u64 *sectors);

#endif
