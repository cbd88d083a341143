// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "options.h"
#include "pbkdf.h"
#include "report.h"
#include "text.h"

/* Root's alone, or any user could hold up every unlock. */
#define TURN_DIRECTORY	"/run/strongbox"
#define TURN_FILE	TURN_DIRECTORY "/unlock"
/* Less than this is not worth waiting for. */
#define TURN_LEAST_KIB	(16 * 1024)

int pbkdf_from_options(struct crypt_pbkdf_type *cost)
{
	const char *name = option(OPT_PBKDF) ?: CRYPT_KDF_ARGON2ID;
	const struct crypt_pbkdf_type *defaults = crypt_get_pbkdf_type_params(name);
	uint64_t time_ms, memory_kib, threads, iterations = 0;
	char size[SIZE_TEXT];
	int status;

	if (!defaults)
		return fail(STATUS_USAGE, "--pbkdf takes argon2id, argon2i or pbkdf2.");
	time_ms = defaults->time_ms;
	memory_kib = defaults->max_memory_kb;
	threads = defaults->parallel_threads;
	if (!memory_kib && (option(OPT_PBKDF_MEMORY) || option(OPT_PBKDF_PARALLEL)))
		return fail(STATUS_USAGE, "pbkdf2 has no memory cost and no threads.");
	status = options_exclude(OPT_ITER_TIME, OPT_PBKDF_ITERATIONS) ?:
		 option_number(OPT_ITER_TIME, 1, UINT32_MAX, &time_ms) ?:
		 option_number(OPT_PBKDF_MEMORY, 1, UINT32_MAX, &memory_kib) ?:
		 option_number(OPT_PBKDF_PARALLEL, 1, UINT32_MAX, &threads) ?:
		 option_number(OPT_PBKDF_ITERATIONS, 1, UINT32_MAX, &iterations);
	if (status)
		return status;
	if (option(OPT_PBKDF_MEMORY) && !pbkdf_fits(memory_kib))
		return fail(STATUS_MEMORY, "--pbkdf-memory asks for %s, which is not available.",
			    print_size(size, memory_kib * KIB));
	/* The library heeds only how much memory there is, not how much is free. */
	while (!option(OPT_PBKDF_MEMORY) && memory_kib > TURN_LEAST_KIB && !pbkdf_fits(memory_kib))
		memory_kib /= 2;

	*cost = *defaults;
	cost->time_ms = iterations ? 0 : time_ms;
	cost->iterations = iterations;
	cost->max_memory_kb = memory_kib;
	cost->parallel_threads = threads;
	cost->flags = iterations ? CRYPT_PBKDF_NO_BENCHMARK : 0;
	return 0;
}

bool pbkdf_fits(uint32_t memory_kib)
{
	FILE *meminfo = fopen("/proc/meminfo", "re");
	uint64_t available_kib = 0, kib;
	char line[128];

	if (!meminfo)
		return true;
	while (fgets(line, sizeof(line), meminfo)) {
		if (sscanf(line, "MemAvailable: %" SCNu64, &kib) == 1 ||
		    sscanf(line, "SwapFree: %" SCNu64, &kib) == 1)
			available_kib += kib;
	}
	fclose(meminfo);
	return !available_kib || memory_kib <= available_kib;
}

int pbkdf_take_turn(uint32_t memory_kib)
{
	int fd;

	if (memory_kib < TURN_LEAST_KIB)
		return -1;
	mkdir(TURN_DIRECTORY, 0700);
	fd = open(TURN_FILE, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd >= 0)
		TEMP_FAILURE_RETRY(flock(fd, LOCK_EX));
	return fd;
}

void pbkdf_end_turn(int turn)
{
	if (turn >= 0)
		close(turn);
}
