/* SPDX-License-Identifier: GPL-2.0 */
/* /etc/strongboxtab, which names each volume's counter from outside the drive. */
#ifndef TOOLS_STRONGBOXTAB_H
#define TOOLS_STRONGBOXTAB_H

#include "counter.h"
#include "volume.h"

/*
 * Takes the counter from the entry for @name, which may be NULL, or else from
 * the first one for the volume's drive. Any bad line is an error, since it may
 * be the one that was meant.
 */
int strongboxtab_counter(const struct volume *volume, const char *name, struct counter_spec *spec,
			 bool *found);

#endif
