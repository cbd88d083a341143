// SPDX-License-Identifier: GPL-2.0
/*
 * Tells user space of tampering, with audit records and uevents.
 *
 * udev answers a uevent by reading the volume, which may find the same damage
 * again. So while failures keep coming, each uevent waits twice as long as the last.
 */

#include <linux/audit.h>
#include <linux/blkdev.h>

#include "internal.h"

#define SHORTEST_PAUSE	HZ
#define LONGEST_PAUSE	(3600 * HZ)

static struct gendisk *disk_of(const struct sbx_volume *volume)
{
	return dm_disk(dm_table_get_md(volume->ti->table));
}

/* The fields of dm-audit's records, whose own header is not installed for modules. */
static void audit_failure(const struct sbx_volume *volume, const char *op, const char *sector)
{
	const struct gendisk *disk = disk_of(volume);

	if (sbx_kernel_exports(audit_log) && audit_enabled)
		audit_log(NULL, GFP_NOIO, AUDIT_DM_EVENT,
			  "module=" DM_MSG_PREFIX " op=%s dev=%d:%d sector=%s res=0", op,
			  disk->major, disk->first_minor, sector);
}

/* False if there is none since the last call. */
static bool take_news(struct sbx_alarm *alarm, struct sbx_siren *siren, sector_t *sector)
{
	bool news;

	spin_lock(&alarm->lock);
	news = siren->told != alarm->failures;
	siren->told = alarm->failures;
	*sector = alarm->sector;
	if (!news) {
		siren->pause = 0;
	} else {
		siren->pause = clamp_t(unsigned long, 2 * siren->pause, SHORTEST_PAUSE,
				       siren->longest_pause);
		if (!alarm->ending)
			queue_delayed_work(system_unbound_wq, &siren->work, siren->pause);
	}
	spin_unlock(&alarm->lock);
	return news;
}

static void audit_work(struct work_struct *work)
{
	struct sbx_volume *volume = container_of(work, struct sbx_volume, alarm.audit.work.work);
	sector_t sector;
	char text[24];

	if (!take_news(&volume->alarm, &volume->alarm.audit, &sector))
		return;
	snprintf(text, sizeof(text), "%llu", sector);
	audit_failure(volume, "verify", text);
}

static void uevent_work(struct work_struct *work)
{
	struct sbx_volume *volume = container_of(work, struct sbx_volume, alarm.uevent.work.work);
	char text[48], *environment[] = { "DM_STRONGBOX_EVENT=tampering", text, NULL };
	sector_t sector;

	if (!take_news(&volume->alarm, &volume->alarm.uevent, &sector))
		return;
	snprintf(text, sizeof(text), "DM_STRONGBOX_SECTOR=%llu", sector);
	kobject_uevent_env(&disk_to_dev(disk_of(volume))->kobj, KOBJ_CHANGE, environment);
}

void sbx_alarm_init(struct sbx_volume *volume)
{
	struct sbx_alarm *alarm = &volume->alarm;

	spin_lock_init(&alarm->lock);
	INIT_DELAYED_WORK(&alarm->audit.work, audit_work);
	alarm->audit.longest_pause = SHORTEST_PAUSE;
	INIT_DELAYED_WORK(&alarm->uevent.work, uevent_work);
	alarm->uevent.longest_pause = LONGEST_PAUSE;
}

void sbx_alarm_exit(struct sbx_volume *volume)
{
	struct sbx_alarm *alarm = &volume->alarm;

	spin_lock(&alarm->lock);
	alarm->ending = true;
	spin_unlock(&alarm->lock);
	flush_delayed_work(&alarm->audit.work);
	flush_delayed_work(&alarm->uevent.work);
}

void sbx_alarm_raise(struct sbx_volume *volume, sector_t sector, unsigned int failures)
{
	struct sbx_alarm *alarm = &volume->alarm;

	spin_lock(&alarm->lock);
	if (!alarm->failures)
		sbx_raise_event(&volume->table);
	alarm->failures += failures;
	alarm->sector = sector;
	/* One that is pausing has its work pending, and stays as it is. */
	queue_delayed_work(system_unbound_wq, &alarm->audit.work, 0);
	queue_delayed_work(system_unbound_wq, &alarm->uevent.work, 0);
	spin_unlock(&alarm->lock);
}

u64 sbx_alarm_failures(struct sbx_volume *volume)
{
	u64 failures;

	spin_lock(&volume->alarm.lock);
	failures = volume->alarm.failures;
	spin_unlock(&volume->alarm.lock);
	return failures;
}

void sbx_alarm_note_refusal(struct sbx_volume *volume, int error)
{
	if (error == -SBX_EROLLBACK)
		audit_failure(volume, "open-rolled-back", "?");
	else if (error == -SBX_EDAMAGED)
		audit_failure(volume, "open-damaged", "?");
}
