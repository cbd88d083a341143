// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/base/text.h"
#include "core/system/probe.h"
#include "core/system/wait.h"
#include "core/volume/keyslots.h"
#include "core/volume/signatures.h"

#define LABEL_SHOWN 64

static struct error *report_one(const struct signature *found, const char *path)
{
	char shown[ESCAPED_SIZE(LABEL_SHOWN)];

	if (found->is_table)
		warning("%s holds a partition table (%s).", path, found->type);
	else if (!found->type)
		warning("%s is not blank, and this build cannot tell what it holds.", path);
	else if (found->label)
		warning("%s holds a signature of %s, labelled \"%s\".", path, found->type,
			print_escaped(shown, found->label, LABEL_SHOWN));
	else
		warning("%s holds a signature of %s.", path, found->type);
	return NULL;
}

static struct error *refuse_foreign(const struct signature *found, const char *path)
{
	struct error *err;

	if (!found->type || (found->subsystem && !strcmp(found->subsystem, KEYSLOTS_SUBSYSTEM)))
		return NULL;
	err = fail(STATUS_DEVICE, "%s now holds %s, which this would destroy. --force goes ahead.",
		   path, found->is_table ? "a partition table" : found->type);
	return error_set_cause(err, CAUSE_FOREIGN);
}

/* With no @visit, it zeroes them. */
static struct error *visit_signatures(const struct drive *drive, bool quiet, probe_visit_fn *visit)
{
	/* A probe's I/O is unaligned, so it cannot share the drive's direct descriptor. */
	int fd = open(drive->path, (visit ? O_RDONLY : O_RDWR) | O_CLOEXEC);
	bool is_unreadable = false;
	struct error *err;

	if (fd < 0)
		return fail_errno(errno, "Cannot open %s", drive->path);
	wait_begin("%s to answer a read", drive->path);
	err = probe_signatures(fd, drive->path, visit, &is_unreadable);
	wait_end();
	if (is_unreadable && !quiet)
		warning("%s cannot be read everywhere, so it may hold more.", drive->path);
	if (!err && !visit && fsync(fd))
		err = fail_errno(errno, "Cannot flush %s", drive->path);
	close(fd);
	return err;
}

struct error *signatures_report(const struct drive *drive)
{
	return visit_signatures(drive, false, report_one);
}

struct error *signatures_protect(const struct drive *drive, bool force)
{
	if (force)
		return NULL;
	return visit_signatures(drive, false, refuse_foreign);
}

bool signatures_are_foreign(const struct drive *drive)
{
	struct error *err = visit_signatures(drive, true, refuse_foreign);
	bool foreign = error_is(err, CAUSE_FOREIGN);

	error_free(err);
	return foreign;
}

struct error *signatures_zero(const struct drive *drive)
{
	return visit_signatures(drive, false, NULL);
}
