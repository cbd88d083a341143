/* SPDX-License-Identifier: GPL-2.0 */
/* Decrypting the sectors of a LUKS volume, as dm-crypt does. */
#ifndef TOOLS_CONVERT_SECTORS_H
#define TOOLS_CONVERT_SECTORS_H

#include "slots/foreign/luks.h"

struct sectors;

/* Fails for a cipher that is not known here, and advises on that. */
struct error *sectors_check(const struct luks *luks, const char *path);
/* Close it even on failure. */
struct error *sectors_open(struct sectors **sectors, const struct luks *luks, const uint8_t *key);
/* NULL is allowed. */
void sectors_close(struct sectors *sectors);
/* Whole sectors, in place. @offset is within the volume. */
struct error *sectors_decrypt(struct sectors *sectors, uint64_t offset, uint8_t *data, size_t length);

#endif
