// SPDX-License-Identifier: GPL-2.0
/* strongbox pin and unpin: Selective switching. */
#include <errno.h>
#include <inttypes.h>

#include "crypt.h"
#include "extents.h"
#include "interrupt.h"
#include "job.h"
#include "verbs.h"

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
	status = mapping_find(mapping, name) ?: mapping_need_running(mapping, true);
	if (status)
		return status;
	return path ? extents_of_file(extents, mapping, path, lasting) : range_from_options(extents);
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

	status = find_crypt(operands[1], &id) ?: find_extents(&extents, &mapping, operands[0], true);
	if (status)
		return status;
	interrupt_defer();
	status = send_all(&mapping, &extents, operands[1]);
	if (!status && option(OPT_FILE) && !option(OPT_BATCH_MODE))
		printf("The pin holds the blocks that %s has now. Write to it in place: pin it again\n"
		       "after it grows, or is truncated, defragmented or replaced by an editor.\n",
		       option(OPT_FILE));
	if (!status && option(OPT_WAIT))
		status = job_wait(&mapping, is_pinning, true);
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
	.options = OPTIONS(OPT_OFFSET, OPT_SIZE, OPT_FILE, OPT_WAIT),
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
