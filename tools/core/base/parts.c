// SPDX-License-Identifier: GPL-2.0
#include "core/base/parts.h"

struct parts parts;

struct error *fail_no_part(const char *part, const char *what)
{
	struct error *err = fail(STATUS_USAGE,
				 "%s needs the part `%s`, which this build of strongbox leaves out.",
				 what, part);

	return error_set_cause(err, CAUSE_NO_PART);
}
