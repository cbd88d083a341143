/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps Ctrl-C and its like from stopping the tool half-way through a change. */
#ifndef TOOLS_CORE_BASE_INTERRUPT_H
#define TOOLS_CORE_BASE_INTERRUPT_H

#include <stdbool.h>

/* From here on these signals are only noted, so that the outcome gets reported too. */
void interrupt_defer(void);
/* For a program that goes on to another volume. A signal that was noted takes effect. */
void interrupt_allow(void);
bool interrupt_is_pending(void);

/* For the thread in wait.c. Whether a signal has come; it still counts as pending. */
bool interrupt_acknowledge(void);
/* If one more has come since, it takes effect at once. */
void interrupt_heed_another(void);

#endif
