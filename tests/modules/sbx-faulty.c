// SPDX-License-Identifier: GPL-2.0
/*
 * A drive that fails on cue, for tests: "0 <sectors> faulty <device> [erases]".
 * With "erases" it takes secure erases, and only counts them. Messages:
 *
 *   fail <kinds> <skip> <count> <percent> <how> [<sector> <sectors> <io|nospace|medium>]
 *	Of the bios of these kinds (r, w, f for flush), lets <skip> pass, then fails
 *	each with that chance until <count> have failed. A failed write is "lost",
 *	"torn" after its first sector, or has "landed" all the same. With "flipped"
 *	or "zeroed", a read succeeds with wrong bytes and a write is lost. A range
 *	spares the reads and writes that lie outside it.
 *   immune <sector> <sectors>
 *	Takes these sectors out of the range of "fail". With 0 sectors, puts all back.
 *   bad <sector> <sectors> <medium|io>
 *	These sectors fail to read, with that error, until they are written.
 *   unwritable <sector> <sectors> <medium|io>
 *	A write that touches these sectors fails with that error, and changes nothing.
 *	Reads and discards are not affected.
 *   slow <microseconds>
 *	Holds each bio for between that long and twice that, so they may overtake.
 *   cache <percent at a failure> <percent at a cut>
 *	Makes writes volatile until a flush succeeds. A failed flush or FUA write,
 *	or a cut, undoes each block of them with that chance.
 *   cut <skip>
 *	Lets that many bios pass and then loses power: all later ones fail.
 *   seed <number>
 *	Restarts the sequence that chances are drawn from.
 *   end
 *	Ends what "fail" began, and waits for the bios that it has doomed.
 *   heal
 *	Ends all faults, makes the cache durable and turns it off, and zeroes the counts.
 *
 * The status counts reads, writes, flushes, faults, blocks undone, sectors read,
 * sectors written, secure erases and cuts.
 */

#include <linux/bitmap.h>
#include <linux/delay.h>
#include <linux/device-mapper.h>
#include <linux/module.h>
#include <linux/prandom.h>

#include "compat.h"

#define DM_MSG_PREFIX "faulty"

#define UNDO_SECTORS 8

enum kind { KIND_READ, KIND_WRITE, KIND_FLUSH, KINDS };
enum how { HOW_LOST, HOW_TORN, HOW_LANDED, HOW_FLIPPED, HOW_ZEROED };

static const char kind_letters[] = "rwf";
static const char *const how_names[] = { "lost", "torn", "landed", "flipped", "zeroed" };

/* With a rescuer, so that a slow drive too works with no free memory. */
static struct workqueue_struct *late_queue;

struct plan {
	unsigned int kinds;
	unsigned int skip;
	unsigned int count;
	unsigned int percent;
	int how;
	unsigned int sector;
	unsigned int sectors;
	blk_status_t status;
};

struct counts {
	unsigned int seen[KINDS];
	unsigned int failed;
	unsigned int undone;
	u64 sectors[KINDS];
	unsigned int erases;
	unsigned int cuts;
};

/* What some sectors of one block held before a volatile write. */
struct undo {
	struct list_head list;
	sector_t sector;
	unsigned int sectors;
	struct page *page;
};

struct faulty {
	struct dm_dev *dev;
	bool erases;
	unsigned int delay_us;
	atomic_t doomed;

	struct mutex cache_lock;	/* the next four, and held across each bio while cached */
	bool cached;
	unsigned int failure_percent;
	unsigned int cut_percent;
	struct list_head undos;		/* newest first */

	spinlock_t lock;		/* all below */
	struct plan plan;
	struct counts counts;
	struct rnd_state random;
	unsigned int until_cut;		/* bios, with the one that meets it; 0 for never */
	blk_status_t bad_status;
	unsigned long *bad;		/* a bit for each sector */
	blk_status_t unwritable_status;
	unsigned long *unwritable;	/* likewise */
	unsigned long *immune;
};

struct faulty_io {
	struct faulty *faulty;
	blk_status_t status;
	enum how how;
	bool doomed;
	bool cuts;
	unsigned int delay_us;
	struct bvec_iter garbled;
	struct work_struct work;
};

static u32 draw(struct faulty *faulty, u32 below)
{
	unsigned long flags;
	u32 value;

	spin_lock_irqsave(&faulty->lock, flags);
	value = prandom_u32_state(&faulty->random);
	spin_unlock_irqrestore(&faulty->lock, flags);
	return value % below;
}

static bool overlap(sector_t sector, sector_t sectors, struct bio *bio)
{
	return sector < bio_end_sector(bio) && bio->bi_iter.bi_sector < sector + sectors;
}

static void transfer_undo(struct faulty *faulty, struct undo *undo, blk_opf_t opf)
{
	struct bio *bio = bio_alloc(faulty->dev->bdev, 1, opf, GFP_NOIO);

	bio->bi_iter.bi_sector = undo->sector;
	__bio_add_page(bio, undo->page, undo->sectors << SECTOR_SHIFT, 0);
	WARN_ON_ONCE(submit_bio_wait(bio));
	bio_put(bio);
}

static void forget(struct undo *undo)
{
	list_del(&undo->list);
	__free_page(undo->page);
	kfree(undo);
}

/* Each sector ends as it was at the last good flush, or as any one write since. */
static void drop_cache(struct faulty *faulty, unsigned int percent)
{
	struct undo *undo, *next;

	list_for_each_entry_safe(undo, next, &faulty->undos, list) {
		if (percent && draw(faulty, 100) < percent) {
			transfer_undo(faulty, undo, REQ_OP_WRITE);
			spin_lock_irq(&faulty->lock);
			faulty->counts.undone++;
			spin_unlock_irq(&faulty->lock);
		}
		forget(undo);
	}
}

static void remember(struct faulty *faulty, struct bio *bio)
{
	sector_t sector = bio->bi_iter.bi_sector;

	while (sector < bio_end_sector(bio)) {
		struct undo *undo = kmalloc(sizeof(*undo), GFP_NOIO | __GFP_NOFAIL);

		undo->page = alloc_page(GFP_NOIO | __GFP_NOFAIL);
		undo->sector = sector;
		sector = min(round_up(sector + 1, UNDO_SECTORS), bio_end_sector(bio));
		undo->sectors = sector - undo->sector;
		transfer_undo(faulty, undo, REQ_OP_READ);
		list_add(&undo->list, &faulty->undos);
	}
}

static void make_durable(struct faulty *faulty, struct bio *bio)
{
	struct undo *undo, *next;

	list_for_each_entry_safe(undo, next, &faulty->undos, list)
		if (overlap(undo->sector, undo->sectors, bio))
			forget(undo);
}

static bool reaches_drive(struct faulty_io *io)
{
	return !io->status || io->how == HOW_TORN || io->how == HOW_LANDED;
}

static blk_status_t pass_through_cache(struct faulty *faulty, struct faulty_io *io, struct bio *bio)
{
	blk_status_t status = BLK_STS_OK;
	struct bio *clone;

	if (io->cuts) {
		drop_cache(faulty, faulty->cut_percent);
		spin_lock_irq(&faulty->lock);
		faulty->counts.cuts = 1;
		spin_unlock_irq(&faulty->lock);
	}
	/* This bio may have been held while the power went. */
	if (READ_ONCE(faulty->counts.cuts))
		return BLK_STS_IOERR;

	if (reaches_drive(io)) {
		if (bio->bi_opf & REQ_PREFLUSH)
			drop_cache(faulty, 0);
		else if ((bio->bi_opf & REQ_FUA) && !io->status)
			make_durable(faulty, bio);
		else if (bio_op(bio) == REQ_OP_WRITE)
			remember(faulty, bio);
		clone = bio_alloc_clone(faulty->dev->bdev, bio, GFP_NOIO, &fs_bio_set);
		status = errno_to_blk_status(submit_bio_wait(clone));
		bio_put(clone);
	}
	if (io->status && (bio->bi_opf & (REQ_PREFLUSH | REQ_FUA)))
		drop_cache(faulty, faulty->failure_percent);
	return status;
}

static void submit_late(struct work_struct *work)
{
	struct faulty_io *io = container_of(work, struct faulty_io, work);
	struct bio *bio = dm_bio_from_per_bio_data(io, sizeof(*io));
	struct faulty *faulty = io->faulty;

	if (io->delay_us)
		fsleep(io->delay_us + draw(faulty, io->delay_us));
	if (READ_ONCE(faulty->cached) || io->cuts) {
		mutex_lock(&faulty->cache_lock);
		bio->bi_status = pass_through_cache(faulty, io, bio);
		mutex_unlock(&faulty->cache_lock);
		bio_endio(bio);
	} else if (reaches_drive(io)) {
		submit_bio_noacct(bio);
	} else {
		bio_io_error(bio);
	}
}

static bool is_in_range(struct faulty *faulty, struct bio *bio)
{
	struct plan *plan = &faulty->plan;
	sector_t first = max_t(sector_t, plan->sector, bio->bi_iter.bi_sector);
	sector_t end = min((sector_t)plan->sector + plan->sectors, bio_end_sector(bio));

	return find_next_zero_bit(faulty->immune, end, first) < end;
}

static bool is_due(struct faulty *faulty, enum kind kind, struct bio *bio)
{
	struct plan *plan = &faulty->plan;

	if (!(plan->kinds & BIT(kind)) || !plan->count)
		return false;
	if (kind != KIND_FLUSH && !is_in_range(faulty, bio))
		return false;
	if (plan->skip) {
		plan->skip--;
		return false;
	}
	if (prandom_u32_state(&faulty->random) % 100 >= plan->percent)
		return false;
	plan->count--;
	return true;
}

static void doom(struct faulty *faulty, struct faulty_io *io, enum kind kind, struct bio *bio)
{
	struct plan *plan = &faulty->plan;

	io->doomed = true;
	atomic_inc(&faulty->doomed);
	if (kind == KIND_READ && plan->how >= HOW_FLIPPED) {
		sector_t first = max_t(sector_t, plan->sector, bio->bi_iter.bi_sector);
		sector_t end = min((sector_t)plan->sector + plan->sectors, bio_end_sector(bio));

		io->how = plan->how;
		io->garbled = bio->bi_iter;
		bio_advance_iter(bio, &io->garbled,
				 (first - bio->bi_iter.bi_sector) << SECTOR_SHIFT);
		io->garbled.bi_size = (end - first) << SECTOR_SHIFT;
		return;
	}
	io->status = plan->status;
	if (kind == KIND_WRITE && plan->how < HOW_FLIPPED)
		io->how = plan->how;
}

static void decide(struct faulty *faulty, struct faulty_io *io, struct bio *bio)
{
	unsigned long sector = bio->bi_iter.bi_sector, end = bio_end_sector(bio);
	enum kind kind = bio_op(bio) == REQ_OP_READ ? KIND_READ : KIND_WRITE;

	if (bio->bi_opf & REQ_PREFLUSH)
		kind = KIND_FLUSH;
	faulty->counts.seen[kind]++;
	if (bio_has_data(bio))
		faulty->counts.sectors[kind] += bio_sectors(bio);
	faulty->counts.erases += bio_op(bio) == REQ_OP_SECURE_ERASE;

	if (faulty->counts.cuts) {
		io->status = BLK_STS_IOERR;
		return;
	}
	io->cuts = faulty->until_cut && !--faulty->until_cut;
	if (is_due(faulty, kind, bio))
		doom(faulty, io, kind, bio);
	else if (kind == KIND_READ && find_next_bit(faulty->bad, end, sector) < end)
		io->status = faulty->bad_status;
	else if (bio_op(bio) == REQ_OP_WRITE &&
		 find_next_bit(faulty->unwritable, end, sector) < end)
		io->status = faulty->unwritable_status;
	else if (kind == KIND_WRITE)
		bitmap_clear(faulty->bad, sector, end - sector);
	faulty->counts.failed += io->status || io->doomed;
}

static int faulty_map(struct dm_target *ti, struct bio *bio)
{
	struct faulty_io *io = dm_per_bio_data(bio, sizeof(*io));
	struct faulty *faulty = ti->private;
	unsigned long flags;
	bool late;

	*io = (struct faulty_io){ .faulty = faulty, .delay_us = READ_ONCE(faulty->delay_us) };
	spin_lock_irqsave(&faulty->lock, flags);
	decide(faulty, io, bio);
	spin_unlock_irqrestore(&faulty->lock, flags);

	late = READ_ONCE(faulty->cached) || io->cuts;
	if (bio_op(bio) == REQ_OP_SECURE_ERASE || (!late && !reaches_drive(io))) {
		bio_endio(bio);
		return DM_MAPIO_SUBMITTED;
	}
	if (io->how == HOW_TORN)
		bio->bi_iter.bi_size = bdev_logical_block_size(faulty->dev->bdev);
	bio_set_dev(bio, faulty->dev->bdev);
	if (!late && !io->delay_us)
		return DM_MAPIO_REMAPPED;
	INIT_WORK(&io->work, submit_late);
	queue_work(late_queue, &io->work);
	return DM_MAPIO_SUBMITTED;
}

/* Flips one bit of each sector, or zeroes them all. */
static void garble(struct faulty_io *io, struct bio *bio)
{
	struct faulty *faulty = io->faulty;
	struct bvec_iter iter;
	struct bio_vec vec;
	unsigned int at;

	__bio_for_each_segment(vec, bio, iter, io->garbled) {
		u8 *data = bvec_kmap_local(&vec);

		for (at = 0; at < vec.bv_len; at += SECTOR_SIZE) {
			if (test_bit(iter.bi_sector + (at >> SECTOR_SHIFT), faulty->immune))
				continue;
			if (io->how == HOW_ZEROED)
				memset(data + at, 0, SECTOR_SIZE);
			else
				data[at + draw(faulty, SECTOR_SIZE)] ^= BIT(draw(faulty, 8));
		}
		kunmap_local(data);
	}
}

static int faulty_end_io(struct dm_target *ti, struct bio *bio, blk_status_t *error)
{
	struct faulty_io *io = dm_per_bio_data(bio, sizeof(*io));

	if (io->status)
		*error = io->status;
	else if (io->garbled.bi_size)
		garble(io, bio);
	if (io->doomed)
		atomic_dec(&io->faulty->doomed);
	return DM_ENDIO_DONE;
}

static blk_status_t status_named(const char *name)
{
	if (!strcmp(name, "nospace"))
		return BLK_STS_NOSPC;
	return strcmp(name, "medium") ? BLK_STS_IOERR : BLK_STS_MEDIUM;
}

static int set_plan(struct faulty *faulty, char **argv, bool ranged)
{
	struct plan plan = {
		.how = match_string(how_names, ARRAY_SIZE(how_names), argv[4]),
		.sectors = UINT_MAX,
		.status = ranged ? status_named(argv[7]) : BLK_STS_IOERR,
	};
	enum kind kind;

	for (kind = 0; kind < KINDS; kind++)
		if (strchr(argv[0], kind_letters[kind]))
			plan.kinds |= BIT(kind);
	if (plan.how < 0 || kstrtouint(argv[1], 10, &plan.skip) ||
	    kstrtouint(argv[2], 10, &plan.count) || kstrtouint(argv[3], 10, &plan.percent))
		return -EINVAL;
	if (ranged &&
	    (kstrtouint(argv[5], 10, &plan.sector) || kstrtouint(argv[6], 10, &plan.sectors)))
		return -EINVAL;
	spin_lock_irq(&faulty->lock);
	faulty->plan = plan;
	spin_unlock_irq(&faulty->lock);
	return 0;
}

static int mark(struct dm_target *ti, char **argv, unsigned long *map, blk_status_t *status)
{
	struct faulty *faulty = ti->private;
	unsigned int sector, sectors;

	if (kstrtouint(argv[0], 10, &sector) || kstrtouint(argv[1], 10, &sectors) ||
	    (u64)sector + sectors > ti->len)
		return -EINVAL;
	spin_lock_irq(&faulty->lock);
	if (sectors)
		bitmap_set(map, sector, sectors);
	else
		bitmap_zero(map, ti->len);
	if (status)
		*status = status_named(argv[2]);
	spin_unlock_irq(&faulty->lock);
	return 0;
}

static int set_cache(struct faulty *faulty, char **argv)
{
	unsigned int failure_percent, cut_percent;

	if (kstrtouint(argv[0], 10, &failure_percent) || kstrtouint(argv[1], 10, &cut_percent))
		return -EINVAL;
	mutex_lock(&faulty->cache_lock);
	faulty->failure_percent = failure_percent;
	faulty->cut_percent = cut_percent;
	WRITE_ONCE(faulty->cached, true);
	mutex_unlock(&faulty->cache_lock);
	return 0;
}

static int set_number(struct faulty *faulty, const char *name, const char *text)
{
	unsigned int number;
	int r = kstrtouint(text, 10, &number);

	if (r)
		return r;
	spin_lock_irq(&faulty->lock);
	if (!strcmp(name, "slow"))
		WRITE_ONCE(faulty->delay_us, number);
	else if (!strcmp(name, "cut"))
		faulty->until_cut = number + 1;
	else if (!strcmp(name, "seed"))
		prandom_seed_state(&faulty->random, number);
	else
		r = -EINVAL;
	spin_unlock_irq(&faulty->lock);
	return r;
}

static int end_plan(struct faulty *faulty)
{
	spin_lock_irq(&faulty->lock);
	faulty->plan.count = 0;
	spin_unlock_irq(&faulty->lock);
	while (atomic_read(&faulty->doomed))
		fsleep(100);
	return 0;
}

static int heal(struct dm_target *ti)
{
	struct faulty *faulty = ti->private;

	end_plan(faulty);
	mutex_lock(&faulty->cache_lock);
	drop_cache(faulty, 0);
	WRITE_ONCE(faulty->cached, false);
	mutex_unlock(&faulty->cache_lock);

	spin_lock_irq(&faulty->lock);
	faulty->until_cut = 0;
	memset(&faulty->counts, 0, sizeof(faulty->counts));
	bitmap_zero(faulty->bad, ti->len);
	bitmap_zero(faulty->unwritable, ti->len);
	spin_unlock_irq(&faulty->lock);
	return 0;
}

static int faulty_message(struct dm_target *ti, unsigned int argc, char **argv, char *result,
			  unsigned int maxlen)
{
	struct faulty *faulty = ti->private;

	if ((argc == 6 || argc == 9) && !strcmp(argv[0], "fail"))
		return set_plan(faulty, argv + 1, argc == 9);
	if (argc == 4 && !strcmp(argv[0], "bad"))
		return mark(ti, argv + 1, faulty->bad, &faulty->bad_status);
	if (argc == 4 && !strcmp(argv[0], "unwritable"))
		return mark(ti, argv + 1, faulty->unwritable, &faulty->unwritable_status);
	if (argc == 3 && !strcmp(argv[0], "immune"))
		return mark(ti, argv + 1, faulty->immune, NULL);
	if (argc == 3 && !strcmp(argv[0], "cache"))
		return set_cache(faulty, argv + 1);
	if (argc == 2)
		return set_number(faulty, argv[0], argv[1]);
	if (argc == 1 && !strcmp(argv[0], "end"))
		return end_plan(faulty);
	return argc == 1 && !strcmp(argv[0], "heal") ? heal(ti) : -EINVAL;
}

static void faulty_status(struct dm_target *ti, status_type_t type, unsigned int flags,
			  char *result, unsigned int maxlen)
{
	struct faulty *faulty = ti->private;
	struct counts *counts = &faulty->counts;
	unsigned int sz = 0;

	if (type != STATUSTYPE_INFO) {
		DMEMIT("%s%s", faulty->dev->name, faulty->erases ? " erases" : "");
		return;
	}
	spin_lock_irq(&faulty->lock);
	DMEMIT("%u %u %u %u %u %llu %llu %u %u", counts->seen[KIND_READ], counts->seen[KIND_WRITE],
	       counts->seen[KIND_FLUSH], counts->failed, counts->undone,
	       counts->sectors[KIND_READ], counts->sectors[KIND_WRITE], counts->erases,
	       counts->cuts);
	spin_unlock_irq(&faulty->lock);
}

/* Device-mapper offers secure erases only if no device that it is shown lacks them. */
static int faulty_iterate_devices(struct dm_target *ti, iterate_devices_callout_fn fn, void *data)
{
	struct faulty *faulty = ti->private;

	return faulty->erases ? 0 : fn(ti, faulty->dev, 0, ti->len, data);
}

static void faulty_io_hints(struct dm_target *ti, struct queue_limits *limits)
{
	struct faulty *faulty = ti->private;

	if (faulty->erases)
		offer_secure_erase(limits, UINT_MAX >> SECTOR_SHIFT);
}

static void faulty_dtr(struct dm_target *ti)
{
	struct faulty *faulty = ti->private;

	drop_cache(faulty, 0);
	if (faulty->dev)
		dm_put_device(ti, faulty->dev);
	kvfree(faulty->bad);
	kvfree(faulty->unwritable);
	kvfree(faulty->immune);
	kfree(faulty);
}

static unsigned long *new_sector_map(struct dm_target *ti)
{
	return kvcalloc(DIV_ROUND_UP_ULL(ti->len, BITS_PER_LONG), sizeof(long), GFP_KERNEL);
}

static int faulty_ctr(struct dm_target *ti, unsigned int argc, char **argv)
{
	bool erases = argc == 2 && !strcmp(argv[1], "erases");
	struct faulty *faulty;
	int r = -ENOMEM;

	if (argc != 1 + erases || ti->begin || ti->len > INT_MAX)
		return -EINVAL;
	faulty = kzalloc(sizeof(*faulty), GFP_KERNEL);
	if (!faulty)
		return r;
	ti->private = faulty;
	faulty->erases = erases;
	mutex_init(&faulty->cache_lock);
	INIT_LIST_HEAD(&faulty->undos);
	spin_lock_init(&faulty->lock);
	prandom_seed_state(&faulty->random, 1);
	faulty->bad = new_sector_map(ti);
	faulty->unwritable = new_sector_map(ti);
	faulty->immune = new_sector_map(ti);
	if (faulty->bad && faulty->unwritable && faulty->immune)
		r = dm_get_device(ti, argv[0], dm_table_get_mode(ti->table), &faulty->dev);
	if (r) {
		faulty_dtr(ti);
		return r;
	}
	ti->per_io_data_size = sizeof(struct faulty_io);
	ti->num_flush_bios = 1;
	ti->flush_supported = true;
	ti->num_discard_bios = 1;
	ti->num_secure_erase_bios = erases;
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
	.io_hints = faulty_io_hints,
};

static int __init faulty_init(void)
{
	int r;

	late_queue = alloc_workqueue("faulty", WQ_UNBOUND | WQ_MEM_RECLAIM, 0);
	if (!late_queue)
		return -ENOMEM;
	r = dm_register_target(&faulty_target);
	if (r)
		destroy_workqueue(late_queue);
	return r;
}

static void __exit faulty_exit(void)
{
	dm_unregister_target(&faulty_target);
	destroy_workqueue(late_queue);
}

module_init(faulty_init);
module_exit(faulty_exit);

MODULE_DESCRIPTION("A drive that fails on cue, for dm-strongbox's tests");
MODULE_LICENSE("GPL");
