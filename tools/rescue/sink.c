// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "core/base/error.h"
#include "core/base/text.h"
#include "rescue/sink.h"

static struct error *refuse_existing(const char *path)
{
	return fail(STATUS_BUSY, "%s exists, and an export overwrites nothing.\n"
		    "Name a new file, or use - and send the output where you want it.", path);
}

struct error *sink_check(const char *name, const struct drive *source)
{
	struct stat existing;

	if (strcmp(name, "-"))
		return lstat(name, &existing) ? NULL : refuse_existing(name);
	if (isatty(STDOUT_FILENO))
		return fail(STATUS_USAGE, "The output is a terminal. Redirect it, or name a file.");
	if (!fstat(STDOUT_FILENO, &existing) && drive_is_file(source, &existing))
		return fail(STATUS_USAGE, "The output is %s itself.", source->path);
	return NULL;
}

struct error *sink_open(struct sink *sink, const char *name, uint64_t size)
{
	char text[SIZE_TEXT];
	int error;

	/* A limit on file size is then an error like any other. */
	signal(SIGXFSZ, SIG_IGN);
	*sink = (struct sink){ .fd = STDOUT_FILENO };
	if (!strcmp(name, "-"))
		return NULL;
	sink->path = name;
	sink->fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (sink->fd < 0)
		return errno == EEXIST ? refuse_existing(name) :
					 fail_errno(errno, "Cannot create %s", name);
	if (!ftruncate(sink->fd, size) && !ftruncate(sink->fd, 0))
		return NULL;
	error = errno;
	close(sink->fd);
	unlink(name);
	return fail_errno(error, "Cannot make %s hold %s", name, print_size(text, size));
}

static struct error *refuse_write(const struct sink *sink, int error)
{
	return fail_errno(error, "Cannot write to %s", sink->path ?: "the output");
}

struct error *sink_write(struct sink *sink, const uint8_t *data, uint64_t length)
{
	static const uint8_t zeros[64 * KIB];
	ssize_t written;

	if (sink->path && (!data || is_zero(data, length))) {
		sink->position += length;
		return NULL;
	}
	for (; length; length -= written, sink->position += written) {
		if (sink->path)
			written = pwrite(sink->fd, data, length, sink->position);
		else
			written = write(sink->fd, data ?: zeros,
					data ? length : MIN(length, sizeof(zeros)));
		if (written <= 0)
			return refuse_write(sink, written ? errno : EIO);
		if (data)
			data += written;
	}
	return NULL;
}

static struct error *finish_file(const struct sink *sink)
{
	const struct drive file = { .path = (char *)sink->path, .fd = sink->fd };
	struct error *err;

	if (ftruncate(sink->fd, sink->position))
		return refuse_write(sink, errno);
	err = drive_sync(&file);
	if (err)
		return err;
	return drive_sync_name(&file);
}

struct error *sink_close(struct sink *sink)
{
	struct error *err;

	/* A pipe has nothing to flush. */
	if (!sink->path)
		return fsync(sink->fd) && errno != EINVAL ? refuse_write(sink, errno) : NULL;
	err = finish_file(sink);
	if (close(sink->fd) && !err)
		return refuse_write(sink, errno);
	return err;
}
