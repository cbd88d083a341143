// SPDX-License-Identifier: GPL-2.0
/*
 * core/system/probe.h with no library. It goes by magic numbers alone, and knows fewer than
 * libblkid. So it also reports a drive that has none of them, but whose start is not blank.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/system/probe.h"
#include "core/system/stack.h"
#include "metadata/disk/format.h"

#define BLANK_START	MIB
#define MAX_MAGIC	16
#define MAX_LABEL	48

#define LUKS_MAGIC	"LUKS\xba\xbe"
#define LUKS_LABEL	24
#define LUKS_UUID	168
#define LUKS_SUBSYSTEM	208
#define LUKS_UUID_SIZE	40
#define MD_MAGIC	"\xfc\x4e\x2b\xa9"
#define GPT_MAGIC	"EFI PART"
#define GPT_ENTRIES	72
#define GPT_ENTRY_SIZE	84
#define GPT_ENTRY_UUID	16
#define MBR_ID		440

struct kind {
	const char *type, *magic;
	int offset;		/* if negative, from the drive's end, rounded down to @unit */
	unsigned int unit;
	unsigned int label, label_size;
	bool is_table;
	bool is_weak;		/* other kinds have this magic too */
	bool is_only_wiped;	/* ciphertext would have it too often */
};

static const struct kind kinds[] = {
	{ "crypto_LUKS", LUKS_MAGIC, .offset = 0, .label = LUKS_LABEL, .label_size = MAX_LABEL },
	{ "crypto_LUKS", "SKUL\xba\xbe", .offset = 16 * KIB, .is_weak = true },
	{ "ext2, ext3 or ext4", "\x53\xef", .offset = 1080, .label = 1144, .label_size = 16 },
	{ "f2fs", "\x10\x20\xf5\xf2", .offset = KIB },
	{ "nilfs2", "44", .offset = KIB + 6 },
	{ "nilfs2", "44", .offset = -4096 + 6, .unit = 4 * KIB, .is_only_wiped = true },
	{ "erofs", "\xe2\xe1\xf5\xe0", .offset = KIB },
	{ "squashfs", "hsqs", .offset = 0 },
	{ "xfs", "XFSB", .offset = 0, .label = 108, .label_size = 12 },
	{ "btrfs", "_BHRfS_M", .offset = 64 * KIB + 64 },
	{ "ubi", "UBI#", .offset = 0 },
	{ "iso9660", "CD001", .offset = 32 * KIB + 1 },
	{ "ntfs", "NTFS    ", .offset = 3 },
	{ "exfat", "EXFAT   ", .offset = 3 },
	{ "vfat", "FAT1", .offset = 54 },
	{ "vfat", "FAT32   ", .offset = 82 },
	{ "swap", "SWAPSPACE2", .offset = 4 * KIB - 10 },
	{ "swap", "SWAPSPACE2", .offset = 16 * KIB - 10 },
	{ "swap", "SWAPSPACE2", .offset = 64 * KIB - 10 },
	{ "DM_verity_hash", "verity", .offset = 0 },
	{ "LVM2_member", "LVM2 001", .offset = SECTOR_SIZE + 24 },
	{ "linux_raid_member", MD_MAGIC, .offset = 0 },
	{ "linux_raid_member", MD_MAGIC, .offset = 4 * KIB },
	{ "linux_raid_member", MD_MAGIC, .offset = -8192, .unit = 4 * KIB },
	{ "linux_raid_member", MD_MAGIC, .offset = -65536, .unit = 64 * KIB },
	{ "gpt", GPT_MAGIC, .offset = SECTOR_SIZE, .is_table = true },
	{ "gpt", GPT_MAGIC, .offset = 4 * KIB, .is_table = true },
	{ "gpt", GPT_MAGIC, .offset = -SECTOR_SIZE, .unit = SECTOR_SIZE, .is_table = true },
	{ "gpt", GPT_MAGIC, .offset = -4096, .unit = 4 * KIB, .is_table = true },
	{ "dos", "\x55\xaa", .offset = 510, .is_table = true, .is_weak = true },
};

struct probe {
	int fd;
	off_t size;
	bool is_unreadable;
};

/* What lies outside the drive, or cannot be read, is zeros. */
static void read_at(struct probe *probe, off_t offset, void *data, size_t size)
{
	memset(data, 0, size);
	if (offset >= 0 && pread(probe->fd, data, size, offset) < 0)
		probe->is_unreadable = true;
}

static char *read_text(struct probe *probe, off_t offset, char *text, size_t size)
{
	read_at(probe, offset, text, size);
	text[size] = '\0';
	return *text ? text : NULL;
}

static bool has_magic(struct probe *probe, off_t offset, const char *magic)
{
	char found[MAX_MAGIC];

	read_at(probe, offset, found, strlen(magic));
	return !memcmp(found, magic, strlen(magic));
}

static bool is_luks2(struct probe *probe, off_t start)
{
	uint16_t version;

	read_at(probe, start + strlen(LUKS_MAGIC), &version, sizeof(version));
	return be16toh(version) == 2;
}

static off_t place_of(const struct probe *probe, const struct kind *kind)
{
	return kind->offset + (kind->offset < 0 ? probe->size - probe->size % kind->unit : 0);
}

static struct error *describe(struct probe *probe, const struct kind *kind, const char *path,
			      probe_visit_fn *visit)
{
	struct signature found = {
		.type = kind->type,
		.is_table = kind->is_table,
		.offset = place_of(probe, kind),
	};
	char label[MAX_LABEL + 1], subsystem[MAX_LABEL + 1];
	bool is_luks = !strcmp(kind->type, "crypto_LUKS");

	/* LUKS1 has its cipher's name in those places. */
	if (!is_luks || is_luks2(probe, kind->offset)) {
		found.label = read_text(probe, kind->label, label, kind->label_size);
		found.subsystem = read_text(probe, kind->offset + LUKS_SUBSYSTEM, subsystem,
					    is_luks ? MAX_LABEL : 0);
	}
	return visit(&found, path);
}

static struct error *wipe(const struct probe *probe, const struct kind *kind, const char *path)
{
	static const char zeros[MAX_MAGIC];

	if (pwrite(probe->fd, zeros, strlen(kind->magic), place_of(probe, kind)) < 0)
		return fail_errno(errno, "Cannot wipe a signature from %s", path);
	return NULL;
}

/* Erased flash reads as all zeros or all ones. */
static bool is_blank(struct probe *probe)
{
	uint8_t block[SBX_BLOCK_SIZE];
	uint64_t offset;

	for (offset = 0; offset < BLANK_START; offset += sizeof(block)) {
		read_at(probe, offset, block, sizeof(block));
		if ((block[0] && block[0] != 0xff) || memcmp(block, block + 1, sizeof(block) - 1))
			return false;
	}
	return true;
}

/* The caller has its own word for that. */
static bool starts_as_volume(struct probe *probe)
{
	char magic[SBX_MAGIC_SIZE];

	read_at(probe, 0, magic, sizeof(magic));
	return !memcmp(magic, SBX_SUPER_MAGIC, sizeof(magic));
}

struct error *probe_signatures(int fd, const char *path, probe_visit_fn *visit, bool *is_unreadable)
{
	struct probe probe = { .fd = fd, .size = lseek(fd, 0, SEEK_END) };
	bool is_known = starts_as_volume(&probe);
	const struct kind *kind, *last = NULL;
	struct error *err = NULL;

	for (kind = kinds; !err && kind < kinds + ARRAY_SIZE(kinds); kind++) {
		if ((visit && kind->is_only_wiped) ||
		    !has_magic(&probe, place_of(&probe, kind), kind->magic))
			continue;
		if (!visit)
			err = wipe(&probe, kind, path);
		else if (!(kind->is_weak && is_known) && !(last && !strcmp(last->type, kind->type)))
			err = describe(&probe, kind, path, visit);
		is_known = true;
		last = kind;
	}
	if (visit && !is_known && !is_blank(&probe))
		err = visit(&(struct signature){}, path);
	*is_unreadable = probe.is_unreadable;
	return err;
}

/* The kernel has read the table, and gives the name in the partition's uevent. */
static bool has_name(dev_t device, const char *name)
{
	char line[128];
	bool found = false;
	FILE *file;

	snprintf(line, sizeof(line), "/sys/dev/block/%u:%u/uevent", major(device), minor(device));
	file = fopen(line, "re");
	while (file && !found && fgets(line, sizeof(line), file)) {
		line[strcspn(line, "\n")] = '\0';
		found = !strncmp(line, "PARTNAME=", 9) && !strcmp(line + 9, name);
	}
	if (file)
		fclose(file);
	return found;
}

/* From the first GPT or else the MBR. @number counts from 1. */
static void read_partition_id(struct probe *disk, unsigned int number, char text[PROBE_UUID])
{
	int sector = SECTOR_SIZE;
	uint32_t word, entry_size;
	uint64_t entries;
	uint8_t id[16];

	ioctl(disk->fd, BLKSSZGET, &sector);
	if (!has_magic(disk, sector, GPT_MAGIC)) {
		read_at(disk, MBR_ID, &word, sizeof(word));
		if (word)
			snprintf(text, PROBE_UUID, "%08x-%02x", le32toh(word), number);
		return;
	}
	read_at(disk, sector + GPT_ENTRIES, &entries, sizeof(entries));
	read_at(disk, sector + GPT_ENTRY_SIZE, &entry_size, sizeof(entry_size));
	read_at(disk, le64toh(entries) * sector + (number - 1ULL) * le32toh(entry_size) +
		GPT_ENTRY_UUID, id, sizeof(id));
	snprintf(text, PROBE_UUID, "%02x%02x%02x%02x-%02x%02x-%02x%02x-%02x%02x-", id[3], id[2], id[1],
		 id[0], id[5], id[4], id[7], id[6], id[8], id[9]);
	print_hex(text + strlen(text), id + 10, sizeof(id) - 10);
}

static bool has_partition_id(dev_t device, const char *value)
{
	unsigned int number = stack_number(device, "partition");
	char path[PATH_MAX], id[PROBE_UUID] = "";
	struct probe disk = {};

	if (!number || !stack_node(stack_device(device, "../dev"), path))
		return false;
	disk.fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (disk.fd < 0)
		return false;
	read_partition_id(&disk, number, id);
	close(disk.fd);
	return !strcmp(id, value);
}

/* A volume shows its UUID and label to libblkid only in its key slots' header, and so it is here. */
bool probe_has_tag(int fd, const char *name, const char *value, char uuid[PROBE_UUID])
{
	struct probe probe = { .fd = fd };
	char label[MAX_LABEL + 1];
	struct stat node;

	*uuid = '\0';
	if (!strncmp(name, "PART", 4))
		return !fstat(fd, &node) && S_ISBLK(node.st_mode) &&
		       (strcmp(name, "PARTUUID") ? has_name : has_partition_id)(node.st_rdev, value);
	if (!has_magic(&probe, 0, LUKS_MAGIC) || !is_luks2(&probe, 0))
		return false;
	read_text(&probe, LUKS_UUID, uuid, LUKS_UUID_SIZE);
	read_text(&probe, LUKS_LABEL, label, MAX_LABEL);
	return !strcmp(strcmp(name, "UUID") ? label : uuid, value);
}

char *probe_follow_link(const char *name, const char *value)
{
	char *kind = strdupa(name), path[PATH_MAX];

	lower_case(kind, SIZE_MAX);
	snprintf(path, sizeof(path), "/dev/disk/by-%s/%s", kind, value);
	return strchr(value, '/') ? NULL : realpath(path, NULL);
}
