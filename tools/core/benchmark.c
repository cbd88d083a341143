// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "core/benchmark.h"
#include "core/mapping/refusal.h"
#include "core/system/lock.h"
#include "metadata/disk/refusal.h"

#define PARAMETER "/sys/module/dm_strongbox/parameters/benchmark"

struct error *benchmark_open(int *fd)
{
	struct error *err;

	*fd = open(PARAMETER, O_RDWR | O_CLOEXEC);
	if (*fd < 0 && errno == ENOENT && access("/sys/module", F_OK))
		return fail(STATUS_USAGE, "The module's benchmark needs /sys, which is not mounted.");
	if (*fd < 0 && errno == ENOENT)
		return refusal_no_module();
	if (*fd < 0)
		return fail_errno(errno, "Cannot open " PARAMETER);
	/* The module keeps one result, and two runs would slow each other. */
	err = lock_file(*fd, "the module's benchmark");
	if (err)
		close(*fd);
	return err;
}

struct error *benchmark_measure(int fd, uint64_t flake_size, struct speed *speed)
{
	const char *name = speed->facts->name;
	char text[512];
	ssize_t length = snprintf(text, sizeof(text), "%s %" PRIu64, name, flake_size);

	if (pwrite(fd, text, length, 0) < 0) {
		if (errno == SBX_ENOCRYPT || errno == SBX_ETOONEW)
			return NULL;
		if (errno == ERANGE)
			return fail(STATUS_USAGE, "The kernel's clock is too coarse to time %s.",
				    name);
		return fail_errno(errno, "Cannot time %s", name);
	}
	length = pread(fd, text, sizeof(text) - 1, 0);
	if (length < 0)
		return fail_errno(errno, "Cannot read " PARAMETER);
	text[length] = '\0';
	if (strncmp(text, name, strlen(name)) ||
	    sscanf(text + strlen(name),
		   " flake_size=%*u encrypt=%" SCNu64 " decrypt=%" SCNu64 " driver=%159s",
		   &speed->encrypt, &speed->decrypt, speed->driver) != 3)
		return fail(STATUS_USAGE, "The module gave no result for %s.", name);
	return NULL;
}
