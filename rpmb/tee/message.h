/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the module and the tool say to the trusted application in ta/, and what
 * it answers. Documentation/optee.md has the rules. Both sides run on one CPU,
 * so integers are in its order. Nothing here blocks.
 */
#ifndef SBX_TEE_MESSAGE_H
#define SBX_TEE_MESSAGE_H

#ifdef __KERNEL__
#include <linux/string.h>
#include <linux/types.h>
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#endif

/* Also in ta/Makefile and in the initramfs's hook. */
#define SBX_TEE_UUID { 0x32, 0x0f, 0x6d, 0x4d, 0x39, 0x4b, 0x44, 0x1d, \
		       0xb8, 0x89, 0x96, 0x2f, 0x77, 0x90, 0xbd, 0xee }
/* The one function. Its one parameter is a request, which the reply replaces. */
#define SBX_TEE_FUNCTION	1
#define SBX_TEE_SLOTS		32

/* No reply has a request's code, so neither can stand in for the other. */
enum sbx_tee_code {
	SBX_TEE_READ = 1,
	SBX_TEE_ADVANCE,	/* if the slot still has this value and this challenge */
	SBX_TEE_CREATE,		/* if the slot is empty */
	SBX_TEE_RELEASE,	/* if the slot has this id; needs no MAC */

	/* These two have a MAC, and the slot's value and new challenge. */
	SBX_TEE_HOLDS = 0x101,
	SBX_TEE_ADVANCED,
	/* These have no MAC. The last two have the slot's id and value. */
	SBX_TEE_EMPTY,
	SBX_TEE_OTHER_ID,
	SBX_TEE_OTHER_KEY,
	/* No counter was ever made, or the storage is away. Never a verdict. */
	SBX_TEE_NO_SLOTS,
};

struct sbx_tee_message {
	uint32_t code;
	uint32_t slot;
	uint64_t value;
	uint8_t id[16];		/* the binding's */
	uint8_t nonce[16];	/* the caller's, which the reply repeats */
	uint8_t challenge[16];	/* the application's, good for the slot's next request only */
	uint8_t key[32];	/* the counter key in SBX_TEE_CREATE, and zeros otherwise */
	uint8_t mac[32];	/* HMAC-SHA256 of all before it, under the counter key */
};

#define SBX_TEE_SIGNED_SIZE	offsetof(struct sbx_tee_message, mac)

/* GlobalPlatform's results, for which Linux has no header. */
#define SBX_TEE_NOT_FOUND	0xffff0008	/* from opening a session: no such application */
#define SBX_TEE_DENIED		0xffff0001
#define SBX_TEE_NO_SPACE	0xffff3041

static inline bool sbx_tee_is_signed(const struct sbx_tee_message *reply)
{
	return reply->code == SBX_TEE_HOLDS || reply->code == SBX_TEE_ADVANCED;
}

/* Checks all but the MAC. */
static inline bool sbx_tee_answers(const struct sbx_tee_message *reply,
				   const struct sbx_tee_message *request)
{
	return reply->code >= SBX_TEE_HOLDS && reply->code <= SBX_TEE_NO_SLOTS &&
	       reply->slot == request->slot &&
	       !memcmp(reply->nonce, request->nonce, sizeof(reply->nonce));
}

#endif
