/* SPDX-License-Identifier: GPL-2.0 */
/* Memory for keys: zeroed, locked, left out of core dumps, and wiped when freed. */
#ifndef TOOLS_CORE_BASE_SECRET_H
#define TOOLS_CORE_BASE_SECRET_H

#include "core/base/error.h"

/* NULL if there is no memory. */
void *secret_alloc(size_t size);
/* NULL is allowed. */
void secret_free(void *secret);

/* At most 256 bytes. Waits for the kernel's generator. */
struct error *random_fill(void *buffer, size_t size);

#endif
