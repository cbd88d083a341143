/* SPDX-License-Identifier: GPL-2.0 */
/* Crypts by name and id, from the module's own list. */
#ifndef TOOLS_CORE_BASE_CRYPT_H
#define TOOLS_CORE_BASE_CRYPT_H

#include "core/base/error.h"

/* Whether the module has code for this CPU's AES instructions. */
bool module_has_aes(void);
/* The fastest on this CPU of those with a wide margin and constant-time code. */
const char *default_crypt(void);
/* Fails with the list of names. */
struct error *find_crypt(const char *name, unsigned int *id);
struct error *check_crypt(const char *name);
/* Expansion bytes for each flake, of a crypt that find_crypt() gave. */
unsigned int expansion_of_crypt(unsigned int id, unsigned int flake_shift);

/* For a crypt that a volume's records are too small for. */
#define NO_EXPANSION_ROOM \
	"the volume has no room for that crypt's expansion bytes.\n" \
	"A mirror can have it, and so can a volume that is formatted with --allow-crypts"

#define CRYPT_NAME 24
/* An id that is too new comes out as "crypt-<id>". */
const char *name_of_crypt(unsigned int id, char name[CRYPT_NAME]);

#endif
