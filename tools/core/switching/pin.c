// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/crypt.h"
#include "core/base/interrupt.h"
#include "core/base/text.h"
#include "core/mapping/turn.h"
#include "core/switching/extents.h"
#include "core/switching/switching.h"
#include "core/system/node.h"

static const struct reason reasons[] = {
	{ EMSGSIZE, STATUS_USAGE, NO_EXPANSION_ROOM },
	{ ERANGE, STATUS_USAGE, "the range is empty, or ends beyond the volume" },
	{ EINVAL, STATUS_USAGE, "the range must be whole flakes" },
	{ EMLINK, STATUS_USAGE, "the volume has no room for another pin" },
	{}
};

enum purpose { TO_PIN, TO_UNPIN, TO_CHECK };

/* A volume's physical blocks are its flakes. */
static unsigned int flake_sectors(const struct mapping *mapping)
{
	dev_t number = mapping->status.number;
	unsigned int size = SBX_BLOCK_SIZE;
	char path[PATH_MAX];
	int fd = node_find(number, path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;

	if (fd >= 0) {
		ioctl(fd, BLKPBSZGET, &size);
		close(fd);
	}
	return MIN(size, SBX_BLOCK_SIZE) / SECTOR_SIZE;
}

/*
 * A filesystem's blocks may be smaller than flakes. A pin takes in those that the file
 * shares, and an unpin leaves them, since they may hold part of another pinned file.
 */
static void fit_to_flakes(struct extents *extents, unsigned int flake, enum purpose purpose)
{
	unsigned int count = extents->count, i;
	bool left_some = false;

	for (extents->count = 0, i = 0; i < count; i++) {
		uint64_t start = extents->extent[i].sector;
		uint64_t end = start + extents->extent[i].sectors;

		if (purpose == TO_UNPIN) {
			left_some |= (start | end) % flake;
			start += flake - 1;
		} else {
			end += flake - 1;
		}
		start -= start % flake;
		end -= end % flake;
		if (start < end)
			extents->extent[extents->count++] = (struct extent){ start, end - start };
	}
	if (left_some)
		warning("the flakes that the file shares with others keep their pins.");
}

static struct error *find_extents(struct extents *extents, struct mapping *mapping,
				  const struct pin_range *range, enum purpose purpose)
{
	struct error *err;

	err = mapping_claim_running(mapping, range->name, purpose != TO_CHECK);
	if (err)
		return err;
	if (!range->file) {
		if ((range->offset | range->size) % SECTOR_SIZE)
			return fail(STATUS_USAGE, "--offset and --size take whole flakes, in bytes.");
		extents->count = 1;
		extents->extent[0].sector = range->offset / SECTOR_SIZE;
		extents->extent[0].sectors = range->size / SECTOR_SIZE;
		return NULL;
	}
	/* The filesystem may wait for the volume, and that for `strongbox resume`. */
	turn_end();
	err = extents_of_file(extents, mapping, range->file, purpose != TO_UNPIN);
	if (err)
		return err;
	if (purpose != TO_CHECK)
		fit_to_flakes(extents, flake_sectors(mapping), purpose);
	err = mapping_reclaim(mapping);
	if (err)
		return err;
	return mapping_need_running(mapping, purpose != TO_CHECK);
}

/* Unpins if @crypt is NULL. */
static struct error *send_all(const struct mapping *mapping, const struct extents *extents,
			      const char *crypt)
{
	unsigned int i;
	struct error *err;

	for (i = 0; i < extents->count; i++) {
		err = job_order(mapping, reasons, "%s %" PRIu64 " %" PRIu64 "%s%s",
				crypt ? "pin" : "unpin", extents->extent[i].sector,
				extents->extent[i].sectors, crypt ? " " : "", crypt ?: "");
		if (err && i)
			error_add(err, "Only the first %u of the file's %u pieces are done.", i,
				  extents->count);
		if (err)
			return err;
	}
	return NULL;
}

struct error *pin_add(struct mapping *mapping, const struct pin_range *range, const char *crypt)
{
	struct extents extents;
	struct error *err;

	err = check_crypt(crypt);
	if (err)
		return err;
	err = find_extents(&extents, mapping, range, TO_PIN);
	if (err)
		return err;
	interrupt_defer();
	return send_all(mapping, &extents, crypt);
}

static bool is_pinning(const struct mapping *mapping)
{
	return mapping_field_is(mapping, "job", "pin");
}

struct error *pin_wait(struct mapping *mapping, progress_fn *progress)
{
	return job_wait_for_sweep(mapping, is_pinning, "keep their old crypt", progress);
}

struct error *pin_remove(const struct pin_range *range)
{
	struct extents extents;
	struct mapping mapping;
	struct error *err = find_extents(&extents, &mapping, range, TO_UNPIN);

	if (err)
		return err;
	return send_all(&mapping, &extents, NULL);
}

/* The sectors of @extents that one line of the `pins` message ties to @crypt. */
static uint64_t sectors_pinned(const struct extents *extents, const char *line, const char *crypt)
{
	uint64_t first, sectors, pinned = 0;
	const struct extent *extent;
	int name = 0;

	if (sscanf(line, "%" SCNu64 " %" SCNu64 " %n", &first, &sectors, &name) != 2 ||
	    strcmp(line + name, crypt))
		return 0;
	for (extent = extents->extent; extent < extents->extent + extents->count; extent++) {
		uint64_t from = MAX(first, extent->sector);
		uint64_t to = MIN(first + sectors, extent->sector + extent->sectors);

		pinned += from < to ? to - from : 0;
	}
	return pinned;
}

struct error *pin_check(const struct pin_range *range, const char *crypt)
{
	const char *what = range->file ?: "the range";
	char *list, *rest, *line, size[SIZE_TEXT];
	struct extents extents;
	struct mapping mapping;
	struct error *err;
	uint64_t loose = 0;
	unsigned int i;
	int error;

	err = check_crypt(crypt);
	if (err)
		return err;
	err = find_extents(&extents, &mapping, range, TO_CHECK);
	if (err)
		return err;
	error = mapping_send(&mapping, &list, "pins");
	if (error)
		return fail_errno(error, "Cannot list the pins of %s", mapping.name);
	for (i = 0; i < extents.count; i++)
		loose += extents.extent[i].sectors;
	for (rest = list; (line = strsep(&rest, "\n"));)
		loose -= sectors_pinned(&extents, line, crypt);
	free(list);
	if (loose)
		return fail(STATUS_USAGE, "%s of %s is not pinned to %s.",
			    print_size(size, loose * SECTOR_SIZE), what, crypt);
	inform("All of %s is pinned to %s.", what, crypt);
	return NULL;
}
