// SPDX-License-Identifier: GPL-2.0
/*
 * One volume's part in hibernation. A parked volume holds its bios and does no I/O of its own,
 * so a snapshot of memory finds it at rest. If it is writable, its drive has the mark.
 *
 * Parking and waking are work items, so that the system can give up on a volume whose drive or
 * counter waits for something that is frozen. That volume wakes by itself after the thaw.
 */

#include "internal.h"

/* A write may have passed the gate before it closed, and come only after the check. */
static bool has_changed(struct sbx_volume *volume)
{
	struct sbx_writes seen;

	return volume->park.restoring &&
	       (!sbx_gate_seen(&volume->gate, &seen) || seen.sectors != volume->park.checked);
}

static int mark_volume(struct sbx_volume *volume)
{
	const struct sbx_table *table = &volume->table;
	int r;

	sbx_control_lock(table);
	if (has_changed(volume))
		r = -ESTALE;
	else if (table->active && sbx_meta_is_writable(table->meta))
		r = sbx_meta_mark(table->meta, &volume->park.mark);
	else
		r = -EROFS;
	sbx_gate_watch(volume);
	sbx_control_unlock(table);
	return r;
}

static void park_work(struct work_struct *work)
{
	struct sbx_volume *volume = container_of(work, struct sbx_volume, park.park_work);

	sbx_gate_drain(&volume->gate);
	volume->park.error = volume->table.read_only ? 0 : mark_volume(volume);
	sbx_volume_stop(volume, true);
	complete(&volume->park.parked);
}

static void wake_work(struct work_struct *work)
{
	struct sbx_volume *volume = container_of(work, struct sbx_volume, park.wake_work);
	struct sbx_table *table = &volume->table;
	int r = 0;

	flush_work(&volume->park.park_work);
	sbx_control_lock(table);
	if (volume->resumed && table->meta && !table->active) {
		r = sbx_volume_open(volume);
		if (!r)
			sbx_volume_start(volume);
	}
	sbx_control_unlock(table);
	if (r)
		sbx_tell_of_refusal_to_wake(volume, r);
	sbx_gate_open(volume);
}

void sbx_park_init(struct sbx_park *park)
{
	INIT_WORK(&park->park_work, park_work);
	INIT_WORK(&park->wake_work, wake_work);
	init_completion(&park->parked);
}

void sbx_park_flush(struct sbx_volume *volume)
{
	flush_work(&volume->park.park_work);
	flush_work(&volume->park.wake_work);
}

int sbx_park_close(struct sbx_volume *volume)
{
	if (READ_ONCE(volume->gate.closed))
		return sbx_deny(&volume->table, EBUSY, "the volume is still waking");
	volume->park.closed = true;
	sbx_gate_close(&volume->gate);
	return 0;
}

void sbx_park_begin(struct sbx_volume *volume, const struct sbx_disk_mark *mark, bool restoring)
{
	volume->park.mark = *mark;
	volume->park.restoring = restoring;
	reinit_completion(&volume->park.parked);
	queue_work(system_unbound_wq, &volume->park.park_work);
}

int sbx_park_wait(struct sbx_volume *volume, unsigned long timeout)
{
	if (!wait_for_completion_timeout(&volume->park.parked, timeout))
		return sbx_deny(&volume->table, EBUSY,
				"refusing to hibernate or resume: the drive or the counter does not answer; it may need a process, or lie on another volume");
	if (volume->park.error)
		return sbx_deny(&volume->table, EBUSY,
				"refusing to hibernate or resume: the volume does not seal (%pe)",
				ERR_PTR(volume->park.error));
	return 0;
}

void sbx_park_end(struct sbx_volume *volume)
{
	if (volume->park.closed)
		queue_work(system_unbound_wq, &volume->park.wake_work);
	volume->park.closed = false;
}

void sbx_tell_of_refusal_to_wake(struct sbx_volume *volume, int error)
{
	DMERR("%s: all I/O fails after this hibernation; close and reopen, or reboot",
	      volume->table.name);
	sbx_alarm_note_refusal(volume, error);
	sbx_raise_event(&volume->table);
}
