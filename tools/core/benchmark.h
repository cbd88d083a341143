/* SPDX-License-Identifier: GPL-2.0 */
/* Timing the crypts. The module does that; see crypts/flake/benchmark.c. */
#ifndef TOOLS_CORE_BENCHMARK_H
#define TOOLS_CORE_BENCHMARK_H

#include "core/base/error.h"
#include "crypts/list.h"

/* In bytes a second: both 0 if the running kernel lacks the crypt. */
struct speed {
	const struct sbx_crypt_facts *facts;
	uint64_t encrypt, decrypt;
	char driver[160];
};

/* Waits until no other run is going on. Close @fd afterwards, unless this fails. */
struct error *benchmark_open(int *fd);
/* Of the crypt that @speed names. */
struct error *benchmark_measure(int fd, uint64_t flake_size, struct speed *speed);

#endif
