/* SPDX-License-Identifier: GPL-2.0 */
/* The application's properties. OP-TEE's development kit looks for this file by name. */
#ifndef USER_TA_HEADER_DEFINES_H
#define USER_TA_HEADER_DEFINES_H

#define TA_UUID { 0x320f6d4d, 0x394b, 0x441d, { 0xb8, 0x89, 0x96, 0x2f, 0x77, 0x90, 0xbd, 0xee } }

/*
 * OP-TEE runs one call at a time in a single instance, which is all the locking
 * that there is. It stays loaded, so that a seal needs no file from Linux.
 */
#define TA_FLAGS (TA_FLAG_SINGLE_INSTANCE | TA_FLAG_MULTI_SESSION | TA_FLAG_INSTANCE_KEEP_ALIVE)

#define TA_STACK_SIZE	(8 * 1024)
#define TA_DATA_SIZE	(16 * 1024)
#define TA_DESCRIPTION	"StrongBox counters"

#endif
