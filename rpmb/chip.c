// SPDX-License-Identifier: GPL-2.0
/*
 * A reference to a struct rpmb_dev keeps neither its parent nor its driver, and
 * routing a frame needs both. So this holds no reference: it follows the
 * class's arrivals and departures, and makes a departure wait for the user.
 */

#include <linux/mutex.h>
#include <linux/rpmb.h>
#include <linux/slab.h>
#include <linux/string.h>

#include "chip.h"
#include "frame.h"

struct chip {
	struct list_head link;
	struct rpmb_dev *rdev;
};

/* Lock order: watchers_lock, the class's mutex, chips_lock. */
static DEFINE_MUTEX(watchers_lock);
static unsigned int watchers;		/* under watchers_lock */
static DEFINE_MUTEX(chips_lock);
static LIST_HEAD(chips);		/* under chips_lock, as is all use of a chip */

static int chip_arrived(struct device *dev)
{
	struct chip *chip = kmalloc(sizeof(*chip), GFP_KERNEL);

	if (!chip)
		return -ENOMEM;
	chip->rdev = to_rpmb_dev(dev);
	mutex_lock(&chips_lock);
	list_add_tail(&chip->link, &chips);
	mutex_unlock(&chips_lock);
	return 0;
}

static void chip_departs(struct device *dev)
{
	struct chip *chip;

	mutex_lock(&chips_lock);
	list_for_each_entry(chip, &chips, link) {
		if (&chip->rdev->dev == dev) {
			list_del(&chip->link);
			kfree(chip);
			break;
		}
	}
	mutex_unlock(&chips_lock);
}

static struct class_interface watcher = {
	.add_dev = chip_arrived,
	.remove_dev = chip_departs,
};

int sbx_chips_watch(void)
{
	int err = 0;

	mutex_lock(&watchers_lock);
	if (!watchers)
		err = rpmb_interface_register(&watcher);
	if (!err)
		watchers++;
	mutex_unlock(&watchers_lock);
	return err;
}

void sbx_chips_unwatch(void)
{
	mutex_lock(&watchers_lock);
	if (!--watchers)
		rpmb_interface_unregister(&watcher);
	mutex_unlock(&watchers_lock);
}

static bool chip_has_name(const struct rpmb_dev *rdev, const char *name)
{
	const u8 *cid = rdev->descr.dev_id, *serial;
	char stable[SBX_EMMC_NAME_SIZE];

	lockdep_assert_held(&chips_lock);
	if (!strcmp(name, dev_name(&rdev->dev)) ||
	    !strcmp(name + str_has_prefix(name, "/dev/"), dev_name(rdev->dev.parent)))
		return true;
	if (rdev->descr.type != RPMB_TYPE_EMMC || rdev->descr.dev_id_len != SBX_CID_SIZE)
		return false;

	serial = cid + SBX_CID_SERIAL;
	snprintf(stable, sizeof(stable), SBX_EMMC_NAME, cid[SBX_CID_MAKER],
		 serial[0], serial[1], serial[2], serial[3]);
	return !strcmp(name, stable);
}

struct rpmb_dev *sbx_chip_lock(const char *name)
{
	struct chip *chip;

	mutex_lock(&chips_lock);
	list_for_each_entry(chip, &chips, link)
		if (chip_has_name(chip->rdev, name))
			return chip->rdev;
	mutex_unlock(&chips_lock);
	return NULL;
}

void sbx_chip_unlock(void)
{
	mutex_unlock(&chips_lock);
}

int sbx_chip_route(struct rpmb_dev *rdev, struct sbx_rpmb_frame *request,
		   struct sbx_rpmb_frame *reply)
{
	lockdep_assert_held(&chips_lock);
	return rpmb_route_frames(rdev, (u8 *)request, sizeof(*request), (u8 *)reply,
				 sizeof(*reply));
}
