// SPDX-License-Identifier: GPL-2.0
/*
 * eMMC cards whose RPMB is a process of the tests. Each looks as the MMC driver's
 * does: to the rpmb subsystem or else on the bus mmc_rpmb, in sysfs, and to
 * MMC_IOC_MULTI_CMD on its node.
 *
 * The process opens /dev/sbxemmc<n>bus, and plugs the card in with an ioctl that
 * passes its CID. Then it reads each request frame and writes the reply; a write
 * of any other length is a failure of the bus. Once the card is unplugged, its
 * read gives nothing.
 */

#include <linux/cdev.h>
#include <linux/fs.h>
#include <linux/mmc/card.h>
#include <linux/mmc/core.h>
#include <linux/mmc/ioctl.h>
#include <linux/mmc/mmc.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#ifdef WITH_CLASS
#include <linux/rpmb.h>
#endif

#include "compat.h"

#define CARDS		2
#define FRAME		512
#define CID_SIZE	16
#define CAPACITY	1	/* in units of 128 KiB */
#define RELIABLE	BIT(31)

#define PROGRAM_KEY	1
#define WRITE_DATA	3
#define READ_RESULT	5

#define PLUG		_IOW('s', 1, u8[CID_SIZE])
#define UNPLUG		_IO('s', 2)

enum phase { ABSENT, IDLE, ASKED, ANSWERED, FAILED };

struct card_node {
	struct device dev;
	struct cdev cdev;
};

struct card {
	struct mmc_card *mmc;
	struct card_node *bus;
	struct mutex plug_lock;		/* the next three */
	struct card_node *partition;
	struct rpmb_dev *rdev;
	u8 cid[CID_SIZE];

	struct mutex exchange_lock;	/* one request at a time */
	struct mutex lock;		/* the rest */
	wait_queue_head_t changed;
	enum phase phase;
	u8 frame[FRAME];
};

static struct card cards[CARDS];
static dev_t first;	/* the partitions have the first minors, and the buses the next */
static const struct file_operations partition_fops;

static void enter(struct card *card, enum phase phase)
{
	lockdep_assert_held(&card->lock);
	WRITE_ONCE(card->phase, phase);
	wake_up_all(&card->changed);
}

static int route_frames(struct device *dev, u8 *request, unsigned int request_size, u8 *reply,
			unsigned int reply_size)
{
	struct card *card = dev_get_drvdata(dev);
	int err;

	if (request_size != FRAME || reply_size != FRAME)
		return -EINVAL;
	guard(mutex)(&card->exchange_lock);
	scoped_guard(mutex, &card->lock) {
		if (card->phase == ABSENT)
			return -ENODEV;
		memcpy(card->frame, request, FRAME);
		enter(card, ASKED);
	}
	wait_event_idle(card->changed, READ_ONCE(card->phase) != ASKED);

	guard(mutex)(&card->lock);
	err = card->phase == ANSWERED ? 0 : -EIO;
	if (!err)
		memcpy(reply, card->frame, FRAME);
	if (card->phase != ABSENT)
		enter(card, IDLE);
	return err;
}

static void free_node(struct device *dev)
{
	kfree(container_of(dev, struct card_node, dev));
}

#ifdef WITH_CLASS
static typeof_member(struct device, bus) partition_bus;

static int announce(struct card *card)
{
	struct rpmb_descr descr = {
		.type = RPMB_TYPE_EMMC,
		.route_frames = route_frames,
		.dev_id = card->cid,
		.dev_id_len = CID_SIZE,
		.reliable_wr_count = 1,
		.capacity = CAPACITY,
	};

	card->rdev = rpmb_dev_register(&card->partition->dev, &descr);
	return PTR_ERR_OR_ZERO(card->rdev);
}

static void withdraw(struct card *card)
{
	if (!IS_ERR(card->rdev))
		rpmb_dev_unregister(card->rdev);
}
#else
/* Only newer kernels let it be const. */
static typeof(*((struct device *)NULL)->bus) mmc_rpmb = { .name = "mmc_rpmb" };
static typeof_member(struct device, bus) partition_bus = &mmc_rpmb;

static int announce(struct card *card)
{
	return 0;
}

static void withdraw(struct card *card)
{
}
#endif

static int add_node(struct card *card, struct card_node **made, const struct file_operations *fops)
{
	struct card_node *node = kzalloc(sizeof(*node), GFP_KERNEL);
	bool is_partition = fops == &partition_fops;
	int err;

	if (!node)
		return -ENOMEM;
	device_initialize(&node->dev);
	node->dev.parent = &card->mmc->dev;
	node->dev.bus = is_partition ? partition_bus : NULL;
	node->dev.devt = first + (card - cards) + (is_partition ? 0 : CARDS);
	node->dev.release = free_node;
	dev_set_drvdata(&node->dev, card);
	cdev_init(&node->cdev, fops);
	node->cdev.owner = THIS_MODULE;
	err = dev_set_name(&node->dev, "%s%s", dev_name(&card->mmc->dev),
			   is_partition ? "rpmb" : "bus");
	if (!err)
		err = cdev_device_add(&node->cdev, &node->dev);
	if (err)
		put_device(&node->dev);
	else
		*made = node;
	return err;
}

static void remove_node(struct card_node *node)
{
	cdev_device_del(&node->cdev, &node->dev);
	put_device(&node->dev);
}

static int plug(struct card *card, const void __user *cid)
{
	unsigned int i;
	int err;

	guard(mutex)(&card->plug_lock);
	if (card->partition)
		return -EBUSY;
	if (copy_from_user(card->cid, cid, CID_SIZE))
		return -EFAULT;
	for (i = 0; i < ARRAY_SIZE(card->mmc->raw_cid); i++)
		card->mmc->raw_cid[i] = get_unaligned_be32(card->cid + i * sizeof(u32));
	err = add_node(card, &card->partition, &partition_fops) ?: announce(card);
	if (err)
		return err;
	guard(mutex)(&card->lock);
	enter(card, IDLE);
	return 0;
}

static int unplug(struct card *card)
{
	guard(mutex)(&card->plug_lock);
	scoped_guard(mutex, &card->lock)
		enter(card, ABSENT);
	if (card->partition) {
		withdraw(card);
		remove_node(card->partition);
	}
	card->partition = NULL;
	return 0;
}

static struct card *card_of(struct file *file)
{
	return &cards[iminor(file_inode(file)) % CARDS];
}

static long bus_ioctl(struct file *file, unsigned int command, unsigned long argument)
{
	if (command == PLUG)
		return plug(card_of(file), (const void __user *)argument);
	return command == UNPLUG ? unplug(card_of(file)) : -ENOTTY;
}

static ssize_t bus_read(struct file *file, char __user *data, size_t size, loff_t *position)
{
	struct card *card = card_of(file);

	if (size < FRAME)
		return -EINVAL;
	if (wait_event_interruptible(card->changed, READ_ONCE(card->phase) == ASKED ||
				     READ_ONCE(card->phase) == ABSENT))
		return -ERESTARTSYS;
	guard(mutex)(&card->lock);
	if (card->phase != ASKED)
		return 0;
	return copy_to_user(data, card->frame, FRAME) ? -EFAULT : FRAME;
}

static ssize_t bus_write(struct file *file, const char __user *data, size_t size, loff_t *position)
{
	struct card *card = card_of(file);

	guard(mutex)(&card->lock);
	if (card->phase == ASKED)
		enter(card, size == FRAME && !copy_from_user(card->frame, data, FRAME) ?
		      ANSWERED : FAILED);
	return size;
}

static int bus_release(struct inode *inode, struct file *file)
{
	return unplug(card_of(file));
}

static bool is_transfer(const struct mmc_ioc_cmd *command, u32 opcode, unsigned int write_flag)
{
	return command->opcode == opcode && command->write_flag == write_flag &&
	       command->flags == (MMC_RSP_R1 | MMC_CMD_ADTC) && command->blksz == FRAME &&
	       command->blocks == 1;
}

/* Gives the frame's type, or 0. */
static u8 fetch(const struct mmc_ioc_cmd *command, u8 *frame)
{
	return copy_from_user(frame, u64_to_user_ptr(command->data_ptr), FRAME) ?
	       0 : frame[FRAME - 1];
}

/* Takes only the sequences of JESD84-B51. */
static int run_commands(struct card *card, const struct mmc_ioc_cmd *command, u64 count, u8 *frame)
{
	bool writes = count == 3;
	u8 type;

	if (!is_transfer(command, MMC_WRITE_MULTIPLE_BLOCK, writes ? RELIABLE | 1 : 1) ||
	    !is_transfer(command + count - 1, MMC_READ_MULTIPLE_BLOCK, 0))
		return -EINVAL;
	if (writes && (!is_transfer(command + 1, MMC_WRITE_MULTIPLE_BLOCK, 1) ||
		       fetch(command + 1, frame) != READ_RESULT))
		return -EINVAL;
	type = fetch(command, frame);
	if (!type || writes != (type == PROGRAM_KEY || type == WRITE_DATA))
		return -EINVAL;
	if (route_frames(&card->mmc->dev, frame, FRAME, frame, FRAME))
		return -EIO;
	if (copy_to_user(u64_to_user_ptr(command[count - 1].data_ptr), frame, FRAME))
		return -EFAULT;
	return 0;
}

static long partition_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	struct mmc_ioc_multi_cmd __user *batch = (void __user *)argument;
	struct mmc_ioc_cmd commands[3];
	u8 frame[FRAME];
	u64 count;

	if (request != MMC_IOC_MULTI_CMD)
		return -ENOTTY;
	if (copy_from_user(&count, &batch->num_of_cmds, sizeof(count)))
		return -EFAULT;
	if (count < 2 || count > ARRAY_SIZE(commands))
		return -EINVAL;
	if (copy_from_user(commands, batch->cmds, count * sizeof(*commands)))
		return -EFAULT;
	return run_commands(card_of(file), commands, count, frame);
}

static const struct file_operations bus_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = bus_ioctl,
	.read = bus_read,
	.write = bus_write,
	.release = bus_release,
};

static const struct file_operations partition_fops = {
	.owner = THIS_MODULE,
	.unlocked_ioctl = partition_ioctl,
};

static ssize_t cid_show(struct device *dev, struct device_attribute *attribute, char *text)
{
	struct card *card = dev_get_drvdata(dev);

	return sysfs_emit(text, "%16phN\n", card->cid);
}
static DEVICE_ATTR_RO(cid);

static ssize_t raw_rpmb_size_mult_show(struct device *dev, struct device_attribute *attribute,
				       char *text)
{
	return sysfs_emit(text, "%#x\n", CAPACITY);
}
static DEVICE_ATTR_RO(raw_rpmb_size_mult);

static struct attribute *card_attrs[] = {
	&dev_attr_cid.attr,
	&dev_attr_raw_rpmb_size_mult.attr,
	NULL,
};
ATTRIBUTE_GROUPS(card);

static void free_card(struct device *dev)
{
	kfree(container_of(dev, struct mmc_card, dev));
}

static int add_card(struct card *card)
{
	struct mmc_card *mmc = kzalloc(sizeof(*mmc), GFP_KERNEL);
	int err;

	if (!mmc)
		return -ENOMEM;
	mutex_init(&card->plug_lock);
	mutex_init(&card->exchange_lock);
	mutex_init(&card->lock);
	init_waitqueue_head(&card->changed);
	mmc->ext_csd.raw_rpmb_size_mult = CAPACITY;
	device_initialize(&mmc->dev);
	mmc->dev.groups = card_groups;
	mmc->dev.release = free_card;
	dev_set_drvdata(&mmc->dev, card);
	err = dev_set_name(&mmc->dev, "sbxemmc%td", card - cards) ?: device_add(&mmc->dev);
	if (err) {
		put_device(&mmc->dev);
		return err;
	}
	card->mmc = mmc;
	return add_node(card, &card->bus, &bus_fops);
}

static void remove_cards(void)
{
	struct card *card;

	for (card = cards; card < cards + CARDS; card++) {
		if (card->bus)
			remove_node(card->bus);
		if (card->mmc)
			device_unregister(&card->mmc->dev);
	}
	if (partition_bus)
		bus_unregister(partition_bus);
	unregister_chrdev_region(first, 2 * CARDS);
}

static int __init add_cards(void)
{
	struct card *card;
	int err;

	err = alloc_chrdev_region(&first, 0, 2 * CARDS, KBUILD_MODNAME);
	if (err)
		return err;
	/* This fails where the real driver is loaded. */
	err = partition_bus ? bus_register(partition_bus) : 0;
	if (err) {
		unregister_chrdev_region(first, 2 * CARDS);
		return err;
	}
	for (card = cards; !err && card < cards + CARDS; card++)
		err = add_card(card);
	if (err)
		remove_cards();
	return err;
}

module_init(add_cards);
module_exit(remove_cards);
MODULE_DESCRIPTION("RPMB chips that a process serves, for the tests of dm-strongbox");
MODULE_LICENSE("GPL");
