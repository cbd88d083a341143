/* SPDX-License-Identifier: GPL-2.0 */
/* Making a new volume. All that can be refused is, before the first write to the drive. */
#ifndef TOOLS_CORE_FORMAT_H
#define TOOLS_CORE_FORMAT_H

#include <limits.h>

#include "core/base/notice.h"
#include "core/counter/counter.h"
#include "core/trust/former.h"
#include "core/unlock.h"
#include "core/volume/plan.h"
#include "core/volume/volume.h"

struct format_request {
	const char *drive;
	const char *label, *uuid;	/* NULL for none, and for a random one */
	const char *master_file;	/* NULL for a random key, unless the next is set */
	const char *keyring_name;	/* [%TYPE:]DESCRIPTION */
	struct plan_request shape;
	const char *counter;		/* a spec; NULL keeps the drive's, or takes what there is */
	struct counter_access access;
	struct key_source old_key;	/* of the former volume: a file, or its tokens and `ask` */
	confirm_fn *confirm;

	bool has_keyslots;		/* or else the rest is not used */
	unsigned int slot;		/* or KEYSLOT_ANY */
	struct slot_cost cost;
	const struct passphrase *passphrase;	/* or NULL, for the next to give it */
	ask_fn *choose_passphrase;
};

struct format_result {
	char drive[PATH_MAX];
	char uuid[UUID_TEXT];
	char counter[SBX_COUNTER_TEXT];	/* in full */
	uint64_t size;			/* in bytes */
	unsigned int crypt;
};

struct error *format_volume(const struct format_request *request, struct format_result *result);

/* Its steps, for those who make a volume that has content. Start with only @request set. */
struct format {
	const struct format_request *request;
	struct volume volume;
	struct plan plan;
	struct counter *counter;
	bool lacks_chip_key;		/* until the former volume is unlocked */
	struct former former;
};

/* Writes flakes and their tree to the cleared drive, and enters them in the plan. */
typedef struct error *(format_fill_fn)(struct format *format);

/* Claims the drive, and chooses all that needs no question. Call format_end(), even on failure. */
struct error *format_prepare(struct format *format);
/* Asks for the passphrase, and completes the key slots in memory. */
struct error *format_add_keys(struct format *format);
/* Makes the counter, and notes it as forming. Signals are deferred from here on. */
struct error *format_make_counter(struct format *format, struct note **note, uint64_t *value);
/* All that follows format_prepare(), those two included. @fill may be NULL. */
struct error *format_write(struct format *format, format_fill_fn *fill);
void format_describe(const struct format *format, struct format_result *result);
void format_end(struct format *format);

#endif
