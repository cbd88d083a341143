/* SPDX-License-Identifier: GPL-2.0 */
/* The random choices of the Freestyle crypts. */
#ifndef TOOLS_RESCUE_DICE_H
#define TOOLS_RESCUE_DICE_H

#include <openssl/rand.h>

#include "core/base/error.h"

/* A number below @sides, with a bias of under 2^-32. */
static inline uint32_t dice_roll(uint32_t sides)
{
	uint64_t value;

	if (RAND_priv_bytes((unsigned char *)&value, sizeof(value)) != 1)
		error_fatal(fail(STATUS_USAGE, "Cannot get random bytes: libcrypto has failed."));
	return value % sides;
}

#endif
