// SPDX-License-Identifier: GPL-2.0
/* Finding regions, and the messages that several parts give. */

#include "core.h"

struct sbx_region *sbx_meta_region(const struct sbx_meta *meta, unsigned int index)
{
	/* Pairs with the release in sbx_meta_add_regions(). */
	return smp_load_acquire(&meta->regions[index]);
}

struct sbx_region *sbx_meta_region_at(const struct sbx_meta *meta, unsigned int side, u64 nugget)
{
	unsigned int i;

	for (i = 0; i < SBX_MAX_REGIONS; i++) {
		struct sbx_region *region = sbx_meta_region(meta, i);

		if (region && region->side == side &&
		    nugget - region->first_nugget < READ_ONCE(region->nuggets))
			return region;
	}
	return NULL;
}

bool sbx_meta_is_writable(const struct sbx_meta *meta)
{
	return !meta->config.read_only && READ_ONCE(meta->opened);
}

int sbx_refuse_block(const struct sbx_meta *meta, int error, const char *what)
{
	if (error == -EBADMSG)
		return sbx_refuse(meta, SBX_EDAMAGED, "damaged: neither copy of %s is authentic",
				  what);
	return sbx_refuse(meta, EIO, "cannot read %s", what);
}

int sbx_refuse_list(const struct sbx_meta *meta)
{
	return sbx_refuse(meta, SBX_EDAMAGED, "damaged: the pending list is invalid");
}

void sbx_note_outcome(struct sbx_meta *meta, int *last, int error, const char *what)
{
	lockdep_assert_held(&meta->lock);
	if (error == *last)
		return;
	*last = error;
	if (error)
		DMERR_LIMIT("%s: a %s failed%s (%pe); it will be tried again", meta->config.name,
			    what, error == -ENOSPC ? ": the drive is out of space" : "",
			    ERR_PTR(error));
	else
		DMINFO_LIMIT("%s: a %s has worked again", meta->config.name, what);
	meta->config.hooks->event(meta->config.hooks);
}
