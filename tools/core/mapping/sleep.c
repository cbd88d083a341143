// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/sysfs.h"
#include "core/mapping/sleep.h"
#include "core/system/depend.h"
#include "core/system/lock.h"
#include "core/system/wait.h"

#define SYNC_SETTING	"/sys/power/sync_on_suspend"
#define STATE_DIRECTORY	"/run/strongbox"
/* Not empty while the setting is off by this tool's doing. Its lock protects both. */
#define STATE_FILE	STATE_DIRECTORY "/sync_on_suspend"
/* Sealing a volume writes to those beneath it, which may have had their turn already. */
#define SEAL_ROUNDS	4

struct census {
	bool (*counts)(const struct mapping *mapping, dev_t argument);
	dev_t argument;
	unsigned int count;
};

static struct error *count_one(const char *name, dev_t number, void *data)
{
	struct census *census = data;
	struct mapping mapping;

	(void)number;
	if (!failed(mapping_find(&mapping, name)))
		census->count += census->counts(&mapping, census->argument);
	return NULL;
}

/* Calls @counts for each volume that is open, and gives how often that returned true. */
static unsigned int count_volumes(bool (*counts)(const struct mapping *, dev_t), dev_t argument)
{
	struct census census = { counts, argument, 0 };

	error_free(devmapper_each(count_one, &census));
	return census.count;
}

static bool seal_if_above(const struct mapping *mapping, dev_t lower)
{
	return mapping->status.number != lower && !mapping->status.suspended &&
	       mapping_number(mapping, "unsealed") &&
	       depend_on_device(block_device_number(mapping->drive), lower) &&
	       !mapping_send(mapping, NULL, "seal");
}

static bool is_locked(const struct mapping *mapping, dev_t unused)
{
	(void)unused;
	return mapping_is(mapping, "locked");
}

static bool is_suspended_above(const struct mapping *mapping, dev_t lower)
{
	return mapping->status.suspended &&
	       depend_on_device(block_device_number(mapping->drive), lower);
}

static void sync_mount(int fd, dev_t device, void *unused)
{
	(void)device;
	(void)unused;
	syncfs(fd);
	close(fd);
}

bool sleep_has_locked_volume(void)
{
	return count_volumes(is_locked, 0);
}

void sleep_settle_above(const struct mapping *mapping)
{
	const dev_t number = mapping->status.number;
	int round;

	/* A sync of what lies on that one would never end, and was done when it was suspended. */
	if (count_volumes(is_suspended_above, number))
		return;
	wait_begin("what lies on %s to be written", mapping->name);
	depend_visit_mounts(number, sync_mount, NULL);
	for (round = 0; round < SEAL_ROUNDS && count_volumes(seal_if_above, number); round++)
		continue;
	wait_end();
}

static bool set_sync(const char *value)
{
	int fd = open(SYNC_SETTING, O_WRONLY | O_CLOEXEC);
	bool done = fd >= 0 && write(fd, value, 1) == 1;

	if (fd >= 0)
		close(fd);
	return done;
}

static int lock_state(int flags)
{
	int fd = open(STATE_FILE, O_RDWR | O_CLOEXEC | O_NOFOLLOW | flags, 0600);

	if (fd >= 0)
		error_free(error_report(lock_file(fd, STATE_FILE)));
	return fd;
}

void sleep_skip_sync(void)
{
	char value[4];
	int fd;

	if (access(SYNC_SETTING, W_OK))
		return;
	mkdir(STATE_DIRECTORY, 0700);
	fd = lock_state(O_CREAT);
	if (fd < 0)
		return;
	if (sysfs_read(value, sizeof(value), SYNC_SETTING) && !strcmp(value, "1") && !ftruncate(fd, 1))
		set_sync("0");
	close(fd);
}

void sleep_restore_sync(void)
{
	int fd = lock_state(0);

	if (fd < 0)
		return;
	if (lseek(fd, 0, SEEK_END) > 0 && !sleep_has_locked_volume() && set_sync("1") &&
	    ftruncate(fd, 0))
		unlink(STATE_FILE);
	close(fd);
}
