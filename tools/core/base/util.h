/* SPDX-License-Identifier: GPL-2.0 */
/* Small helpers that the C library lacks. */
#ifndef TOOLS_CORE_BASE_UTIL_H
#define TOOLS_CORE_BASE_UTIL_H

#include <endian.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SECTOR_SIZE	512
#define KIB		1024ULL
#define MIB		(1024 * KIB)

#define PRINTF(index) __attribute__((format(printf, index, index + 1)))

#ifndef ARRAY_SIZE
#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#endif

static inline bool is_zero(const void *data, size_t size)
{
	const uint8_t *byte = data;

	while (size && !byte[size - 1])
		size--;
	return !size;
}

static inline bool is_power_of_two(uint64_t value)
{
	return value && !(value & (value - 1));
}

#endif
