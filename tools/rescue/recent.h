/* SPDX-License-Identifier: GPL-2.0 */
/* Verifying the flakes that a commit wrote last, to tell whether a commit is whole. */
#ifndef TOOLS_RESCUE_RECENT_H
#define TOOLS_RESCUE_RECENT_H

#include "core/fallback.h"

/* For core/base/parts.h. */
extern const struct rescue_backend rescue_recent;

#endif
