// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "core/base/secret.h"
#include "core/system/wait.h"

/* Room for the mapping's length, which keeps the secret aligned. */
#define PREFIX 64

void *secret_alloc(size_t size)
{
	size_t length = size + PREFIX;
	size_t *mapping;

	if (length < size)
		return NULL;
	mapping = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mapping == MAP_FAILED)
		return NULL;
	/* A large key file may pass a plain user's limit, which is no reason to refuse it. */
	mlock(mapping, length);
	madvise(mapping, length, MADV_DONTDUMP);
	*mapping = length;
	return (uint8_t *)mapping + PREFIX;
}

void secret_free(void *secret)
{
	size_t *mapping, length;

	if (!secret)
		return;
	mapping = (size_t *)((uint8_t *)secret - PREFIX);
	length = *mapping;
	explicit_bzero(mapping, length);
	munmap(mapping, length);
}

struct error *random_fill(void *buffer, size_t size)
{
	struct error *err = NULL;

	wait_begin("the kernel to gather randomness");
	if (getentropy(buffer, size))
		err = fail_errno(errno, "Cannot get random bytes");
	wait_end();
	return err;
}
