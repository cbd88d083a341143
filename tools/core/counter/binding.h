/* SPDX-License-Identifier: GPL-2.0 */
/* A binding: the tie between an unlocked volume and a counter, under a random id. */
#ifndef TOOLS_CORE_COUNTER_BINDING_H
#define TOOLS_CORE_COUNTER_BINDING_H

#include "core/base/notice.h"
#include "core/volume/commit.h"

/* Takes the RPMB if it can be used, else the TPM. @has_chip_key says that a copy is at hand. */
struct error *binding_detect(struct sbx_counter_spec *spec, const struct counter_access *access,
			     bool has_chip_key);
/* Checks and completes the spec of a counter that is to be made. */
struct error *binding_check(const struct volume *volume, struct sbx_counter_spec *spec, bool force);
/* A counter with no id and no keys yet. @access must outlive it. Free it with secret_free(). */
struct error *binding_alloc(const struct sbx_counter_spec *spec,
			    const struct counter_access *access, struct counter **counter);

/* Draws an id and finds the keys. counter_create() comes next. */
struct error *binding_new(const struct volume *volume, struct counter *counter);
/* Takes the id that @commit has, and finds the chip's key. binding_read() may come next. */
struct error *binding_of(const struct volume *volume, struct counter *counter,
			 const struct sbx_disk_commit *commit);
/*
 * Chooses a commit as the module does: asks the counter under each binding that
 * the ring has for its place. Leaves @counter with the keys of that @commit.
 */
struct error *binding_read(const struct volume *volume, struct counter *counter,
			   struct sbx_disk_commit *commit, uint64_t *value);

/* Fails if the table of an open volume names this counter. */
struct error *binding_need_unused(const struct sbx_counter_spec *spec);
/* Frees the counter's place, whichever volume is bound to it. */
struct error *binding_release(struct counter *counter, confirm_fn *confirm);

#endif
