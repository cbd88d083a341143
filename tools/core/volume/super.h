/* SPDX-License-Identifier: GPL-2.0 */
/* The copies of the superblock. @offset is that of the first copy, in bytes. */
#ifndef TOOLS_CORE_VOLUME_SUPER_H
#define TOOLS_CORE_VOLUME_SUPER_H

#include "core/volume/derive.h"
#include "core/volume/drive.h"

/* Whether either copy has the magic number. */
bool super_is_at(const struct drive *drive, uint64_t offset);

/*
 * Gives a copy whose checksum and geometry are sound, on a drive that is long
 * enough. With @keys the copy is authentic too, and their salt is set.
 */
struct error *super_read(const struct drive *drive, uint64_t offset, struct keys *keys,
			 struct sbx_disk_super *super);
/* Every copy, durably. */
struct error *super_write(const struct drive *drive, uint64_t offset,
			  const struct sbx_disk_super *super);

#endif
