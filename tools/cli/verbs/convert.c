// SPDX-License-Identifier: GPL-2.0
/* strongbox convert and import. */
#include "cli/output.h"
#include "cli/requests.h"
#include "cli/verbs.h"
#include "cli/verbs/format.h"
#include "convert/convert.h"
#include "convert/import.h"

static struct error *run_convert(char **operands)
{
	struct convert_request request = {
		.has_sector_size = option(OPT_SECTOR_SIZE),
		.new_master_file = option(OPT_NEW_VOLUME_KEY_FILE),
		.accept_loss = option(OPT_ACCEPT_LOSS),
		.progress = output_progress,
	};
	struct format_result result = {};
	struct error *err;

	err = request_format(&request.format, operands[0]) ?: request_carried_key(&request.key) ?:
	      convert_volume(&request, &result);
	if (result.size)
		print_new_volume(&request.format, &result);
	return err;
}

static struct error *run_import(char **operands)
{
	struct import_request request = { .image = operands[0], .progress = output_progress };
	struct format_result result;
	struct error *err = request_check_keys() ?: request_format(&request.format, operands[1]);

	if (err)
		return err;
	/* The machine that builds an image is seldom the one that will use it. */
	request.format.counter = request.format.counter ?: "none";
	err = import_volume(&request, &result);
	if (!err)
		print_new_volume(&request.format, &result);
	return err;
}

const struct verb verb_convert = {
	.name = "convert",
	.operands = "DEV",
	.least = 1,
	.most = 1,
	.summary = "make a volume of a plain, LUKS or format 1 drive, in place",
	.options = OPTIONS(OPTS_FORMAT, OPT_NEW_VOLUME_KEY_FILE, OPT_ACCEPT_LOSS),
	.run = run_convert,
};

const struct verb verb_import = {
	.name = "import",
	.operands = "IMAGE DEV",
	.least = 2,
	.most = 2,
	.summary = "make a new volume that holds a plain image, with no module",
	.options = OPTIONS(OPTS_FORMAT),
	.run = run_import,
};
