/* SPDX-License-Identifier: GPL-2.0 */
/* libcryptsetup explains a failure through its log, before it returns. This keeps its words. */
#ifndef TOOLS_SLOTS_LIBRARY_H
#define TOOLS_SLOTS_LIBRARY_H

#include <libcryptsetup.h>

#include "core/base/error.h"

/* Call it before the library. It forgets what that has said so far. */
void library_listen(void);
/* What it has said since, or an empty string. */
const char *library_complaint(void);
/* "<what>: <why>", for a negative @result. */
struct error *library_fail(int result, const char *what);

#endif
