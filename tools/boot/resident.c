// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "boot/resident.h"

#define STATE_DIRECTORY	"/run/strongbox"
#define BARE_ROOT	STATE_DIRECTORY "/sleep"

/* Returns false and sets errno. */
static bool make_bare_root(void)
{
	static const char *const kept[] = { "/dev", "/proc", "/sys", "/run" };
	char path[64];
	size_t i;

	mkdir(STATE_DIRECTORY, 0700);
	mkdir(BARE_ROOT, 0700);
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) ||
	    mount("tmpfs", BARE_ROOT, "tmpfs", 0, "mode=700"))
		return false;
	for (i = 0; i < ARRAY_SIZE(kept); i++) {
		snprintf(path, sizeof(path), BARE_ROOT "%s", kept[i]);
		if (mkdir(path, 0700) || mount(kept[i], path, NULL, MS_BIND | MS_REC, NULL))
			return false;
	}
	return true;
}

/* If this process went, nothing could resume the volumes or thaw the others. */
static void avoid_oom_killer(void)
{
	FILE *score = fopen("/proc/self/oom_score_adj", "we");

	if (!score)
		return;
	fputs("-1000", score);
	fclose(score);
}

struct error *resident_begin(struct resident *resident, size_t reserve_size)
{
	*resident = (struct resident){};
	if (!make_bare_root())
		return fail_errno(errno, "Cannot make a root in memory at " BARE_ROOT);
	resident->real_root = open("/", O_PATH | O_CLOEXEC);
	resident->bare_root = open(BARE_ROOT, O_PATH | O_CLOEXEC);
	if (resident->real_root < 0 || resident->bare_root < 0)
		return fail_errno(errno, "Cannot open " BARE_ROOT);
	/* Now, while the others' memory can still go to swap. */
	if (reserve_size) {
		resident->reserve = mmap(NULL, reserve_size, PROT_READ | PROT_WRITE,
					 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (resident->reserve == MAP_FAILED)
			return fail_memory();
		resident->reserve_size = reserve_size;
	}
	if (mlockall(MCL_CURRENT | MCL_FUTURE))
		return fail_errno(errno, "Cannot lock this program in memory");
	avoid_oom_killer();
	return resident_see_files(resident, false);
}

void resident_spend_reserve(struct resident *resident)
{
	if (resident->reserve_size)
		munmap(resident->reserve, resident->reserve_size);
	resident->reserve_size = 0;
}

struct error *resident_see_files(const struct resident *resident, bool see)
{
	if (fchdir(see ? resident->real_root : resident->bare_root) || chroot("."))
		return fail_errno(errno, "Cannot change the root directory");
	return NULL;
}
