// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <string.h>

#include "core/base/advice.h"
#include "core/base/crypt.h"
#include "core/base/interrupt.h"
#include "core/switching/switching.h"

static const struct reason reasons[] = {
	{ EMSGSIZE, STATUS_USAGE, NO_EXPANSION_ROOM },
	{}
};

bool switch_is_forward_mode(const char *word)
{
	return !strcmp(word, "off") || !strcmp(word, "write") || !strcmp(word, "read") ||
	       !strcmp(word, "reread");
}

static bool is_converging(const struct mapping *mapping)
{
	return mapping_field_is(mapping, "converge", "sweeping") ||
	       mapping_field_is(mapping, "converge", "erasing");
}

/* A sweep follows the active crypt, and would take all data to one that was meant for a while. */
static struct error *protect_sweep(const struct mapping *mapping,
				   const struct switch_request *request)
{
	struct error *err;

	if (request->start_converge || request->stop_converge || !is_converging(mapping) ||
	    mapping_field_is(mapping, "crypt", request->crypt))
		return NULL;
	err = fail(STATUS_BUSY, "%s is converging, and that would re-cipher all its data in %s.",
		   mapping->name, request->crypt);
	advise(err, "To have it do so", "strongbox switch %s %s --converge --forward %s",
	       mapping->name, request->crypt, request->forward);
	return advise(err, "To stop it first", "strongbox switch %s %s --no-converge --forward %s",
		      mapping->name, request->crypt, request->forward);
}

/* Off comes first, or I/O between the two messages could re-cipher data after all. */
static struct error *set_crypt_after_off(const struct mapping *mapping, const char *crypt)
{
	char before[FIELD_SIZE];
	struct error *err;

	mapping_field(mapping, "forward", before);
	err = job_order(mapping, NULL, "forward off");
	if (err)
		return err;
	err = job_order(mapping, reasons, "crypt %s", crypt);
	if (err)
		return error_join(err, job_order(mapping, NULL, "forward %s", before));
	return NULL;
}

static struct error *set_policy(const struct mapping *mapping, const char *crypt, const char *mode)
{
	struct error *err;

	if (mode && !strcmp(mode, "off"))
		return set_crypt_after_off(mapping, crypt);
	err = job_order(mapping, reasons, "crypt %s", crypt);
	if (err || !mode)
		return err;
	return job_order(mapping, NULL, "forward %s", mode);
}

struct error *switch_crypt(const struct switch_request *request)
{
	struct mapping mapping;
	struct error *err;

	err = check_crypt(request->crypt);
	if (err)
		return err;
	err = mapping_claim_running(&mapping, request->name, true);
	if (!err)
		err = protect_sweep(&mapping, request);
	if (err)
		return err;
	interrupt_defer();
	/* A sweep follows the active crypt, so it must have stopped before that changes. */
	if (request->stop_converge) {
		err = job_order(&mapping, NULL, "converge stop");
		if (err)
			return err;
	}
	err = set_policy(&mapping, request->crypt, request->forward);
	if (error_is(err, CAUSE_NO_EXPANSION))
		return advise(err, "To copy it to a mirror, if half the drive is free",
			      "strongbox mirror add %s %s", mapping.name, request->crypt);
	if (err)
		return err;
	if (request->start_converge) {
		err = job_order(&mapping, NULL, "converge start");
		if (err)
			return err;
	}
	if (request->progress) {
		err = job_wait_for_sweep(&mapping, is_converging, "keep their old crypt",
					 request->progress);
		if (err)
			return err;
	}
	inform("New writes to %s use %s.", mapping.name, request->crypt);
	return NULL;
}
