// SPDX-License-Identifier: GPL-2.0
/* core/mapping/control.h, through libdevmapper. */
#include <errno.h>
#include <libdevmapper.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/mapping/control.h"
#include "core/system/wait.h"

/* The library makes the node itself after that, so giving up costs little. */
#define UDEV_SECONDS	10

#define UDEV_HIDDEN (DM_UDEV_DISABLE_SUBSYSTEM_RULES_FLAG | DM_UDEV_DISABLE_DISK_RULES_FLAG | \
		     DM_UDEV_DISABLE_OTHER_RULES_FLAG)

const bool control_needs_proc = true;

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

/* The kernel may keep any of these waiting for a drive or a counter. */
static int run_task(struct dm_task *task, const char *name)
{
	bool worked;

	if (!task)
		return EINVAL;
	wait_begin("the kernel to finish with %s", name ?: "device-mapper");
	worked = dm_task_run(task);
	wait_end();
	return worked ? 0 : dm_task_get_errno(task) ?: EINVAL;
}

/* udev cannot answer a container that has semaphores of its own. */
static void wait_for_udev(uint32_t cookie, const char *name)
{
	struct patience patience = { .seconds = UDEV_SECONDS };
	int ready = 0;

	/* The library would never call such a cookie ready. */
	if (!cookie || !dm_udev_get_sync_support()) {
		dm_udev_wait(cookie);
		return;
	}
	wait_begin("udev to handle %s", name);
	while (dm_udev_wait_immediate(cookie, &ready) && !ready && wait_again(&patience))
		;
	wait_end();
	if (ready)
		return;
	if (!interrupt_is_pending())
		remark("udev does not answer, so this goes on without it.");
	dm_udev_complete(cookie);
	dm_udev_wait(cookie);
}

/* With no semaphore to be had, there is no waiting for udev. */
static bool set_cookie(struct dm_task *task, uint32_t *cookie, uint16_t udev_flags)
{
	if (dm_task_set_cookie(task, cookie, udev_flags))
		return true;
	dm_udev_set_sync_support(0);
	return dm_task_set_cookie(task, cookie, udev_flags);
}

/* For calls that add or remove a node: udev does that if it runs, and else the library. */
static int run_with_node(int type, const char *name, uint16_t udev_flags, bool deferred)
{
	struct dm_task *task = new_task(type, name);
	uint32_t cookie = 0;
	int error = EINVAL;

	/* A resume that swaps tables suspends for a moment, which needs no frozen filesystem. */
	if (task && (!deferred || dm_task_deferred_remove(task)) && dm_task_skip_lockfs(task) &&
	    set_cookie(task, &cookie, udev_flags)) {
		error = run_task(task, name);
		wait_for_udev(cookie, name);
	}
	end_task(task);
	return error;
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
	snprintf(device->uuid, sizeof(device->uuid), "%s", dm_task_get_uuid(task));
	dm_get_next_target(task, NULL, &start, &device->sectors, &type, &line);
	snprintf(device->type, sizeof(device->type), "%s", type ?: "");
	snprintf(device->line, sizeof(device->line), "%s", line ?: "");
}

int control_query(const char *name, bool table, struct devmapper_device *device)
{
	struct dm_task *task = new_task(table ? DM_DEVICE_TABLE : DM_DEVICE_STATUS, NULL);
	struct dm_info info;
	int error;

	if (!task)
		return CONTROL_UNREACHABLE;
	error = dm_task_set_name(task, name) && dm_task_no_flush(task) ? run_task(task, name) :
									 EINVAL;
	if (!error && dm_task_get_info(task, &info) && info.exists)
		copy_answer(task, &info, device);
	end_task(task);
	return error;
}

int control_each(devmapper_visit_fn *visit, void *data, struct error **err)
{
	struct dm_task *task = new_task(DM_DEVICE_LIST, NULL);
	int error = task ? run_task(task, NULL) : CONTROL_UNREACHABLE;
	struct dm_names *entry = error ? NULL : dm_task_get_names(task);

	while (!*err && entry && entry->dev) {
		*err = visit(entry->name, entry->dev, data);
		entry = entry->next ? (void *)((char *)entry + entry->next) : NULL;
	}
	end_task(task);
	return error;
}

bool control_lies_on(const char *name, dev_t device)
{
	struct dm_task *task = new_task(DM_DEVICE_DEPS, name);
	struct dm_deps *lower = run_task(task, name) ? NULL : dm_task_get_deps(task);
	bool found = false;
	unsigned int i;

	for (i = 0; lower && i < lower->count; i++)
		found |= lower->device[i] == device;
	end_task(task);
	return found;
}

bool control_mangles(void)
{
	return dm_get_name_mangling_mode() != DM_STRING_MANGLING_NONE;
}

void devmapper_ignore_udev(void)
{
	dm_udev_set_sync_support(0);
}

bool devmapper_has_target(const char *type)
{
	struct dm_task *task = new_task(DM_DEVICE_GET_TARGET_VERSION, type);
	int error = run_task(task, NULL);

	end_task(task);
	return !error;
}

int control_load(const char *name, const struct devmapper_table *table)
{
	struct dm_task *task = new_task(DM_DEVICE_RELOAD, name);
	int error = ENOMEM;

	if (task && dm_task_secure_data(task) && (!table->readonly || dm_task_set_ro(task)) &&
	    dm_task_add_target(task, 0, table->sectors, table->type, table->line))
		error = run_task(task, name);
	end_task(task);
	return error;
}

/* With no table, since the library's own way loses the errno that names a refusal's cause. */
int control_create(const char *name, const char *uuid)
{
	struct dm_task *task = new_task(DM_DEVICE_CREATE, name);
	int error = task && dm_task_set_uuid(task, uuid) ? run_task(task, name) : EINVAL;

	end_task(task);
	return error;
}

int control_start(const char *name, const struct devmapper_table *table)
{
	uint16_t flags = (table->hidden ? UDEV_HIDDEN : 0) |
			 (table->yields ? DM_UDEV_LOW_PRIORITY_FLAG : 0);

	return run_with_node(DM_DEVICE_RESUME, name, flags, false);
}

int control_remove(const char *name, bool deferred)
{
	return run_with_node(DM_DEVICE_REMOVE, name, 0, deferred);
}

static int run_plain(int type, const char *name)
{
	struct dm_task *task = new_task(type, name);
	int error = run_task(task, name);

	end_task(task);
	return error;
}

int devmapper_clear(const char *name)
{
	return run_plain(DM_DEVICE_CLEAR, name);
}

int devmapper_suspend(const char *name, bool flush)
{
	struct dm_task *task = new_task(DM_DEVICE_SUSPEND, name);
	int error = task && (flush || dm_task_no_flush(task)) ? run_task(task, name) : EINVAL;

	end_task(task);
	return error;
}

int devmapper_resume(const char *name)
{
	return run_with_node(DM_DEVICE_RESUME, name, 0, false);
}

int devmapper_message(const char *name, const char *message, char **reply)
{
	struct dm_task *task = new_task(DM_DEVICE_TARGET_MSG, name);
	int error = ENOMEM;

	if (task && dm_task_secure_data(task) && dm_task_set_sector(task, 0) &&
	    dm_task_set_message(task, message))
		error = run_task(task, name);
	if (reply)
		*reply = error ? NULL : strdup(dm_task_get_message_response(task) ?: "");
	if (reply && !*reply && !error)
		error = ENOMEM;
	end_task(task);
	return error;
}
