/* SPDX-License-Identifier: GPL-2.0 */
/* On a kernel without CONFIG_RPMB, the module reaches an eMMC only once a program has helped it. */
#ifndef TOOLS_CORE_COUNTER_LENDER_H
#define TOOLS_CORE_COUNTER_LENDER_H

#include "core/base/error.h"

#define MMC_RPMB_DEVICES "/sys/bus/mmc_rpmb/devices"

/*
 * Does nothing where that is needless or done, or where there is no module or no eMMC.
 * It holds until the module is unloaded, and leaves no process.
 */
struct error *lender_serve_module(void);

#endif
