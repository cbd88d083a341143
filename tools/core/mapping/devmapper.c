// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/advice.h"
#include "core/mapping/control.h"
#include "core/system/holder.h"

/* udev opens a device for a moment after each change to it. */
#define REMOVE_TRIES	20
#define REMOVE_PAUSE_US	50000

/* The library does not say why, so try its first step again. */
static struct error *find_obstacle(void)
{
	int fd = open(DEVMAPPER_CONTROL, O_RDWR | O_CLOEXEC), error = errno;

	if (fd >= 0)
		close(fd);
	if (geteuid())
		return fail(STATUS_DENIED, "Only root can use device-mapper.");
	if (fd >= 0 && control_needs_proc && access("/proc/devices", R_OK))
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

static struct error *query(const char *name, bool table, struct devmapper_device *device)
{
	int error;

	memset(device, 0, sizeof(*device));
	error = control_query(name, table, device);
	if (error == CONTROL_UNREACHABLE)
		return unreachable();
	if (error)
		return fail_errno(error, "Cannot ask device-mapper about %s", name);
	return NULL;
}

struct error *devmapper_status(const char *name, struct devmapper_device *device)
{
	return query(name, false, device);
}

struct error *devmapper_get_table(const char *name, struct devmapper_device *device)
{
	return query(name, true, device);
}

struct error *devmapper_each(devmapper_visit_fn *visit, void *data)
{
	struct error *err = NULL;
	int error = control_each(visit, data, &err);

	if (error == CONTROL_UNREACHABLE)
		return unreachable();
	if (error)
		return fail_errno(error, "Cannot list device-mapper's devices");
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
	struct match *match = data;

	if (control_lies_on(name, match->wanted))
		match->found = number;
	return NULL;
}

dev_t devmapper_find_upon(dev_t device)
{
	struct match match = { .wanted = device };

	error_free(devmapper_each(match_lower, &match));
	return match.found;
}

struct error *devmapper_create(const char *name, const char *uuid)
{
	int error = control_create(name, uuid);

	if (error)
		return fail_errno(error, "Cannot create the device %s", name);
	return NULL;
}

struct devmapper_refusal devmapper_reload(const char *name, const struct devmapper_table *table)
{
	struct devmapper_refusal refusal = { .error = control_load(name, table) };

	if (!refusal.error) {
		refusal.at_resume = true;
		refusal.error = control_start(name, table);
	}
	return refusal;
}

struct error *devmapper_remove(const char *name, bool deferred)
{
	int tries, error = control_remove(name, deferred);
	struct devmapper_device device;

	for (tries = 1; error == EBUSY && tries < REMOVE_TRIES; tries++) {
		usleep(REMOVE_PAUSE_US);
		error = control_remove(name, deferred);
	}
	if (error == EBUSY && !failed(devmapper_status(name, &device)))
		return holder_blame_device(name, device.number);
	if (error)
		return fail_errno(error, "Cannot remove the device %s", name);
	return NULL;
}
