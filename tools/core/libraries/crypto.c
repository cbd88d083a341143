// SPDX-License-Identifier: GPL-2.0
/* core/base/crypto.h, through libcrypto. */
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/kdf.h>
#include <string.h>

#include "core/base/crypto.h"

bool crypto_sha256(const void *data, size_t size, uint8_t hash[SBX_HASH_SIZE])
{
	return EVP_Digest(data, size, hash, NULL, EVP_sha256(), NULL);
}

bool crypto_hmac(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		 uint8_t mac[SBX_HASH_SIZE])
{
	return HMAC(EVP_sha256(), key, SBX_KEY_SIZE, data, size, mac, NULL);
}

bool crypto_hkdf(const uint8_t salt[SBX_SALT_SIZE], const uint8_t key[SBX_KEY_SIZE],
		 const void *info, size_t info_size, uint8_t *out, size_t out_size)
{
	const OSSL_PARAM inputs[] = {
		OSSL_PARAM_utf8_string("digest", "SHA256", strlen("SHA256")),
		OSSL_PARAM_octet_string("salt", (void *)salt, SBX_SALT_SIZE),
		OSSL_PARAM_octet_string("key", (void *)key, SBX_KEY_SIZE),
		OSSL_PARAM_octet_string("info", (void *)info, info_size),
		OSSL_PARAM_END
	};
	EVP_KDF *hkdf = EVP_KDF_fetch(NULL, "HKDF", NULL);
	EVP_KDF_CTX *work = EVP_KDF_CTX_new(hkdf);
	bool done = work && EVP_KDF_derive(work, out, out_size, inputs) > 0;

	EVP_KDF_CTX_free(work);
	EVP_KDF_free(hkdf);
	return done;
}

bool crypto_poly1305(const uint8_t key[SBX_KEY_SIZE], const void *data, size_t size,
		     uint8_t tag[SBX_TAG_SIZE])
{
	return EVP_Q_mac(NULL, "POLY1305", NULL, NULL, NULL, key, SBX_KEY_SIZE, data, size, tag,
			 SBX_TAG_SIZE, NULL);
}
