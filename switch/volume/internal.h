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
	struct sbx_counts inherited;	/* from earlier tables; constant once it has the metadata */

	/* Under the registry's lock. */
	struct list_head registered;
	unsigned int sealers;		/* it stays registered while there are any */
	struct sbx_shared *shared;
	struct sbx_given_keys given;	/* changed under control too */
	spinlock_t lock;		/* given.present and given.text, for the status */

	struct sbx_control control;	/* all down to the next gap */
	bool unconfirmed;		/* it took the metadata over; the drive is unchecked */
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
/* Refuses while the system hibernates. Otherwise it cannot, until the volume is unregistered. */
int sbx_register_writer(struct sbx_volume *volume);
/* Each copies a key that another table of this device loaded under the same name. */
bool sbx_inherit_master(struct sbx_volume *volume, const char *text, u8 key[SBX_KEY_SIZE]);
bool sbx_inherit_chip_key(struct sbx_volume *volume, u8 key[SBX_KEY_SIZE]);
/* Under control. */
void sbx_swap_given_keys(struct sbx_volume *volume, struct sbx_given_keys *given);

/* open.c. Both log why they refuse. */
/* For a table that is being loaded: refuses now what would leave the device suspended later. */
int sbx_check_reload(struct sbx_volume *volume);
/* Under control: takes the metadata over from the last table, or else recovers it. */
int sbx_volume_open(struct sbx_volume *volume);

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
