// SPDX-License-Identifier: GPL-2.0
/* Finds and reads flakes, waiting for each step, and says which of them are bad. */

#include "volume.h"

int sbx_read_ciphertext(struct sbx_volume *volume, sector_t sector, struct sbx_buffer *buffer,
			struct sbx_mask mask, struct sbx_mask *bad)
{
	unsigned int size = sbx_volume_flake_size(volume), flake;
	struct sbx_batch batch;

	sbx_batch_start(&batch);
	sbx_transfer_flakes(&volume->drive, &batch.transfer, REQ_OP_READ, sector, buffer, mask);
	if (!sbx_batch_wait(&batch))
		return 0;

	for (flake = 0; sbx_mask_seek(mask, &flake); flake++) {
		void *data = sbx_buffer_flake(buffer, flake);
		int r = sbx_drive_insist(&volume->drive,
					 sector + sbx_flake_sector(volume, 0, flake), data, size);

		if (r == -ENODATA) {
			memset(data, 0, size);
			sbx_mask_set(bad, flake);
		} else if (r) {
			return r;
		}
	}
	return 0;
}

/* A flake whose tree node is gone is bad, and not known to be written. */
int sbx_fetch(struct sbx_volume *volume, struct sbx_fetch *fetch)
{
	struct sbx_flakes flakes = fetch->flakes;
	struct sbx_places places;
	unsigned int place;
	int r;

	fetch->written = SBX_NO_FLAKES;
	fetch->bad = SBX_NO_FLAKES;
	r = sbx_nugget_lookup(fetch->region, flakes.nugget, flakes.mask, &places, flakes.buffer,
			      true);
	if (r == -EBADMSG) {
		fetch->bad = flakes.mask;
		return 0;
	}
	if (r)
		return r;
	for (place = 0; place < SBX_PLACES; place++) {
		r = sbx_read_ciphertext(volume, places.sector[place], flakes.buffer,
					places.flakes[place], &fetch->bad);
		if (r)
			return r;
	}
	fetch->written = sbx_places_flakes(&places);
	flakes.mask = fetch->written;
	if (!sbx_mask_any(flakes.mask))
		return 0;
	return sbx_flakes_decrypt(volume->cipher[fetch->region->index], &flakes, &fetch->bad) ?
	       -EIO : 0;
}

u64 sbx_next_written(struct sbx_volume *volume, unsigned int side, u64 nugget, u64 end)
{
	while (nugget < end) {
		struct sbx_region *region = sbx_meta_region_at(volume->meta, side, nugget);
		u32 limit = min_t(u64, end - region->first_nugget, region->nuggets);
		u32 found = sbx_nugget_seek(region, nugget - region->first_nugget, limit,
					    SBX_SEEK_WRITTEN);

		nugget = region->first_nugget + found;
		if (found < limit)
			return nugget;
	}
	return end;
}
