// SPDX-License-Identifier: GPL-2.0
/*
 * fscrypt DIRECTORY <KEY: adds a key of 64 bytes to the filesystem, and gives the directory
 * the policy that Android uses, or checks that it has it.
 */
#include <err.h>
#include <fcntl.h>
#include <linux/fscrypt.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct fscrypt_add_key_arg *key = calloc(1, sizeof(*key) + FSCRYPT_MAX_KEY_SIZE);
	struct fscrypt_policy_v2 policy = {
		.version = FSCRYPT_POLICY_V2,
		.contents_encryption_mode = FSCRYPT_MODE_AES_256_XTS,
		.filenames_encryption_mode = FSCRYPT_MODE_AES_256_CTS,
		.flags = FSCRYPT_POLICY_FLAGS_PAD_16,
	};
	int directory = argc == 2 ? open(argv[1], O_RDONLY | O_DIRECTORY) : -1;

	if (!key || directory < 0 ||
	    read(STDIN_FILENO, key->raw, FSCRYPT_MAX_KEY_SIZE) != FSCRYPT_MAX_KEY_SIZE)
		errx(1, "usage: fscrypt DIRECTORY <KEY");
	key->key_spec.type = FSCRYPT_KEY_SPEC_TYPE_IDENTIFIER;
	key->raw_size = FSCRYPT_MAX_KEY_SIZE;
	if (ioctl(directory, FS_IOC_ADD_ENCRYPTION_KEY, key))
		err(1, "adding the key");
	memcpy(policy.master_key_identifier, key->key_spec.u.identifier,
	       FSCRYPT_KEY_IDENTIFIER_SIZE);
	if (ioctl(directory, FS_IOC_SET_ENCRYPTION_POLICY, &policy))
		err(1, "setting the policy");
	return 0;
}
