// SPDX-License-Identifier: GPL-2.0
/*
 * A reference to a struct rpmb_dev keeps neither its parent nor its driver, and
 * routing a frame needs both. So this holds no reference: it follows the
 * class's arrivals and departures, and makes a departure wait for the user.
 */

#include <linux/mutex.h>
#include <linux/rpmb.h>
#include <linux/slab.h>

#include "chip.h"

struct chip {
	struct list_head link;
	struct rpmb_dev *rdev;
};

/* Taken inside the class's mutex. */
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

int sbx_chips_init(void)
{
	return rpmb_interface_register(&watcher);
}

void sbx_chips_exit(void)
{
	rpmb_interface_unregister(&watcher);
}

static bool chip_has_name(const struct rpmb_dev *rdev, const char *name)
{
	bool has_cid = rdev->descr.type == RPMB_TYPE_EMMC && rdev->descr.dev_id_len == SBX_CID_SIZE;

	return !strcmp(name, dev_name(&rdev->dev)) ||
	       sbx_chip_has_name(name, dev_name(rdev->dev.parent),
				 has_cid ? rdev->descr.dev_id : NULL);
}

char *sbx_chip_lock(struct sbx_chip *found, const char *name)
{
	struct chip *chip;

	mutex_lock(&chips_lock);
	list_for_each_entry(chip, &chips, link) {
		const struct rpmb_descr *descr = &chip->rdev->descr;

		if (!chip_has_name(chip->rdev, name))
			continue;
		found->dev = &chip->rdev->dev;
		found->type = descr->type == RPMB_TYPE_EMMC ? SBX_CHIP_EMMC :
			      descr->type == RPMB_TYPE_UFS ? SBX_CHIP_UFS : SBX_CHIP_NVME;
		found->blocks = descr->capacity * SBX_RPMB_UNIT_BLOCKS;
		return NULL;
	}
	mutex_unlock(&chips_lock);
	return SBX_CHIP_MISSING;
}

void sbx_chip_unlock(struct sbx_chip *chip)
{
	mutex_unlock(&chips_lock);
}

int sbx_chip_route(const struct sbx_chip *chip, struct sbx_rpmb_frame *request,
		   struct sbx_rpmb_frame *reply)
{
	lockdep_assert_held(&chips_lock);
	return rpmb_route_frames(to_rpmb_dev(chip->dev), (u8 *)request, sizeof(*request),
				 (u8 *)reply, sizeof(*reply));
}
