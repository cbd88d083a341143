/* SPDX-License-Identifier: GPL-2.0 */
/* Metadata blocks that a hash names. Any copy will do. The volume must have its keys. */
#ifndef TOOLS_CORE_VOLUME_BLOCKS_H
#define TOOLS_CORE_VOLUME_BLOCKS_H

#include "core/base/error.h"
#include "core/volume/volume.h"
#include "metadata/disk/layout.h"

/* The copies start at @address, and are @stride blocks apart. */
bool blocks_read(const struct volume *volume, uint64_t address, uint64_t stride,
		 unsigned int copies, const uint8_t hash[SBX_HASH_SIZE], void *block);
/* Block @index of @area, or zeros if @pointer names none. */
bool blocks_follow(const struct volume *volume, const struct sbx_area *area, uint64_t index,
		   const struct sbx_disk_pointer *pointer, void *block);

static inline struct error *blocks_damaged(const struct volume *volume, const char *why)
{
	return fail(STATUS_DAMAGED, "%s is damaged: %s.", volume->drive.path, why);
}

#endif
