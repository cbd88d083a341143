// SPDX-License-Identifier: GPL-2.0
/* strongbox pin and unpin: Selective switching. */
#include <stdio.h>

#include "cli/output.h"
#include "cli/verbs.h"
#include "core/base/crypt.h"
#include "core/switching/switching.h"

static struct error *read_range(struct pin_range *range, const char *name)
{
	bool has_offset = option(OPT_OFFSET), has_size = option(OPT_SIZE);
	struct error *err;

	*range = (struct pin_range){ .name = name, .file = option(OPT_FILE) };
	if (range->file ? has_offset || has_size : !has_offset || !has_size)
		return fail(STATUS_USAGE, "Give either --file, or both --offset and --size.");
	err = option_size(OPT_OFFSET, &range->offset);
	if (err)
		return err;
	return option_size(OPT_SIZE, &range->size);
}

static struct error *run_pin(char **operands)
{
	struct mapping mapping;
	struct pin_range range;
	struct error *err;

	err = options_exclude(OPT_CHECK, OPT_WAIT);
	if (err)
		return err;
	err = read_range(&range, operands[0]);
	if (err)
		return err;
	if (option(OPT_CHECK))
		return pin_check(&range, operands[1]);
	err = pin_add(&mapping, &range, operands[1]);
	if (err)
		return err;
	if (range.file)
		printf("The pin holds the blocks that %s has now. Write to it in place: pin it again\n"
		       "after it grows, or is truncated, defragmented or replaced by an editor.\n"
		       "The same command with --check tells whether it is still pinned.\n",
		       range.file);
	if (option(OPT_WAIT))
		return pin_wait(&mapping, output_progress);
	return NULL;
}

/* CRYPT is allowed so that a pin's command line also undoes it. */
static struct error *run_unpin(char **operands)
{
	struct pin_range range;
	struct error *err;

	if (operands[1]) {
		err = check_crypt(operands[1]);
		if (err)
			return err;
	}
	err = read_range(&range, operands[0]);
	if (err)
		return err;
	return pin_remove(&range);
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
