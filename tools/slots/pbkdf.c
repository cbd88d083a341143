// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/text.h"
#include "core/system/wait.h"
#include "slots/pbkdf.h"

/* Root's alone, or any user could hold up every unlock. */
#define TURN_DIRECTORY	"/run/strongbox"
#define TURN_FILE	TURN_DIRECTORY "/unlock"
/* Time for a long queue. Only a command that was stopped keeps the turn for so long. */
#define TURN_SECONDS	900
/* Less than this is not worth waiting for. */
#define TURN_LEAST_KIB	(16 * 1024)
/* What the rest of the tool takes, generously. */
#define TOOL_KIB	(8 * KIB)

static bool fits_in_turn(uint32_t memory_kib)
{
	bool fits = pbkdf_fits(memory_kib);
	int turn;

	if (fits)
		return true;
	turn = pbkdf_take_turn(memory_kib);
	fits = pbkdf_fits(memory_kib);
	pbkdf_end_turn(turn);
	return fits;
}

struct error *pbkdf_choose(struct crypt_pbkdf_type *cost, const struct slot_cost *wanted)
{
	const char *name = wanted->pbkdf ?: CRYPT_KDF_ARGON2ID;
	const struct crypt_pbkdf_type *defaults = crypt_get_pbkdf_type_params(name);
	char size[SIZE_TEXT];

	if (!defaults)
		return fail(STATUS_USAGE, "--pbkdf takes argon2id, argon2i or pbkdf2.");
	if (!defaults->max_memory_kb && (wanted->memory_kib || wanted->threads))
		return fail(STATUS_USAGE, "pbkdf2 has no memory cost and no threads.");
	if (wanted->memory_kib && !fits_in_turn(wanted->memory_kib))
		return fail(STATUS_MEMORY, "--pbkdf-memory asks for %s, which is not available.",
			    print_size(size, wanted->memory_kib * KIB));

	*cost = *defaults;
	cost->time_ms = wanted->time_ms ?: defaults->time_ms;
	cost->max_memory_kb = wanted->memory_kib ?: defaults->max_memory_kb;
	cost->parallel_threads = wanted->threads ?: defaults->parallel_threads;
	cost->iterations = wanted->iterations;
	cost->flags = wanted->iterations ? CRYPT_PBKDF_NO_BENCHMARK : 0;
	if (wanted->iterations)
		cost->time_ms = 0;
	return NULL;
}

/* The library heeds only how much memory there is, not how much is free. */
struct error *pbkdf_fit(struct crypt_pbkdf_type *cost, bool may_lower)
{
	char size[SIZE_TEXT];

	while (may_lower && cost->max_memory_kb > TURN_LEAST_KIB && !pbkdf_fits(cost->max_memory_kb))
		cost->max_memory_kb /= 2;
	if (!pbkdf_fits(cost->max_memory_kb))
		return fail(STATUS_MEMORY, "The new key slot needs %s of memory, which is not available.",
			    print_size(size, cost->max_memory_kb * KIB));
	return NULL;
}

/* UINT64_MAX if there is no such limit. */
static uint64_t read_limit_kib(const char *group, const char *name)
{
	char path[PATH_MAX];
	uint64_t bytes;
	FILE *file;
	bool found;

	snprintf(path, sizeof(path), "/sys/fs/cgroup%s/%s", group, name);
	file = fopen(path, "re");
	found = file && fscanf(file, "%" SCNu64, &bytes) == 1;
	if (file)
		fclose(file);
	return found ? bytes / KIB : UINT64_MAX;
}

/* A service or container that passes its control group's limit is killed with no message. */
static uint64_t group_limit_kib(uint64_t swap_kib)
{
	FILE *groups = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX / 2], *group = NULL, *last;
	uint64_t memory_kib = UINT32_MAX, kib;

	while (groups && !group && fgets(line, sizeof(line), groups))
		group = strncmp(line, "0::", 3) ? NULL : line + 3;
	if (groups)
		fclose(groups);
	if (group)
		group[strcspn(group, "\n")] = '\0';
	while (group) {
		kib = read_limit_kib(group, "memory.max");
		memory_kib = MIN(memory_kib, kib);
		kib = read_limit_kib(group, "memory.swap.max");
		swap_kib = MIN(swap_kib, kib);
		last = strrchr(group, '/');
		if (!last)
			break;
		*last = '\0';
	}
	return memory_kib + swap_kib;
}

bool pbkdf_fits(uint32_t memory_kib)
{
	FILE *meminfo = fopen("/proc/meminfo", "re");
	uint64_t available_kib = 0, swap_kib = 0, kib;
	char line[128];

	if (!meminfo)
		return true;
	while (fgets(line, sizeof(line), meminfo)) {
		if (sscanf(line, "MemAvailable: %" SCNu64, &kib) == 1)
			available_kib = kib;
		else if (sscanf(line, "SwapFree: %" SCNu64, &kib) == 1)
			swap_kib = kib;
	}
	fclose(meminfo);
	return (!available_kib || memory_kib <= available_kib + swap_kib) &&
	       (!memory_kib || memory_kib + TOOL_KIB <= group_limit_kib(swap_kib));
}

/* Other users take turns among their own commands. */
static int open_turn(void)
{
	const char *own = secure_getenv("XDG_RUNTIME_DIR");
	char path[PATH_MAX] = TURN_FILE;

	if (geteuid() && own)
		snprintf(path, sizeof(path), "%s/strongbox-unlock", own);
	else
		mkdir(TURN_DIRECTORY, 0700);
	return open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
}

int pbkdf_take_turn(uint32_t memory_kib)
{
	struct patience patience = { .seconds = TURN_SECONDS };
	int fd = memory_kib < TURN_LEAST_KIB ? -1 : open_turn();

	if (fd < 0 || !flock(fd, LOCK_EX | LOCK_NB))
		return fd;
	wait_begin("another strongbox command to finish with the memory for its passphrase");
	while (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK && wait_again(&patience))
		continue;
	wait_end();
	return fd;
}

void pbkdf_end_turn(int turn)
{
	if (turn >= 0)
		close(turn);
}
