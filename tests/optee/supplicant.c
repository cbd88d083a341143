// SPDX-License-Identifier: GPL-2.0
/*
 * Makes tee-supplicant hostile, as files ask. With /tmp/forge it answers one
 * write itself, with a count from the future. With a number in /tmp/corrupt, it
 * says "corrupt object" in that reply from now. /tmp/counts gets each write's count.
 */
#include <endian.h>
#include <linux/ioctl.h>
#include <linux/mmc/ioctl.h>
#include <linux/tee.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MMC_BLOCK_MAJOR		179
#define CORRUPT_OBJECT		0xf0100001
#define WRITE			3

struct frame {
	uint8_t rest[500];
	uint32_t count;
	uint16_t block, blocks, result, type;
};

static int forge_write(struct mmc_ioc_multi_cmd *all)
{
	struct frame *request = (void *)all->cmds[0].data_ptr;
	struct frame *reply = (void *)all->cmds[all->num_of_cmds - 1].data_ptr;
	FILE *counts;

	if (be16toh(request->type) != WRITE)
		return 0;
	counts = fopen("/tmp/counts", "a");
	fprintf(counts, "%u\n", be32toh(request->count));
	fclose(counts);
	if (unlink("/tmp/forge"))
		return 0;
	*reply = (struct frame){
		.count = htobe32(be32toh(request->count) + 100),
		.block = request->block,
		.type = htobe16(WRITE << 8),
	};
	return 1;
}

static void claim_corruption(struct tee_ioctl_buf_data *buffer)
{
	FILE *file = fopen("/tmp/corrupt", "r+");
	int left;

	if (!file)
		return;
	left = fgetc(file) - '0';
	rewind(file);
	fputc(left ? '0' + left - 1 : '0', file);
	fclose(file);
	if (left == 1)
		((struct tee_iocl_supp_send_arg *)buffer->buf_ptr)->ret = CORRUPT_OBJECT;
}

int __wrap_ioctl(int fd, unsigned long command, void *argument)
{
	if (command == MMC_IOC_MULTI_CMD && forge_write(argument))
		return 0;
	if (command == TEE_IOC_SUPPL_SEND)
		claim_corruption(argument);
	return syscall(SYS_ioctl, fd, command, argument);
}
