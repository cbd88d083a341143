/* SPDX-License-Identifier: GPL-2.0 */
/* The table line, from <offset> on. Parsing may sleep; the result is constant. */
#ifndef SBX_OPTIONS_H
#define SBX_OPTIONS_H

#include "../metadata/metadata.h"

struct sbx_options {
	sector_t offset;
	struct sbx_counter_spec counter;
	struct sbx_meta_options meta;
	bool allow_discards;
	unsigned int background_kibps;
	unsigned int count;
	char *text;	/* the options as typed, each after a space */
};

/*
 * Takes the arguments from <offset> on. On failure, sets @error to a static
 * string. Either way @options, which starts zeroed, must be freed.
 */
int sbx_options_parse(struct sbx_options *options, unsigned int argc, char **argv, bool read_only,
		      char **error);
void sbx_options_free(struct sbx_options *options);

/* Plain decimal digits: no sign, base prefix or trailing text. */
bool sbx_parse_number(const char *text, u64 *value);

#endif
