/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One region's keys and enabled crypts: cipher.c sets them up, and pass.c uses them.
 *
 * There is no lock. A crypt is complete before it is published, and then stays
 * as it is for as long as its master key does.
 */
#ifndef SBX_CIPHER_H
#define SBX_CIPHER_H

#include <linux/mempool.h>

#include "../flake.h"
#include "../wrappers/crypt.h"

/*
 * A workspace is one call's memory. It holds the secrets and pieces, if the
 * crypt takes pieces, and then the crypt's scratch memory.
 */
struct sbx_enabled_crypt {
	struct sbx_instance instance;
	unsigned int expansion;
	size_t scratch_offset;
	mempool_t *workspaces;		/* NULL if the crypt needs none */
};

/* What comes from one master key. */
struct sbx_keyed_cipher {
	u8 region_key[SBX_KEY_SIZE];
	struct sbx_enabled_crypt *crypts[SBX_MAX_CRYPTS];	/* each is set once, with release */
};

struct sbx_cipher {
	const struct sbx_keys *keys;
	unsigned int flake_shift;
	bool async;			/* READ_ONCE() and WRITE_ONCE() */
	atomic64_t quick;
	u64 enabled;
	u8 salt[SBX_SALT_SIZE];
	struct sbx_keyed_cipher under[SBX_PARITIES];	/* empty, if there is no such key */
};

static inline size_t sbx_scratch_size(const struct sbx_instance *instance, unsigned int pieces)
{
	return instance->scratch_size + pieces * instance->scratch_per_piece;
}

#endif
