/* SPDX-License-Identifier: GPL-2.0 */
/* The copies of the superblock. @offset is that of the first copy, in bytes. */
#ifndef TOOLS_CORE_VOLUME_SUPER_H
#define TOOLS_CORE_VOLUME_SUPER_H

#include "core/volume/derive.h"
#include "core/volume/drive.h"

/*
 * Sets @offset if the magic number is in the @far copy, or else in a near one, of a
 * volume that starts within a block of @base.
 */
bool super_search(const struct drive *drive, uint64_t base, bool far, uint64_t *offset);
/* Whether @super is sound, and the drive long enough for it. */
bool super_fits(const struct drive *drive, uint64_t offset, const struct sbx_disk_super *super);
/* Whether the drive has a copy of it. */
bool super_survives(const struct drive *drive, uint64_t offset, const struct sbx_disk_super *super);
/* Whether it has a copy from a later rekey. */
bool super_is_superseded(const struct drive *drive, uint64_t offset,
			 const struct sbx_disk_super *copy);

/*
 * Gives a copy whose checksum and geometry are sound, on a drive that is long
 * enough. With @keys the copy is authentic too, and their salt is set.
 */
struct error *super_read(const struct drive *drive, uint64_t offset, struct keys *keys,
			 struct sbx_disk_super *super);
/* Every copy that is not there yet, durably. One that fails does not stop the others. */
struct error *super_write(const struct drive *drive, uint64_t offset,
			  const struct sbx_disk_super *super);

#endif
