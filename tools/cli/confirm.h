/* SPDX-License-Identifier: GPL-2.0 */
/* Consent to what cannot be undone, by cryptsetup's rules. */
#ifndef TOOLS_CLI_CONFIRM_H
#define TOOLS_CLI_CONFIRM_H

#include "core/base/error.h"

/* States the risk and wants YES, but only on a terminal and without -q. */
int confirm(const char *format, ...) PRINTF(1);

#endif
