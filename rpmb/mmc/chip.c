// SPDX-License-Identifier: GPL-2.0
/*
 * An eMMC's RPMB on a kernel without CONFIG_RPMB. A worker calls the driver's own
 * ioctl, so the driver does the switching of partitions, queueing and retuning.
 * Nothing of a card is kept between uses, so one that comes back is found again.
 */

#include <linux/file.h>
#include <linux/kthread.h>
#include <linux/mmc/card.h>
#include <linux/mmc/core.h>
#include <linux/mmc/ioctl.h>
#include <linux/mmc/mmc.h>
#include <linux/sched/mm.h>
#include <linux/uaccess.h>

#include "../chip.h"
#include "loan.h"
#include "node.h"

#define SEND		1
#define SEND_RELIABLY	(SEND | BIT(31))
#define RECEIVE		0
#define MOST_STEPS	3

/* The loan's page. It starts as a struct mmc_ioc_multi_cmd. */
struct batch {
	u64 steps;
	struct mmc_ioc_cmd commands[MOST_STEPS];
	struct sbx_rpmb_frame frames[MOST_STEPS];
};

static_assert(offsetof(struct batch, commands) == offsetof(struct mmc_ioc_multi_cmd, cmds));
static_assert(sizeof(struct batch) <= PAGE_SIZE);

struct exchange {
	struct work_struct work;
	dev_t node;
	struct sbx_rpmb_frame *request, *reply;
	int err;
};

struct search {
	const char *name;
	struct sbx_chip *chip;
};

/* Ordered, since all exchanges share the page. */
static struct workqueue_struct *exchange_queue;

static int set_step(struct batch __user *batch, u64 step, u32 direction,
		    const struct sbx_rpmb_frame *frame)
{
	struct mmc_ioc_cmd command;
	u64 steps = step + 1;

	memset(&command, 0, sizeof(command));
	command.write_flag = direction;
	command.opcode = direction == RECEIVE ? MMC_READ_MULTIPLE_BLOCK : MMC_WRITE_MULTIPLE_BLOCK;
	command.flags = MMC_RSP_R1 | MMC_CMD_ADTC;
	command.blksz = sizeof(*frame);
	command.blocks = 1;
	command.data_ptr = (unsigned long)&batch->frames[step];
	if (copy_to_user(&batch->commands[step], &command, sizeof(command)) ||
	    copy_to_user(&batch->frames[step], frame, sizeof(*frame)) ||
	    copy_to_user(&batch->steps, &steps, sizeof(steps)))
		return -EFAULT;
	return 0;
}

static int run_batch(struct file *file, struct batch __user *batch,
		     const struct sbx_rpmb_frame *request, struct sbx_rpmb_frame *reply)
{
	bool writes = request->type == cpu_to_be16(SBX_RPMB_WRITE);
	unsigned int last = writes ? 2 : 1;
	int err;

	/* The reply to a write must be asked for. */
	memset(reply, 0, sizeof(*reply));
	reply->type = cpu_to_be16(SBX_RPMB_RESULT);
	err = set_step(batch, 0, writes ? SEND_RELIABLY : SEND, request);
	if (!err && writes)
		err = set_step(batch, 1, SEND, reply);
	if (!err)
		err = set_step(batch, last, RECEIVE, reply);
	if (!err)
		err = file->f_op->unlocked_ioctl(file, MMC_IOC_MULTI_CMD, (unsigned long)batch);
	if (!err && copy_from_user(reply, &batch->frames[last], sizeof(*reply)))
		err = -EFAULT;
	return err;
}

static void exchange_frames(struct work_struct *work)
{
	struct exchange *exchange = container_of(work, struct exchange, work);
	const struct sbx_loan *loan = sbx_loan();
	unsigned int flags = memalloc_noio_save();
	struct file *file = sbx_node_open(exchange->node);

	exchange->err = PTR_ERR_OR_ZERO(file);
	if (!exchange->err) {
		kthread_use_mm(loan->mm);
		exchange->err = run_batch(file, loan->page, exchange->request, exchange->reply);
		kthread_unuse_mm(loan->mm);
		fput(file);
	}
	memalloc_noio_restore(flags);
}

int sbx_chip_route(const struct sbx_chip *chip, struct sbx_rpmb_frame *request,
		   struct sbx_rpmb_frame *reply)
{
	struct exchange exchange = { .node = chip->dev->devt, .request = request, .reply = reply };

	INIT_WORK_ONSTACK(&exchange.work, exchange_frames);
	queue_work(exchange_queue, &exchange.work);
	flush_work(&exchange.work);
	destroy_work_on_stack(&exchange.work);
	return exchange.err;
}

/*
 * A reference to a node does not keep its card. But the card outlasts the node's
 * removal by a grace period, since the driver then freezes the card's queue.
 */
static int node_matches(struct device *node, const void *data)
{
	const struct search *search = data;
	bool matches = false;
	u8 cid[SBX_CID_SIZE];
	unsigned int i;

	rcu_read_lock();
	if (device_is_registered(node)) {
		const struct mmc_card *card = container_of(node->parent, struct mmc_card, dev);

		for (i = 0; i < ARRAY_SIZE(card->raw_cid); i++)
			put_unaligned_be32(card->raw_cid[i], cid + i * sizeof(u32));
		matches = sbx_chip_has_name(search->name, dev_name(node), cid);
		search->chip->blocks = card->ext_csd.raw_rpmb_size_mult * SBX_RPMB_UNIT_BLOCKS;
	}
	rcu_read_unlock();
	return matches;
}

/* The reference keeps the node's number from going to another. */
char *sbx_chip_lock(struct sbx_chip *chip, const char *name)
{
	const struct search search = { .name = name, .chip = chip };
	const struct sbx_loan *loan = sbx_loan();

	if (!loan)
		return "No RPMB in reach: without CONFIG_RPMB, strongbox open or table comes first";
	chip->type = SBX_CHIP_EMMC;
	chip->dev = bus_find_device(loan->bus, NULL, &search, node_matches);
	return chip->dev ? NULL : SBX_CHIP_MISSING;
}

void sbx_chip_unlock(struct sbx_chip *chip)
{
	put_device(chip->dev);
}

int sbx_chips_init(void)
{
	int err = sbx_loan_init();

	if (err)
		return err;
	exchange_queue = alloc_ordered_workqueue("strongbox-rpmb", WQ_MEM_RECLAIM);
	if (exchange_queue)
		return 0;
	sbx_loan_exit();
	return -ENOMEM;
}

void sbx_chips_exit(void)
{
	destroy_workqueue(exchange_queue);
	sbx_loan_exit();
}
