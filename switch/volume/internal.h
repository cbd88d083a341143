/* SPDX-License-Identifier: GPL-2.0 */
/* What the files of volume/ share. Calls may sleep, unless they say otherwise. */
#ifndef SBX_VOLUME_INTERNAL_H
#define SBX_VOLUME_INTERNAL_H

#include "../models/models.h"
#include "volume.h"

/* The keys that a table is given, as against the struct sbx_keys that it derives. */
struct sbx_given_keys {
	bool present;
	u8 master[SBX_KEY_SIZE];
	u8 chip[SBX_KEY_SIZE];	/* RPMB only */
	char *text;		/* the table's <key> if it names the keyring, else NULL */
};

/* One way to tell of tampering. */
struct sbx_siren {
	struct delayed_work work;
	u64 told;			/* failures */
	unsigned long pause;		/* before it tells of more */
	unsigned long longest_pause;
};

struct sbx_alarm {
	spinlock_t lock;		/* all of it */
	u64 failures;			/* of authentication */
	sector_t sector;		/* of the latest */
	bool ending;
	struct sbx_siren audit;
	struct sbx_siren uevent;
};

/* The status's counts that each table keeps for itself. */
struct sbx_counts {
	u64 integrity_errors;
	sector_t last_bad_sector;
	u64 auth_failures;
	u64 healed;
	u64 bad_copies;
	u64 job_errors;
	u64 job_skips;
	u64 user_sectors;
	u64 drive_sectors;
};

/* What was written to a volume since it had the mark. */
struct sbx_writes {
	pid_t task;
	unsigned int sectors;
};

struct sbx_gate {
	atomic_t inside;		/* bios that have passed, and not ended */
	wait_queue_head_t changed;

	spinlock_t lock;		/* the rest; outside the metadata's */
	bool closed;
	struct bio_list held;
	bool watching;			/* it has the mark, or had it until @seen */
	struct sbx_writes seen;
};

/* The system's transition owns it, and lends the last four to @park_work until @parked. */
struct sbx_park {
	struct work_struct park_work;
	struct work_struct wake_work;
	struct completion parked;
	bool closed;			/* @wake_work is owed */
	bool restoring;			/* this is the boot kernel, ... */
	unsigned int checked;		/* ... whose check has seen this many sectors written */
	struct sbx_disk_mark mark;
	int error;
};

struct sbx_volume {
	struct sbx_table table;

	/* Constant. */
	struct dm_target *ti;
	struct dm_dev *dev;
	struct sbx_counter *counter;
	struct sbx_parts parts;
	struct sbx_meta_hooks meta_hooks;
	struct work_struct event_work;
	struct sbx_alarm alarm;
	struct sbx_gate gate;
	struct sbx_park park;
	struct sbx_counts inherited;	/* from earlier tables; changed only with the metadata */

	/* Under the registry's lock. */
	struct list_head registered;
	unsigned int sealers;		/* it stays registered while there are any */
	struct sbx_shared *shared;
	struct sbx_given_keys given;	/* changed under control too */
	spinlock_t lock;		/* given.present and given.text, for the status */

	struct sbx_control control;	/* all down to the next gap */
	bool resumed;			/* so it is active, unless hibernation has stopped it */
	bool unconfirmed;		/* the drive is unchecked since a reload or hibernation */
	bool same_drive;		/* as that table */
	struct sbx_refusal refusal;	/* of the last resume */
	struct sbx_keys *keys;

	/* Its keys were found present, and I/O is about to need them. READ_ONCE(), WRITE_ONCE(). */
	bool resuming;
};

/* For callers that may run before or during the first resume. Never sleeps. */
static inline struct sbx_meta *sbx_volume_meta(struct sbx_volume *volume)
{
	/* Pairs with the release in that resume. */
	return smp_load_acquire(&volume->table.meta);
}

/* volume.c. The first is under control, and leaves the jobs be. The second takes control. */
void sbx_volume_start(struct sbx_volume *volume);
void sbx_volume_stop(struct sbx_volume *volume, bool for_good);

/* options.c */
/*
 * Takes the arguments from <offset> on. On failure, sets @error to a static
 * string. Either way @options, which starts zeroed, must be freed.
 */
int sbx_options_parse(struct sbx_options *options, unsigned int argc, char **argv, bool read_only,
		      char **error);
void sbx_options_free(struct sbx_options *options);
/* Plain decimal digits: no sign, base prefix or trailing text. */
bool sbx_parse_number(const char *text, u64 *value);

/* keys.c. Wipes @text if it is a key. Sets @error on failure. */
int sbx_given_keys_load(struct sbx_volume *volume, char *text, struct sbx_given_keys *given,
			char **error);
void sbx_given_keys_free(struct sbx_given_keys *given);
/* These two are under control, while the table is suspended. The second logs why it refuses. */
void sbx_key_wipe(struct sbx_volume *volume);
int sbx_key_set(struct sbx_volume *volume, char *text);

/* rekey.c. Under control, while the table is active. */
/* Logs why it refuses, and wipes @text if it is a key. */
int sbx_rekey(struct sbx_volume *volume, char *text);
/* Makes the current key durable, and has a rekey that waits look again. */
int sbx_rekey_go_on(struct sbx_volume *volume);
/* No flake may have that key. */
void sbx_forget_other_key(struct sbx_volume *volume);

/* registry.c. Only sbx_handover_of() never sleeps. */
int sbx_registry_init(void);
void sbx_registry_exit(void);
/* A target is listed from before it can have a key until it has none. */
int sbx_list_target(struct dm_target *ti);
void sbx_unlist_target(struct dm_target *ti);
unsigned int sbx_targets_in_other_tables(struct dm_table *table);
/* A volume is registered once it has been loaded. */
int sbx_register(struct sbx_volume *volume);
void sbx_unregister(struct sbx_volume *volume);
struct sbx_handover *sbx_handover_of(struct sbx_volume *volume);
/*
 * Calls @visit on the other table of this device that has the volume's metadata,
 * and gives its result, or 0 if there is none. Nothing else takes the metadata
 * meanwhile, so @visit must do no I/O. With @idle, nothing seals it either.
 */
int sbx_visit_predecessor(struct sbx_volume *volume, bool idle,
			  int (*visit)(struct sbx_volume *volume, struct sbx_volume *last));
/* Whether a table is loaded that will take the metadata over, and go on writing. */
bool sbx_has_heir(struct sbx_volume *volume);
bool sbx_same_place(const struct sbx_volume *a, const struct sbx_volume *b);
/* Calls @visit, with no lock, on each table that has metadata, until one gives an error. */
int sbx_visit_volumes(int (*visit)(struct sbx_volume *volume));
/* Each copies a key that another table of this device loaded under the same name. */
bool sbx_inherit_master(struct sbx_volume *volume, const char *text, u8 key[SBX_KEY_SIZE]);
bool sbx_inherit_chip_key(struct sbx_volume *volume, u8 key[SBX_KEY_SIZE]);
/* Under control. */
void sbx_swap_given_keys(struct sbx_volume *volume, struct sbx_given_keys *given);

/* open.c. All log why they refuse. */
/* For a table that is being loaded: refuses now what would leave the device suspended later. */
int sbx_check_reload(struct sbx_volume *volume);
/* Under control: takes the metadata over from the last table, or else recovers it. */
int sbx_volume_open(struct sbx_volume *volume);
/*
 * Under control, while it is parked and all processes are frozen: gives up what memory says of a
 * writable volume, and recovers it if it has the mark with @token. If not, it has no metadata.
 */
int sbx_volume_take_up(struct sbx_volume *volume, const u8 token[SBX_ID_SIZE],
		       unsigned long deadline);

/* gate.c. Only draining and opening sleep. */
void sbx_gate_init(struct sbx_gate *gate);
void sbx_gate_close(struct sbx_gate *gate);
void sbx_gate_drain(struct sbx_gate *gate);
void sbx_gate_open(struct sbx_volume *volume);
/* Under control, with no bio inside. Must follow whatever may give the volume a mark. */
void sbx_gate_watch(struct sbx_volume *volume);
/* Takes any mark off, ahead of @bio or, given NULL, of some other change. */
int sbx_gate_note_change(struct sbx_volume *volume, struct bio *bio);
/* False if it had no mark, or has been changed by more than one task or one page. */
bool sbx_gate_seen(struct sbx_gate *gate, struct sbx_writes *seen);

/* park.c. The three in the middle come in that order, and the end follows any close. */
void sbx_park_init(struct sbx_park *park);
int sbx_park_close(struct sbx_volume *volume);
void sbx_park_begin(struct sbx_volume *volume, const struct sbx_disk_mark *mark, bool restoring);
int sbx_park_wait(struct sbx_volume *volume, unsigned long timeout);
void sbx_park_end(struct sbx_volume *volume);
/* Waits for what those have started. Not under control. */
void sbx_park_flush(struct sbx_volume *volume);
void sbx_tell_of_refusal_to_wake(struct sbx_volume *volume, int error);

/* hibernate.c. The last three are for the kernel's notifiers. An end follows a good beginning. */
int sbx_hibernation_init(void);
void sbx_hibernation_exit(void);
int sbx_hibernation_begin(bool restoring);
/* Whether this is the end of a hibernation, and every volume is sealed with its mark. */
bool sbx_hibernation_power_off(void);
void sbx_hibernation_end(void);

/* alarm.c */
void sbx_alarm_init(struct sbx_volume *volume);
/* Once nothing can raise it: tells of what it has held back. */
void sbx_alarm_exit(struct sbx_volume *volume);
/* These two never sleep. */
void sbx_alarm_raise(struct sbx_volume *volume, sector_t sector, unsigned int failures);
u64 sbx_alarm_failures(struct sbx_volume *volume);
/* Audits a refusal to resume, if @error is a verdict on the drive's content. */
void sbx_alarm_note_refusal(struct sbx_volume *volume, int error);

/* status.c */
/* Those of this table and of all before it. Never sleeps. */
struct sbx_counts sbx_volume_counts(struct sbx_volume *volume);
extern const char *const sbx_forward_names[SBX_FORWARD_REREAD + 1];

#endif
