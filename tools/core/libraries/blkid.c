// SPDX-License-Identifier: GPL-2.0
/* core/system/probe.h, through libblkid. */
#include <blkid.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/system/probe.h"

/* A drive that ignored the zeroing would show the same signature for ever. */
#define MAX_SIGNATURES 256

static blkid_probe new_probe(int fd)
{
	blkid_probe probe = blkid_new_probe();

	if (probe && !blkid_probe_set_device(probe, fd, 0, 0))
		return probe;
	blkid_free_probe(probe);
	return NULL;
}

static const char *lookup(blkid_probe probe, const char *name)
{
	const char *value;

	return blkid_probe_lookup_value(probe, name, &value, NULL) ? NULL : value;
}

static struct error *handle_one(blkid_probe probe, const char *path, probe_visit_fn *visit)
{
	const char *type = lookup(probe, "TYPE");
	const struct signature found = {
		.type = type ?: lookup(probe, "PTTYPE") ?: "unknown",
		.label = lookup(probe, "LABEL"),
		.uuid = lookup(probe, "UUID"),
		.subsystem = lookup(probe, "SUBSYSTEM"),
		.is_table = !type,
		.offset = strtoull(lookup(probe, type ? "SBMAGIC_OFFSET" : "PTMAGIC_OFFSET") ?: "0",
				   NULL, 10),
	};

	if (visit)
		return visit(&found, path);
	if (blkid_do_wipe(probe, 0))
		return fail_errno(errno ?: EIO, "Cannot wipe a signature from %s", path);
	return NULL;
}

struct error *probe_signatures(int fd, const char *path, probe_visit_fn *visit, bool *is_unreadable)
{
	blkid_probe probe = new_probe(fd);
	struct error *err = NULL;
	int count = 0, result = 0;

	if (!probe)
		return fail(STATUS_USAGE, "Cannot look for signatures on %s.", path);
	blkid_probe_enable_superblocks(probe, 1);
	blkid_probe_set_superblocks_flags(probe, BLKID_SUBLKS_TYPE | BLKID_SUBLKS_LABEL |
					  BLKID_SUBLKS_UUID | BLKID_SUBLKS_MAGIC | BLKID_SUBLKS_BADCSUM);
	blkid_probe_enable_partitions(probe, 1);
	blkid_probe_set_partitions_flags(probe, BLKID_PARTS_MAGIC | BLKID_PARTS_FORCE_GPT);
	while (!err && count++ < MAX_SIGNATURES && !(result = blkid_do_probe(probe)))
		err = handle_one(probe, path, visit);
	*is_unreadable = result < 0;
	blkid_free_probe(probe);
	return err;
}

bool probe_has_tag(int fd, const char *name, const char *value, char uuid[PROBE_UUID])
{
	blkid_probe probe = new_probe(fd);
	bool found;

	if (!probe)
		return false;
	if (!strncmp(name, "PART", 4)) {
		name = strcmp(name, "PARTUUID") ? "PART_ENTRY_NAME" : "PART_ENTRY_UUID";
		blkid_probe_enable_superblocks(probe, 0);
		blkid_probe_enable_partitions(probe, 1);
		blkid_probe_set_partitions_flags(probe, BLKID_PARTS_ENTRY_DETAILS);
	}
	found = !blkid_do_safeprobe(probe) && !strcmp(lookup(probe, name) ?: "", value);
	snprintf(uuid, PROBE_UUID, "%s", lookup(probe, "UUID") ?: "");
	blkid_free_probe(probe);
	return found;
}

char *probe_follow_link(const char *name, const char *value)
{
	return blkid_evaluate_tag(name, value, NULL);
}
