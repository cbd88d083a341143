/* SPDX-License-Identifier: GPL-2.0 */
/* What `convert` and `import` share with `format`. */
#ifndef TOOLS_CLI_VERBS_FORMAT_H
#define TOOLS_CLI_VERBS_FORMAT_H

#include "core/format.h"

/* From OPTS_FORMAT. */
struct error *request_format(struct format_request *request, const char *drive);
/* For a new volume that has nothing to do with an old one's keys. */
struct error *request_check_keys(void);
void print_new_volume(const struct format_request *request, const struct format_result *result);

#endif
