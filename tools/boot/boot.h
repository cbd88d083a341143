/* SPDX-License-Identifier: GPL-2.0 */
/* What is done with an entry of the strongboxtab at boot. Each must name its counter. */
#ifndef TOOLS_BOOT_BOOT_H
#define TOOLS_BOOT_BOOT_H

#include <string.h>

#include "core/strongboxtab.h"

static inline bool boot_is_device(const char *path)
{
	return !strncmp(path, "/dev/", strlen("/dev/"));
}

/* Takes the drive and the name, and the rest from the options. */
typedef int boot_opener(char **operands);

/* attach.c. Waits for what the entry names, finds its key and opens it, unless it is open. */
int boot_attach(const struct tab_entry *entry, boot_opener *open);

/* units.c. Fails if systemd could not name the entry's units. */
int boot_check_units(const struct tab_entry *entry);
/* Ties the entry's instance of strongbox@.service into the boot, in the working directory. */
int boot_write_units(const struct tab_entry *entry);

#endif
