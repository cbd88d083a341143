// SPDX-License-Identifier: GPL-2.0
/*
 * eMMC cards whose RPMB is a process of the tests. Each looks as the MMC driver's
 * does, to the rpmb subsystem, in sysfs and to MMC_IOC_MULTI_CMD on its node.
 *
 * The process opens /dev/sbxemmc<n>bus, and plugs the card in with an ioctl that
 * passes its CID. Then it reads each request frame and writes the reply; a write
 * of any other length is a failure of the bus. Once the card is unplugged, its
 * read gives nothing.
 */

#include <linux/fs.h>
#include <linux/mmc/core.h>
#include <linux/mmc/ioctl.h>
#include <linux/mmc/mmc.h>
#include <linux/module.h>
#include <linux/rpmb.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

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

struct card {
	struct device *root, *partition, *bus;
	struct mutex plug_lock;		/* the next two */
	struct rpmb_dev *rdev;
	u8 cid[CID_SIZE];

	struct mutex exchange_lock;	/* one request at a time */
	struct mutex lock;		/* the rest */
	wait_queue_head_t changed;
	enum phase phase;
	u8 frame[FRAME];
};

static struct card cards[CARDS];
static int major;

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

static int plug(struct card *card, const void __user *cid)
{
	struct rpmb_descr descr = {
		.type = RPMB_TYPE_EMMC,
		.route_frames = route_frames,
		.dev_id = card->cid,
		.dev_id_len = CID_SIZE,
		.reliable_wr_count = 1,
		.capacity = CAPACITY,
	};
	struct rpmb_dev *rdev;

	guard(mutex)(&card->plug_lock);
	if (card->rdev)
		return -EBUSY;
	if (copy_from_user(card->cid, cid, CID_SIZE))
		return -EFAULT;
	rdev = rpmb_dev_register(card->partition, &descr);
	if (IS_ERR(rdev))
		return PTR_ERR(rdev);
	card->rdev = rdev;
	guard(mutex)(&card->lock);
	enter(card, IDLE);
	return 0;
}

static int unplug(struct card *card)
{
	guard(mutex)(&card->plug_lock);
	scoped_guard(mutex, &card->lock)
		enter(card, ABSENT);
	if (card->rdev)
		rpmb_dev_unregister(card->rdev);
	card->rdev = NULL;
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
	if (route_frames(card->partition, frame, FRAME, frame, FRAME))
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

/* The partitions have the first minors, and the buses the next. */
static int open_node(struct inode *inode, struct file *file)
{
	if (iminor(inode) >= CARDS)
		replace_fops(file, fops_get(&bus_fops));
	return 0;
}

static const struct file_operations partition_fops = {
	.owner = THIS_MODULE,
	.open = open_node,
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

static void free_node(struct device *dev)
{
	kfree(dev);
}

static int add_node(struct card *card, struct device **node, unsigned int minor, const char *suffix)
{
	struct device *dev = kzalloc(sizeof(*dev), GFP_KERNEL);
	int err;

	if (!dev)
		return -ENOMEM;
	device_initialize(dev);
	dev->parent = card->root;
	dev->devt = MKDEV(major, minor);
	dev->release = free_node;
	dev_set_drvdata(dev, card);
	err = dev_set_name(dev, "%s%s", dev_name(card->root), suffix) ?: device_add(dev);
	if (err)
		put_device(dev);
	else
		*node = dev;
	return err;
}

static int add_card(unsigned int number)
{
	struct card *card = &cards[number];
	struct device *root;
	char name[16];

	mutex_init(&card->plug_lock);
	mutex_init(&card->exchange_lock);
	mutex_init(&card->lock);
	init_waitqueue_head(&card->changed);
	snprintf(name, sizeof(name), "sbxemmc%u", number);
	root = root_device_register(name);
	if (IS_ERR(root))
		return PTR_ERR(root);
	card->root = root;
	dev_set_drvdata(root, card);
	return device_create_file(root, &dev_attr_cid) ?:
	       device_create_file(root, &dev_attr_raw_rpmb_size_mult) ?:
	       add_node(card, &card->partition, number, "rpmb") ?:
	       add_node(card, &card->bus, CARDS + number, "bus");
}

static void remove_cards(void)
{
	struct card *card;

	for (card = cards; card < cards + CARDS; card++) {
		if (card->bus)
			device_unregister(card->bus);
		if (card->partition)
			device_unregister(card->partition);
		if (card->root)
			root_device_unregister(card->root);
	}
	unregister_chrdev(major, KBUILD_MODNAME);
}

static int __init add_cards(void)
{
	unsigned int number;
	int err = 0;

	if (!IS_ENABLED(CONFIG_RPMB))
		return -EOPNOTSUPP;
	major = register_chrdev(0, KBUILD_MODNAME, &partition_fops);
	if (major < 0)
		return major;
	for (number = 0; !err && number < CARDS; number++)
		err = add_card(number);
	if (err)
		remove_cards();
	return err;
}

module_init(add_cards);
module_exit(remove_cards);
MODULE_DESCRIPTION("RPMB chips that a process serves, for the tests of dm-strongbox");
MODULE_LICENSE("GPL");
