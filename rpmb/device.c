// SPDX-License-Identifier: GPL-2.0
/*
 * A counter on a trusted block device: two copies of the record, of which the
 * higher counts. They are written one at a time, the stale one first, so a torn
 * write never takes the only copy of the value. Both hold a finished advance,
 * so losing either does not set the counter back.
 *
 * A read may also succeed with wrong bytes. So only a blank copy, or another
 * binding's, says that the counter is gone.
 *
 * A request that takes too long has failed, so that a silent device holds up no
 * suspend or reboot. It may still land, so no other is sent until it has ended.
 */

#include <linux/bio.h>
#include <linux/blkdev.h>

#include "backend.h"

/* How often a read fails before it makes do with one copy. */
#define TRIES_FOR_BOTH 2
/* Enough for a disk to spin up. */
#define REQUEST_TIMEOUT (30 * HZ)

struct dev_counter {
	struct sbx_counter counter;
	struct dm_dev *dev;
	struct page *page;
	struct bio_set bios;
	struct bio *bio;	/* the one in flight */
	struct completion ended;
	bool abandoned;		/* @bio has timed out, and may be using @page */
	/* Its last write failed: it may read well from the device's cache, and yet be lost. */
	bool doubtful[SBX_DEV_COPIES];
};

struct copies {
	u64 value;
	bool lost;			/* one of them gave no value */
	bool stale[SBX_DEV_COPIES];	/* lower, unreadable or not ours */
};

static struct dev_counter *to_dev_counter(const struct sbx_counter *counter)
{
	return container_of(counter, struct dev_counter, counter);
}

static void dev_counter_end_io(struct bio *bio)
{
	complete(bio->bi_private);
}

static int dev_counter_await(struct dev_counter *dc, unsigned long timeout)
{
	int err;

	dc->abandoned = !wait_for_completion_io_timeout(&dc->ended, timeout);
	if (dc->abandoned)
		return -ETIMEDOUT;
	err = blk_status_to_errno(dc->bio->bi_status);
	bio_put(dc->bio);
	return err;
}

static int dev_counter_check_idle(struct dev_counter *dc)
{
	if (dc->abandoned)
		dev_counter_await(dc, 0);
	if (!dc->abandoned)
		return 0;
	return sbx_counter_fail(&dc->counter, -EIO, "The counter's device does not answer");
}

/* One logical block, so that the copies share no physical one even if misaligned. Or a flush. */
static int dev_counter_transfer(struct dev_counter *dc, unsigned int copy, blk_opf_t op)
{
	struct block_device *bdev = dc->dev->bdev;
	struct bio *bio = bio_alloc_bioset(bdev, 1, op | REQ_SYNC | REQ_META, GFP_NOIO, &dc->bios);

	if (!(op & REQ_PREFLUSH)) {
		bio->bi_iter.bi_sector = dc->counter.spec->location + copy * SBX_BLOCK_SECTORS;
		__bio_add_page(bio, dc->page, bdev_logical_block_size(bdev), 0);
	}
	bio->bi_end_io = dev_counter_end_io;
	bio->bi_private = &dc->ended;
	dc->bio = bio;
	submit_bio(bio);
	return dev_counter_await(dc, REQUEST_TIMEOUT);
}

/* For a record that sbx_counter_decode() has refused. */
static bool is_copy_garbled(const struct dev_counter *dc, const struct sbx_counter_record *record)
{
	enum sbx_holding holding = sbx_counter_examine(record, sizeof(*record), dc->counter.spec,
						       dc->counter.keys.id, false);

	return holding == SBX_HOLDS_DATA || holding == SBX_HOLDS_DAMAGED;
}

static int dev_counter_load_copy(struct dev_counter *dc, unsigned int copy, u64 *value)
{
	const struct sbx_counter_record *record = page_address(dc->page);
	int err = dev_counter_check_idle(dc);

	if (err)
		return err;
	if (dev_counter_transfer(dc, copy, REQ_OP_READ))
		return sbx_counter_fail(&dc->counter, -EIO, "Cannot read the counter's device");
	err = sbx_counter_decode(&dc->counter, record, value);
	if (err == -SBX_ECOUNTER && is_copy_garbled(dc, record))
		return sbx_counter_fail(&dc->counter, -EBADMSG,
					"The counter's record reads as garbled, damaged or forged");
	return err;
}

static int dev_counter_store_copy(struct dev_counter *dc, unsigned int copy, u64 value)
{
	int err;

	if (WARN_ON_ONCE(!dc->counter.writable))
		return sbx_counter_fail(&dc->counter, -EROFS, "A read-only table cannot seal");

	err = dev_counter_check_idle(dc);
	if (err)
		return err;
	clear_page(page_address(dc->page));
	err = sbx_counter_encode(&dc->counter, page_address(dc->page), value);
	if (!err && dev_counter_transfer(dc, copy, REQ_OP_WRITE | REQ_FUA))
		err = sbx_counter_fail(&dc->counter, -EIO, "Cannot write to the counter's device");
	dc->doubtful[copy] = err;
	return err;
}

static int dev_counter_load(struct dev_counter *dc, struct copies *copies)
{
	u64 value[SBX_DEV_COPIES] = {};
	char *why[SBX_DEV_COPIES];
	int err[SBX_DEV_COPIES];
	unsigned int copy;

	for (copy = 0; copy < SBX_DEV_COPIES; copy++) {
		err[copy] = dev_counter_load_copy(dc, copy, &value[copy]);
		why[copy] = dc->counter.error;
	}
	/* The counter is gone only if both say so. */
	if (err[0] && err[1]) {
		copy = err[0] == -SBX_ECOUNTER;
		return sbx_counter_fail(&dc->counter, err[copy], why[copy]);
	}

	copies->value = max(value[0], value[1]);
	copies->lost = err[0] || err[1];
	for (copy = 0; copy < SBX_DEV_COPIES; copy++)
		copies->stale[copy] = err[copy] || value[copy] != copies->value;
	return 0;
}

/* The copies differ only after an interrupted advance, or damage. */
static int dev_counter_settle(struct dev_counter *dc, const struct copies *copies)
{
	unsigned int first = copies->stale[1], i;
	bool differ = copies->stale[first];
	int err = 0;

	if (!differ && (dc->counter.settled || !dc->counter.writable))
		return 0;
	dc->counter.unsettled_read = true;
	/* A write that failed, even an earlier table's, may have reached only the cache. */
	if (dev_counter_check_idle(dc) || dev_counter_transfer(dc, 0, REQ_OP_WRITE | REQ_PREFLUSH))
		return sbx_counter_fail(&dc->counter, -EIO, "Cannot flush the counter's device");
	if (!dc->counter.writable)
		return 0;
	/* This also replaces an unreadable copy, which might have come back higher. */
	for (i = 0; !err && i < SBX_DEV_COPIES; i++)
		if (copies->stale[first ^ i] || dc->doubtful[first ^ i])
			err = dev_counter_store_copy(dc, first ^ i, copies->value);
	dc->counter.settled = !err;
	dc->counter.unsettled_read = err;
	return err;
}

static int dev_counter_read(struct sbx_counter *counter, unsigned int tries, u64 *value)
{
	struct dev_counter *dc = to_dev_counter(counter);
	struct copies copies;
	int err = dev_counter_load(dc, &copies);

	if (err)
		return err;
	/* The lost copy may be the newer one, which must not be overwritten for a hiccup. */
	if (copies.lost && (tries < TRIES_FOR_BOTH || copies.value < counter->reached))
		return sbx_counter_fail(counter, -EIO, "Cannot read the counter's newer copy");
	err = dev_counter_settle(dc, &copies);
	if (!err)
		*value = copies.value;
	return err;
}

static int dev_counter_advance(struct sbx_counter *counter, u64 value)
{
	struct dev_counter *dc = to_dev_counter(counter);
	struct copies copies;
	unsigned int first;
	int err;

	/* The place may have been released, and given to another volume. */
	err = dev_counter_load(dc, &copies);
	if (err)
		return err;
	if (copies.value != value)
		return sbx_counter_moved(counter);

	first = copies.stale[1];
	err = dev_counter_store_copy(dc, first, value + 1);
	if (!err)
		err = dev_counter_store_copy(dc, !first, value + 1);
	counter->settled = !err;
	return err;
}

static int dev_counter_check_geometry(struct sbx_counter *counter, struct block_device *bdev)
{
	sector_t sectors = bdev_nr_sectors(bdev);

	if (sectors < SBX_DEV_SECTORS || counter->spec->location > sectors - SBX_DEV_SECTORS)
		return sbx_counter_fail(counter, -EINVAL,
					"The counter's 16 sectors do not fit on its device");
	if (bdev_physical_block_size(bdev) > SBX_BLOCK_SIZE)
		return sbx_counter_fail(counter, -EINVAL,
					"The counter's device has sectors larger than 4096 bytes");
	if (bdev_is_zoned(bdev))
		return sbx_counter_fail(counter, -EINVAL, "The counter's device is zoned");
	return 0;
}

static int dev_counter_open(struct sbx_counter *counter)
{
	struct dev_counter *dc = to_dev_counter(counter);
	struct dm_target *ti = counter->ti;
	int err;

	err = dm_get_device(ti, counter->spec->device, dm_table_get_mode(ti->table), &dc->dev);
	if (err == -ENODEV || err == -ENOENT || err == -ENXIO || err == -ENOMEDIUM)
		return sbx_counter_fail(counter, -SBX_ECOUNTER, "The counter's device is missing");
	if (err)
		return sbx_counter_fail(counter, err, "Cannot open the counter's device");

	err = dev_counter_check_geometry(counter, dc->dev->bdev);
	if (err)
		goto put_device;

	init_completion(&dc->ended);
	dc->page = alloc_page(GFP_KERNEL);
	if (dc->page && !bioset_init(&dc->bios, 1, 0, BIOSET_NEED_BVECS))
		return 0;
	if (dc->page)
		__free_page(dc->page);
	err = sbx_counter_fail(counter, -ENOMEM, "Cannot allocate the counter's page");
put_device:
	dm_put_device(ti, dc->dev);
	return err;
}

static void dev_counter_close(struct sbx_counter *counter)
{
	struct dev_counter *dc = to_dev_counter(counter);

	while (dc->abandoned)
		dev_counter_await(dc, REQUEST_TIMEOUT);
	bioset_exit(&dc->bios);
	__free_page(dc->page);
	dm_put_device(counter->ti, dc->dev);
}

static bool dev_counter_lies_on(const struct sbx_counter *counter, struct block_device *drive)
{
	return to_dev_counter(counter)->dev->bdev->bd_disk == drive->bd_disk;
}

const struct sbx_counter_ops sbx_dev_ops = {
	.size = sizeof(struct dev_counter),
	.open = dev_counter_open,
	.close = dev_counter_close,
	.read = dev_counter_read,
	.advance = dev_counter_advance,
	.lies_on = dev_counter_lies_on,
};
