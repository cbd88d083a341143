// SPDX-License-Identifier: GPL-2.0
/* strongbox open and table, which is for those who run dmsetup themselves. */
#include <inttypes.h>
#include <stdio.h>

#include "cli/requests.h"
#include "cli/verbs.h"
#include "core/entry.h"
#include "core/mapping/mapping.h"

static struct error *run_open(char **operands)
{
	struct entry_request request = { .open.drive = operands[0], .has_tries = option(OPT_TRIES) };
	struct error *err = request_table(&request.open.settings, &request.open.key);

	if (err)
		return err;
	return entry_open_listed(&request, operands[1]);
}

static struct error *run_table(char **operands)
{
	struct open_request request = { .drive = operands[0] };
	char line[DEVMAPPER_LINE];
	struct error *err;
	uint64_t sectors;

	err = request_table(&request.settings, &request.key);
	if (err)
		return err;
	err = entry_open_by_hand(&request, &sectors, line);
	if (err)
		return err;
	printf("0 %" PRIu64 " " TARGET " %s\n", sectors, line);
	return NULL;
}

const struct verb verb_open = {
	.name = "open",
	.operands = "DEV NAME",
	.least = 2,
	.most = 2,
	.summary = "map the volume as /dev/mapper/NAME",
	.options = OPTIONS(OPTS_TARGET, OPT_READONLY, OPTS_UNLOCK),
	.run = run_open,
};

const struct verb verb_table = {
	.name = "table",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "put the key in the keyring, and print the line for dmsetup",
	.options = OPTIONS(OPTS_TARGET, OPTS_UNLOCK),
	.run = run_table,
};
