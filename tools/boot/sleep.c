// SPDX-License-Identifier: GPL-2.0
/* Wipes the keys of some entries, puts the machine to sleep, and opens them again on waking. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "boot/boot.h"
#include "boot/console.h"
#include "boot/freezer.h"
#include "boot/resident.h"
#include "core/base/parts.h"
#include "core/base/sysfs.h"
#include "core/close.h"
#include "core/entry.h"
#include "core/mapping/sleep.h"
#include "core/mapping/turn.h"
#include "core/system/depend.h"
#include "core/system/wait.h"

#define STATE_FILE	"/sys/power/state"
#define MAX_SLEEPERS	64
/* Of being awake. Linux gives up by itself after 20 if a process will not freeze. */
#define ENTER_SECONDS	120
/* For a drive with a key on it to come back. */
#define KEY_SECONDS	5
#define RETRY_SECONDS	2
#define THREAD_STACK	(256 * KIB)

struct sleeper {
	const struct tab_entry *entry;
	dev_t number, drive, counter;
	bool has_files;		/* its entry names one outside /dev */
};

struct sleep {
	const struct entry_request *request;
	struct sleeper sleepers[MAX_SLEEPERS];	/* each comes after those that it needs */
	unsigned int count;
	size_t memory;				/* the most that an unlock takes */
	struct resident resident;
	struct freezer freezer;
	struct console console;
};

static bool is_file(const char *path)
{
	return path && !boot_is_device(path);
}

/* Fails for a volume that nothing could open again. */
static struct error *preload(struct sleep *sleep, const struct tab_entry *entry,
			     const struct mapping *mapping)
{
	struct volume volume = {};
	uint32_t memory_kib = 0;
	char path[PATH_MAX];
	struct error *err;

	err = mapping_drive_path(mapping, path);
	if (!err)
		err = volume_find(&volume, path, 0);
	if (!err && !entry->option[TAB_VOLUME_KEY]) {
		err = volume_need_keyslots(&volume);
		if (!err)
			err = parts.slots->preload(volume.keyslots, &memory_kib);
	}
	sleep->memory = MAX(sleep->memory, memory_kib * KIB);
	volume_close(&volume);
	return err;
}

static struct error *add_sleeper(struct sleep *sleep, const struct tab_entry *entry)
{
	struct devmapper_device device;
	struct sbx_counter_spec counter;
	struct mapping mapping;
	struct error *err = devmapper_status(entry->name, &device);

	if (err || !device.exists || device.suspended)
		return err;
	if (sleep->count == MAX_SLEEPERS)
		return fail(STATUS_USAGE, "At most %d volumes can be locked for sleep.", MAX_SLEEPERS);
	err = mapping_find(&mapping, entry->name);
	if (err)
		return err;
	err = counter_parse(&counter, mapping.counter);
	if (err)
		return err;
	sleep->sleepers[sleep->count++] = (struct sleeper){
		.entry = entry,
		.number = device.number,
		.drive = block_device_number(mapping.drive),
		.counter = counter.kind == SBX_COUNTER_DEV ? block_device_number(counter.device) : 0,
		.has_files = is_file(entry->key_file) || is_file(entry->option[TAB_RPMB_KEY_FILE]),
	};
	return preload(sleep, entry, &mapping);
}

static bool needs(const struct sleeper *sleeper, const struct sleeper *other)
{
	const struct tab_entry *entry = sleeper->entry;
	const dev_t lower = other->number;

	/* Any path leads through the root, and a credential takes a program from /usr. */
	if (sleeper->has_files && (depend_path(lower, "/") || depend_path(lower, "/usr")))
		return true;
	return depend_on_device(sleeper->drive, lower) || depend_on_device(sleeper->counter, lower) ||
	       (entry->key_file && depend_path(lower, entry->key_file)) ||
	       (entry->option[TAB_RPMB_KEY_FILE] &&
		depend_path(lower, entry->option[TAB_RPMB_KEY_FILE]));
}

static bool needs_any_from(const struct sleep *sleep, unsigned int index, unsigned int first)
{
	for (; first < sleep->count; first++) {
		if (needs(&sleep->sleepers[index], &sleep->sleepers[first]))
			return true;
	}
	return false;
}

static struct error *put_in_order(struct sleep *sleep)
{
	struct sleeper *sleepers = sleep->sleepers, ready;
	unsigned int done, next;

	for (done = 0; done < sleep->count; done++) {
		for (next = done; next < sleep->count && needs_any_from(sleep, next, done);)
			next++;
		if (next == sleep->count)
			return fail(STATUS_USAGE,
				    "%s could not be opened on waking: a key file would be locked away.",
				    sleepers[done].entry->name);
		ready = sleepers[next];
		memmove(&sleepers[done + 1], &sleepers[done], (next - done) * sizeof(ready));
		sleepers[done] = ready;
	}
	return NULL;
}

static bool is_locked(const char *name)
{
	struct mapping mapping;

	return !failed(mapping_find(&mapping, name)) && mapping.status.suspended;
}

/* A volume that could not be sealed has had its keys wiped all the same. */
static struct error *lock_all(struct sleep *sleep)
{
	unsigned int index = sleep->count;
	struct mapping mapping;
	struct error *err;

	while (index--) {
		const char *name = sleep->sleepers[index].entry->name;

		err = suspend_volume(name, true);
		turn_end();
		if (err && (failed(mapping_find(&mapping, name)) || !mapping_is(&mapping, "locked")))
			return err;
		error_free(error_report(err));
	}
	return NULL;
}

/* Tries each word of @states in turn, as systemd does. Gives an error, which may be NULL. */
static void *enter(void *states)
{
	const char *state = states;
	int error = EINVAL, fd = open(STATE_FILE, O_WRONLY | O_CLOEXEC);
	size_t length;

	if (fd < 0)
		return fail_errno(errno, "Cannot open " STATE_FILE);
	for (; *state && error == EINVAL; state += length + !!state[length]) {
		length = strcspn(state, " ");
		if (length)
			error = write(fd, state, length) < 0 ? errno : 0;
	}
	close(fd);
	return error ? fail_errno(error, "The machine did not go to sleep") : NULL;
}

/* In a thread, since a driver may want a file from a volume that only this process can resume. */
static struct error *enter_or_give_up(const char *states)
{
	pthread_attr_t attributes;
	struct timespec deadline;
	pthread_t thread;
	int error, seconds;
	void *err;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK);
	error = pthread_create(&thread, &attributes, enter, (void *)states);
	pthread_attr_destroy(&attributes);
	if (error)
		return fail_errno(error, "Cannot start a thread");
	/* In steps, since on some machines this clock runs on during sleep. */
	for (seconds = 0; seconds < ENTER_SECONDS; seconds++) {
		clock_gettime(CLOCK_MONOTONIC, &deadline);
		deadline.tv_sec++;
		if (!pthread_clockjoin_np(thread, &err, CLOCK_MONOTONIC, &deadline))
			return err;
	}
	return fail(STATUS_BUSY, "The machine cannot go to sleep while the volumes are locked.");
}

/* There is no giving up, since whatever uses the volume would wait for ever. */
static void unlock_one(struct sleep *sleep, const struct sleeper *sleeper)
{
	struct error *err;

	while (is_locked(sleeper->entry->name)) {
		err = resident_see_files(&sleep->resident, sleeper->has_files);
		if (!err)
			err = entry_resume(sleeper->entry, sleep->request);
		turn_end();
		if (!err)
			return;
		/* Some service may be what is missing, or somebody may want to log in and help. */
		if (sleeper->entry->option[TAB_HEADLESS] ||
		    !(error_is(err, CAUSE_WRONG_KEY) || error_is(err, CAUSE_NO_INPUT)))
			freezer_thaw_processes(&sleep->freezer);
		error_free(error_report(err));
		usleep(RETRY_SECONDS * 1000000);
	}
}

static struct error *sleep_locked(struct sleep *sleep, const char *states)
{
	static const int signals[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGPIPE, SIGTSTP };
	dev_t devices[MAX_SLEEPERS];
	struct error *err;
	unsigned int i;

	for (i = 0; i < sleep->count; i++)
		devices[i] = sleep->sleepers[i].number;
	freezer_add_mounts(&sleep->freezer, devices, sleep->count);
	err = resident_begin(&sleep->resident, sleep->memory);
	if (err)
		return err;
	for (i = 0; i < ARRAY_SIZE(signals); i++)
		signal(signals[i], SIG_IGN);
	err = console_open(&sleep->console);
	if (err)
		return err;
	/* Linux will skip its own. It comes first, since a filesystem may need its daemon. */
	wait_begin("the filesystems to be written");
	if (!sleep_has_locked_volume())
		sync();
	wait_end();
	freezer_freeze(&sleep->freezer);
	devmapper_ignore_udev();
	err = lock_all(sleep);
	if (!err)
		err = enter_or_give_up(states);

	console_attach(&sleep->console);
	if (err)
		remark("%s", err->message);
	resident_spend_reserve(&sleep->resident);
	for (i = 0; i < sleep->count; i++)
		unlock_one(sleep, &sleep->sleepers[i]);
	freezer_thaw(&sleep->freezer);
	console_close(&sleep->console);
	return err;
}

/* A bad line may be one that asks for this, but must not keep the machine awake. */
static struct error *find_sleepers(struct sleep *sleep, struct tab *tab)
{
	struct error *err = tab_load(tab);
	const struct tab_entry *entry;

	if (!tab->is_whole)
		return err;
	error_free(error_report(err));
	for (entry = tab->entries; entry; entry = entry->next) {
		err = entry->option[TAB_LOCK_ON_SLEEP] ? add_sleeper(sleep, entry) : NULL;
		if (err)
			return err;
	}
	return put_in_order(sleep);
}

struct error *boot_sleep(const char *states, ask_fn *ask, ask_fn *ask_pin)
{
	const struct entry_request request = {
		.open.key = { .tokens = TOKENS_FIRST, .ask = ask, .ask_pin = ask_pin,
			      .slot = KEYSLOT_ANY },
		.wait = KEY_SECONDS,
	};
	struct sleep sleep = { .request = &request };
	struct error *err;
	struct tab tab;

	if (access(STATE_FILE, W_OK))
		return fail_errno(errno, "Cannot put this machine to sleep through " STATE_FILE);
	err = error_add(find_sleepers(&sleep, &tab), "No key is wiped, and the machine stays awake.");
	if (!err)
		err = sleep.count ? sleep_locked(&sleep, states) : enter((void *)states);
	tab_free(&tab);
	return err;
}
