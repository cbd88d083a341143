/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The trusted counter as the tool sees it: specs, and one interface over the
 * back ends in counters/.
 *
 * Calls return 0 or an exit code, having said why with fail(). STATUS_COUNTER
 * means that the hardware is missing or holds no counter for these keys. That
 * may pass: only a struct counter_reading says that a counter is gone.
 *
 * Each call tries again by itself, as rpmb/retry.h says.
 */
#ifndef TOOLS_CORE_COUNTER_COUNTER_H
#define TOOLS_CORE_COUNTER_COUNTER_H

#include <stdbool.h>
#include <stdint.h>

#include "metadata/disk/format.h"

/*
 * A table's <counter> argument. People may leave out the end, for format to
 * choose: `rpmb[:<device>[:<block>[:<key description>]]]`, `tpm[:<nv index>]`.
 */
struct counter_spec {
	enum sbx_counter_kind kind;
	bool has_location;
	uint64_t location;			/* RPMB block, NV index or sector */
	char device[SBX_COUNTER_TEXT];		/* RPMB and dev; empty if not named */
	char key_description[SBX_COUNTER_TEXT];	/* RPMB; empty if not named */
};

/* Holds keys: allocate it with secret_alloc(). */
struct counter {
	struct counter_spec spec;
	uint8_t id[SBX_ID_SIZE];	/* the binding's */
	uint8_t secret[SBX_KEY_SIZE];	/* derived from the master key and the id */
	uint8_t chip[SBX_KEY_SIZE];	/* RPMB: the chip's key */
	uint64_t reached;		/* a commit shows that it has been this high */
};

struct counter_reading {
	uint64_t value;
	bool worn_out;	/* it will never take another write */
	bool gone;	/* after a failure: the hardware keeps saying that it has no such counter */
};

/* Whose counter a release may remove. */
enum counter_owner {
	OWNER_THIS,
	OWNER_ANY,	/* needs neither the id nor the secret */
};

struct json_object;

/* The caller fills in every key before any call that takes a struct counter. */
struct counter_backend {
	/* Whether this machine has the hardware. Silent. NULL: never chosen unasked. */
	bool (*present)(void);
	/*
	 * Names the device and the key description where @spec does not. Needs no
	 * key and writes nothing. May be NULL.
	 */
	int (*locate)(struct counter_spec *spec);
	/* Whether two names lead to one piece of hardware. Silent. NULL: there is only one. */
	bool (*is_same_device)(const char *one, const char *other);
	/*
	 * Makes a counter for a fresh id, and gives its value. Sets the location
	 * to a free place if the spec has none. A named place that holds another
	 * counter gives STATUS_BUSY. On failure nothing is left behind.
	 */
	int (*create)(struct counter *counter, uint64_t *value);
	/*
	 * Gives an authenticated value, and writes nothing. An interrupted advance
	 * may yet land, which only makes an override that names the value lapse.
	 */
	int (*read)(const struct counter *counter, struct counter_reading *reading);
	/* From @value, which a read gave, to @value + 1. */
	int (*advance)(const struct counter *counter, uint64_t value);
	/* Frees the place. It is no error if that is free already. */
	int (*release)(const struct counter *counter, enum counter_owner owner);
	/* Appends a record for each piece of hardware that @spec could mean. Writes nothing. */
	int (*probe)(const struct counter_spec *spec, struct json_object *list);
};

/* Each back end has a line in the table in counter.c. */
extern const struct counter_backend counter_rpmb, counter_tpm, counter_device;

/* counter_spec.c */
int counter_parse(struct counter_spec *spec, const char *text);
bool counter_is_complete(const struct counter_spec *spec);
/* The table's form of a complete spec. Fails if it is too long. */
int counter_print(const struct counter_spec *spec, char text[SBX_COUNTER_TEXT]);
/* The same for messages, with no key description. */
char *counter_place(const struct counter_spec *spec, char text[SBX_COUNTER_TEXT]);
const char *counter_kind_name(enum sbx_counter_kind kind);

/* counter.c. Takes the hardware that it finds, RPMB first, or explains the choices. */
int counter_detect(struct counter_spec *spec);
int counter_locate(struct counter_spec *spec);
int counter_create(struct counter *counter, uint64_t *value);
int counter_inspect(const struct counter *counter, struct counter_reading *reading);
/* For the value alone. After a fault that may pass, it says to try again. */
int counter_read(const struct counter *counter, uint64_t *value);
int counter_advance(const struct counter *counter, uint64_t value);
int counter_release(const struct counter *counter, enum counter_owner owner);
/* With no @spec, all the hardware that there is. */
int counter_probe(const struct counter_spec *spec, struct json_object *list);
/* Whether two specs that name their places mean the same one. */
bool counter_is_same_place(const struct counter_spec *one, const struct counter_spec *other);

/* For the back ends. */
int counter_refuse_taken(const struct counter_spec *spec);
int counter_need_unmoved(uint64_t now, uint64_t expected);
/* Appends a record for the counter at @spec, and returns it. */
struct json_object *counter_describe(const struct counter_spec *spec, struct json_object *list);

#endif
