// SPDX-License-Identifier: GPL-2.0
/* core/mapping/control.h, on the kernel's ioctls. It makes the nodes itself, and waits for no udev. */
#include <errno.h>
#include <fcntl.h>
#include <linux/dm-ioctl.h>
#include <linux/major.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/base/secret.h"
#include "core/mapping/control.h"
#include "core/system/node.h"
#include "core/system/wait.h"

#define CONTROL_MINOR	236
#define FIRST_SIZE	(16 * KIB)
#define LAST_SIZE	(16 * MIB)

/* What udev's rules for device-mapper, if there are any, read from the top of an event's cookie. */
#define UDEV_SHIFT		16
#define UDEV_HIDDEN		0x0e
#define UDEV_LOW_PRIORITY	0x10
#define UDEV_PRIMARY_SOURCE	0x40

struct call {
	unsigned int command, flags, udev_flags;
	const char *name, *uuid;		/* or NULL */
	const struct devmapper_table *table;	/* to load */
	const char *message;			/* to send */
	struct dm_ioctl *answer;
};

const bool control_needs_proc;

bool control_mangles(void)
{
	return true;
}

void devmapper_ignore_udev(void)
{
}

static int open_control(void)
{
	/* Android has the node under another name. */
	if (access(DEVMAPPER_CONTROL, F_OK)) {
		mkdir("/dev/" DM_DIR, 0755);
		mknod(DEVMAPPER_CONTROL, S_IFCHR | 0600, makedev(MISC_MAJOR, CONTROL_MINOR));
	}
	return open(DEVMAPPER_CONTROL, O_RDWR | O_CLOEXEC);
}

static bool copy_text(char *field, size_t size, const char *text)
{
	return (size_t)snprintf(field, size, "%s", text ?: "") < size;
}

/* False if something does not fit. */
static bool encode(const struct call *call, struct dm_ioctl *head, size_t size)
{
	struct dm_target_spec *target = (void *)(head + 1);
	struct dm_target_msg *message = (void *)(head + 1);
	char path[NAME_PATH_SIZE] = "/";

	*head = (struct dm_ioctl){
		.version = { DM_VERSION_MAJOR },
		.data_size = size,
		.data_start = sizeof(*head),
		.target_count = !!call->table,
		.flags = call->flags,
		.event_nr = call->udev_flags << UDEV_SHIFT,
	};
	if (call->name && strlen(call->name) >= NAME_SIZE)
		return false;
	if (call->name)
		mapping_path(call->name, path);
	if (!copy_text(head->name, sizeof(head->name), strrchr(path, '/') + 1) ||
	    !copy_text(head->uuid, sizeof(head->uuid), call->uuid))
		return false;
	if (call->message)
		return copy_text(message->message, DEVMAPPER_LINE, call->message);
	if (!call->table)
		return true;
	target->length = call->table->sectors;
	return copy_text(target->target_type, sizeof(target->target_type), call->table->type) &&
	       copy_text((char *)(target + 1), DEVMAPPER_LINE, call->table->line);
}

/* The memory may hold a key. An answer that does not fit is asked for again. */
static int exchange(int fd, struct call *call)
{
	size_t size;

	for (size = FIRST_SIZE; size <= LAST_SIZE; size *= 4) {
		secret_free(call->answer);
		call->answer = secret_alloc(size);
		if (!call->answer)
			return ENOMEM;
		if (!encode(call, call->answer, size))
			return EINVAL;
		if (ioctl(fd, call->command, call->answer))
			return errno;
		if (!(call->answer->flags & DM_BUFFER_FULL_FLAG))
			return 0;
	}
	return ENOBUFS;
}

/* Free the answer with secret_free(), even on failure. */
static int ask(struct call *call)
{
	int fd = open_control(), error;

	if (fd < 0)
		return errno;
	wait_begin("the kernel to finish with %s", call->name ?: "device-mapper");
	error = exchange(fd, call);
	wait_end();
	close(fd);
	return error;
}

static int order(struct call call)
{
	int error = ask(&call);

	secret_free(call.answer);
	return error;
}

static bool is_reachable(void)
{
	return !order((struct call){ .command = DM_VERSION });
}

static void *data_of(const struct call *call)
{
	return (char *)call->answer + call->answer->data_start;
}

static void copy_answer(const struct call *call, struct devmapper_device *device)
{
	const struct dm_target_spec *target = data_of(call);
	const struct dm_ioctl *head = call->answer;

	device->exists = true;
	device->suspended = head->flags & DM_SUSPEND_FLAG;
	device->readonly = head->flags & DM_READONLY_FLAG;
	device->has_inactive_table = head->flags & DM_INACTIVE_PRESENT_FLAG;
	device->users = head->open_count;
	device->number = head->dev;
	device->targets = head->target_count;
	copy_text(device->uuid, sizeof(device->uuid), head->uuid);
	if (!device->targets)
		return;
	device->sectors = target->length;
	copy_text(device->type, sizeof(device->type), target->target_type);
	copy_text(device->line, sizeof(device->line), (const char *)(target + 1));
}

int control_query(const char *name, bool table, struct devmapper_device *device)
{
	struct call call = {
		.command = DM_TABLE_STATUS,
		.flags = DM_NOFLUSH_FLAG | (table ? DM_STATUS_TABLE_FLAG : 0),
		.name = name,
	};
	int error = is_reachable() ? ask(&call) : CONTROL_UNREACHABLE;

	if (!error)
		copy_answer(&call, device);
	secret_free(call.answer);
	return error == ENXIO ? 0 : error;
}

int control_each(devmapper_visit_fn *visit, void *data, struct error **err)
{
	struct call call = { .command = DM_LIST_DEVICES };
	int error = is_reachable() ? ask(&call) : CONTROL_UNREACHABLE;
	struct dm_name_list *entry = error ? NULL : data_of(&call);

	while (!*err && entry && entry->dev) {
		*err = visit(mapping_unmangle(entry->name), entry->dev, data);
		entry = entry->next ? (void *)((char *)entry + entry->next) : NULL;
	}
	secret_free(call.answer);
	return error;
}

bool control_lies_on(const char *name, dev_t device)
{
	struct call call = { .command = DM_TABLE_DEPS, .name = name };
	const struct dm_target_deps *lower = ask(&call) ? NULL : data_of(&call);
	bool found = false;
	unsigned int i;

	for (i = 0; lower && i < lower->count; i++)
		found |= lower->dev[i] == device;
	secret_free(call.answer);
	return found;
}

bool devmapper_has_target(const char *type)
{
	return !order((struct call){ .command = DM_GET_TARGET_VERSION, .name = type });
}

int control_create(const char *name, const char *uuid)
{
	return order((struct call){ .command = DM_DEV_CREATE, .name = name, .uuid = uuid });
}

int control_load(const char *name, const struct devmapper_table *table)
{
	return order((struct call){
		.command = DM_TABLE_LOAD,
		.flags = DM_SECURE_DATA_FLAG | (table->readonly ? DM_READONLY_FLAG : 0),
		.name = name,
		.table = table,
	});
}

/* udev may make its link at any moment, and an old node may lead to another device. */
static void make_node(const char *name, dev_t number)
{
	char path[NAME_PATH_SIZE];

	if (node_is(mapping_path(name, path), number))
		return;
	unlink(path);
	if (mknod(path, S_IFBLK | 0600, number) && errno != EEXIST)
		warning("cannot make the node %s: %m.", path);
}

int control_start(const char *name, const struct devmapper_table *table)
{
	/* A resume that swaps tables suspends for a moment, which needs no frozen filesystem. */
	struct call call = {
		.command = DM_DEV_SUSPEND,
		.flags = DM_SKIP_LOCKFS_FLAG,
		.udev_flags = UDEV_PRIMARY_SOURCE | (table->hidden ? UDEV_HIDDEN : 0) |
			      (table->yields ? UDEV_LOW_PRIORITY : 0),
		.name = name,
	};
	int error = ask(&call);

	if (!error)
		make_node(name, call.answer->dev);
	secret_free(call.answer);
	return error;
}

int devmapper_resume(const char *name)
{
	return control_start(name, &(struct devmapper_table){});
}

int control_remove(const char *name, bool deferred)
{
	char path[NAME_PATH_SIZE];
	int error = order((struct call){
		.command = DM_DEV_REMOVE,
		.flags = deferred ? DM_DEFERRED_REMOVE : 0,
		.udev_flags = UDEV_PRIMARY_SOURCE,
		.name = name,
	});

	if (!error)
		unlink(mapping_path(name, path));
	return error;
}

int devmapper_clear(const char *name)
{
	return order((struct call){ .command = DM_TABLE_CLEAR, .name = name });
}

int devmapper_suspend(const char *name, bool flush)
{
	return order((struct call){
		.command = DM_DEV_SUSPEND,
		.flags = DM_SUSPEND_FLAG | (flush ? 0 : DM_NOFLUSH_FLAG | DM_SKIP_LOCKFS_FLAG),
		.name = name,
	});
}

int devmapper_message(const char *name, const char *message, char **reply)
{
	struct call call = {
		.command = DM_TARGET_MSG,
		.flags = DM_SECURE_DATA_FLAG,
		.name = name,
		.message = message,
	};
	int error = ask(&call);

	if (reply)
		*reply = error ? NULL :
				 strdup(call.answer->flags & DM_DATA_OUT_FLAG ? data_of(&call) : "");
	if (reply && !*reply && !error)
		error = ENOMEM;
	secret_free(call.answer);
	return error;
}
