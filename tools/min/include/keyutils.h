/* SPDX-License-Identifier: GPL-2.0 */
/* What the core calls of libkeyutils. Each is one system call. */
#ifndef TOOLS_MIN_KEYUTILS_H
#define TOOLS_MIN_KEYUTILS_H

#include <linux/keyctl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#define key_serial_t int32_t

static inline key_serial_t add_key(const char *type, const char *description, const void *payload,
				   size_t size, key_serial_t keyring)
{
	return syscall(SYS_add_key, type, description, payload, size, keyring);
}

static inline long keyctl_read(key_serial_t id, char *buffer, size_t size)
{
	return syscall(SYS_keyctl, KEYCTL_READ, id, buffer, size);
}

/* These take no size, which would need its full width. */
#define request_key(...)		syscall(SYS_request_key, __VA_ARGS__)
#define keyctl_clear(...)		syscall(SYS_keyctl, KEYCTL_CLEAR, __VA_ARGS__)
#define keyctl_get_keyring_ID(...)	syscall(SYS_keyctl, KEYCTL_GET_KEYRING_ID, __VA_ARGS__)
#define keyctl_invalidate(...)		syscall(SYS_keyctl, KEYCTL_INVALIDATE, __VA_ARGS__)
#define keyctl_link(...)		syscall(SYS_keyctl, KEYCTL_LINK, __VA_ARGS__)
#define keyctl_search(...)		syscall(SYS_keyctl, KEYCTL_SEARCH, __VA_ARGS__)
#define keyctl_set_timeout(...)		syscall(SYS_keyctl, KEYCTL_SET_TIMEOUT, __VA_ARGS__)

#endif
