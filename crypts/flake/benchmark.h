/* SPDX-License-Identifier: GPL-2.0 */
/* The `benchmark` module parameter, which times a crypt with no volume. */
#ifndef SBX_BENCHMARK_H
#define SBX_BENCHMARK_H

#include <linux/types.h>

/* Whether the parameter takes writes. Sleeps until a run in progress has ended. */
void sbx_benchmark_allow(bool allow);

#endif
