/* SPDX-License-Identifier: GPL-2.0 */
/* Metadata blocks that a hash names. Any copy will do. The volume must have its keys. */
#ifndef TOOLS_CORE_VOLUME_BLOCKS_H
#define TOOLS_CORE_VOLUME_BLOCKS_H

#include "core/base/error.h"
#include "core/volume/volume.h"
#include "metadata/disk/layout.h"

/* Whether @hash names @block, whose first copy is at @address. */
bool blocks_is_named(const struct volume *volume, const void *block, uint64_t address,
		     const uint8_t hash[SBX_HASH_SIZE]);

/* Both give zeros if @pointer names no block. This one also looks in the refuges. */
bool blocks_in_head(const struct volume *volume, struct sbx_site site,
		    const struct sbx_disk_pointer *pointer, void *block);
/* This one follows the substitutes of @state. False too if it was given up. */
bool blocks_in_region(const struct volume *volume, const struct sbx_disk_state *state,
		      struct sbx_site site, const struct sbx_disk_pointer *pointer, void *block);

static inline struct error *blocks_damaged(const struct volume *volume, const char *why)
{
	return fail(STATUS_DAMAGED, "%s is damaged: %s.", volume->drive.path, why);
}

/* For a block that one of the two above has just failed to give. */
static inline struct error *blocks_missing(const struct volume *volume, const char *why)
{
	return drive_unless_unreadable(&volume->drive, blocks_damaged(volume, why));
}

#endif
