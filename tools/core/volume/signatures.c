// SPDX-License-Identifier: GPL-2.0
#include <blkid.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "core/base/notice.h"
#include "core/base/text.h"
#include "core/system/wait.h"
#include "core/volume/keyslots.h"
#include "core/volume/signatures.h"

/* A drive that ignored the zeroing would show the same signature for ever. */
#define MAX_SIGNATURES	256
#define LABEL_SHOWN	64

static const char *lookup(blkid_probe probe, const char *name)
{
	const char *value;

	return blkid_probe_lookup_value(probe, name, &value, NULL) ? NULL : value;
}

static struct error *report_one(const struct drive *drive, blkid_probe probe)
{
	const char *type = lookup(probe, "TYPE"), *label = lookup(probe, "LABEL");
	char shown[ESCAPED_SIZE(LABEL_SHOWN)];

	if (!type)
		warning("%s holds a partition table (%s).", drive->path,
			lookup(probe, "PTTYPE") ?: "unknown");
	else if (label)
		warning("%s holds a signature of %s, labelled \"%s\".", drive->path, type,
			print_escaped(shown, label, LABEL_SHOWN));
	else
		warning("%s holds a signature of %s.", drive->path, type);
	return NULL;
}

static struct error *refuse_foreign(const struct drive *drive, blkid_probe probe)
{
	const char *type = lookup(probe, "TYPE"), *subsystem = lookup(probe, "SUBSYSTEM");
	struct error *err;

	if (subsystem && !strcmp(subsystem, KEYSLOTS_SUBSYSTEM))
		return NULL;
	err = fail(STATUS_DEVICE, "%s now holds %s, which this would destroy. --force goes ahead.",
		   drive->path, type ?: "a partition table");
	return error_set_cause(err, CAUSE_FOREIGN);
}

static struct error *zero_one(const struct drive *drive, blkid_probe probe)
{
	if (blkid_do_wipe(probe, 0))
		return fail_errno(errno ?: EIO, "Cannot wipe a signature from %s", drive->path);
	return NULL;
}

static struct error *visit_signatures(const struct drive *drive, int mode, bool quiet,
				      struct error *(*visit)(const struct drive *drive,
							     blkid_probe probe))
{
	/* libblkid's I/O is unaligned, so it cannot share the drive's direct descriptor. */
	int fd = open(drive->path, mode | O_CLOEXEC);
	struct error *err = NULL;
	int count = 0, result = 0;
	blkid_probe probe;

	if (fd < 0)
		return fail_errno(errno, "Cannot open %s", drive->path);
	probe = blkid_new_probe();
	if (!probe || blkid_probe_set_device(probe, fd, 0, 0)) {
		err = fail(STATUS_USAGE, "Cannot look for signatures on %s.", drive->path);
		goto out;
	}
	blkid_probe_enable_superblocks(probe, 1);
	blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_LABEL |
					  BLKID_SUBLKS_MAGIC | BLKID_SUBLKS_BADCSUM);
	blkid_probe_enable_partitions(probe, 1);
	blkid_probe_set_partitions_flags(probe, BLKID_PARTS_MAGIC | BLKID_PARTS_FORCE_GPT);
	wait_begin("%s to answer a read", drive->path);
	while (!err && count++ < MAX_SIGNATURES && !(result = blkid_do_probe(probe)))
		err = visit(drive, probe);
	wait_end();
	if (result < 0 && !quiet)
		warning("%s cannot be read everywhere, so it may hold more.", drive->path);
	if (!err && mode == O_RDWR && fsync(fd))
		err = fail_errno(errno, "Cannot flush %s", drive->path);
out:
	blkid_free_probe(probe);
	close(fd);
	return err;
}

struct error *signatures_report(const struct drive *drive)
{
	return visit_signatures(drive, O_RDONLY, false, report_one);
}

struct error *signatures_protect(const struct drive *drive, bool force)
{
	if (force)
		return NULL;
	return visit_signatures(drive, O_RDONLY, false, refuse_foreign);
}

bool signatures_are_foreign(const struct drive *drive)
{
	struct error *err = visit_signatures(drive, O_RDONLY, true, refuse_foreign);
	bool foreign = error_is(err, CAUSE_FOREIGN);

	error_free(err);
	return foreign;
}

struct error *signatures_zero(const struct drive *drive)
{
	return visit_signatures(drive, O_RDWR, false, zero_one);
}
