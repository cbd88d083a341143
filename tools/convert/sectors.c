// SPDX-License-Identifier: GPL-2.0
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>

#include "convert/sectors.h"
#include "core/base/advice.h"
#include "core/base/text.h"

#define IV_SIZE 16

struct mode {
	const char *name;
	unsigned int key_size;
	const char *cipher;	/* libcrypto's name */
	uint64_t iv_mask;
	bool is_essiv;
};

static const struct mode modes[] = {
	{ "aes-xts-plain64", 32, "aes-128-xts", UINT64_MAX, false },
	{ "aes-xts-plain64", 64, "aes-256-xts", UINT64_MAX, false },
	{ "aes-xts-plain", 32, "aes-128-xts", UINT32_MAX, false },
	{ "aes-xts-plain", 64, "aes-256-xts", UINT32_MAX, false },
	{ "aes-cbc-essiv:sha256", 16, "aes-128-cbc", UINT64_MAX, true },
	{ "aes-cbc-essiv:sha256", 32, "aes-256-cbc", UINT64_MAX, true },
};

struct sectors {
	const struct mode *mode;
	unsigned int size;
	uint64_t first_iv;
	EVP_CIPHER_CTX *data, *essiv;
};

static const struct mode *find_mode(const struct luks *luks)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(modes); i++) {
		if (!strcmp(modes[i].name, luks->cipher) && modes[i].key_size == luks->key_size)
			return &modes[i];
	}
	return NULL;
}

struct error *sectors_check(const struct luks *luks, const char *path)
{
	char shown[ESCAPED_SIZE(sizeof(luks->cipher))];

	if (find_mode(luks))
		return NULL;
	return advise(fail(STATUS_USAGE, "%s has the cipher %s with %u bits, which this cannot read.",
			   path, print_escaped(shown, luks->cipher, sizeof(luks->cipher)),
			   8 * luks->key_size), "To change its cipher first",
		      "cryptsetup reencrypt %s --cipher aes-xts-plain64 --key-size 512", path);
}

static struct error *fail_libcrypto(void)
{
	return fail(STATUS_USAGE, "Cannot decrypt the LUKS volume: libcrypto has failed.");
}

struct error *sectors_open(struct sectors **result, const struct luks *luks, const uint8_t *key)
{
	struct sectors *sectors = calloc(1, sizeof(*sectors));
	uint8_t hash[SBX_HASH_SIZE];
	bool is_open;

	*result = sectors;
	if (!sectors)
		return fail_memory();
	*sectors = (struct sectors){ find_mode(luks), luks->sector_size, luks->first_iv,
				     EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_new() };
	hash_bytes(key, luks->key_size, hash);
	is_open = sectors->mode && sectors->data && sectors->essiv &&
		  EVP_DecryptInit_ex(sectors->data, EVP_get_cipherbyname(sectors->mode->cipher), NULL,
				     key, NULL) &&
		  EVP_EncryptInit_ex(sectors->essiv, EVP_aes_256_ecb(), NULL, hash, NULL);
	explicit_bzero(hash, sizeof(hash));
	return is_open ? NULL : fail_libcrypto();
}

void sectors_close(struct sectors *sectors)
{
	if (!sectors)
		return;
	EVP_CIPHER_CTX_free(sectors->data);
	EVP_CIPHER_CTX_free(sectors->essiv);
	free(sectors);
}

struct error *sectors_decrypt(struct sectors *sectors, uint64_t offset, uint8_t *data, size_t length)
{
	size_t at;
	int done;

	for (at = 0; at < length; at += sectors->size) {
		/* It counts 512 bytes, whatever size the sectors have. */
		uint64_t number = sectors->first_iv + (offset + at) / SECTOR_SIZE;
		uint64_t words[] = { htole64(number & sectors->mode->iv_mask), 0 };
		uint8_t *iv = (uint8_t *)words;

		if ((sectors->mode->is_essiv &&
		     !EVP_EncryptUpdate(sectors->essiv, iv, &done, iv, IV_SIZE)) ||
		    !EVP_DecryptInit_ex(sectors->data, NULL, NULL, NULL, iv) ||
		    EVP_Cipher(sectors->data, data + at, data + at, sectors->size) <= 0)
			return fail_libcrypto();
	}
	return NULL;
}
