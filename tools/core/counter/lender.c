// SPDX-License-Identifier: GPL-2.0
/*
 * The module keeps the address space of a second run of this program, which has no
 * secret. An address space keeps its program's file, so that run is of a copy in memory.
 */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/base/sysfs.h"
#include "core/counter/lender.h"
#include "core/mapping/mapping.h"
#include "core/system/node.h"
#include "rpmb/mmc/lend.h"

#define CONTROL		"/dev/" SBX_LEND_NODE
#define SELF		"/proc/self/exe"
#define NODE_VARIABLE	"STRONGBOX_LEND_NODE"

#ifndef MFD_EXEC
#define MFD_EXEC 0x10U
#endif

/* The second run, in whichever program has this file. It ends with an errno, or is killed. */
static void __attribute__((constructor)) lend_if_asked(void)
{
	const char *path = getenv(NODE_VARIABLE);
	int control, node;

	if (!path || fnmatch("/dev/*rpmb*", path, FNM_PATHNAME))
		return;
	control = open(CONTROL, O_RDWR);
	node = control < 0 ? -1 : open(path, O_RDWR);
	_exit(node < 0 || ioctl(control, SBX_LEND, node) ? errno : 0);
}

static int copy_self(void)
{
	int copy = memfd_create("strongbox", MFD_CLOEXEC | MFD_EXEC), self;
	ssize_t sent;

	/* The flag came with Linux 6.3. */
	if (copy < 0 && errno == EINVAL)
		copy = memfd_create("strongbox", MFD_CLOEXEC);
	if (copy < 0)
		return -1;
	self = open(SELF, O_RDONLY | O_CLOEXEC);
	do
		sent = sendfile(copy, self, NULL, INT_MAX);
	while (sent > 0);
	close(self);
	if (!sent)
		return copy;
	close(copy);
	return -1;
}

/* Returns 0 or an errno. */
static int run_lender(int control, const char *program)
{
	char *const words[] = { "strongbox", NULL };
	int error, status = 0;
	pid_t child;

	error = posix_spawn(&child, program, NULL, NULL, words, environ);
	if (error)
		return error;
	TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
	if (!ioctl(control, SBX_LEND, -1))
		return 0;
	return WIFEXITED(status) && WEXITSTATUS(status) ? WEXITSTATUS(status) : EINTR;
}

static struct error *lend(int control, const char *device)
{
	char node[PATH_MAX], program[32];
	int copy, error;

	snprintf(node, sizeof(node), "/dev%s", strrchr(device, '/'));
	if (setenv(NODE_VARIABLE, node, 1))
		return fail_memory();
	copy = copy_self();
	snprintf(program, sizeof(program), "/proc/self/fd/%d", copy);
	error = copy < 0 ? errno : run_lender(control, program);
	close(copy);
	/* A busy file is better than a closed volume. */
	if ((error == EACCES || error == EPERM) && !run_lender(control, SELF)) {
		warning("nothing may run from memory here, so this program's file stays busy\n"
			"until the module is unloaded.");
		error = 0;
	}
	unsetenv(NODE_VARIABLE);
	if (error && access(SELF, F_OK))
		return fail(STATUS_COUNTER, "On this kernel an RPMB needs /proc, which is not mounted.");
	return error ? fail_errno(error, "Cannot hand %s to the module", node) : NULL;
}

/* Where the kernel does not make nodes itself, this one's number cannot be known beforehand. */
static int open_control(const char *number)
{
	int control = open(CONTROL, O_RDWR | O_CLOEXEC);

	if (control >= 0 || errno != ENOENT)
		return control;
	if (mknod(CONTROL, S_IFCHR | 0600, node_parse_number(number)) && errno != EEXIST)
		return -1;
	return open(CONTROL, O_RDWR | O_CLOEXEC);
}

struct error *lender_serve_module(void)
{
	struct error *err = NULL;
	char number[24];
	glob_t devices;
	int control;

	if (!devmapper_has_target(TARGET) ||
	    !sysfs_read(number, sizeof(number), "/sys/class/misc/" SBX_LEND_NODE "/dev"))
		return NULL;
	control = open_control(number);
	if (control < 0)
		return fail_errno(errno, "Cannot open " CONTROL);
	/* One card leads the module to all the others. */
	if (ioctl(control, SBX_LEND, -1) && !glob(MMC_RPMB_DEVICES "/*", 0, NULL, &devices)) {
		err = lend(control, devices.gl_pathv[0]);
		globfree(&devices);
	}
	close(control);
	return err;
}
