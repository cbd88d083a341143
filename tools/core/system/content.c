// SPDX-License-Identifier: GPL-2.0
/* The probe names the content. Its size is read here, since libblkid gives none before 2.39. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/base/advice.h"
#include "core/base/text.h"
#include "core/system/content.h"
#include "core/system/probe.h"
#include "core/system/wait.h"

/* Every superblock below lies within this. */
#define START_SIZE	(68 * KIB)
#define F2FS_BACKUP	(5 * KIB)
#define LVM_TEXT_MOST	(16 * MIB)
#define LVM_AREA_MAGIC	" LVM2 x[5A%r0N*>"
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

/* The number after @name in a group's text, from @text on. 0 if there is none. */
static uint64_t lvm_number(const char *text, const char *name)
{
	const char *found = text ? strstr(text, name) : NULL;

	return found ? strtoull(found + strlen(name), NULL, 10) : 0;
}

/* Where the group's text says that this volume's extents end, or 0. The text lies in a ring. */
static uint64_t end_of_extents(int fd, uint64_t area, const uint8_t *header, const char *uuid)
{
	uint64_t ring = little(header + 32, 8), at = little(header + 40, 8);
	uint64_t size = little(header + 48, 8), first, end = 0;
	const char *own;
	char *text;

	if (!*uuid || at >= ring || size > LVM_TEXT_MOST)
		return 0;
	first = MIN(size, ring - at);
	text = calloc(1, size + 1);
	if (text && pread(fd, text, first, area + at) == (ssize_t)first &&
	    pread(fd, text + first, size - first, area + SECTOR_SIZE) == (ssize_t)(size - first)) {
		own = strstr(text, uuid);
		end = times(lvm_number(own, "pe_count = "), lvm_number(text, "extent_size = "));
		end = end ? times(end + lvm_number(own, "pe_start = "), SECTOR_SIZE) : 0;
	}
	free(text);
	return end;
}

/*
 * The label keeps the size that it was made with, so that counts only outside a group. After it
 * come two lists of areas, each ended by zeros: one for data, and up to two for the group's text.
 */
static uint64_t size_of_lvm(int fd, const struct content *content, const uint8_t *start)
{
	const uint8_t *label = start + content->mark[0] / SECTOR_SIZE % 4 * SECTOR_SIZE;
	const uint8_t *header = label + little(label + 20, 4) % SECTOR_SIZE, *areas = header + 72;
	uint64_t area = little(areas, 8), end;
	uint8_t first[SECTOR_SIZE];

	/* A flag says that the area is not kept up. */
	if (!area || pread(fd, first, sizeof(first), area) != sizeof(first) ||
	    memcmp(first + 4, LVM_AREA_MAGIC, strlen(LVM_AREA_MAGIC)) || little(first + 60, 4))
		return 0;
	if (!little(first + 48, 8))
		return little(header + 32, 8);
	end = end_of_extents(fd, area, first, content->uuid);
	return end ? MAX(end, little(areas + 16, 8) + little(areas + 24, 8)) : 0;
}

/* A growth reaches the first superblock only through the log, but the second at once. */
static uint64_t size_of_xfs(int fd, const uint8_t *super)
{
	uint64_t block = big(super + 4, 4), blocks = big(super + 8, 8);
	uint8_t second[16];

	if (pread(fd, second, sizeof(second), times(big(super + 84, 4), block)) == sizeof(second) &&
	    !memcmp(second, super, 8))
		blocks = MAX(blocks, big(second + 8, 8));
	return times(blocks, block);
}

static uint64_t size_of(int fd, const struct content *content, const uint8_t *start)
{
	const uint8_t *second = start + KIB;

	if (is_ext(content))
		return size_of_ext(second);
	if (is(content, "f2fs"))
		return shifted(little(second + 36, 8), little(second + 16, 4));
	if (is(content, "nilfs2"))
		return little(second + 32, 8);
	if (is(content, "xfs"))
		return size_of_xfs(fd, start);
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
		return size_of_lvm(fd, content, start);
	return 0;
}

static struct error *note_signature(const struct signature *found, const char *path)
{
	struct content *content = found_so_far;

	if (content->marks == CONTENT_MARKS)
		return fail(STATUS_DEVICE, "%s has too many signatures to tell what it holds.", path);
	if (!content->marks) {
		snprintf(content->type, sizeof(content->type), "%s", found->type ?: "");
		snprintf(content->uuid, sizeof(content->uuid), "%s", found->uuid ?: "");
		snprintf(content->label, sizeof(content->label), "%s", found->label ?: "");
	}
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
		content->size = size_of(fd, content, start);
	content->needs_recovery = is_ext(content) && little(start + KIB + 96, 4) & 0x4;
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
	/* Some filesystems write beneath the page cache. */
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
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

static struct error *advise_checking(struct error *err, const char *path)
{
	return advise(err, "To check it first", "e2fsck -f -p %s", path);
}

static struct error *advise_shrinking(struct error *err, const struct content *content,
				      const char *path, uint64_t room)
{
	uint64_t kib = room / (4 * KIB) * 4;
	char size[NUMBER_TEXT];

	if (is_ext(content))
		return advise(advise_checking(err, path), "To shrink it", "resize2fs %s %s", path,
			      number(size, kib, "K"));
	if (is(content, "f2fs"))
		return advise(err, "To shrink F2FS", "resize.f2fs %s -s -t %s", path,
			      number(size, 2 * kib, ""));
	if (is(content, "ntfs"))
		return advise(err, "To shrink NTFS", "ntfsresize %s --size %s", path,
			      number(size, kib * KIB, ""));
	if (is(content, "btrfs"))
		return advise(err, "To shrink it, mounted on /mnt", "btrfs filesystem resize %s /mnt",
			      number(size, kib, "K"));
	if (is(content, "LVM2_member"))
		return advise(error_add(err, "Its last extents must be free."), "To shrink the PV",
			      "pvresize %s --setphysicalvolumesize %s", path, number(size, kib, "K"));
	return error_add(err, "Shrink it with its own tools, or make it anew.");
}

struct error *content_check_fit(const struct content *content, const char *path, uint64_t room)
{
	char needed[SIZE_TEXT], text[SIZE_TEXT];
	struct error *err;

	if (content->size <= room && content->needs_recovery)
		return advise_checking(fail(STATUS_USAGE,
					    "The %s on %s was not unmounted, so its journal may make it larger.\n"
					    "If its system is hibernated, resume that and shut it down instead.",
					    content->type, path), path);
	if (content->size <= room)
		return NULL;
	err = fail(STATUS_USAGE,
		   "The %s on %s takes %" PRIu64 " bytes (%s), but there is room for %" PRIu64
		   " (%s).\nNothing was changed.", content->type, path, content->size,
		   print_size(needed, content->size), room, print_size(text, room));
	return advise_shrinking(err, content, path, room);
}
