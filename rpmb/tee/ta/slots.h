/* SPDX-License-Identifier: GPL-2.0 */
/* The counters in OP-TEE's storage. Each call waits for the RPMB, and each write is atomic. */
#ifndef SBX_TA_SLOTS_H
#define SBX_TA_SLOTS_H

#include <tee_internal_api.h>

struct slot {
	uint64_t value;		/* outlasts a release */
	uint64_t used;
	uint8_t id[16];
	uint8_t key[32];
};

/* Without @make, TEE_ERROR_ITEM_NOT_FOUND if OP-TEE finds none. */
TEE_Result slots_open(TEE_ObjectHandle *slots, bool make);
TEE_Result slots_load(TEE_ObjectHandle slots, uint32_t number, struct slot *slot);
/* Writes the first @size bytes of @slot. */
TEE_Result slots_store(TEE_ObjectHandle slots, uint32_t number, const struct slot *slot,
		       size_t size);

#endif
