/* SPDX-License-Identifier: GPL-2.0 */
/* Encrypting, verifying and decrypting one region's flakes. */
#ifndef TOOLS_RESCUE_CIPHER_H
#define TOOLS_RESCUE_CIPHER_H

#include "rescue/region.h"

struct cipher;

/* @volume and @region must outlive it. Close it even on failure. */
struct error *cipher_open(struct cipher **cipher, const struct volume *volume,
			  const struct sbx_disk_region *region);
/* Wipes the keys. NULL is allowed. */
void cipher_close(struct cipher *cipher);

/* In place. False if the flake is not authentic, or its crypt is unknown. */
bool cipher_decrypt(struct cipher *cipher, uint32_t nugget, unsigned int index,
		    struct flake *flake, uint8_t *data);
/*
 * In place, under the keycount, known crypt and parity of the record, whose keycount must
 * be fresh. Sets the tag and the expansion bytes. False if libcrypto has failed.
 */
bool cipher_encrypt(struct cipher *cipher, uint32_t nugget, unsigned int index,
		    struct flake *flake, uint8_t *data);

#endif
