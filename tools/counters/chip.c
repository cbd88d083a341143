// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/mmc/ioctl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/counter/counter.h"
#include "core/counter/lender.h"
#include "counters/chip.h"

#define CLASS "/sys/class/rpmb"

/* The kernel does not export these: the commands of JESD84-B51, and its own flags. */
#define READ_MULTIPLE_BLOCK	18
#define WRITE_MULTIPLE_BLOCK	25
#define R1_WITH_DATA		0x35
#define WRITE			1
#define RELIABLE_WRITE		(WRITE | 1U << 31)

/* @to_node leads from the entry to the partition's node, whose parent is the card. */
static bool identify(struct chip *chip, const char *entry, const char *to_node)
{
	char text[HEX_SIZE(SBX_CID_SIZE) + 1], link[PATH_MAX], partition[PATH_MAX];
	uint8_t cid[SBX_CID_SIZE];
	const uint8_t *serial = cid + SBX_CID_SERIAL;

	snprintf(link, sizeof(link), "%s%s", entry, to_node);
	if (!realpath(link, partition) ||
	    !sysfs_read(text, sizeof(text), "%s/../cid", partition) ||
	    !parse_hex(text, cid, sizeof(cid)) ||
	    !sysfs_read(text, sizeof(text), "%s/../raw_rpmb_size_mult", partition))
		return false;

	*chip = (struct chip){ .blocks = strtoul(text, NULL, 0) * SBX_RPMB_UNIT_BLOCKS, .fd = -1 };
	snprintf(chip->name, sizeof(chip->name), SBX_EMMC_NAME, cid[SBX_CID_MAKER], serial[0],
		 serial[1], serial[2], serial[3]);
	snprintf(chip->entry, sizeof(chip->entry), "%s", strrchr(entry, '/') + 1);
	snprintf(chip->node, sizeof(chip->node), "/dev%s", strrchr(partition, '/'));
	return true;
}

unsigned int chips_list(struct chip chips[MAX_CHIPS])
{
	unsigned int count = 0;
	glob_t entries;
	bool in_class;
	size_t i;

	in_class = !glob(CLASS "/rpmb*", 0, NULL, &entries);
	if (!in_class && glob(MMC_RPMB_DEVICES "/*", 0, NULL, &entries))
		return 0;
	for (i = 0; i < entries.gl_pathc && count < MAX_CHIPS; i++)
		count += identify(&chips[count], entries.gl_pathv[i], in_class ? "/device" : "");
	globfree(&entries);
	return count;
}

bool chip_has_name(const struct chip *chip, const char *name)
{
	return !strcmp(name, chip->name) || !strcmp(name, chip->entry) ||
	       !strcmp(name, chip->node) || !strcmp(name, chip->node + strlen("/dev/"));
}

static struct error *refuse_missing(const char *name, unsigned int count)
{
	if (access("/sys/class", F_OK))
		return fail(STATUS_COUNTER, "Finding an RPMB chip needs /sys, which is not mounted.");
	if (access(CLASS, F_OK) && access(MMC_RPMB_DEVICES, F_OK))
		return fail(STATUS_COUNTER,
			    "This machine has no eMMC, or the kernel has no driver for it (mmc_block).");
	if (!count)
		return fail(STATUS_COUNTER, "This machine has no eMMC with an RPMB partition.");
	return counter_advise_probe(fail(STATUS_COUNTER, "There is no RPMB chip %s.", name),
				    SBX_COUNTER_RPMB);
}

struct error *chip_open(struct chip *chip, const char *name)
{
	struct chip chips[MAX_CHIPS];
	unsigned int count = chips_list(chips), i = 0;

	chip->fd = -1;
	if (!*name && count > 1)
		return counter_advise_probe(fail(STATUS_USAGE,
						 "There are %u RPMB chips, so name one, as in rpmb:%s.",
						 count, chips[0].name), SBX_COUNTER_RPMB);
	while (*name && i < count && !chip_has_name(&chips[i], name))
		i++;
	if (i == count)
		return refuse_missing(name, count);

	*chip = chips[i];
	chip->fd = open(chip->node, O_RDWR | O_CLOEXEC);
	if (chip->fd < 0)
		return fail_errno(errno, "Cannot open %s", chip->node);
	return NULL;
}

void chip_close(struct chip *chip)
{
	if (chip->fd >= 0)
		close(chip->fd);
	chip->fd = -1;
}

static void add_command(struct mmc_ioc_multi_cmd *batch, unsigned int write_flag,
			const struct sbx_rpmb_frame *frame)
{
	batch->cmds[batch->num_of_cmds++] = (struct mmc_ioc_cmd){
		.opcode = write_flag ? WRITE_MULTIPLE_BLOCK : READ_MULTIPLE_BLOCK,
		.write_flag = write_flag,
		.flags = R1_WITH_DATA,
		.blksz = sizeof(*frame),
		.blocks = 1,
		.data_ptr = (uintptr_t)frame,
	};
}

struct error *chip_exchange(const struct chip *chip, const struct sbx_rpmb_frame *request,
			    struct sbx_rpmb_frame *reply)
{
	const struct sbx_rpmb_frame result = { .type = htobe16(SBX_RPMB_RESULT) };
	uint16_t type = be16toh(request->type);
	struct mmc_ioc_multi_cmd *batch = calloc(1, sizeof(*batch) + 3 * sizeof(*batch->cmds));
	int error;

	if (!batch)
		return fail_memory();
	if (type == SBX_RPMB_WRITE || type == SBX_RPMB_PROGRAM_KEY) {
		add_command(batch, RELIABLE_WRITE, request);
		add_command(batch, WRITE, &result);
	} else {
		add_command(batch, WRITE, request);
	}
	memset(reply, 0, sizeof(*reply));
	add_command(batch, 0, reply);
	error = ioctl(chip->fd, MMC_IOC_MULTI_CMD, batch) ? errno : 0;
	free(batch);
	if (error)
		return fail_errno(error, "The RPMB chip %s does not answer", chip->name);
	return NULL;
}
