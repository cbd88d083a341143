/* SPDX-License-Identifier: GPL-2.0 */
/* What the tool takes from glibc, and musl lacks. The build puts this ahead of every file. */
#ifndef TOOLS_MIN_LIBC_H
#define TOOLS_MIN_LIBC_H

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifndef __GLIBC__

/* Before 1.2.5 musl has no statx(), and since then one that lacks stx_mnt_id. */
#define statx		kernel_statx
#define statx_timestamp	kernel_statx_timestamp
#include <linux/stat.h>

#ifndef AT_STATX_DONT_SYNC
#define AT_STATX_DONT_SYNC 0x4000
#endif

static inline int statx(int directory, const char *path, int flags, unsigned int mask,
			struct statx *file)
{
	return syscall(SYS_statx, directory, path, flags, mask, file);
}

typedef int (*comparison_fn_t)(const void *, const void *);

#endif

#ifndef TEMP_FAILURE_RETRY
#define TEMP_FAILURE_RETRY(call) ({				\
	long result_;						\
								\
	do {							\
		result_ = (call);				\
	} while (result_ == -1 && errno == EINTR);		\
	result_;						\
})
#endif

#ifndef strndupa
#define strndupa(text, most) ({					\
	const char *text_ = (text);				\
	size_t size_ = strnlen(text_, most);			\
	char *copy_ = __builtin_alloca(size_ + 1);		\
								\
	copy_[size_] = '\0';					\
	(char *)memcpy(copy_, text_, size_);			\
})
#endif

#endif
