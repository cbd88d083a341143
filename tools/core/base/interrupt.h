/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps Ctrl-C and its like from stopping the tool half-way through a change. */
#ifndef TOOLS_CORE_BASE_INTERRUPT_H
#define TOOLS_CORE_BASE_INTERRUPT_H

#include <stdbool.h>

/* From here to the end of the process, these signals are only noted. */
void interrupt_defer(void);
bool interrupt_is_pending(void);

#endif
