// SPDX-License-Identifier: GPL-2.0
/* strongbox export. */
#include <inttypes.h>
#include <string.h>

#include "cli/output.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "rescue/export.h"

static void print_lost(const struct export_request *request, uint64_t sector, uint64_t sectors)
{
	FILE *out = strcmp(request->output, "-") ? stdout : stderr;

	fprintf(out, "%" PRIu64 " %" PRIu64 "\n", sector, sectors);
	fflush(out);
}

static struct error *run_export(char **operands)
{
	struct export_request request = {
		.drive = operands[0],
		.output = operands[1],
		.accept_rollback = option(OPT_ACCEPT_ROLLBACK),
		.progress = output_progress,
		.lost = print_lost,
	};
	struct error *err = request_table(&request.settings, &request.key);

	if (err)
		return err;
	return export_volume(&request);
}

const struct verb verb_export = {
	.name = "export",
	.operands = "DEV FILE",
	.least = 2,
	.most = 2,
	.summary = "write the plaintext to a new file, with no module",
	.options = OPTIONS(OPT_COUNTER, OPT_RPMB_KEY_FILE, OPT_IGNORE_COUNTER,
			   OPT_ACCEPT_ROLLBACK, OPTS_UNLOCK),
	.run = run_export,
};
