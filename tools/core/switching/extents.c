// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/base/advice.h"
#include "core/switching/extents.h"

#define BATCH 256
/* Any other flag says that the data is not simply, and only, this file's at that place. */
#define PLAIN_EXTENT (FIEMAP_EXTENT_LAST | FIEMAP_EXTENT_UNWRITTEN | FIEMAP_EXTENT_MERGED)

static struct error *check_not_journalled(const char *path, dev_t device, int flags)
{
	char name[64], line[64];
	bool journalled = false;
	struct error *err;
	FILE *options;

	snprintf(name, sizeof(name), "/proc/fs/ext4/dm-%u/options", minor(device));
	options = fopen(name, "re");
	if (!options)
		return fail_errno(errno, "Cannot tell from %s whether data is journalled", name);
	while (fgets(line, sizeof(line), options))
		journalled |= !strcmp(line, "data=journal\n");
	fclose(options);
	if (!journalled && !(flags & FS_JOURNAL_DATA_FL))
		return NULL;
	err = fail(STATUS_USAGE, "ext4 copies the data of %s into its journal, which has another crypt.",
		   path);
	if (journalled)
		error_add(err, "Mount it without data=journal.");
	if (flags & FS_JOURNAL_DATA_FL)
		advise(err, "To clear the file's flag", "chattr -j -- %s", path);
	return err;
}

static struct error *check_stays_put(int fd, const char *path, dev_t device)
{
	struct statfs filesystem;
	int flags = 0;

	if (fstatfs(fd, &filesystem))
		return fail_errno(errno, "Cannot examine %s", path);
	ioctl(fd, FS_IOC_GETFLAGS, &flags);
	switch ((uint32_t)filesystem.f_type) {
	case EXT4_SUPER_MAGIC:
		return check_not_journalled(path, device, flags);
	case F2FS_SUPER_MAGIC:
		/* That is how F2FS shows a pinned file. */
		if (flags & FS_NOCOW_FL)
			return NULL;
		return fail(STATUS_USAGE,
			    "F2FS moves the blocks of %s as it likes. Make a file whose blocks stay put:\n"
			    "  touch FILE; f2fs_io pinfile set FILE; fallocate -l SIZE FILE\n"
			    "Pin that file, and then write into it without truncating it.", path);
	default:
		return fail(STATUS_USAGE,
			    "This filesystem may move the blocks of %s. Use a file on ext4 or F2FS,\n"
			    "or pin a whole partition with --offset and --size.", path);
	}
}

static struct error *add_extent(struct extents *extents, const struct fiemap_extent *found,
				const char *path)
{
	struct extent next = { found->fe_physical / SECTOR_SIZE, found->fe_length / SECTOR_SIZE };
	struct extent *last = extents->count ? &extents->extent[extents->count - 1] : NULL;

	if ((found->fe_flags & ~PLAIN_EXTENT) || !next.sectors)
		return fail(STATUS_USAGE,
			    "%s is inline, compressed, encrypted or shared, so its blocks are not its own.",
			    path);
	if (last && last->sector + last->sectors == next.sector)
		last->sectors += next.sectors;
	else if (extents->count < SBX_MAX_PINS)
		extents->extent[extents->count++] = next;
	else
		return fail(STATUS_USAGE, "%s is in more than %d pieces, which is too many to pin.",
			    path, SBX_MAX_PINS);
	return NULL;
}

/* @covered: how far the file runs from its start with no hole. */
static struct error *map_file(struct extents *extents, int fd, const char *path, uint64_t *covered)
{
	struct fiemap *map = malloc(sizeof(*map) + BATCH * sizeof(*map->fm_extents));
	uint64_t next = 0;
	unsigned int i;
	struct error *err = NULL;

	if (!map)
		return fail_memory();
	do {
		*map = (struct fiemap){
			.fm_start = next,
			.fm_length = FIEMAP_MAX_OFFSET - next,
			.fm_flags = FIEMAP_FLAG_SYNC,
			.fm_extent_count = BATCH,
		};
		if (ioctl(fd, FS_IOC_FIEMAP, map))
			err = fail_errno(errno, "Cannot find the blocks of %s", path);
		for (i = 0; !err && i < map->fm_mapped_extents; i++) {
			const struct fiemap_extent *found = &map->fm_extents[i];

			err = add_extent(extents, found, path);
			next = found->fe_logical + found->fe_length;
			if (found->fe_logical <= *covered)
				*covered = next;
		}
	} while (!err && map->fm_mapped_extents == BATCH);
	free(map);
	return err;
}

static struct error *examine(struct extents *extents, const struct mapping *mapping, int fd,
			     const char *path, bool lasting)
{
	uint64_t covered = 0;
	struct stat file;
	struct error *err;

	if (fstat(fd, &file) || !S_ISREG(file.st_mode))
		return fail(STATUS_USAGE, "%s is not a regular file.", path);
	if (file.st_dev != mapping->status.number)
		return fail(STATUS_USAGE, "%s is not in a filesystem that lies directly on %s.",
			    path, mapping->name);
	err = lasting ? check_stays_put(fd, path, file.st_dev) : NULL;
	if (!err)
		err = map_file(extents, fd, path, &covered);
	if (!err && lasting && (!covered || covered < (uint64_t)file.st_size))
		return fail(STATUS_USAGE,
			    "%s is empty or has holes, and what is written there would not be pinned.\n"
			    "Give it all its blocks first, with `fallocate -l SIZE`.", path);
	return err;
}

struct error *extents_of_file(struct extents *extents, const struct mapping *mapping,
			      const char *path, bool lasting)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	struct error *err;

	extents->count = 0;
	if (fd < 0)
		return fail_errno(errno, "Cannot open %s", path);
	err = examine(extents, mapping, fd, path, lasting);
	close(fd);
	return err;
}
