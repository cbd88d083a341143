/* SPDX-License-Identifier: GPL-2.0 */
/* Passphrases from files and pipes, by cryptsetup's rules and with its reader. */
#ifndef TOOLS_SLOTS_KEY_FILE_H
#define TOOLS_SLOTS_KEY_FILE_H

#include "core/base/passphrase.h"

struct error *key_file_read_part(struct passphrase *passphrase, const struct key_file *file);
/* One line of stdin, without its newline. The next one stays unread. */
struct error *key_file_read_line(struct passphrase *passphrase);

/* Saves a raw key durably, for its owner alone. Refuses a @path that exists. */
struct error *key_file_write(const char *path, const uint8_t key[SBX_KEY_SIZE]);

#endif
