// SPDX-License-Identifier: GPL-2.0
#include <openssl/evp.h>
#include <string.h>

#include "core/base/secret.h"
#include "core/volume/derive.h"
#include "slots/wrap.h"

bool wrap_key(const struct keys *keys, struct wrapped_key *copy, bool encrypt, const uint8_t *in,
	      uint8_t *out)
{
	uint8_t *wrapping_key = secret_alloc(SBX_KEY_SIZE);
	EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
	bool done = wrapping_key && cipher;
	int size;

	if (done)
		derive_key(keys, SBX_LABEL_WRAP, NULL, 0, wrapping_key);
	done = done &&
	       EVP_CipherInit_ex(cipher, EVP_chacha20_poly1305(), NULL, wrapping_key, copy->nonce,
				 encrypt) &&
	       (encrypt ||
		EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, sizeof(copy->tag), copy->tag)) &&
	       EVP_CipherUpdate(cipher, NULL, &size, copy->id, sizeof(copy->id)) &&
	       EVP_CipherUpdate(cipher, out, &size, in, SBX_KEY_SIZE) &&
	       EVP_CipherFinal_ex(cipher, out, &size) &&
	       (!encrypt ||
		EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, sizeof(copy->tag), copy->tag));
	EVP_CIPHER_CTX_free(cipher);
	secret_free(wrapping_key);
	if (!done)
		explicit_bzero(out, SBX_KEY_SIZE);
	return done;
}
