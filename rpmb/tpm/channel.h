/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Commands to the default TPM, one at a time. Nothing here is authenticated.
 *
 * Every call may sleep, and only sbx_channel_init() allocates. The caller
 * serializes calls on one channel.
 */
#ifndef SBX_CHANNEL_H
#define SBX_CHANNEL_H

#include "../backend.h"

/* A command's tag. */
#define SBX_TPM_NO_SESSIONS	0x8001
#define SBX_TPM_SESSIONS	0x8002

struct sbx_channel {
	struct sbx_counter *counter;	/* is told why a call failed */
	struct tpm_buf *buf;
	struct tpm_chip *chip;		/* only while it is locked */
	u32 recovery_ms;		/* the wait that the TPM asked for at the last failure */
};

int sbx_channel_init(struct sbx_channel *channel, struct sbx_counter *counter);
void sbx_channel_exit(struct sbx_channel *channel);

/* Keeps the TPM's other users out. Commands are sent only between these two. */
int sbx_channel_lock(struct sbx_channel *channel);
void sbx_channel_unlock(struct sbx_channel *channel);

/* A command's body is built here, and the reply's takes its place. */
void *sbx_channel_body(const struct sbx_channel *channel);
size_t sbx_channel_reply_size(const struct sbx_channel *channel);

/* Sends a body of @size bytes. -EAGAIN if the TPM may take it later. */
int sbx_channel_run(struct sbx_channel *channel, u16 tag, u32 code, size_t size);
/* The same, but explains nothing: gives an errno, or the TPM's response code. */
ssize_t sbx_channel_transmit(struct sbx_channel *channel, u16 tag, u32 code, size_t size);
/* Copies a capability's items, from @first on. Gives how many, or an errno, unexplained. */
int sbx_channel_list(struct sbx_channel *channel, u32 capability, u32 first, void *items,
		     size_t item_size, u32 most);

#endif
