/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The trusted counter: one interface over RPMB, a TPM, OP-TEE and a trusted device.
 * Counter `none` has a spec but no struct sbx_counter.
 *
 * A counter has no lock of its own: the caller serializes the calls on it, except
 * sbx_counter_warning(). Those that open, close, key, read or advance it may sleep,
 * and take the lock of all RPMB chips, or the TPM's, inside any of the caller's.
 * The others never block.
 */
#ifndef SBX_COUNTER_H
#define SBX_COUNTER_H

#include "../dm-strongbox.h"
#include "../metadata/disk/counter.h"

int sbx_counter_module_init(void);
void sbx_counter_module_exit(void);

/* Takes only a complete spec. On failure, sets @error to a static string. */
int sbx_counter_parse(struct sbx_counter_spec *spec, const char *text, char **error);

struct sbx_counter;

/*
 * Finds the hardware, for a constructor: writes nothing, and sets @ti->error
 * on failure (-SBX_ECOUNTER if it is missing). @spec must outlive the result.
 */
struct sbx_counter *sbx_counter_open(struct dm_target *ti, const struct sbx_counter_spec *spec);
/* For the constructor too: refuses a counter that lies on @drive. NULL is allowed. */
int sbx_counter_check_drive(const struct sbx_counter *counter, struct dm_target *ti,
			    struct block_device *drive);
/* Wipes the keys. NULL is allowed. */
void sbx_counter_close(struct sbx_counter *counter);

struct sbx_counter_keys {
	u8 id[SBX_ID_SIZE];		/* the binding's */
	u8 counter[SBX_KEY_SIZE];	/* the counter key: from the master key and the id */
	u8 chip[SBX_KEY_SIZE];		/* RPMB only */
};

/* Copies the keys that later calls use; NULL wipes them. */
void sbx_counter_set_keys(struct sbx_counter *counter, const struct sbx_counter_keys *keys);

/*
 * Says that an authentic commit shows the counter to have reached @value. Reads
 * then give a lower one only if all of the hardware agrees.
 */
void sbx_counter_expect(struct sbx_counter *counter, u64 value);

/*
 * Gives only a durable, authenticated value, after every earlier advance has
 * landed or never can. It tries again by itself, as retry.h says.
 * -SBX_ECOUNTER: the hardware has said again and again that it holds no counter
 * for these keys. Every other error may pass.
 *
 * To make that so, it may store the value again. It never does for a read-only
 * table, which builds no seal on the answer.
 */
int sbx_counter_read(struct sbx_counter *counter, u64 *value);
/* Whether the last read failed only in that, so that a read-only table would have its value. */
bool sbx_counter_read_failed_to_store(const struct sbx_counter *counter);

/*
 * Moves the counter from @value, which a read gave, to @value + 1. After a
 * failure it may or may not have moved: read before advancing again. Only that
 * read can say that the counter is gone. It may wait half a minute for a TPM, or
 * for OP-TEE.
 */
int sbx_counter_advance(struct sbx_counter *counter, u64 value);

/* Whether the last call found that the hardware will never take another write. */
bool sbx_counter_is_worn_out(const struct sbx_counter *counter);

/* A static sentence on why the last call failed, for the log. */
const char *sbx_counter_error(const struct sbx_counter *counter);
/* One word for the status, such as "wearing_out", or NULL. */
const char *sbx_counter_warning(const struct sbx_counter *counter);

#endif
