// SPDX-License-Identifier: GPL-2.0
/*
 * A target for the power-cut explorer:
 *
 *   sbx-recorder <device> <channel> <percentage of requests to hold back>
 *
 * It notes when each write, discard and flush is issued and when it completes,
 * on one timeline for all its instances. dm-log-writes keeps only an order in
 * which they could have become durable, and so cannot show a write that was
 * issued while a commit was still in flight.
 *
 * Reading debugfs's sbx-recorder takes events off the timeline. Writing to it
 * adds a mark.
 */

#include <linux/blkdev.h>
#include <linux/debugfs.h>
#include <linux/device-mapper.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/sizes.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#define MAX_WRITE_SECTORS	(SZ_128K >> SECTOR_SHIFT)
/* A flush is passed over this many times as often, as on a real drive. */
#define FLUSH_SLOWNESS		4

enum {
	EVENT_COMPLETED	= BIT(0),
	EVENT_FLUSH	= BIT(1),
	EVENT_FUA	= BIT(2),
	EVENT_DISCARD	= BIT(3),
	EVENT_META	= BIT(4),
	EVENT_FAILED	= BIT(5),
	EVENT_MARK	= BIT(6),
};

/* As tests/explorer/timeline.py reads it. A completed write's data follows. */
struct header {
	u64 id;
	u64 sector;
	u32 bytes;
	u16 channel;
	u16 flags;
};

struct event {
	struct list_head list;
	struct header header;
	void *data;
};

struct flight {
	struct list_head list;
	struct bio *original;
	struct bio *copy;
	struct event *completion;
};

struct recorder {
	struct dm_dev *dev;
	u16 channel;
	u8 percentage;
};

static DEFINE_SPINLOCK(lock);	/* the next three */
static LIST_HEAD(timeline);
static LIST_HEAD(held);
static unsigned int nr_held;

static atomic64_t last_id;
static struct task_struct *releaser;
static struct dentry *timeline_file;

static struct event *new_event(const struct header *header)
{
	struct event *event = kzalloc(sizeof(*event), GFP_NOIO | __GFP_NOFAIL);

	event->header = *header;
	return event;
}

static void append(struct event *event)
{
	unsigned long flags;

	spin_lock_irqsave(&lock, flags);
	list_add_tail(&event->list, &timeline);
	spin_unlock_irqrestore(&lock, flags);
}

static void free_event(struct event *event)
{
	kfree(event->data);
	kfree(event);
}

static struct flight *pick_held(void)
{
	struct flight *flight = NULL;
	unsigned int try, skip;

	spin_lock_irq(&lock);
	for (try = 0; nr_held && try < FLUSH_SLOWNESS; try++) {
		skip = get_random_u32() % nr_held;
		list_for_each_entry(flight, &held, list)
			if (!skip--)
				break;
		if (!op_is_flush(flight->copy->bi_opf))
			break;
	}
	if (flight) {
		list_del(&flight->list);
		nr_held--;
	}
	spin_unlock_irq(&lock);
	return flight;
}

/* At the lowest priority, so that whatever can be issued meanwhile is. */
static int release_held(void *unused)
{
	set_user_nice(current, MAX_NICE);
	for (;;) {
		struct flight *flight;

		set_current_state(TASK_IDLE);
		if (kthread_should_stop())
			break;
		flight = pick_held();
		if (!flight) {
			schedule();
			continue;
		}
		__set_current_state(TASK_RUNNING);
		submit_bio(flight->copy);
		cond_resched();
	}
	__set_current_state(TASK_RUNNING);
	return 0;
}

static void copy_done(struct bio *copy)
{
	struct flight *flight = copy->bi_private;

	flight->completion->header.flags |= EVENT_COMPLETED | (copy->bi_status ? EVENT_FAILED : 0);
	append(flight->completion);
	flight->original->bi_status = copy->bi_status;
	bio_uninit(copy);
	kfree(copy);
	bio_endio(flight->original);
}

/* A filesystem may change its pages in flight, so what is passed on is the recorded copy. */
static bool copy_request(struct flight *flight, struct block_device *bdev)
{
	struct bio *bio = flight->original;
	unsigned int bytes = bio->bi_iter.bi_size;
	struct bio *copy = kmalloc(sizeof(*copy) + sizeof(struct bio_vec), GFP_NOIO);
	struct bvec_iter iter;
	struct bio_vec vector;
	char *data;

	if (!copy)
		return false;
	bio_init(copy, bdev, (struct bio_vec *)(copy + 1), 1, bio->bi_opf & ~REQ_NOWAIT);
	copy->bi_iter.bi_sector = bio->bi_iter.bi_sector;
	copy->bi_private = flight;
	copy->bi_end_io = copy_done;
	flight->copy = copy;
	if (!bio_has_data(bio)) {
		copy->bi_iter.bi_size = bytes;
		return true;
	}

	data = kmalloc(roundup_pow_of_two(bytes), GFP_NOIO);
	if (!data) {
		bio_uninit(copy);
		kfree(copy);
		return false;
	}
	flight->completion->data = data;
	__bio_add_page(copy, virt_to_page(data), bytes, offset_in_page(data));
	bio_for_each_segment(vector, bio, iter) {
		memcpy_from_bvec(data, &vector);
		data += vector.bv_len;
	}
	return true;
}

static u16 flags_of(const struct bio *bio)
{
	return (bio->bi_opf & REQ_PREFLUSH ? EVENT_FLUSH : 0) |
	       (bio->bi_opf & REQ_FUA ? EVENT_FUA : 0) |
	       (bio->bi_opf & REQ_META ? EVENT_META : 0) |
	       (bio_op(bio) == REQ_OP_DISCARD ? EVENT_DISCARD : 0);
}

static int recorder_map(struct dm_target *ti, struct bio *bio)
{
	struct flight *flight = dm_per_bio_data(bio, sizeof(*flight));
	struct recorder *recorder = ti->private;
	struct header header;

	if (bio_op(bio) == REQ_OP_READ) {
		bio_set_dev(bio, recorder->dev->bdev);
		return DM_MAPIO_REMAPPED;
	}
	if (bio_has_data(bio) && bio_sectors(bio) > MAX_WRITE_SECTORS)
		dm_accept_partial_bio(bio, MAX_WRITE_SECTORS);
	header = (struct header){ atomic64_inc_return(&last_id), bio->bi_iter.bi_sector,
				  bio->bi_iter.bi_size, recorder->channel, flags_of(bio) };
	flight->original = bio;
	flight->completion = new_event(&header);
	if (!copy_request(flight, recorder->dev->bdev)) {
		free_event(flight->completion);
		return DM_MAPIO_KILL;
	}
	append(new_event(&header));

	if (get_random_u32() % 100 >= recorder->percentage) {
		submit_bio_noacct(flight->copy);
		return DM_MAPIO_SUBMITTED;
	}
	spin_lock_irq(&lock);
	list_add_tail(&flight->list, &held);
	nr_held++;
	spin_unlock_irq(&lock);
	wake_up_process(releaser);
	return DM_MAPIO_SUBMITTED;
}

static int recorder_ctr(struct dm_target *ti, unsigned int argc, char **argv)
{
	struct recorder *recorder = kzalloc(sizeof(*recorder), GFP_KERNEL);
	int r = -EINVAL;

	if (!recorder)
		return -ENOMEM;
	ti->error = "Expected <device> <channel> <percentage>";
	if (argc == 3 && !ti->begin)
		r = kstrtou16(argv[1], 10, &recorder->channel) ?:
		    kstrtou8(argv[2], 10, &recorder->percentage) ?:
		    dm_get_device(ti, argv[0], dm_table_get_mode(ti->table), &recorder->dev);
	if (r) {
		kfree(recorder);
		return r;
	}
	ti->private = recorder;
	ti->per_io_data_size = sizeof(struct flight);
	ti->num_flush_bios = 1;
	ti->flush_supported = true;
	ti->num_discard_bios = 1;
	return 0;
}

static void recorder_dtr(struct dm_target *ti)
{
	struct recorder *recorder = ti->private;

	dm_put_device(ti, recorder->dev);
	kfree(recorder);
}

static int recorder_iterate_devices(struct dm_target *ti, iterate_devices_callout_fn fn, void *data)
{
	struct recorder *recorder = ti->private;

	return fn(ti, recorder->dev, 0, ti->len, data);
}

static struct target_type recorder_target = {
	.name = "sbx-recorder",
	.version = { 1, 0, 0 },
	.module = THIS_MODULE,
	.ctr = recorder_ctr,
	.dtr = recorder_dtr,
	.map = recorder_map,
	.iterate_devices = recorder_iterate_devices,
};

static size_t data_bytes(const struct event *event)
{
	return event->data ? event->header.bytes : 0;
}

/* The oldest event, if it fits in @room. */
static struct event *take(size_t room)
{
	struct event *event;

	spin_lock_irq(&lock);
	event = list_first_entry_or_null(&timeline, struct event, list);
	if (event && sizeof(event->header) + data_bytes(event) <= room)
		list_del(&event->list);
	else
		event = NULL;
	spin_unlock_irq(&lock);
	return event;
}

static ssize_t timeline_read(struct file *file, char __user *to, size_t room, loff_t *position)
{
	struct event *event;
	size_t done = 0;

	while ((event = take(room - done))) {
		bool failed = copy_to_user(to + done, &event->header, sizeof(event->header)) ||
			      copy_to_user(to + done + sizeof(event->header), event->data,
					   data_bytes(event));

		done += sizeof(event->header) + data_bytes(event);
		free_event(event);
		if (failed)
			return -EFAULT;
	}
	return done;
}

static ssize_t timeline_write(struct file *file, const char __user *from, size_t bytes,
			      loff_t *position)
{
	append(new_event(&(struct header){ .flags = EVENT_MARK }));
	return bytes;
}

static const struct file_operations timeline_operations = {
	.owner = THIS_MODULE,
	.read = timeline_read,
	.write = timeline_write,
};

static int __init recorder_init(void)
{
	int r;

	releaser = kthread_run(release_held, NULL, "sbx-recorder");
	if (IS_ERR(releaser))
		return PTR_ERR(releaser);
	r = dm_register_target(&recorder_target);
	if (r) {
		kthread_stop(releaser);
		return r;
	}
	timeline_file = debugfs_create_file("sbx-recorder", 0600, NULL, NULL, &timeline_operations);
	return 0;
}

static void __exit recorder_exit(void)
{
	struct event *event;

	debugfs_remove(timeline_file);
	dm_unregister_target(&recorder_target);
	kthread_stop(releaser);
	while ((event = take(SIZE_MAX)))
		free_event(event);
}

module_init(recorder_init);
module_exit(recorder_exit);

MODULE_DESCRIPTION("Timeline of writes for dm-strongbox's power-cut explorer");
MODULE_LICENSE("GPL");
