/* SPDX-License-Identifier: GPL-2.0 */
/* The shape of a new volume: from what is asked for and the drive's size. */
#ifndef TOOLS_CORE_VOLUME_PLAN_H
#define TOOLS_CORE_VOLUME_PLAN_H

#include "core/volume/drive.h"
#include "metadata/disk/layout.h"

struct plan_request {
	const char *crypt;		/* NULL for default_crypt() */
	const char *allow_crypts;	/* names with commas between, or NULL */
	uint64_t flake_size, nugget_flakes;
	uint64_t sector_size;
	bool has_free_slots;		/* or else the default */
	uint64_t free_slots;		/* up to SBX_MAX_FREE_SLOTS */
	uint64_t spares;		/* up to SBX_MAX_SPARES; 0 for the default */
	bool has_size;			/* or else it fills the drive */
	uint64_t size;
};

struct plan {
	unsigned int crypt;
	struct sbx_disk_super super;	/* its geometry alone */
	struct sbx_disk_region region;	/* create_super() draws its salt */
	uint64_t sectors;		/* the volume's size */
	uint8_t root_hash[SBX_HASH_SIZE];	/* zeros while it is empty */
};

struct error *plan_check_flake_size(uint64_t size);
/* @offset is where the volume will start, in bytes. */
struct error *plan_volume(struct plan *plan, const struct plan_request *request,
			  const struct drive *drive, uint64_t offset);

#endif
