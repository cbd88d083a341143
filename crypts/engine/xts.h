/* SPDX-License-Identifier: GPL-2.0 */
/* XTS-AES-256 in either of two modes, which give the same bytes. The rules of engine.h apply. */
#ifndef SBX_XTS_H
#define SBX_XTS_H

#include "engine.h"

#define SBX_XTS_KEY_SIZE (2 * AES_KEYSIZE_256)

enum sbx_xts_mode {
	SBX_XTS_AUTO,
	SBX_XTS_STANDARD,	/* an XTS request for each flake */
	SBX_XTS_EXTENDED,	/* one ECB request for many flakes */
};

struct sbx_xts {
	struct sbx_engine data;		/* XTS, or ECB when extended */
	struct sbx_engine tweak;	/* ECB on the CPU; open only when extended */
};

static inline bool sbx_xts_is_extended(const struct sbx_xts *xts)
{
	return xts->tweak.tfm;
}

/* @xts starts zeroed. Sizes @instance for sbx_xts_crypt(). */
int sbx_xts_open(struct sbx_xts *xts, enum sbx_xts_mode mode, const u8 key[SBX_XTS_KEY_SIZE],
		 struct sbx_instance *instance);
void sbx_xts_close(struct sbx_xts *xts);

/* Each piece is a data unit of @len bytes, whose tweak is the first 16 bytes of its key. */
int sbx_xts_crypt(const struct sbx_xts *xts, void *scratch, const struct sbx_piece *pieces,
		  unsigned int count, unsigned int len, bool encrypt);

#endif
