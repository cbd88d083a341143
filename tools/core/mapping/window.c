// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>

#include "core/base/notice.h"
#include "core/mapping/window.h"

#define UNCLEAN	"%s was not closed cleanly. A crash or a power cut loses no flushed write.\n"
#define SINCE	"Whoever had the drive since could have undone "

/* The module's word is taken, since only it has compared the commit with the counter. */
void window_report_last_close(const char *name)
{
	struct mapping mapping = { .name = name };
	uint64_t seconds;

	if (failed(mapping_refresh(&mapping)) ||
	    !mapping_field_is(&mapping, "last_close", "unclean") ||
	    mapping_field_is(&mapping, "counter", "ignored"))
		return;
	seconds = mapping_number(&mapping, "undoable");
	if (mapping_field_is(&mapping, "counter", "none"))
		warning(UNCLEAN SINCE "any of them, as always with no counter.", name);
	else if (mapping_field_is(&mapping, "undoable", "unbounded"))
		warning(UNCLEAN SINCE "all that came after its last seal.", name);
	else if (seconds)
		warning(UNCLEAN SINCE "those of its last %" PRIu64 " seconds of writing, and no more.",
			name, seconds);
	else
		warning(UNCLEAN "All of those were sealed, so none could have been undone.", name);
}
