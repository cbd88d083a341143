/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The tie between an unlocked volume and a counter: the keys that the counter
 * takes. Free @counter with secret_free(), even on failure.
 */
#ifndef TOOLS_CORE_COUNTER_BINDING_H
#define TOOLS_CORE_COUNTER_BINDING_H

#include "core/counter/counter.h"
#include "core/volume/volume.h"

/* Parses the spec of a counter that is to be made; NULL takes the hardware that there is. */
int binding_choose(const struct volume *volume, const char *text, struct counter_spec *spec);
/* Draws an id and finds the keys. counter_create() comes next. */
int binding_new(const struct volume *volume, const struct counter_spec *spec,
		struct counter **counter);
/* The counter at @spec, with the keys of the binding that @commit has. */
int binding_of(const struct volume *volume, const struct counter_spec *spec,
	       const struct sbx_disk_commit *commit, struct counter **counter);
/* Fails if the table of an open volume names this counter. */
int binding_need_unused(const struct counter_spec *spec);

#endif
