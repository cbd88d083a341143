/* SPDX-License-Identifier: GPL-2.0 */
/* Passphrases and key files, by cryptsetup's rules. */
#ifndef TOOLS_CLI_PROMPT_H
#define TOOLS_CLI_PROMPT_H

#include "cli/options.h"
#include "core/base/error.h"
#include "core/base/util.h"
#include "metadata/disk/format.h"

enum passphrase_source {
	PASSPHRASE_TERMINAL,
	PASSPHRASE_PIPE,	/* one line of stdin */
	PASSPHRASE_FILE,	/* every byte */
};

struct passphrase {
	char *bytes;
	size_t size;
	enum passphrase_source source;
};

/* The options that name a key file and a part of it. */
struct key_file_options {
	enum option_id file, offset, size;
};

extern const struct key_file_options key_file, new_key_file;

/* Call passphrase_free() afterwards, even on failure. */
int passphrase_read(struct passphrase *passphrase, const struct key_file_options *from,
		    const char *device);
/* For a new key slot: a terminal asks twice, and an empty one is refused. */
int passphrase_choose(struct passphrase *passphrase, const struct key_file_options *from,
		      const char *device);
void passphrase_free(struct passphrase *passphrase);
/* After a refusal, points out a line ending that may be the cause. */
void passphrase_hint(const struct passphrase *passphrase);

/* Reads a file of exactly 32 bytes; "-" is stdin. @what names it in messages. */
int key_file_read(const char *path, const char *what, uint8_t key[SBX_KEY_SIZE]);

#endif
