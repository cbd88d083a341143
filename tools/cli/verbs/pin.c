// SPDX-License-Identifier: GPL-2.0
/* strongbox pin and unpin: Selective switching. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cli/verbs.h"
#include "core/base/crypt.h"
#include "core/base/interrupt.h"
#include "core/base/text.h"
#include "core/mapping/extents.h"
#include "core/mapping/job.h"
#include "core/mapping/turn.h"

static const struct reason reasons[] = {
	{ EMSGSIZE, STATUS_USAGE, NO_EXPANSION_ROOM },
	{ ERANGE, STATUS_USAGE, "the range is empty, or ends beyond the volume" },
	{ EINVAL, STATUS_USAGE, "the range must be whole flakes" },
	{ EMLINK, STATUS_USAGE, "the volume has no room for another pin" },
	{}
};

static int range_from_options(struct extents *extents)
{
	uint64_t offset = 0, size = 0;
	int status = option_size(OPT_OFFSET, &offset) ?: option_size(OPT_SIZE, &size);

	if (!status && (offset | size) % SECTOR_SIZE)
		return fail(STATUS_USAGE, "--offset and --size take whole flakes, in bytes.");
	extents->count = 1;
	extents->extent[0] = (struct extent){ offset / SECTOR_SIZE, size / SECTOR_SIZE };
	return status;
}

static int find_extents(struct extents *extents, struct mapping *mapping, const char *name,
			bool lasting)
{
	const char *path = option(OPT_FILE);
	int status;

	if (path ? option(OPT_OFFSET) || option(OPT_SIZE) : !option(OPT_OFFSET) || !option(OPT_SIZE))
		return fail(STATUS_USAGE, "Give either --file, or both --offset and --size.");
	status = mapping_claim(mapping, name) ?: mapping_need_running(mapping, !option(OPT_CHECK));
	if (status || !path)
		return status ?: range_from_options(extents);
	/* The filesystem may wait for the volume, and that for `strongbox resume`. */
	turn_end();
	return extents_of_file(extents, mapping, path, lasting) ?: mapping_reclaim(mapping) ?:
	       mapping_need_running(mapping, !option(OPT_CHECK));
}

/* Unpins if @crypt is NULL. */
static int send_all(const struct mapping *mapping, const struct extents *extents, const char *crypt)
{
	unsigned int i;
	int status;

	for (i = 0; i < extents->count; i++) {
		status = job_order(mapping, reasons, "%s %" PRIu64 " %" PRIu64 "%s%s",
				   crypt ? "pin" : "unpin", extents->extent[i].sector,
				   extents->extent[i].sectors, crypt ? " " : "", crypt ?: "");
		if (status && i)
			complain("Only the first %u of the file's %u pieces are done.", i,
				 extents->count);
		if (status)
			return status;
	}
	return 0;
}

/* The sectors of @extents that one line of the `pins` message ties to @crypt. */
static uint64_t sectors_held(const struct extents *extents, const char *line, const char *crypt)
{
	uint64_t first, sectors, held = 0;
	const struct extent *extent;
	int name = 0;

	if (sscanf(line, "%" SCNu64 " %" SCNu64 " %n", &first, &sectors, &name) != 2 ||
	    strcmp(line + name, crypt))
		return 0;
	for (extent = extents->extent; extent < extents->extent + extents->count; extent++) {
		uint64_t from = MAX(first, extent->sector);
		uint64_t to = MIN(first + sectors, extent->sector + extent->sectors);

		held += from < to ? to - from : 0;
	}
	return held;
}

static int check(const struct mapping *mapping, const struct extents *extents, const char *crypt)
{
	char *list, *rest, *line, size[SIZE_TEXT];
	uint64_t loose = 0;
	unsigned int i;
	int error;

	error = mapping_send(mapping, &list, "pins");
	if (error)
		return fail_errno(error, "Cannot list the pins of %s", mapping->name);
	for (i = 0; i < extents->count; i++)
		loose += extents->extent[i].sectors;
	for (rest = list; (line = strsep(&rest, "\n"));)
		loose -= sectors_held(extents, line, crypt);
	free(list);
	if (loose)
		return fail(STATUS_USAGE, "%s of %s is not pinned to %s.",
			    print_size(size, loose * SECTOR_SIZE), option(OPT_FILE) ?: "the range",
			    crypt);
	inform("All of %s is pinned to %s.", option(OPT_FILE) ?: "the range", crypt);
	return 0;
}

static bool is_pinning(const struct mapping *mapping)
{
	return mapping_field_is(mapping, "job", "pin");
}

static int run_pin(char **operands)
{
	struct extents extents;
	struct mapping mapping;
	unsigned int id;
	int status;

	status = options_exclude(OPT_CHECK, OPT_WAIT) ?: find_crypt(operands[1], &id) ?:
		 find_extents(&extents, &mapping, operands[0], true);
	if (status)
		return status;
	if (option(OPT_CHECK))
		return check(&mapping, &extents, operands[1]);
	interrupt_defer();
	status = send_all(&mapping, &extents, operands[1]);
	if (!status && option(OPT_FILE))
		printf("The pin holds the blocks that %s has now. Write to it in place: pin it again\n"
		       "after it grows, or is truncated, defragmented or replaced by an editor.\n"
		       "The same command with --check tells whether it is still pinned.\n",
		       option(OPT_FILE));
	if (!status && option(OPT_WAIT))
		status = job_wait_for_sweep(&mapping, is_pinning, "keep their old crypt");
	return status;
}

/* CRYPT is allowed so that a pin's command line also undoes it. */
static int run_unpin(char **operands)
{
	struct extents extents;
	struct mapping mapping;
	unsigned int id;
	int status = operands[1] ? find_crypt(operands[1], &id) : 0;

	return status ?: find_extents(&extents, &mapping, operands[0], false) ?:
	       send_all(&mapping, &extents, NULL);
}

const struct verb verb_pin = {
	.name = "pin",
	.operands = "NAME CRYPT",
	.least = 2,
	.most = 2,
	.summary = "tie a range or a file to a crypt",
	.options = OPTIONS(OPT_OFFSET, OPT_SIZE, OPT_FILE, OPT_WAIT, OPT_CHECK),
	.run = run_pin,
};

const struct verb verb_unpin = {
	.name = "unpin",
	.operands = "NAME [CRYPT]",
	.least = 1,
	.most = 2,
	.summary = "let a range or a file follow the volume's crypt again",
	.options = OPTIONS(OPT_OFFSET, OPT_SIZE, OPT_FILE),
	.run = run_unpin,
};
