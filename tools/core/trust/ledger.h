/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the machine remembers: a note for each binding that it has made or opened for
 * writing. Each is a file in /var/lib/strongbox that is replaced whole, and holds no
 * secret. A command changes only the notes of a drive that it has claimed, so there is no lock.
 */
#ifndef TOOLS_CORE_TRUST_LEDGER_H
#define TOOLS_CORE_TRUST_LEDGER_H

#include "core/trust/home.h"
#include "core/volume/commit.h"

enum note_state {
	NOTE_FORMING,	/* its counter may exist, but format has not finished */
	NOTE_LIVE,
	NOTE_RETIRING,	/* it must not open, and its counter is still to be released */
	NOTE_RETIRED,
	NOTE_STATES
};

struct note {
	struct note *next;
	uint8_t id[SBX_ID_SIZE];	/* the binding's */
	uint8_t uuid[SBX_ID_SIZE];
	enum note_state state;
	struct sbx_counter_spec counter;
	struct home counter_home;	/* of a counter on a device, but with no path */
	uint64_t version;		/* the live drive has had this one since it was last opened */
	struct home home;		/* the live drive; zeroed if that now holds another volume */
	uint8_t replaces[SBX_ID_SIZE];	/* the binding before, until a rebind has finished */
	bool doomed;			/* not stored: this command is to retire it */
};

struct ledger {
	struct note *notes;
};

/*
 * With no directory, or no right to read it, there are no notes. A bad one gets a warning.
 * A counter's device that has changed its name gets the present one.
 */
void ledger_load(struct ledger *ledger);
void ledger_free(struct ledger *ledger);
const char *ledger_path(void);

/* The note of that binding, or NULL. */
struct note *ledger_find(const struct ledger *ledger, const struct volume *volume,
			 const uint8_t id[SBX_ID_SIZE]);
/* The same, but makes one in memory if there is none. */
struct note *ledger_get(struct ledger *ledger, const struct volume *volume,
			const uint8_t id[SBX_ID_SIZE]);
/* A live note other than @except, which may be NULL, whose counter has this place. */
struct note *ledger_find_user(const struct ledger *ledger, const struct sbx_counter_spec *place,
			      const struct note *except);

/* Takes the identity of the device that the counter is on now. */
void note_locate_counter(struct note *note);
/* Durably. CAUSE_NO_LEDGER says that this machine, or this user, has nowhere to keep notes. */
struct error *note_save(const struct note *note);
void note_remove(const struct note *note);
/* Whether the volume has a commit of the note's binding. Without its keys that proves nothing. */
bool note_is_shown_by(const struct note *note, const struct volume *volume);

#endif
