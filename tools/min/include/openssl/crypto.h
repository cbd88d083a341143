/* SPDX-License-Identifier: GPL-2.0 */
/* All of libcrypto that the core calls directly. The rest is behind core/base/crypto.h. */
#ifndef TOOLS_MIN_OPENSSL_CRYPTO_H
#define TOOLS_MIN_OPENSSL_CRYPTO_H

#include <stddef.h>

/* 0 if they are equal. It takes the same time whatever they hold. */
int CRYPTO_memcmp(const void *one, const void *other, size_t size);

#endif
