// SPDX-License-Identifier: GPL-2.0
/* strongbox mirror add, use and drop: Mirrored switching. */
#include <errno.h>
#include <string.h>

#include "cli/confirm.h"
#include "cli/verbs.h"
#include "core/base/crypt.h"
#include "core/base/text.h"
#include "core/mapping/job.h"
#include "core/mapping/turn.h"
#include "metadata/disk/format.h"

static const struct reason add_reasons[] = {
	{ ENOSPC, STATUS_DEVICE,
	  "the drive has no room for a second copy (dmesg says how much it needs).\n"
	  "Grow the drive, or leave a little over half of it free with `format --size`" },
	{ EMLINK, STATUS_USAGE, "it has grown so often that it has no region left for a mirror" },
	{ EEXIST, STATUS_BUSY, "it has a mirror already" },
	{ EBUSY, STATUS_BUSY, "its last mirror is still being erased" },
	{}
};

static const struct reason side_reasons[] = {
	{ EBUSY, STATUS_BUSY, "the mirror is still filling" },
	{ ENOENT, STATUS_USAGE, "it has no such side" },
	{ EPERM, STATUS_USAGE, "that side is the only copy of the data" },
	{ ENODATA, STATUS_DAMAGED,
	  "the side that stays lacks data that only this side can read, and it could not be healed" },
	{}
};

static bool sides_mention(const struct mapping *mapping, const char *text)
{
	char sides[FIELD_SIZE];

	return mapping_field(mapping, "sides", sides) && strstr(sides, text);
}

static bool is_filling(const struct mapping *mapping)
{
	return sides_mention(mapping, ":filling");
}

static bool is_erasing(const struct mapping *mapping)
{
	return sides_mention(mapping, ":erasing");
}

static bool side_has(const struct mapping *mapping, unsigned int side, const char *crypt)
{
	char entry[CRYPT_NAME + 8];

	snprintf(entry, sizeof(entry), "%u:%s:", side, crypt);
	return sides_mention(mapping, entry);
}

/* A side is named by its number or, where that is not ambiguous, by its crypt. */
static int find_side(const struct mapping *mapping, const char *word, unsigned int *side)
{
	int status = mapping_need_running(mapping, true);
	uint64_t number;

	if (status)
		return status;
	if (parse_number(word, &number) && number < SBX_SIDES)
		*side = number;
	else if (side_has(mapping, 0, word) != side_has(mapping, 1, word))
		*side = side_has(mapping, 1, word);
	else
		return fail(STATUS_USAGE, "SIDE is 0, 1, or the crypt of just one side of %s.",
			    mapping->name);
	return 0;
}

static int run_add(char **operands)
{
	struct mapping mapping;
	unsigned int id;
	int status;

	status = find_crypt(operands[1], &id) ?: mapping_claim(&mapping, operands[0]) ?:
		 mapping_need_running(&mapping, true) ?:
		 job_order(&mapping, add_reasons, "mirror add %s", operands[1]);
	if (!status && option(OPT_WAIT))
		status = job_wait_for_sweep(&mapping, is_filling, "have no second copy");
	return status;
}

static int run_use(char **operands)
{
	struct mapping mapping;
	unsigned int side;

	return mapping_claim(&mapping, operands[0]) ?: find_side(&mapping, operands[1], &side) ?:
	       job_order(&mapping, side_reasons, "mirror use %u", side);
}

static int confirm_drop(struct mapping *mapping, const char *word, unsigned int side)
{
	unsigned int now;
	int status;

	turn_end();
	status = confirm("This erases side %u of %s, and leaves one copy of the data.", side,
			 mapping->name) ?:
		 mapping_reclaim(mapping) ?: find_side(mapping, word, &now);
	if (!status && now != side)
		return fail(STATUS_BUSY, "The sides of %s have changed meanwhile.", mapping->name);
	return status;
}

static int run_drop(char **operands)
{
	struct mapping mapping;
	unsigned int side;
	int status;

	status = mapping_claim(&mapping, operands[0]) ?: find_side(&mapping, operands[1], &side) ?:
		 confirm_drop(&mapping, operands[1], side) ?:
		 job_order(&mapping, side_reasons, "mirror drop %u", side);
	if (!status && option(OPT_WAIT))
		status = job_wait(&mapping, is_erasing, true);
	return status;
}

const struct verb verb_mirror_add = {
	.name = "mirror add",
	.operands = "NAME CRYPT",
	.least = 2,
	.most = 2,
	.summary = "keep a second copy under this crypt",
	.options = OPTIONS(OPT_WAIT),
	.run = run_add,
};

const struct verb verb_mirror_use = {
	.name = "mirror use",
	.operands = "NAME SIDE",
	.least = 2,
	.most = 2,
	.summary = "read from this side",
	.run = run_use,
};

const struct verb verb_mirror_drop = {
	.name = "mirror drop",
	.operands = "NAME SIDE",
	.least = 2,
	.most = 2,
	.summary = "give this side up, and erase it",
	.options = OPTIONS(OPT_WAIT),
	.run = run_drop,
};
