// SPDX-License-Identifier: GPL-2.0
/*
 * All slots are in one object. OP-TEE says "not found" for a missing chip as it
 * does for a missing object, so only a slot that was read can count as empty.
 */

#include <tee_internal_api_extensions.h>

#include "../message.h"
#include "slots.h"

/* Never TEE_STORAGE_PRIVATE, which may be a file that Linux can put back. */
#define STORAGE	TEE_STORAGE_PRIVATE_RPMB
#define ACCESS	(TEE_DATA_FLAG_ACCESS_READ | TEE_DATA_FLAG_ACCESS_WRITE)

TEE_Result slots_open(TEE_ObjectHandle *slots, bool make)
{
	static const struct slot empty[SBX_TEE_SLOTS];
	static const char name[] = "slots";
	TEE_Result result;

	result = TEE_OpenPersistentObject(STORAGE, name, sizeof(name), ACCESS, slots);
	if (result != TEE_ERROR_ITEM_NOT_FOUND || !make)
		return result;
	/* This fails if the storage is away, or if the object is there after all. */
	return TEE_CreatePersistentObject(STORAGE, name, sizeof(name), ACCESS, TEE_HANDLE_NULL,
					  empty, sizeof(empty), slots);
}

static TEE_Result slots_seek(TEE_ObjectHandle slots, uint32_t number)
{
	return TEE_SeekObjectData(slots, number * sizeof(struct slot), TEE_DATA_SEEK_SET);
}

TEE_Result slots_load(TEE_ObjectHandle slots, uint32_t number, struct slot *slot)
{
	TEE_Result result = slots_seek(slots, number);
	size_t size = 0;

	if (!result)
		result = TEE_ReadObjectData(slots, slot, sizeof(*slot), &size);
	return result || size == sizeof(*slot) ? result : TEE_ERROR_CORRUPT_OBJECT;
}

TEE_Result slots_store(TEE_ObjectHandle slots, uint32_t number, const struct slot *slot,
		       size_t size)
{
	return slots_seek(slots, number) ?: TEE_WriteObjectData(slots, slot, size);
}
