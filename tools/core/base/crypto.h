/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The primitives beneath volume/derive.h: core/libraries/crypto.c or min/crypto.c.
 * Each returns false if it has failed, and leaves no key behind.
 */
#ifndef TOOLS_CORE_BASE_CRYPTO_H
#define TOOLS_CORE_BASE_CRYPTO_H

#include "core/base/util.h"
#include "metadata/disk/format.h"

bool crypto_sha256(const void *data, size_t size, uint8_t hash[SBX_HASH_SIZE]);
/* These two with SHA-256. */
bool crypto_hmac(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		 uint8_t mac[SBX_HASH_SIZE]);
bool crypto_hkdf(const uint8_t salt[SBX_SALT_SIZE], const uint8_t key[SBX_KEY_SIZE],
		 const void *info, size_t info_size, uint8_t *out, size_t out_size);
bool crypto_poly1305(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		     uint8_t tag[SBX_TAG_SIZE]);

#endif
