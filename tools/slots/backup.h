/* SPDX-License-Identifier: GPL-2.0 */
/* Backups of the key slots, and the mark that ties a header to its volume. */
#ifndef TOOLS_SLOTS_BACKUP_H
#define TOOLS_SLOTS_BACKUP_H

#include "core/volume/volume.h"

/* Notes the superblock's checksum in a new header: a UUID may be reused, or changed. */
int backup_mark(const struct volume *volume);

/* Refuses a @path that exists. */
int backup_save(const struct volume *volume, const char *path);
/* Loads and checks a backup of this volume's slots. Free it, even on failure. */
int backup_load(const struct volume *volume, const char *path, struct keyslots **backup);

#endif
