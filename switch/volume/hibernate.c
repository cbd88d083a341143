// SPDX-License-Identifier: GPL-2.0
/*
 * Takes all volumes through hibernation; Documentation/hibernation.md has the whole story.
 *
 * No notifier runs while processes are frozen, or tells the restored kernel from the one that
 * goes on to write the image. A device's callbacks do both. So the module has a device for as
 * long as the transition lasts, and as the newest, that one is suspended ahead of every drive.
 *
 * system_transition_mutex serializes all of this.
 */

#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/suspend.h>

#include "internal.h"

#define DEVICE_NAME	"dm-strongbox"
/* Twice what a TPM may take, and half of what the kernel's watchdog allows a device. */
#define PARK_TIMEOUT	(60 * HZ)

/* The module cannot see where the image goes. */
static bool allow_hibernation;
#ifdef CONFIG_HIBERNATION
module_param(allow_hibernation, bool, 0644);
MODULE_PARM_DESC(allow_hibernation,
		 "Hibernate with writable volumes; the image has their keys, so swap must be on one");
#endif

static struct {
	struct platform_device *device;
	bool restoring;		/* this is the boot kernel */
	pid_t task;		/* that drives the transition */
	struct sbx_disk_mark mark;
	/* Nothing has been thawed since @mark was drawn, so volumes hold what its image expects. */
	bool mark_holds;
	bool restored;
	bool spent;		/* this kernel runs on, so its image must not */
	unsigned long deadline;
	/* Of the volumes that the boot kernel has checked so far. */
	unsigned int marked;
	unsigned int sectors;
} transition;

static void note_thaw(struct work_struct *work)
{
	WRITE_ONCE(transition.mark_holds, false);
}

static DECLARE_WORK(thaw_work, note_thaw);

static int check_can_hibernate(struct sbx_volume *volume)
{
	const struct sbx_table *table = &volume->table;
	const char *obstacle;

	if (table->read_only)
		return 0;
	if (!READ_ONCE(allow_hibernation))
		obstacle = "the image would hold its key; see the parameter allow_hibernation";
	else if (!READ_ONCE(table->active))
		obstacle = "it is suspended";
	else if (sbx_drive_is_loop(table->drive))
		obstacle = "it lies in a file, whose filesystem will be frozen";
	else if (table->options.counter.kind == SBX_COUNTER_TEE)
		obstacle = "its counter needs tee-supplicant, which will be frozen";
	else
		return 0;
	return sbx_deny(table, EBUSY, "refusing to hibernate while the volume is writable: %s",
			obstacle);
}

/* A drive that idles cannot be woken once the system is frozen, so this reads from it. */
static int get_ready(struct sbx_volume *volume)
{
	int r = check_can_hibernate(volume);

	if (!r && !volume->table.read_only && !sbx_drive_answers(volume->table.drive))
		r = sbx_deny(&volume->table, EBUSY, "refusing to hibernate: the drive fails");
	return r;
}

/* The restored kernel will check for itself, but only here does a refusal cost no I/O error. */
static int check_can_restore(struct sbx_volume *volume)
{
	const struct sbx_table *table = &volume->table;
	struct sbx_writes seen;
	const u8 *token;
	bool marked;

	if (table->read_only)
		return 0;
	marked = sbx_gate_seen(&volume->gate, &seen);
	transition.sectors += seen.sectors;
	volume->park.checked = seen.sectors;
	if (!marked || transition.sectors > PAGE_SECTORS ||
	    (seen.sectors && (seen.task != transition.task || seen.sectors != PAGE_SECTORS)))
		return sbx_deny(table, EPERM,
				"refusing to resume: the volume is not as a hibernating system left it");
	token = sbx_meta_state(table->meta)->mark.token;
	if (!transition.marked++)
		memcpy(transition.mark.token, token, SBX_ID_SIZE);
	else if (memcmp(transition.mark.token, token, SBX_ID_SIZE))
		return sbx_deny(table, EPERM,
				"refusing to resume: the volumes are from different hibernations");
	return 0;
}

static int check_all_can_restore(void)
{
	transition.marked = 0;
	transition.sectors = 0;
	return sbx_visit_volumes(check_can_restore);
}

static int begin_to_park(struct sbx_volume *volume)
{
	sbx_park_begin(volume, &transition.mark, transition.restoring);
	return 0;
}

static int wait_until_parked(struct sbx_volume *volume)
{
	return sbx_park_wait(volume, max_t(long, transition.deadline - jiffies, 1));
}

/* All gates close first, so that a stack of volumes fails now, and not at the resume. */
static int park_all(struct device *unused)
{
	int r = sbx_visit_volumes(sbx_park_close);

	if (r)
		return r;
	if (transition.restoring)
		r = check_all_can_restore();
	else if (!READ_ONCE(transition.mark_holds))
		r = sbx_visit_volumes(check_can_hibernate);
	if (r)
		return r;
	if (!READ_ONCE(transition.mark_holds)) {
		if (!transition.restoring)
			sbx_draw_unique(transition.mark.token);
		sbx_draw_unique(transition.mark.nonce);
		WRITE_ONCE(transition.mark_holds, true);
		queue_work(system_freezable_wq, &thaw_work);
	}
	transition.deadline = jiffies + PARK_TIMEOUT;
	sbx_visit_volumes(begin_to_park);
	return sbx_visit_volumes(wait_until_parked);
}

/* After hybrid sleep. If that failed, the power-off that follows puts the marks back. */
static int note_resume(struct device *unused)
{
	transition.spent = true;
	return 0;
}

/* Also called after some failures, in a kernel that was not restored. Taking up does no harm. */
static int note_restore(struct device *unused)
{
	transition.restored = true;
	transition.spent = true;
	return 0;
}

static int take_up(struct sbx_volume *volume)
{
	int r;

	sbx_control_lock(&volume->table);
	r = sbx_volume_take_up(volume, transition.mark.token, jiffies + PARK_TIMEOUT);
	sbx_control_unlock(&volume->table);
	if (r) {
		sbx_tell_of_refusal_to_wake(volume, r);
		sbx_park_end(volume);
	}
	return 0;
}

static int begin_to_wake(struct sbx_volume *volume)
{
	sbx_park_end(volume);
	return 0;
}

/* From here on, no image may resume on this volume. */
static int drop_mark(struct sbx_volume *volume)
{
	struct sbx_table *table = &volume->table;

	if (table->read_only)
		return 0;
	sbx_park_flush(volume);
	sbx_control_lock(table);
	if (table->active && !sbx_gate_note_change(volume, NULL))
		sbx_meta_seal(table->meta);
	sbx_control_unlock(table);
	return 0;
}

static DECLARE_COMPLETION(marks_dropped);

static void drop_marks(struct work_struct *work)
{
	sbx_visit_volumes(drop_mark);
	complete(&marks_dropped);
}

static DECLARE_WORK(drop_work, drop_marks);

/* Every device works again, and processes are still frozen. */
static void wake_all(struct device *unused)
{
	if (transition.restored)
		sbx_visit_volumes(take_up);
	sbx_visit_volumes(begin_to_wake);
	/* A drive or a counter on the network may answer only after the thaw. */
	if (transition.spent) {
		reinit_completion(&marks_dropped);
		queue_work(system_unbound_wq, &drop_work);
		wait_for_completion_timeout(&marks_dropped, PARK_TIMEOUT);
	}
	transition.restored = false;
	transition.spent = false;
}

static const struct dev_pm_ops pm_ops = {
	.freeze = park_all,
	.poweroff = park_all,
	.suspend = park_all,
	.resume = note_resume,
	.restore = note_restore,
	.complete = wake_all,
};

static struct platform_driver driver = {
	.driver = {
		.name = DEVICE_NAME,
		.pm = &pm_ops,
		.probe_type = PROBE_FORCE_SYNCHRONOUS,
		.suppress_bind_attrs = true,
	},
};

int sbx_hibernation_begin(bool restoring)
{
	struct platform_device *device;
	int r;

	transition.restoring = restoring;
	transition.task = current->pid;
	r = restoring ? check_all_can_restore() : sbx_visit_volumes(get_ready);
	if (r)
		return r;
	device = platform_device_register_simple(DEVICE_NAME, PLATFORM_DEVID_NONE, NULL, 0);
	if (IS_ERR(device))
		return PTR_ERR(device);
	if (!device->dev.driver) {
		platform_device_unregister(device);
		return -ENODEV;
	}
	transition.device = device;
	return 0;
}

bool sbx_hibernation_power_off(void)
{
	int r;

	if (!READ_ONCE(transition.mark_holds) || transition.restoring)
		return false;
	r = park_all(NULL);
	/* What shuts down after this may wait for a bio. */
	wake_all(NULL);
	return !r;
}

static int go_on(struct sbx_volume *volume)
{
	sbx_park_flush(volume);
	drop_mark(volume);
	sbx_control_lock(&volume->table);
	if (volume->table.active)
		sbx_jobs_update(volume->parts.jobs);
	sbx_control_unlock(&volume->table);
	return 0;
}

void sbx_hibernation_end(void)
{
	platform_device_unregister(transition.device);
	transition.device = NULL;
	flush_work(&thaw_work);
	flush_work(&drop_work);
	sbx_visit_volumes(go_on);
}

int sbx_hibernation_init(void)
{
	return IS_ENABLED(CONFIG_HIBERNATION) ? platform_driver_register(&driver) : 0;
}

void sbx_hibernation_exit(void)
{
	if (!IS_ENABLED(CONFIG_HIBERNATION))
		return;
	/* A transition may have begun. */
	platform_device_unregister(transition.device);
	cancel_work_sync(&thaw_work);
	cancel_work_sync(&drop_work);
	platform_driver_unregister(&driver);
}
