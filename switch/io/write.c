// SPDX-License-Identifier: GPL-2.0
/*
 * Writes: encrypted into a private buffer for each side, and recorded once the
 * drive has them.
 *
 * With its range lock and buffers, a write prepares a change for each side, encrypts,
 * claims places and is issued. When the drive has answered, it applies or aborts those
 * changes. Before it is issued it may have to start again:
 *
 *   -SBX_EMISS   in a worker, if need be one that may read the tree. It keeps both.
 *   -EAGAIN      after a commit, a merge or a fold. A merge may need its lock, so it
 *                gives up that and its buffers, and asks for the lock again when woken.
 *
 * One that the drive fails is tried again in a slow worker, which finds bad slots.
 */

#include "item.h"

/*
 * An overwrite needs a new place, which a full thin drive refuses where it would
 * take the old one. So it is tried once more, through the reserve.
 */
static bool may_retry_write(const struct sbx_item *item)
{
	const struct sbx_change *change = item->write.change;

	for (; !item->retried && change < item->write.change + item->write.sides; change++)
		if (change->places.shuffled || sbx_mask_any(change->places.flakes[SBX_AWAY]))
			return true;
	return false;
}

/* A loop device cuts a write short only between flakes. */
static bool must_confirm_write(const struct sbx_item *item)
{
	return item->io->confirm_queue && item->range.last > item->range.first;
}

static blk_status_t confirm_write(struct sbx_item *item)
{
	struct sbx_change *change;
	unsigned int place;
	int r = 0;

	for (change = item->write.change; change < item->write.change + item->write.sides; change++)
		for (place = 0; !r && place < SBX_PLACES; place++)
			r = sbx_drive_confirm(item->io->table->drive, change->places.sector[place],
					      change->buffer, change->places.flakes[place]);
	return sbx_status_of(r);
}

static bool may_have_bad_slot(const struct sbx_item *item, blk_status_t status)
{
	return status && status != BLK_STS_NOSPC && !item->write.careful &&
	       !sbx_drive_is_loop(item->io->table->drive);
}

/* Sleeps only to confirm. */
static void finish_write(struct sbx_item *item)
{
	struct sbx_change *changes = item->write.change;
	blk_status_t status = item->transfer.status;
	struct sbx_io *io = item->io;
	bool stale = false;
	unsigned int i;

	WARN_ON_ONCE(!item->range.held);
	if (!status && must_confirm_write(item))
		status = confirm_write(item);
	if (status) {
		sbx_changes_abort(changes, item->write.sides);
		if (!may_have_bad_slot(item, status))
			sbx_note_write_error(io, item->sector,
					     status == BLK_STS_NOSPC ? -ENOSPC : -EIO);
	} else {
		sbx_changes_apply(changes, item->write.sides);
		if (item->write.after_error && !item->retried)
			sbx_note_write(io, item->sector, bio_sectors(item->bio),
				       changes->was_empty);
		atomic64_add(bio_sectors(item->bio), &io->user_sectors);
		for (i = 0; i < item->write.sides; i++)
			stale |= changes[i].places.crypt !=
				 io->published->crypt[changes[i].region->side];
	}
	sbx_item_put_buffers(item);
	if (may_have_bad_slot(item, status)) {
		item->write.careful = true;
		sbx_item_restart(item);
		return;
	}
	if (status && may_retry_write(item)) {
		item->retried = true;
		sbx_item_restart(item);
		return;
	}
	if (stale)
		sbx_note_access(io, item->nugget, SBX_NO_FLAKES);
	sbx_item_end(item, status);
}

static void finish_write_work(struct work_struct *work)
{
	finish_write(container_of(work, struct sbx_item, task.work));
}

/* A commit may be waiting for this write on the drive's queue, so it must not go there. */
static void write_transferred(struct sbx_transfer *transfer)
{
	struct sbx_item *item = container_of(transfer, struct sbx_item, transfer);
	bool confirm = must_confirm_write(item);

	if (!confirm && sbx_may_finish_here()) {
		finish_write(item);
		return;
	}
	INIT_WORK(&item->task.work, finish_write_work);
	queue_work(confirm ? item->io->confirm_queue : sbx_apply_queue, &item->task.work);
}

static void issue_write(struct sbx_item *item)
{
	blk_opf_t opf = REQ_OP_WRITE | (item->bio->bi_opf & SBX_INHERITED_FLAGS);
	struct sbx_change *change;
	unsigned int place;

	sbx_transfer_start(&item->transfer, write_transferred);
	for (change = item->write.change; change < item->write.change + item->write.sides; change++)
		for (place = 0; place < SBX_PLACES; place++)
			sbx_transfer_flakes(item->io->table->drive, &item->transfer, opf,
					    change->places.sector[place], change->buffer,
					    change->places.flakes[place]);
	if (sbx_transfer_finish(&item->transfer))
		write_transferred(&item->transfer);
}

static void store_carefully(struct sbx_item *item)
{
	blk_opf_t opf = REQ_OP_WRITE | (item->bio->bi_opf & SBX_INHERITED_FLAGS);
	struct sbx_change *change;
	unsigned int place;
	int r = 0;

	for (change = item->write.change; change < item->write.change + item->write.sides; change++)
		for (place = 0; !r && place < SBX_PLACES; place++)
			r = sbx_store_flakes(item->io->table->meta, opf,
					     change->places.sector[place],
					     change->buffer, change->places.flakes[place]);
	item->transfer.status = errno_to_blk_status(r);
	finish_write(item);
}

/* Gives the number of sides that take the write. */
static unsigned int plan_write(struct sbx_item *item, struct sbx_plan plans[SBX_SIDES])
{
	unsigned int hint = sbx_bio_write_hint(item->bio), side, sides = 0;
	struct sbx_io *io = item->io;

	for (side = 0; side < SBX_SIDES; side++) {
		struct sbx_change *change = &item->write.change[sides];

		if (!sbx_side_takes_writes(io->published, side))
			continue;
		change->region = sbx_meta_region_at(io->table->meta, side, item->nugget);
		change->nugget = item->nugget - change->region->first_nugget;
		change->mask = item->mask;
		change->by_job = false;
		change->use_reserve = item->retried;
		sbx_plan(io->policy, change->region, item->nugget, item->mask, hint, &plans[sides]);
		change->crypts = plans[sides++].crypts;
	}
	return sides;
}

static bool is_quick_to_encrypt(const struct sbx_item *item, unsigned int sides)
{
	const struct sbx_change *change = item->write.change;
	u64 quick = sbx_cipher_quick_crypts(item->io->ciphers[change->region->index]);

	return sides == 1 && !(change->crypts & ~quick);
}

/* Counts each side that is prepared, even if a later one fails. */
static int prepare_write(struct sbx_item *item, enum sbx_starter starter)
{
	for (item->write.sides = 0; item->write.sides < item->order.count; item->write.sides++) {
		struct sbx_change *change = &item->write.change[item->write.sides];
		int r;

		change->buffer = item->order.buffer[item->write.sides];
		change->in_one_piece = starter == SBX_BY_SUBMITTER;
		r = sbx_change_prepare(change, &item->write.waiter, starter == SBX_BY_SLOW_WORKER);
		if (r)
			return r;
	}
	return 0;
}

/* The submitter may change its pages at any time, and both sides must hold the same. */
static void copy_to_both_sides(struct sbx_item *item, struct sbx_buffer **buffers)
{
	unsigned int flake;

	if (!item->partial)
		sbx_item_copy(item, buffers[0]);
	for (flake = 0; sbx_mask_seek(item->mask, &flake); flake++)
		memcpy(sbx_buffer_flake(buffers[1], flake), sbx_buffer_flake(buffers[0], flake),
		       sbx_flake_size(item->io->table));
}

static int encrypt_write(struct sbx_item *item, const struct sbx_plan plans[SBX_SIDES])
{
	unsigned int sides = item->write.sides, i;
	struct sbx_change *changes = item->write.change;
	struct sbx_buffer **buffers = item->order.buffer;
	int r = 0;

	if (sides > 1)
		copy_to_both_sides(item, buffers);
	for (i = 0; i < sides; i++) {
		struct sbx_flakes flakes = { changes[i].nugget, item->mask, buffers[i],
					     sides > 1 || item->partial ? NULL : item->bio,
					     item->bio->bi_iter };

		if (!r)
			r = sbx_encrypt_planned(item->io->policy, changes[i].region, &plans[i],
						&flakes);
		/* Only success turns each copy into ciphertext. */
		buffers[i]->plaintext = r;
	}
	return r ? -EIO : 0;
}

static void wake_write(struct sbx_waiter *waiter)
{
	sbx_item_lock(container_of(waiter, struct sbx_item, write.waiter));
}

static void slow_write_task(struct sbx_task *task)
{
	sbx_write_start(sbx_item_in(task), SBX_BY_SLOW_WORKER);
}

static int try_write(struct sbx_item *item, const struct sbx_plan plans[SBX_SIDES],
		     enum sbx_starter starter)
{
	unsigned int i;
	int r;

	if ((item->partial || item->write.careful) && starter != SBX_BY_SLOW_WORKER)
		return -SBX_EMISS;
	/* First, since it may commit, and a commit may wait for a prepared write. */
	r = item->partial ? sbx_fill_partial(item) : 0;
	if (r)
		return r;
	r = prepare_write(item, starter);
	if (r)
		goto abort;
	r = encrypt_write(item, plans);
	if (r)
		goto abort;
	r = sbx_changes_claim(item->write.change, item->write.sides, &item->write.waiter);
	if (r)
		goto abort;
	for (i = 0; i < item->write.sides; i++)
		item->order.buffer[i]->awaited = sbx_change_is_awaited(&item->write.change[i]);
	if (item->write.careful)
		store_carefully(item);
	else
		issue_write(item);
	return 0;

abort:
	if (item->write.sides)
		sbx_changes_abort(item->write.change, item->write.sides);
	return r;
}

void sbx_write_start(struct sbx_item *item, enum sbx_starter starter)
{
	const struct sbx_change *changes = item->write.change;
	struct sbx_plan plans[SBX_SIDES];
	unsigned int sides;
	bool expanded;
	int r;

	WARN_ON_ONCE(!item->range.held);
	sides = plan_write(item, plans);
	if (starter == SBX_BY_SUBMITTER && !is_quick_to_encrypt(item, sides)) {
		sbx_item_restart(item);
		return;
	}
	expanded = changes[0].region->expansion || changes[sides - 1].region->expansion;
	if (!sbx_item_get_buffers(item, sides, expanded))
		return;

	r = try_write(item, plans, starter);
	if (!r)
		return;
	if (r == -SBX_EMISS) {
		sbx_item_queue(item, SBX_LANE_SLOW, slow_write_task);
		return;
	}
	sbx_item_put_buffers(item);
	if (r == -EAGAIN) {
		sbx_item_unlock(item);
		item->write.waiter.wake = wake_write;
		sbx_wait(item->io->table->meta, &item->write.waiter);
	} else {
		sbx_item_end(item, sbx_status_of(r));
	}
}
