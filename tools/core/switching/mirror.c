// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "core/base/crypt.h"
#include "core/base/text.h"
#include "core/mapping/turn.h"
#include "core/switching/switching.h"
#include "metadata/disk/format.h"

static const struct reason add_reasons[] = {
	{ ENOSPC, STATUS_DEVICE,
	  "the drive has no room for a second copy (dmesg says how much it needs).\n"
	  "Grow the drive, or leave a little over half of it free when you format it, with --size" },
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
static struct error *find_side(const struct mapping *mapping, const char *word, unsigned int *side)
{
	struct error *err = mapping_need_running(mapping, true);
	uint64_t number;

	if (err)
		return err;
	if (parse_number(word, &number) && number < SBX_SIDES)
		*side = number;
	else if (side_has(mapping, 0, word) != side_has(mapping, 1, word))
		*side = side_has(mapping, 1, word);
	else
		return fail(STATUS_USAGE, "SIDE is 0, 1, or the crypt of just one side of %s.",
			    mapping->name);
	return NULL;
}

struct error *mirror_add(const char *name, const char *crypt, progress_fn *progress)
{
	struct mapping mapping;
	struct error *err;

	err = check_crypt(crypt);
	if (err)
		return err;
	err = mapping_claim_running(&mapping, name, true);
	if (err)
		return err;
	err = job_order(&mapping, add_reasons, "mirror add %s", crypt);
	if (err || !progress)
		return err;
	return job_wait_for_sweep(&mapping, is_filling, "have no second copy", progress);
}

struct error *mirror_use(const char *name, const char *side)
{
	struct mapping mapping;
	unsigned int number;
	struct error *err;

	err = mapping_claim(&mapping, name);
	if (err)
		return err;
	err = find_side(&mapping, side, &number);
	if (err)
		return err;
	return job_order(&mapping, side_reasons, "mirror use %u", number);
}

static struct error *confirm_drop(struct mapping *mapping, const char *word, unsigned int side,
				  confirm_fn *confirm)
{
	struct error *err;
	unsigned int now;

	turn_end();
	err = confirm("This erases side %u of %s, and leaves one copy of the data.", side,
		      mapping->name);
	if (err)
		return err;
	err = mapping_reclaim(mapping);
	if (err)
		return err;
	err = find_side(mapping, word, &now);
	if (err)
		return err;
	if (now != side)
		return fail(STATUS_BUSY, "The sides of %s have changed meanwhile.", mapping->name);
	return NULL;
}

struct error *mirror_drop(const char *name, const char *side, confirm_fn *confirm,
			  progress_fn *progress)
{
	struct mapping mapping;
	unsigned int number;
	struct error *err;

	err = mapping_claim(&mapping, name);
	if (err)
		return err;
	err = find_side(&mapping, side, &number);
	if (err)
		return err;
	err = confirm_drop(&mapping, side, number, confirm);
	if (err)
		return err;
	err = job_order(&mapping, side_reasons, "mirror drop %u", number);
	if (err || !progress)
		return err;
	return job_wait(&mapping, is_erasing, true, progress);
}
