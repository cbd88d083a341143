// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <libdevmapper.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/advice.h"
#include "core/base/interrupt.h"
#include "core/base/notice.h"
#include "core/mapping/devmapper.h"
#include "core/system/holder.h"
#include "core/system/wait.h"

/* udev opens a device for a moment after each change to it. */
#define REMOVE_TRIES	20
#define REMOVE_PAUSE_US	50000
/* The library makes the node itself after that, so giving up costs little. */
#define UDEV_SECONDS	10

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

/* The library does not say why, so try its first step again. */
static struct error *find_obstacle(void)
{
	int fd = open(DEVMAPPER_CONTROL, O_RDWR | O_CLOEXEC), error = errno;

	if (fd >= 0)
		close(fd);
	if (geteuid())
		return fail(STATUS_DENIED, "Only root can use device-mapper.");
	if (fd >= 0 && access("/proc/devices", R_OK))
		return fail(STATUS_USAGE, "Device-mapper's library needs /proc, which is not mounted.");
	if (fd >= 0)
		return fail(STATUS_DENIED,
			    "Device-mapper refuses this process: it needs the machine's CAP_SYS_ADMIN.");
	if (error == ENODEV || error == ENXIO)
		return advise(fail(STATUS_USAGE, "This kernel has not loaded device-mapper."),
			      "To load device-mapper", "modprobe dm-mod");
	if (error == ENOENT)
		return fail(STATUS_USAGE, DEVMAPPER_CONTROL " is missing, and cannot be made.");
	return fail_errno(error, "Cannot open " DEVMAPPER_CONTROL);
}

static struct error *unreachable(void)
{
	return error_set_cause(find_obstacle(), CAUSE_NO_DEVMAPPER);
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

static struct error *query(int type, const char *name, struct devmapper_device *device)
{
	struct dm_task *task = new_task(type, NULL);
	struct dm_info info;
	int error;

	memset(device, 0, sizeof(*device));
	if (!task)
		return unreachable();
	/* Asking must neither force a commit nor wait for one. */
	error = dm_task_set_name(task, name) && dm_task_no_flush(task) ? run_task(task, name) :
									 EINVAL;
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

struct error *devmapper_each(devmapper_visit_fn *visit, void *data)
{
	struct dm_task *task = new_task(DM_DEVICE_LIST, NULL);
	struct dm_names *entry = NULL;
	struct error *err = NULL;
	int error;

	if (!task)
		return unreachable();
	error = run_task(task, NULL);
	if (error)
		err = fail_errno(error, "Cannot list device-mapper's devices");
	else
		entry = dm_task_get_names(task);
	while (!err && entry && entry->dev) {
		err = visit(entry->name, entry->dev, data);
		entry = entry->next ? (void *)((char *)entry + entry->next) : NULL;
	}
	end_task(task);
	return err;
}

struct match {
	dev_t wanted, found;
	char *name;
};

static struct error *match_number(const char *name, dev_t number, void *data)
{
	struct match *match = data;

	if (number == match->wanted)
		snprintf(match->name, NAME_SIZE, "%s", name);
	return NULL;
}

struct error *devmapper_get_name(dev_t number, char name[NAME_SIZE])
{
	*name = '\0';
	return devmapper_each(match_number, &(struct match){ .wanted = number, .name = name });
}

static struct error *match_lower(const char *name, dev_t number, void *data)
{
	struct dm_task *task = new_task(DM_DEVICE_DEPS, name);
	struct dm_deps *lower = run_task(task, name) ? NULL : dm_task_get_deps(task);
	struct match *match = data;
	unsigned int i;

	for (i = 0; lower && i < lower->count; i++) {
		if (lower->device[i] == match->wanted)
			match->found = number;
	}
	end_task(task);
	return NULL;
}

dev_t devmapper_find_upon(dev_t device)
{
	struct match match = { .wanted = device };

	error_free(devmapper_each(match_lower, &match));
	return match.found;
}

void devmapper_ignore_udev(void)
{
	dm_udev_set_sync_support(0);
}

bool devmapper_has_target(const char *type)
{
	struct dm_task *task = new_task(DM_DEVICE_LIST_VERSIONS, NULL);
	struct dm_versions *target = run_task(task, NULL) ? NULL : dm_task_get_versions(task);

	while (target && strcmp(target->name, type))
		target = target->next ? (void *)((char *)target + target->next) : NULL;
	end_task(task);
	return target;
}

static int load(const char *name, const struct devmapper_table *table)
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
struct error *devmapper_create(const char *name, const char *uuid)
{
	struct dm_task *task = new_task(DM_DEVICE_CREATE, name);
	int error = task && dm_task_set_uuid(task, uuid) ? run_task(task, name) : EINVAL;

	end_task(task);
	if (error)
		return fail_errno(error, "Cannot create the device %s", name);
	return NULL;
}

struct devmapper_refusal devmapper_reload(const char *name, const struct devmapper_table *table)
{
	struct devmapper_refusal refusal = { .error = load(name, table) };
	uint16_t flags = (table->hidden ? UDEV_HIDDEN : 0) |
			 (table->yields ? DM_UDEV_LOW_PRIORITY_FLAG : 0);

	if (!refusal.error) {
		refusal.at_resume = true;
		refusal.error = run_with_node(DM_DEVICE_RESUME, name, flags, false);
	}
	return refusal;
}

struct error *devmapper_remove(const char *name, bool deferred)
{
	int tries, error = run_with_node(DM_DEVICE_REMOVE, name, 0, deferred);
	struct devmapper_device device;

	for (tries = 1; error == EBUSY && tries < REMOVE_TRIES; tries++) {
		usleep(REMOVE_PAUSE_US);
		error = run_with_node(DM_DEVICE_REMOVE, name, 0, deferred);
	}
	if (error == EBUSY && !failed(devmapper_status(name, &device)))
		return holder_blame_device(name, device.number);
	if (error)
		return fail_errno(error, "Cannot remove the device %s", name);
	return NULL;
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
