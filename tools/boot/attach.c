// SPDX-License-Identifier: GPL-2.0
/* Opens an entry of the strongboxtab: each attempt is `strongbox open` in a child process. */
#include <errno.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "boot/boot.h"
#include "cli/options.h"
#include "core/base/sysfs.h"
#include "core/base/text.h"
#include "core/mapping/mapping.h"

#define DEFAULT_WAIT	90
#define DEFAULT_TRIES	3
#define MOST_TRIES	"1000"
#define POLL_US		200000

struct attach {
	const struct tab_entry *entry;
	boot_opener *open;
	char *drive;
	time_t deadline;	/* 0 for none */
};

static time_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec;
}

static int find_drive(struct attach *attach)
{
	attach->drive = tab_device_path(attach->entry);
	return attach->drive ? 0 : fail(STATUS_DEVICE, "There is no drive %s.",
					attach->entry->device);
}

static int find_counter(struct attach *attach)
{
	struct counter_spec spec = attach->entry->counter;

	return counter_locate(&spec);
}

static int find_key_file(struct attach *attach)
{
	const char *path = attach->entry->key_file;

	return access(path, R_OK) ? fail_errno(errno, "Cannot open the key file %s", path) : 0;
}

/* Only the last look, at the deadline, gives its complaint. */
static int wait_for(struct attach *attach, int (*find)(struct attach *attach), const char *what,
		    const char *name)
{
	bool announced = false, muted;
	int status;

	while (!attach->deadline || now() < attach->deadline) {
		muted = report_mute(true);
		status = find(attach);
		report_mute(muted);
		if (!status)
			return 0;
		if (!announced)
			complain("Waiting for the %s %s.", what, name);
		announced = true;
		usleep(POLL_US);
	}
	return find(attach);
}

static int reap(pid_t child)
{
	int result;

	if (TEMP_FAILURE_RETRY(waitpid(child, &result, 0)) < 0)
		return fail_errno(errno, "Cannot wait for a process");
	if (WIFSIGNALED(result))
		return fail(STATUS_USAGE, "A process has died: %s.", strsignal(WTERMSIG(result)));
	return WEXITSTATUS(result);
}

/* A file in memory, rewound, with what the program printed; or -1. Close it with forget(). */
static int capture(const char *const *words)
{
	int fd = memfd_create("key", MFD_CLOEXEC), error = fd < 0 ? errno : 0;
	posix_spawn_file_actions_t actions;
	pid_t child = -1;

	error = error ?: posix_spawn_file_actions_init(&actions);
	if (!error) {
		error = posix_spawn_file_actions_adddup2(&actions, fd, STDOUT_FILENO) ?:
			posix_spawnp(&child, words[0], &actions, NULL, (char **)words, environ);
		posix_spawn_file_actions_destroy(&actions);
	}
	if (error)
		fail_errno(error, "Cannot run %s", words[0]);
	else if (reap(child))
		complain("%s has failed.", words[0]);
	else if (!lseek(fd, 0, SEEK_SET))
		return fd;
	if (fd >= 0)
		close(fd);
	return -1;
}

static off_t size_of(int fd)
{
	struct stat stat;

	return fstat(fd, &stat) ? 0 : stat.st_size;
}

/* A pipe would be simpler, but its pages cannot be wiped. */
static void forget(int fd)
{
	size_t size = size_of(fd);
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (bytes != MAP_FAILED) {
		explicit_bzero(bytes, size);
		munmap(bytes, size);
	}
	close(fd);
}

static void set_options(const struct tab_entry *entry)
{
	option_set(OPT_ALLOW_DISCARDS, entry->option[TAB_DISCARD]);
	option_set(OPT_BACKGROUND_RATE, entry->option[TAB_BACKGROUND_RATE]);
	option_set(OPT_CACHE, entry->option[TAB_CACHE]);
	option_set(OPT_COUNTER, entry->option[TAB_COUNTER]);
	option_set(OPT_READONLY, entry->option[TAB_READONLY]);
	option_set(OPT_RPMB_KEY_FILE, entry->option[TAB_RPMB_KEY_FILE]);
	option_set(OPT_SEAL, entry->option[TAB_SEAL]);
	option_set(OPT_TRIES, tab_number(entry, TAB_TRIES, 1) ? entry->option[TAB_TRIES] :
							       MOST_TRIES);
}

enum key_kind { ENTRY_KEY, PASSPHRASE };

static void set_key_options(const struct tab_entry *entry, enum key_kind kind, const char *file)
{
	if (kind == ENTRY_KEY && entry->option[TAB_VOLUME_KEY]) {
		option_set(OPT_VOLUME_KEY_FILE, file);
		return;
	}
	option_set(OPT_KEY_FILE, file);
	if (kind == ENTRY_KEY) {
		option_set(OPT_KEYFILE_OFFSET, entry->option[TAB_KEYFILE_OFFSET]);
		option_set(OPT_KEYFILE_SIZE, entry->option[TAB_KEYFILE_SIZE]);
	}
	/* The passphrase that stands in for a key file is in another slot. */
	if (kind == ENTRY_KEY || !entry->key_file)
		option_set(OPT_KEY_SLOT, entry->option[TAB_KEY_SLOT]);
}

/* With no @file, `open` asks for itself. @input replaces stdin, unless it is -1. */
static int try_open(const struct attach *attach, enum key_kind kind, const char *file, int input)
{
	char *operands[3] = { attach->drive, (char *)attach->entry->name, NULL };
	pid_t child;

	fflush(NULL);
	child = fork();
	if (child)
		return child < 0 ? fail_errno(errno, "Cannot start a process") : reap(child);
	if (input >= 0 && dup2(input, STDIN_FILENO) < 0)
		exit(fail_errno(errno, "Cannot pass the key on"));
	set_options(attach->entry);
	set_key_options(attach->entry, kind, file);
	exit(attach->open(operands));
}

static int try_captured(const struct attach *attach, enum key_kind kind, int fd)
{
	int status = size_of(fd) ? try_open(attach, kind, "-", fd) :
				   fail(STATUS_DENIED, "The passphrase is empty.");

	forget(fd);
	return status;
}

/* To `open` this is a usage error, after which no passphrase would be asked for. */
static bool has_wrong_size(const struct tab_entry *entry)
{
	uint64_t offset, size;
	struct stat file;

	if (stat(entry->key_file, &file) || !S_ISREG(file.st_mode))
		return false;
	if (entry->option[TAB_VOLUME_KEY])
		return file.st_size != SBX_KEY_SIZE;
	parse_size(entry->option[TAB_KEYFILE_OFFSET] ?: "0", &offset);
	parse_size(entry->option[TAB_KEYFILE_SIZE] ?: "0", &size);
	return offset >= (uint64_t)file.st_size || size > file.st_size - offset;
}

/* STATUS_DENIED if the key is wrong or cannot be had. */
static int try_key_file(struct attach *attach)
{
	const char *path = attach->entry->key_file;
	const char *const decrypt[] = { "systemd-creds", "decrypt", path, "-", NULL };
	int status, fd;

	/* A drive may be late, but an ordinary file is there by now or never. */
	if (boot_is_device(path) ? wait_for(attach, find_key_file, "key", path) :
				   find_key_file(attach))
		return STATUS_DENIED;
	if (!attach->entry->option[TAB_CREDENTIAL]) {
		status = try_open(attach, ENTRY_KEY, path, -1);
		return status == STATUS_USAGE && has_wrong_size(attach->entry) ? STATUS_DENIED :
										 status;
	}
	fd = capture(decrypt);
	return fd < 0 ? STATUS_DENIED : try_captured(attach, ENTRY_KEY, fd);
}

static int try_passphrases(const struct attach *attach)
{
	uint64_t tries = tab_number(attach->entry, TAB_TRIES, DEFAULT_TRIES);
	char question[NAME_MAX];
	const char *const ask[] = { option(OPT_ASKPASS), question, NULL };
	int status, fd;

	if (!ask[0])
		return try_open(attach, PASSPHRASE, NULL, -1);
	snprintf(question, sizeof(question), "Enter passphrase for %s:", attach->entry->name);
	do {
		fd = capture(ask);
		if (fd < 0)
			return STATUS_DENIED;
		status = try_captured(attach, PASSPHRASE, fd);
	} while (status == STATUS_DENIED && (!tries || --tries));
	return status;
}

static int unlock(struct attach *attach)
{
	const struct tab_entry *entry = attach->entry;
	int status = entry->key_file ? try_key_file(attach) : STATUS_DENIED;

	if (status == STATUS_DENIED && !entry->option[TAB_HEADLESS])
		status = try_passphrases(attach);
	return status;
}

/* The initramfs may have opened it. An image's loop device is taken on trust. */
static int accept_open(const struct attach *attach)
{
	dev_t drive = block_device_number(attach->drive);
	struct mapping mapping;
	int status = mapping_find(&mapping, attach->entry->name);

	if (!status && drive && drive != block_device_number(mapping.drive))
		return fail(STATUS_BUSY, "%s is open already, but not on %s.", mapping.name,
			    attach->drive);
	return status;
}

int boot_attach(const struct tab_entry *entry, boot_opener *open)
{
	uint64_t seconds = tab_number(entry, TAB_WAIT, DEFAULT_WAIT);
	struct attach attach = {
		.entry = entry, .open = open, .deadline = seconds ? now() + seconds : 0,
	};
	struct mapper_device device;
	int status = mapper_status(entry->name, &device) ?:
		     wait_for(&attach, find_drive, "drive", entry->device);

	if (!status && device.exists)
		status = accept_open(&attach);
	else if (!status)
		status = wait_for(&attach, find_counter, "counter", entry->option[TAB_COUNTER]) ?:
			 unlock(&attach);
	free(attach.drive);
	return status;
}
