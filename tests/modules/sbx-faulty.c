// SPDX-License-Identifier: GPL-2.0
/*
 * A drive that fails on cue, for tests: "0 <sectors> faulty <device>". Messages:
 *
 *   fail <kinds> <skip> <count> <percent> <how>
 *	Of the bios of these kinds (r, w, f for flush), lets <skip> pass, then fails
 *	each with that chance until <count> have failed. A failed write is "lost",
 *	"torn" after its first sector, or has "landed" all the same.
 *   bad <sector> <sectors> <medium|io>
 *	These sectors fail to read, with that error, until they are written.
 *   slow <microseconds>
 *	Holds each bio for between that long and twice that, so they may overtake.
 *   heal
 *	Ends all faults, and zeroes the counts.
 *
 * The status counts reads, writes, flushes and failures.
 */

#include <linux/bitmap.h>
#include <linux/delay.h>
#include <linux/device-mapper.h>
#include <linux/module.h>
#include <linux/random.h>

#define DM_MSG_PREFIX "faulty"

enum kind { KIND_READ, KIND_WRITE, KIND_FLUSH, KINDS };
enum how { HOW_LOST, HOW_TORN, HOW_LANDED };

static const char kind_letters[] = "rwf";
static const char *const how_names[] = { "lost", "torn", "landed" };

struct plan {
	unsigned int kinds;
	unsigned int skip;
	unsigned int count;
	unsigned int percent;
	int how;
};

struct faulty {
	struct dm_dev *dev;
	unsigned int delay_us;

	spinlock_t lock;	/* all below */
	struct plan plan;
	unsigned int seen[KINDS];
	unsigned int failed;
	blk_status_t bad_status;
	unsigned long *bad;	/* a bit for each sector */
};

struct faulty_io {
	blk_status_t status;
	unsigned int delay_us;
	struct work_struct work;
};

static void submit_late(struct work_struct *work)
{
	struct faulty_io *io = container_of(work, struct faulty_io, work);

	fsleep(io->delay_us + get_random_u32() % io->delay_us);
	submit_bio_noacct(dm_bio_from_per_bio_data(io, sizeof(*io)));
}

static bool is_due(struct plan *plan, enum kind kind)
{
	if (!(plan->kinds & BIT(kind)) || !plan->count)
		return false;
	if (plan->skip) {
		plan->skip--;
		return false;
	}
	if (get_random_u32() % 100 >= plan->percent)
		return false;
	plan->count--;
	return true;
}

static int faulty_map(struct dm_target *ti, struct bio *bio)
{
	struct faulty_io *io = dm_per_bio_data(bio, sizeof(*io));
	unsigned long sector = bio->bi_iter.bi_sector, end = bio_end_sector(bio), flags;
	enum kind kind = bio_op(bio) == REQ_OP_READ ? KIND_READ : KIND_WRITE;
	struct faulty *faulty = ti->private;
	enum how how = HOW_LOST;

	if (bio->bi_opf & REQ_PREFLUSH)
		kind = KIND_FLUSH;
	io->status = BLK_STS_OK;

	spin_lock_irqsave(&faulty->lock, flags);
	faulty->seen[kind]++;
	if (is_due(&faulty->plan, kind)) {
		io->status = BLK_STS_IOERR;
		if (kind == KIND_WRITE)
			how = faulty->plan.how;
	} else if (kind == KIND_READ && find_next_bit(faulty->bad, end, sector) < end) {
		io->status = faulty->bad_status;
	} else if (kind == KIND_WRITE) {
		bitmap_clear(faulty->bad, sector, end - sector);
	}
	faulty->failed += !!io->status;
	spin_unlock_irqrestore(&faulty->lock, flags);

	if (io->status && how == HOW_LOST) {
		bio_io_error(bio);
		return DM_MAPIO_SUBMITTED;
	}
	if (how == HOW_TORN)
		bio->bi_iter.bi_size = bdev_logical_block_size(faulty->dev->bdev);
	bio_set_dev(bio, faulty->dev->bdev);
	io->delay_us = READ_ONCE(faulty->delay_us);
	if (!io->delay_us)
		return DM_MAPIO_REMAPPED;
	INIT_WORK(&io->work, submit_late);
	queue_work(system_unbound_wq, &io->work);
	return DM_MAPIO_SUBMITTED;
}

static int faulty_end_io(struct dm_target *ti, struct bio *bio, blk_status_t *error)
{
	struct faulty_io *io = dm_per_bio_data(bio, sizeof(*io));

	if (io->status)
		*error = io->status;
	return DM_ENDIO_DONE;
}

static int set_plan(struct faulty *faulty, char **argv)
{
	struct plan plan = { .how = match_string(how_names, ARRAY_SIZE(how_names), argv[4]) };
	enum kind kind;

	for (kind = 0; kind < KINDS; kind++)
		if (strchr(argv[0], kind_letters[kind]))
			plan.kinds |= BIT(kind);
	if (plan.how < 0 || kstrtouint(argv[1], 10, &plan.skip) ||
	    kstrtouint(argv[2], 10, &plan.count) || kstrtouint(argv[3], 10, &plan.percent))
		return -EINVAL;
	spin_lock_irq(&faulty->lock);
	faulty->plan = plan;
	spin_unlock_irq(&faulty->lock);
	return 0;
}

static int mark_bad(struct dm_target *ti, char **argv)
{
	struct faulty *faulty = ti->private;
	unsigned int sector, sectors;

	if (kstrtouint(argv[0], 10, &sector) || kstrtouint(argv[1], 10, &sectors) ||
	    (u64)sector + sectors > ti->len)
		return -EINVAL;
	spin_lock_irq(&faulty->lock);
	bitmap_set(faulty->bad, sector, sectors);
	faulty->bad_status = strcmp(argv[2], "medium") ? BLK_STS_IOERR : BLK_STS_MEDIUM;
	spin_unlock_irq(&faulty->lock);
	return 0;
}

static int heal(struct dm_target *ti)
{
	struct faulty *faulty = ti->private;

	spin_lock_irq(&faulty->lock);
	faulty->plan.count = 0;
	faulty->failed = 0;
	memset(faulty->seen, 0, sizeof(faulty->seen));
	bitmap_zero(faulty->bad, ti->len);
	spin_unlock_irq(&faulty->lock);
	return 0;
}

static int faulty_message(struct dm_target *ti, unsigned int argc, char **argv, char *result,
			  unsigned int maxlen)
{
	struct faulty *faulty = ti->private;

	if (argc == 6 && !strcmp(argv[0], "fail"))
		return set_plan(faulty, argv + 1);
	if (argc == 2 && !strcmp(argv[0], "slow"))
		return kstrtouint(argv[1], 10, &faulty->delay_us);
	if (argc == 4 && !strcmp(argv[0], "bad"))
		return mark_bad(ti, argv + 1);
	return argc == 1 && !strcmp(argv[0], "heal") ? heal(ti) : -EINVAL;
}

static void faulty_status(struct dm_target *ti, status_type_t type, unsigned int flags,
			  char *result, unsigned int maxlen)
{
	struct faulty *faulty = ti->private;
	unsigned int sz = 0;

	if (type != STATUSTYPE_INFO) {
		DMEMIT("%s", faulty->dev->name);
		return;
	}
	spin_lock_irq(&faulty->lock);
	DMEMIT("%u %u %u %u", faulty->seen[KIND_READ], faulty->seen[KIND_WRITE],
	       faulty->seen[KIND_FLUSH], faulty->failed);
	spin_unlock_irq(&faulty->lock);
}

static int faulty_iterate_devices(struct dm_target *ti, iterate_devices_callout_fn fn, void *data)
{
	struct faulty *faulty = ti->private;

	return fn(ti, faulty->dev, 0, ti->len, data);
}

static void faulty_dtr(struct dm_target *ti)
{
	struct faulty *faulty = ti->private;

	if (faulty->dev)
		dm_put_device(ti, faulty->dev);
	kvfree(faulty->bad);
	kfree(faulty);
}

static int faulty_ctr(struct dm_target *ti, unsigned int argc, char **argv)
{
	struct faulty *faulty;
	int r = -ENOMEM;

	if (argc != 1 || ti->begin || ti->len > INT_MAX)
		return -EINVAL;
	faulty = kzalloc(sizeof(*faulty), GFP_KERNEL);
	if (!faulty)
		return r;
	ti->private = faulty;
	spin_lock_init(&faulty->lock);
	faulty->bad = kvcalloc(DIV_ROUND_UP_ULL(ti->len, BITS_PER_LONG), sizeof(long), GFP_KERNEL);
	if (faulty->bad)
		r = dm_get_device(ti, argv[0], dm_table_get_mode(ti->table), &faulty->dev);
	if (r) {
		faulty_dtr(ti);
		return r;
	}
	ti->per_io_data_size = sizeof(struct faulty_io);
	ti->num_flush_bios = 1;
	ti->flush_supported = true;
	ti->num_discard_bios = 1;
	return 0;
}

static struct target_type faulty_target = {
	.name = "faulty",
	.version = { 1, 0, 0 },
	.module = THIS_MODULE,
	.ctr = faulty_ctr,
	.dtr = faulty_dtr,
	.map = faulty_map,
	.end_io = faulty_end_io,
	.status = faulty_status,
	.message = faulty_message,
	.iterate_devices = faulty_iterate_devices,
};

static int __init faulty_init(void)
{
	return dm_register_target(&faulty_target);
}

static void __exit faulty_exit(void)
{
	dm_unregister_target(&faulty_target);
}

module_init(faulty_init);
module_exit(faulty_exit);

MODULE_DESCRIPTION("A drive that fails on cue, for dm-strongbox's tests");
MODULE_LICENSE("GPL");
