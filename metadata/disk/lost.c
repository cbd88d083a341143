// SPDX-License-Identifier: GPL-2.0
/* What is left of a block of the tree that was given up. */

#include "rules.h"

bool sbx_pointer_is_lost(const struct sbx_disk_pointer *pointer)
{
	unsigned int i;

	for (i = 0; i < SBX_HASH_SIZE; i++)
		if (pointer->hash[i] != SBX_LOST_BYTE)
			return false;
	return true;
}

struct sbx_disk_pointer sbx_lost_child(const struct sbx_disk_pointer *parent, unsigned int index)
{
	struct sbx_disk_pointer child = { .home = cpu_to_le32(SBX_NO_HOME), .ever_used = 1 };

	memset(child.hash, SBX_LOST_BYTE, sizeof(child.hash));
	if (le64_to_cpu(parent->used[0]) >> index & 1)
		memset(child.used, 0xff, sizeof(child.used));
	return child;
}
