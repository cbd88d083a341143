// SPDX-License-Identifier: GPL-2.0
/* The probe names the content. Its size is read here, since libblkid gives none before 2.39. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/advice.h"
#include "core/base/text.h"
#include "core/system/content.h"
#include "core/system/probe.h"
#include "core/system/wait.h"

/* Every superblock below lies within this. */
#define START_SIZE	(68 * KIB)
#define F2FS_BACKUP	(5 * KIB)
#define NUMBER_TEXT	24

/* The probe passes nothing on to its visitor. */
static struct content *found_so_far;

static uint64_t little(const uint8_t *bytes, unsigned int size)
{
	uint64_t value = 0;

	memcpy(&value, bytes, size);
	return le64toh(value);
}

static uint64_t big(const uint8_t *bytes, unsigned int size)
{
	return __builtin_bswap64(little(bytes, size)) >> 8 * (8 - size);
}

static uint64_t times(uint64_t count, uint64_t unit)
{
	uint64_t product;

	return __builtin_mul_overflow(count, unit, &product) ? 0 : product;
}

static uint64_t shifted(uint64_t count, uint64_t shift)
{
	return shift < 32 ? times(count, 1ULL << shift) : 0;
}

static bool is(const struct content *content, const char *type)
{
	return !strcmp(content->type, type);
}

static bool is_ext(const struct content *content)
{
	return !strncmp(content->type, "ext", 3);
}

static uint64_t size_of_ext(const uint8_t *super)
{
	bool is_64bit = little(super + 96, 4) & 0x80;

	return shifted(little(super + 4, 4) | (is_64bit ? little(super + 336, 4) << 32 : 0),
		       10 + little(super + 24, 4));
}

/* The size in the label may leave out what lies before the first extent. */
static uint64_t size_of_lvm(struct content *content, const uint8_t *start)
{
	const uint8_t *label = start + content->mark[0] / SECTOR_SIZE % 4 * SECTOR_SIZE;
	const uint8_t *header = label + little(label + 20, 4) % SECTOR_SIZE;
	uint64_t size = little(header + 32, 8);

	content->margin = little(header + 40, 8);
	return size && size + content->margin >= size ? size + content->margin : 0;
}

static uint64_t size_of(struct content *content, const uint8_t *start)
{
	const uint8_t *second = start + KIB;

	if (is_ext(content))
		return size_of_ext(second);
	if (is(content, "f2fs"))
		return shifted(little(second + 36, 8), little(second + 16, 4));
	if (is(content, "nilfs2"))
		return little(second + 32, 8);
	if (is(content, "xfs"))
		return times(big(start + 8, 8), big(start + 4, 4));
	if (is(content, "btrfs"))
		return little(start + 64 * KIB + 209, 8);
	if (is(content, "vfat"))
		return times(little(start + 19, 2) ?: little(start + 32, 4), little(start + 11, 2));
	if (is(content, "exfat"))
		return shifted(little(start + 72, 8), start[108]);
	/* A copy of its first sector follows the last. */
	if (is(content, "ntfs"))
		return times(little(start + 40, 8) + 1, little(start + 11, 2));
	/* Its magic number ends the first page. */
	if (is(content, "swap"))
		return times(little(second + 4, 4) + 1, content->mark[0] + strlen("SWAPSPACE2"));
	if (is(content, "LVM2_member"))
		return size_of_lvm(content, start);
	return 0;
}

static struct error *note_signature(const struct signature *found, const char *path)
{
	struct content *content = found_so_far;

	if (content->marks == CONTENT_MARKS)
		return fail(STATUS_DEVICE, "%s has too many signatures to tell what it holds.", path);
	if (!content->marks)
		snprintf(content->type, sizeof(content->type), "%s", found->type ?: "");
	content->mark[content->marks++] = found->offset;
	return NULL;
}

static struct error *read_size(int fd, const char *path, struct content *content)
{
	uint8_t *start = calloc(1, START_SIZE);
	struct error *err = NULL;

	if (!start)
		return fail_memory();
	if (pread(fd, start, START_SIZE, 0) < 0)
		err = fail_errno(errno, "Cannot read %s", path);
	else
		content->size = size_of(content, start);
	explicit_bzero(start, START_SIZE);
	free(start);
	if (is(content, "f2fs"))
		content->mark[content->marks++] = F2FS_BACKUP;
	return err;
}

/* FAT has several magic numbers in its first sector, and it and NTFS may pass for an MBR. */
static bool shows_one_thing(const struct content *content)
{
	bool has_boot_sector = is(content, "vfat") || is(content, "exfat") || is(content, "ntfs");
	unsigned int i;

	for (i = 1; i < content->marks; i++) {
		if (!has_boot_sector || content->mark[i] >= SECTOR_SIZE)
			return false;
	}
	return content->marks;
}

struct error *content_measure(const char *path, struct content *content)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	bool is_unreadable = false;
	struct error *err;

	*content = (struct content){};
	if (fd < 0)
		return fail_errno(errno, "Cannot open %s", path);
	found_so_far = content;
	wait_begin("%s to answer a read", path);
	err = probe_signatures(fd, path, note_signature, &is_unreadable);
	if (!err && is_unreadable)
		err = fail(STATUS_USAGE, "Cannot read enough of %s to tell what it holds.", path);
	if (!err && shows_one_thing(content))
		err = read_size(fd, path, content);
	wait_end();
	close(fd);
	return error_set_cause(err, is_unreadable ? CAUSE_UNREADABLE : CAUSE_OTHER);
}

static char *number(char text[NUMBER_TEXT], uint64_t value, const char *unit)
{
	snprintf(text, NUMBER_TEXT, "%" PRIu64 "%s", value, unit);
	return text;
}

static struct error *advise_shrinking(struct error *err, const struct content *content,
				      const char *path, uint64_t room)
{
	uint64_t kib = room / (4 * KIB) * 4;
	char size[NUMBER_TEXT];

	if (is_ext(content))
		return advise(advise(err, "To check it first", "e2fsck -f -p %s", path),
			      "To shrink it", "resize2fs %s %s", path, number(size, kib, "K"));
	if (is(content, "f2fs"))
		return advise(err, "To shrink F2FS", "resize.f2fs %s -s -t %s", path,
			      number(size, 2 * kib, ""));
	if (is(content, "ntfs"))
		return advise(err, "To shrink NTFS", "ntfsresize %s --size %s", path,
			      number(size, kib * KIB, ""));
	if (is(content, "btrfs"))
		return advise(err, "To shrink it, mounted on /mnt", "btrfs filesystem resize %s /mnt",
			      number(size, kib, "K"));
	if (is(content, "LVM2_member") && room > content->margin)
		return advise(error_add(err, "Its last extents must be free."), "To shrink the PV",
			      "pvresize %s --setphysicalvolumesize %s", path,
			      number(size, (room - content->margin) / KIB, "K"));
	return error_add(err, "Shrink it with its own tools, or make it anew.");
}

struct error *content_check_fit(const struct content *content, const char *path, uint64_t room)
{
	char needed[SIZE_TEXT], text[SIZE_TEXT];
	struct error *err;

	if (content->size <= room)
		return NULL;
	err = fail(STATUS_USAGE,
		   "The %s on %s takes %" PRIu64 " bytes (%s), but there is room for %" PRIu64
		   " (%s).\nNothing was changed.", content->type, path, content->size,
		   print_size(needed, content->size), room, print_size(text, room));
	return advise_shrinking(err, content, path, room);
}
