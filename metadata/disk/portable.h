/* SPDX-License-Identifier: GPL-2.0 */
/* The little that the format's rules take from the kernel, and the same for user space. */
#ifndef SBX_DISK_PORTABLE_H
#define SBX_DISK_PORTABLE_H

#include <linux/types.h>

#ifdef __KERNEL__

#include <linux/ctype.h>
#include <linux/kstrtox.h>
#include <linux/math64.h>
#include <linux/string.h>
#include <asm/byteorder.h>

#else

#include <ctype.h>
#include <endian.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define le16_to_cpu le16toh
#define le32_to_cpu le32toh
#define le64_to_cpu le64toh
#define cpu_to_le16 htole16
#define cpu_to_le32 htole32
#define cpu_to_le64 htole64

static inline __u64 div_u64_rem(__u64 dividend, __u32 divisor, __u32 *remainder)
{
	*remainder = dividend % divisor;
	return dividend / divisor;
}

/* For text that starts with a digit. */
static inline int kstrtou64(const char *text, unsigned int base, __u64 *number)
{
	char *end;

	errno = 0;
	*number = strtoull(text, &end, base);
	return *end ? -EINVAL : -errno;
}

#endif

#endif
