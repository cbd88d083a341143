/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The trusted counter as the tool sees it: one interface over the back ends, which
 * are the parts `counters` and `tpm`. The module has its own, so opening a volume
 * needs neither part.
 *
 * STATUS_COUNTER means that the hardware is missing or holds no counter for these
 * keys. That may pass: only CAUSE_COUNTER_GONE says that it will not.
 *
 * Each call tries again by itself, as rpmb/retry.h says.
 */
#ifndef TOOLS_CORE_COUNTER_COUNTER_H
#define TOOLS_CORE_COUNTER_COUNTER_H

#include "core/base/passphrase.h"
#include "metadata/disk/counter.h"

/* What the user gives for reaching the hardware. All of it may be left out. */
struct counter_access {
	const char *rpmb_key_file;
	bool no_rpmb_key_copy;		/* keep none in the key slot header */
	const char *tpm_owner_file;	/* the owner's password is every byte of it */
	ask_fn *ask_tpm_owner;		/* in place of reading that file */
	bool force;			/* make a counter on a device that holds something */
};

/* Holds keys: allocate it with secret_alloc(). */
struct counter {
	struct sbx_counter_spec spec;
	const struct counter_access *access;
	uint8_t id[SBX_ID_SIZE];	/* the binding's */
	uint8_t key[SBX_KEY_SIZE];	/* the counter key, from the master key and the id */
	uint8_t chip[SBX_KEY_SIZE];	/* RPMB: the chip's key */
	bool is_chip_given;		/* so nobody looks for that key */
	uint64_t reached;		/* a commit shows that it has been this high */
};

/* Whose counter a release may remove. */
enum counter_owner {
	OWNER_THIS,
	OWNER_ID,	/* needs no counter key; leaves all else alone, as far as it can tell */
	OWNER_ANY,	/* needs neither the id nor the counter key */
};

struct json_object;

/* The caller fills in every key before any call that takes a struct counter. */
struct counter_backend {
	/* Whether this machine has the hardware. NULL: never chosen unasked. */
	bool (*present)(void);
	/*
	 * Names the device and the key description where @spec does not. Needs no
	 * key and writes nothing.
	 */
	struct error *(*locate)(struct sbx_counter_spec *spec);
	/* Gives CAUSE_FOREIGN for hardware that must get no new counter. May be NULL. */
	struct error *(*admit)(const struct sbx_counter_spec *spec);
	/* Whether two names lead to one piece of hardware. NULL: there is only one. */
	bool (*is_same_device)(const char *one, const char *other);
	/*
	 * Makes a counter for a fresh id, and gives its value. Sets the location
	 * to a free place if the spec has none. A named place that holds another
	 * counter gives STATUS_BUSY. On failure nothing is left behind.
	 */
	struct error *(*create)(struct counter *counter, uint64_t *value);
	/*
	 * Gives an authenticated value, and writes nothing. An interrupted advance
	 * may yet land, which only makes an override that names the value lapse.
	 */
	struct error *(*read)(const struct counter *counter, uint64_t *value);
	/* From @value, which a read gave, to @value + 1. */
	struct error *(*advance)(const struct counter *counter, uint64_t value);
	/* Frees the place. It is no error if that is free already. */
	struct error *(*release)(const struct counter *counter, enum counter_owner owner);
	/* Appends a record for each piece of hardware that @spec could mean. Writes nothing. */
	struct error *(*probe)(const struct sbx_counter_spec *spec,
			       const struct counter_access *access, struct json_object *list);
};

/* counter_spec.c. People may leave out the end of any but a device's, for format to choose. */
struct error *counter_parse(struct sbx_counter_spec *spec, const char *text);
bool counter_is_complete(const struct sbx_counter_spec *spec);
/* The table's form of a complete spec. Fails if it is too long. */
struct error *counter_print(const struct sbx_counter_spec *spec, char text[SBX_COUNTER_TEXT]);
/* The same for messages: cut short if need be, and in the second with no key description. */
char *counter_text(const struct sbx_counter_spec *spec, char text[SBX_COUNTER_TEXT]);
char *counter_place(const struct sbx_counter_spec *spec, char text[SBX_COUNTER_TEXT]);

/* counter.c. Takes the hardware that it finds, RPMB first, or explains the choices. */
struct error *counter_detect(struct sbx_counter_spec *spec);
bool counter_is_present(enum sbx_counter_kind kind);
/* A blank RPMB gives CAUSE_COUNTER_GONE. */
struct error *counter_locate(struct sbx_counter_spec *spec);
/* The same for a counter that is to be made. An RPMB that OP-TEE uses gives CAUSE_FOREIGN. */
struct error *counter_locate_new(struct sbx_counter_spec *spec);
struct error *counter_create(struct counter *counter, uint64_t *value);
/* After a fault that may pass, the error says to try again. */
struct error *counter_read(const struct counter *counter, uint64_t *value);
struct error *counter_advance(const struct counter *counter, uint64_t value);
struct error *counter_release(const struct counter *counter, enum counter_owner owner);
/* With no @spec, all the hardware that there is. */
struct error *counter_probe(const struct sbx_counter_spec *spec,
			    const struct counter_access *access, struct json_object *list);
/* Whether two specs that name their places mean the same one. */
bool counter_is_same_place(const struct sbx_counter_spec *one,
			   const struct sbx_counter_spec *other);

/* Adds to @err the command that lists the hardware and counters of this kind. */
struct error *counter_advise_probe(struct error *err, enum sbx_counter_kind kind);

/* For the back ends. */
struct error *counter_refuse_taken(const struct sbx_counter_spec *spec);
struct error *counter_need_unmoved(uint64_t now, uint64_t expected);
/* Appends a record for the counter at @spec, and returns it. */
struct json_object *counter_describe(const struct sbx_counter_spec *spec, struct json_object *list);

#endif
