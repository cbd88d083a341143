/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps this process running while the filesystem that it came from is suspended. */
#ifndef TOOLS_BOOT_RESIDENT_H
#define TOOLS_BOOT_RESIDENT_H

#include "core/base/error.h"

struct resident {
	int real_root, bare_root;
	void *reserve;
	size_t reserve_size;
};

/*
 * Locks what is loaded into memory, sets @reserve_size bytes aside, and moves to a root that has
 * only /dev, /proc, /run and /sys. Looking for any other file then fails, where it would block.
 * None of this is undone, so it is for a process that ends soon afterwards.
 */
struct error *resident_begin(struct resident *resident, size_t reserve_size);
/* Frees the reserve, for the unlocks. */
void resident_spend_reserve(struct resident *resident);
/* Moves between the two roots. */
struct error *resident_see_files(const struct resident *resident, bool see);

#endif
