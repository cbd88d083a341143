// SPDX-License-Identifier: GPL-2.0
/*
 * Every bio passes here. The gate holds them while the system takes or restores a snapshot of
 * its memory, and takes the mark off a volume ahead of the first change to its content.
 *
 * The core's own suspend would do the former, but it offers that to no target.
 */

#include "internal.h"

#define SWAP_MAGIC_SIZE 10

void sbx_gate_init(struct sbx_gate *gate)
{
	spin_lock_init(&gate->lock);
	init_waitqueue_head(&gate->changed);
}

void sbx_gate_watch(struct sbx_volume *volume)
{
	struct sbx_gate *gate = &volume->gate;

	if (volume->table.read_only || !sbx_meta_is_marked(volume->table.meta))
		return;
	spin_lock(&gate->lock);
	gate->seen = (struct sbx_writes){};
	WRITE_ONCE(gate->watching, true);
	spin_unlock(&gate->lock);
}

static bool ends_with_swap_magic(struct bio *bio)
{
	struct bio_vec last = {}, each;
	struct bvec_iter iter;
	char found[SWAP_MAGIC_SIZE];

	bio_for_each_segment(each, bio, iter)
		last = each;
	if (last.bv_len < sizeof(found))
		return false;
	last.bv_offset += last.bv_len - sizeof(found);
	last.bv_len = sizeof(found);
	memcpy_from_bvec(found, &last);
	return !memcmp(found, "SWAPSPACE2", sizeof(found));
}

/* Linux resets the swap's signature before it says that it is resuming. This may be that write. */
static bool may_be_signature(struct sbx_writes *seen, struct bio *bio)
{
	if (!seen->sectors)
		seen->task = current->pid;
	seen->sectors += bio_sectors(bio);
	return bio_op(bio) == REQ_OP_WRITE && seen->task == current->pid &&
	       (seen->sectors < PAGE_SECTORS ||
		(seen->sectors == PAGE_SECTORS && ends_with_swap_magic(bio)));
}

int sbx_gate_note_change(struct sbx_volume *volume, struct bio *bio)
{
	struct sbx_gate *gate = &volume->gate;
	int r;

	/* Pairs with the release below, so that the change follows the mark's removal. */
	if (likely(!smp_load_acquire(&gate->watching)))
		return 0;
	spin_lock(&gate->lock);
	r = sbx_meta_unmark(volume->table.meta);
	if (!r && !(bio && may_be_signature(&gate->seen, bio)))
		/* Pairs with the acquire above. */
		smp_store_release(&gate->watching, false);
	spin_unlock(&gate->lock);
	return r;
}

bool sbx_gate_seen(struct sbx_gate *gate, struct sbx_writes *seen)
{
	bool watching;

	spin_lock(&gate->lock);
	watching = gate->watching;
	*seen = gate->seen;
	spin_unlock(&gate->lock);
	return watching;
}

static void let_in(struct sbx_volume *volume, struct bio *bio)
{
	if (op_is_write(bio_op(bio)) && bio_sectors(bio) && volume->table.active &&
	    sbx_gate_note_change(volume, bio))
		bio_io_error(bio);
	else
		sbx_io_submit(volume->parts.io, bio,
			      dm_target_offset(volume->ti, bio->bi_iter.bi_sector));
}

static void leave_gate(struct sbx_gate *gate)
{
	if (atomic_dec_and_test(&gate->inside) && READ_ONCE(gate->closed))
		wake_up_all(&gate->changed);
}

static bool hold_if_closed(struct sbx_gate *gate, struct bio *bio)
{
	bool closed;

	/* Ordered, so that either this sees the gate closed or its closer sees this bio. */
	atomic_inc_return(&gate->inside);
	/* Pairs with sbx_gate_open(). */
	if (likely(!smp_load_acquire(&gate->closed)))
		return false;
	spin_lock(&gate->lock);
	closed = gate->closed;
	if (closed) {
		bio_list_add(&gate->held, bio);
		leave_gate(gate);
	}
	spin_unlock(&gate->lock);
	return closed;
}

void sbx_volume_submit(struct sbx_volume *volume, struct bio *bio)
{
	if (!IS_ENABLED(CONFIG_HIBERNATION) || !hold_if_closed(&volume->gate, bio))
		let_in(volume, bio);
}

void sbx_volume_bio_ended(struct sbx_volume *volume)
{
	if (IS_ENABLED(CONFIG_HIBERNATION))
		leave_gate(&volume->gate);
}

void sbx_gate_close(struct sbx_gate *gate)
{
	spin_lock(&gate->lock);
	/* Pairs with the count in hold_if_closed(). */
	smp_store_mb(gate->closed, true);
	spin_unlock(&gate->lock);
}

void sbx_gate_drain(struct sbx_gate *gate)
{
	wait_event(gate->changed, !atomic_read(&gate->inside));
}

void sbx_gate_open(struct sbx_volume *volume)
{
	struct sbx_gate *gate = &volume->gate;
	struct bio_list held;
	struct bio *bio;

	spin_lock(&gate->lock);
	held = gate->held;
	bio_list_init(&gate->held);
	atomic_add(bio_list_size(&held), &gate->inside);
	/* Pairs with hold_if_closed(), whose bios then see the table as it is now. */
	smp_store_release(&gate->closed, false);
	spin_unlock(&gate->lock);
	while ((bio = bio_list_pop(&held)))
		let_in(volume, bio);
}
