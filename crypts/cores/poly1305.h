/* SPDX-License-Identifier: GPL-2.0 */
/* Poly1305 in portable C, for kernels that export none. It runs in constant time. */
#ifndef SBX_POLY1305_H
#define SBX_POLY1305_H

#include "portable.h"

/* The 16-byte tag of @data followed by @more, under a 32-byte key. Wipes its state. */
void sbx_poly1305(const u8 *key, const u8 *data, unsigned int len, const u8 *more,
		  unsigned int more_len, u8 *tag);

#endif
