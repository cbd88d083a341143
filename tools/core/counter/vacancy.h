/* SPDX-License-Identifier: GPL-2.0 */
/* A counter to advise for a rebind: one that the rebind will not find taken. */
#ifndef TOOLS_CORE_COUNTER_VACANCY_H
#define TOOLS_CORE_COUNTER_VACANCY_H

#include "core/counter/counter.h"

/*
 * Gives @wanted unless a binding other than @own has its place. Then it gives the next free
 * place on a device, or leaves a chip's or TPM's open. Writes nothing.
 */
const char *vacancy_near(const char *wanted, const uint8_t own[SBX_ID_SIZE],
			 const struct counter_access *access, char text[SBX_COUNTER_TEXT]);

#endif
