// SPDX-License-Identifier: GPL-2.0
/* strongbox open. */
#include "cli/verbs.h"
#include "core/base/text.h"
#include "core/mapping/mapping.h"
#include "core/mapping/table.h"

#define LEAST_TPM_SECONDS 60

static int check_name_is_free(const char *name)
{
	struct mapper_device device;
	int status = mapper_status(name, &device);

	if (!status && device.exists)
		return fail(STATUS_BUSY, "The device %s already exists.", name);
	return status;
}

static void warn_of_wear(const struct target *target)
{
	const char *when = option(OPT_SEAL);
	uint64_t seconds = 0;

	if (target->counter.kind == SBX_COUNTER_TPM && !target->readonly && when &&
	    (!parse_number(when, &seconds) || seconds < LEAST_TPM_SECONDS))
		warning("sealing this often can wear a TPM out within months.");
}

static int run(char **operands)
{
	const char *name = operands[1];
	struct volume volume = {};
	struct target target;
	int status;

	status = mapping_name(&name) ?: target_init(&target, &volume) ?:
		 check_name_is_free(name) ?:
		 volume_find(&volume, operands[0],
			     DRIVE_EXCLUSIVE | (target.readonly ? 0 : DRIVE_WRITE)) ?:
		 target_unlock(&target) ?: target_choose_counter(&target, name) ?:
		 target_load_keys(&target, NULL, KEY_FOR_PROCESS) ?: target_map(&target, name);
	if (!status) {
		warn_of_wear(&target);
		inform("/dev/mapper/%s is open.", name);
	}
	volume_close(&volume);
	return status;
}

const struct verb verb_open = {
	.name = "open",
	.operands = "DEV NAME",
	.least = 2,
	.most = 2,
	.summary = "map the volume as /dev/mapper/NAME",
	.options = OPTIONS(OPTS_TARGET, OPT_READONLY, OPTS_UNLOCK),
	.run = run,
};
