// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <libdevmapper.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/mapping/devmapper.h"

/* udev opens a device for a moment after each change to it. */
#define REMOVE_TRIES	20
#define REMOVE_PAUSE_US	50000

#define UDEV_HIDDEN (DM_UDEV_DISABLE_SUBSYSTEM_RULES_FLAG | DM_UDEV_DISABLE_DISK_RULES_FLAG | \
		     DM_UDEV_DISABLE_OTHER_RULES_FLAG)

static void drop_log(int level, const char *file, int line, int error, const char *format, ...)
{
	(void)level;
	(void)file;
	(void)line;
	(void)error;
	(void)format;
}

static struct dm_task *new_task(int type, const char *name)
{
	struct dm_task *task;

	dm_log_with_errno_init(drop_log);
	task = dm_task_create(type);
	if (task && name && !dm_task_set_name(task, name)) {
		dm_task_destroy(task);
		return NULL;
	}
	return task;
}

static void end_task(struct dm_task *task)
{
	if (task)
		dm_task_destroy(task);
}

static int run_task(struct dm_task *task)
{
	if (!task)
		return EINVAL;
	if (dm_task_run(task))
		return 0;
	return dm_task_get_errno(task) ?: EINVAL;
}

/* For calls that add or remove a node: udev does that if it runs, and else the library. */
static int run_with_node(int type, const char *name, uint16_t udev_flags, bool deferred)
{
	struct dm_task *task = new_task(type, name);
	uint32_t cookie = 0;
	int error = EINVAL;

	/* A resume that swaps tables suspends for a moment, which needs no frozen filesystem. */
	if (task && (!deferred || dm_task_deferred_remove(task)) && dm_task_skip_lockfs(task) &&
	    dm_task_set_cookie(task, &cookie, udev_flags)) {
		error = run_task(task);
		dm_udev_wait(cookie);
	}
	end_task(task);
	return error;
}

static struct error *unreachable(void)
{
	if (geteuid())
		return fail(STATUS_DENIED, "Only root can use device-mapper.");
	return fail(STATUS_USAGE, "Cannot reach device-mapper. Is the dm_mod module loaded?");
}

static void copy_answer(struct dm_task *task, const struct dm_info *info,
			struct devmapper_device *device)
{
	char *type = NULL, *line = NULL;
	uint64_t start;

	device->exists = info->exists;
	device->suspended = info->suspended;
	device->readonly = info->read_only;
	device->has_inactive_table = info->inactive_table;
	device->users = info->open_count;
	device->number = makedev(info->major, info->minor);
	device->targets = info->target_count;
	dm_get_next_target(task, NULL, &start, &device->sectors, &type, &line);
	snprintf(device->type, sizeof(device->type), "%s", type ?: "");
	snprintf(device->line, sizeof(device->line), "%s", line ?: "");
}

static struct error *query(int type, const char *name, struct devmapper_device *device)
{
	struct dm_task *task = new_task(type, NULL);
	struct dm_info info;
	int error;

	memset(device, 0, sizeof(*device));
	if (!task)
		return unreachable();
	/* Asking must neither force a commit nor wait for one. */
	error = dm_task_set_name(task, name) && dm_task_no_flush(task) ? run_task(task) : EINVAL;
	if (!error && dm_task_get_info(task, &info) && info.exists)
		copy_answer(task, &info, device);
	end_task(task);
	if (error)
		return fail_errno(error, "Cannot ask device-mapper about %s", name);
	return NULL;
}

struct error *devmapper_status(const char *name, struct devmapper_device *device)
{
	return query(DM_DEVICE_STATUS, name, device);
}

struct error *devmapper_get_table(const char *name, struct devmapper_device *device)
{
	return query(DM_DEVICE_TABLE, name, device);
}

bool devmapper_has_target(const char *type)
{
	struct dm_task *task = new_task(DM_DEVICE_LIST_VERSIONS, NULL);
	struct dm_versions *target = run_task(task) ? NULL : dm_task_get_versions(task);

	while (target && strcmp(target->name, type))
		target = target->next ? (void *)((char *)target + target->next) : NULL;
	end_task(task);
	return target;
}

static int load(const char *name, const struct devmapper_table *table)
{
	struct dm_task *task = new_task(DM_DEVICE_RELOAD, name);
	int error = ENOMEM;

	if (task && (!table->readonly || dm_task_set_ro(task)) &&
	    dm_task_add_target(task, 0, table->sectors, table->type, table->line))
		error = run_task(task);
	end_task(task);
	return error;
}

/* With no table, since the library's own way loses the errno that names a refusal's cause. */
struct error *devmapper_create(const char *name, const char *uuid)
{
	struct dm_task *task = new_task(DM_DEVICE_CREATE, name);
	int error = task && dm_task_set_uuid(task, uuid) ? run_task(task) : EINVAL;

	end_task(task);
	if (error)
		return fail_errno(error, "Cannot create the device %s", name);
	return NULL;
}

struct devmapper_refusal devmapper_reload(const char *name, const struct devmapper_table *table)
{
	struct devmapper_refusal refusal = { .error = load(name, table) };

	if (!refusal.error) {
		refusal.at_resume = true;
		refusal.error = run_with_node(DM_DEVICE_RESUME, name,
					      table->hidden ? UDEV_HIDDEN : 0, false);
	}
	return refusal;
}

struct error *devmapper_remove(const char *name, bool deferred)
{
	int tries, error = run_with_node(DM_DEVICE_REMOVE, name, 0, deferred);

	for (tries = 1; error == EBUSY && tries < REMOVE_TRIES; tries++) {
		usleep(REMOVE_PAUSE_US);
		error = run_with_node(DM_DEVICE_REMOVE, name, 0, deferred);
	}
	if (error == EBUSY)
		return fail(STATUS_BUSY, "%s is in use: it is still mounted or open.", name);
	if (error)
		return fail_errno(error, "Cannot remove the device %s", name);
	return NULL;
}

static int run_plain(int type, const char *name)
{
	struct dm_task *task = new_task(type, name);
	int error = run_task(task);

	end_task(task);
	return error;
}

int devmapper_clear(const char *name)
{
	return run_plain(DM_DEVICE_CLEAR, name);
}

int devmapper_suspend(const char *name)
{
	return run_plain(DM_DEVICE_SUSPEND, name);
}

int devmapper_resume(const char *name)
{
	return run_with_node(DM_DEVICE_RESUME, name, 0, false);
}

int devmapper_message(const char *name, const char *message, char **reply)
{
	struct dm_task *task = new_task(DM_DEVICE_TARGET_MSG, name);
	int error = ENOMEM;

	if (task && dm_task_set_sector(task, 0) && dm_task_set_message(task, message))
		error = run_task(task);
	if (reply)
		*reply = error ? NULL : strdup(dm_task_get_message_response(task) ?: "");
	if (reply && !*reply && !error)
		error = ENOMEM;
	end_task(task);
	return error;
}
