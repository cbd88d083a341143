/* SPDX-License-Identifier: GPL-2.0 */
/* The key slot header as a whole. A mark ties each header to its volume. */
#ifndef TOOLS_SLOTS_HEADER_H
#define TOOLS_SLOTS_HEADER_H

#include "core/base/notice.h"
#include "core/volume/volume.h"

/* Gives @volume a marked header with no slot, in memory. */
struct error *header_create(struct volume *volume);
/* Makes the mark in @draft that of the volume's present master key. */
void header_renew_mark(const struct volume *volume, struct json_object *draft);
/* For what must wait until a rekey has finished with the slots. */
struct error *header_refuse_rekey(const struct volume *volume) NEW_ERROR;

/* Saves it, and then the superblock. Refuses a @path that exists. */
struct error *header_backup(const char *drive, const char *path);
/* Also puts back lost superblocks. With @force, even if the drive has become something else. */
struct error *header_restore(const char *drive, const char *path, bool force, confirm_fn *confirm);
/* erase.c. Destroys every slot. It relies on nothing in the old header. */
struct error *header_erase(const char *drive, bool force, confirm_fn *confirm);

#endif
