/* SPDX-License-Identifier: GPL-2.0 */
/* Passphrases and raw keys, in secret memory. */
#ifndef TOOLS_CORE_BASE_PASSPHRASE_H
#define TOOLS_CORE_BASE_PASSPHRASE_H

#include "core/base/error.h"
#include "metadata/disk/format.h"

#define MAX_PASSPHRASE (8 * MIB)

enum passphrase_source {
	PASSPHRASE_TERMINAL,
	PASSPHRASE_PIPE,	/* one line of stdin */
	PASSPHRASE_FILE,	/* every byte */
};

/* Call passphrase_free() after any call that fills one in, even on failure. */
struct passphrase {
	char *bytes;
	size_t size;
	enum passphrase_source source;
};

/* Asks the user for the passphrase of @what. */
typedef struct error *(ask_fn)(struct passphrase *passphrase, const char *what);

/* The part of a file that is a passphrase. The part `slots` reads it. */
struct key_file {
	const char *path;	/* "-" is stdin */
	uint64_t offset, size;	/* a size of 0 reaches to the end */
	const char *size_name;	/* of the option that gives the size, for messages */
};

void passphrase_free(struct passphrase *passphrase);
bool passphrase_ends_with(const struct passphrase *passphrase, const char *ending);

/* Reads at most @most bytes from the start of a file; "-" is stdin. */
struct error *passphrase_read_start(struct passphrase *passphrase, const char *path, size_t most);
/* Reads a file of exactly 32 bytes, or a line of 64 hex digits. @what names it in messages. */
struct error *key_file_read(const char *path, const char *what, uint8_t key[SBX_KEY_SIZE]);
/* Makes a key file durable, before anything depends on it alone. @path may be NULL, or no file. */
struct error *key_file_flush(const char *path);

#endif
