// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/system/replace.h"

int sync_parent(const char *path)
{
	int fd = open(dirname(strdupa(path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int error = fd < 0 || (fsync(fd) && errno != EINVAL) ? errno : 0;

	if (fd >= 0)
		close(fd);
	return error;
}

int replace_file(const char *path, const struct stat *like, const char *format, ...)
{
	char temporary[PATH_MAX];
	int fd, error = 0;
	va_list args;

	snprintf(temporary, sizeof(temporary), "%s/.new-XXXXXX", dirname(strdupa(path)));
	fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		return errno;
	va_start(args, format);
	if ((like && (fchown(fd, like->st_uid, like->st_gid) || fchmod(fd, like->st_mode & 0777))) ||
	    vdprintf(fd, format, args) < 0 || fsync(fd) || rename(temporary, path)) {
		error = errno;
		unlink(temporary);
	}
	va_end(args);
	close(fd);
	return error ?: sync_parent(path);
}
