/* SPDX-License-Identifier: GPL-2.0 */
/* The back ends for core/base/parts.h. The last is the part `tpm`. */
#ifndef TOOLS_COUNTERS_BACKENDS_H
#define TOOLS_COUNTERS_BACKENDS_H

#include "core/counter/counter.h"

extern const struct counter_backend counter_rpmb, counter_device, counter_tee, counter_tpm;

#endif
