// SPDX-License-Identifier: GPL-2.0
/*
 * The trusted application that keeps `tee` counters. It runs in OP-TEE, not in
 * Linux. No request lowers a slot's value, whatever keys its sender has.
 */

#include <string_ext.h>
#include <tee_internal_api.h>
#include <tee_internal_api_extensions.h>

#include "../message.h"
#include "slots.h"

/* All that a call works on, in memory that Linux cannot change meanwhile. */
struct call {
	struct sbx_tee_message message;
	struct slot slot;
	TEE_ObjectHandle slots;
};

/* Linux's name for user 0: the version 5 UUID of "uid=0" in its TEE client namespace. */
static const TEE_UUID root = {
	0xef0180a3, 0x13f3, 0x5d1c, { 0xb7, 0xf5, 0x88, 0x8c, 0x0e, 0x21, 0x05, 0x9a }
};

static uint8_t challenges[SBX_TEE_SLOTS][16];
static TEE_OperationHandle hmac;
static TEE_ObjectHandle hmac_key;

/* OP-TEE ends the application if these fail, and the caller sees that as a fault. */
static void ta_compute_mac(const struct sbx_tee_message *message, const uint8_t key[32],
			   uint8_t mac[32])
{
	TEE_Attribute secret;
	size_t size = 32;

	TEE_InitRefAttribute(&secret, TEE_ATTR_SECRET_VALUE, key, 32);
	if (TEE_PopulateTransientObject(hmac_key, &secret, 1) ||
	    TEE_SetOperationKey(hmac, hmac_key))
		TEE_Panic(TEE_ERROR_GENERIC);
	TEE_MACInit(hmac, NULL, 0);
	if (TEE_MACComputeFinal(hmac, message, SBX_TEE_SIGNED_SIZE, mac, &size) ||
	    TEE_SetOperationKey(hmac, TEE_HANDLE_NULL))
		TEE_Panic(TEE_ERROR_GENERIC);
	TEE_ResetTransientObject(hmac_key);
}

static bool ta_is_signed_with(const struct sbx_tee_message *request, const uint8_t key[32])
{
	uint8_t mac[32];
	bool right;

	ta_compute_mac(request, key, mac);
	right = !consttime_memcmp(mac, request->mac, sizeof(mac));
	memzero_explicit(mac, sizeof(mac));
	return right;
}

/* Turns the request into its reply. */
static TEE_Result ta_reply(struct call *call, enum sbx_tee_code code)
{
	struct sbx_tee_message *reply = &call->message;

	reply->code = code;
	reply->value = call->slot.value;
	memcpy(reply->id, call->slot.id, sizeof(reply->id));
	memset(reply->key, 0, sizeof(reply->key));
	memset(reply->mac, 0, sizeof(reply->mac));
	if (sbx_tee_is_signed(reply)) {
		memcpy(reply->challenge, challenges[reply->slot], sizeof(reply->challenge));
		ta_compute_mac(reply, call->slot.key, reply->mac);
	}
	return TEE_SUCCESS;
}

static TEE_Result ta_store(struct call *call, size_t size)
{
	return slots_store(call->slots, call->message.slot, &call->slot, size);
}

static TEE_Result ta_create(struct call *call)
{
	const struct sbx_tee_message *request = &call->message;

	if (!ta_is_signed_with(request, request->key))
		return TEE_ERROR_MAC_INVALID;
	/* A commit may be one ahead of its counter. None of the slot's past may be current. */
	call->slot.value += 2;
	call->slot.used = true;
	memcpy(call->slot.id, request->id, sizeof(request->id));
	memcpy(call->slot.key, request->key, sizeof(request->key));
	return ta_store(call, sizeof(call->slot));
}

static TEE_Result ta_release(struct call *call)
{
	call->slot = (struct slot){ .value = call->slot.value };
	return ta_store(call, sizeof(call->slot)) ?: ta_reply(call, SBX_TEE_EMPTY);
}

static TEE_Result ta_serve_owner(struct call *call)
{
	const struct sbx_tee_message *request = &call->message;
	uint8_t *challenge = challenges[request->slot];
	bool fresh = !consttime_memcmp(request->challenge, challenge, sizeof(request->challenge));

	/* So no request that was held back can land once a later one has been answered. */
	TEE_GenerateRandom(challenge, sizeof(request->challenge));
	if (request->code != SBX_TEE_ADVANCE || !fresh || request->value != call->slot.value)
		return ta_reply(call, SBX_TEE_HOLDS);
	call->slot.value++;
	/* The value alone never spans two blocks, so this is one write to the chip. */
	return ta_store(call, sizeof(call->slot.value)) ?: ta_reply(call, SBX_TEE_ADVANCED);
}

static TEE_Result ta_serve(struct call *call)
{
	const struct sbx_tee_message *request = &call->message;
	TEE_Result result = slots_load(call->slots, request->slot, &call->slot);

	if (!result && !call->slot.used && request->code == SBX_TEE_CREATE)
		result = ta_create(call);
	if (result)
		return result;
	if (!call->slot.used)
		return ta_reply(call, SBX_TEE_EMPTY);
	if (memcmp(request->id, call->slot.id, sizeof(request->id)))
		return ta_reply(call, SBX_TEE_OTHER_ID);
	if (request->code == SBX_TEE_RELEASE)
		return ta_release(call);
	if (!ta_is_signed_with(request, call->slot.key))
		return ta_reply(call, SBX_TEE_OTHER_KEY);
	return ta_serve_owner(call);
}

TEE_Result TA_InvokeCommandEntryPoint(void *session __unused, uint32_t function, uint32_t types,
				      TEE_Param parameters[TEE_NUM_PARAMS])
{
	TEE_Result result = TEE_ERROR_BAD_PARAMETERS;
	struct call call = {};

	if (function != SBX_TEE_FUNCTION ||
	    types != TEE_PARAM_TYPES(TEE_PARAM_TYPE_MEMREF_INOUT, 0, 0, 0) ||
	    !parameters[0].memref.buffer || parameters[0].memref.size != sizeof(call.message))
		return result;
	memcpy(&call.message, parameters[0].memref.buffer, sizeof(call.message));

	if (call.message.slot < SBX_TEE_SLOTS && call.message.code >= SBX_TEE_READ &&
	    call.message.code <= SBX_TEE_RELEASE)
		result = slots_open(&call.slots, call.message.code == SBX_TEE_CREATE);
	if (!result) {
		result = ta_serve(&call);
		TEE_CloseObject(call.slots);
	} else if (result == TEE_ERROR_ITEM_NOT_FOUND && call.message.code != SBX_TEE_CREATE) {
		result = ta_reply(&call, SBX_TEE_NO_SLOTS);
	}
	if (!result)
		memcpy(parameters[0].memref.buffer, &call.message, sizeof(call.message));
	memzero_explicit(&call, sizeof(call));
	return result;
}

/* A release needs no key, and other users may have /dev/tee0 for other applications. */
TEE_Result TA_OpenSessionEntryPoint(uint32_t types __unused,
				    TEE_Param parameters[TEE_NUM_PARAMS] __unused,
				    void **session __unused)
{
	TEE_Identity caller;

	if (TEE_GetPropertyAsIdentity(TEE_PROPSET_CURRENT_CLIENT, "gpd.client.identity", &caller))
		return TEE_ERROR_ACCESS_DENIED;
	if (caller.login == TEE_LOGIN_REE_KERNEL ||
	    (caller.login == TEE_LOGIN_USER && !memcmp(&caller.uuid, &root, sizeof(root))))
		return TEE_SUCCESS;
	return TEE_ERROR_ACCESS_DENIED;
}

void TA_CloseSessionEntryPoint(void *session __unused)
{
}

TEE_Result TA_CreateEntryPoint(void)
{
	TEE_GenerateRandom(challenges, sizeof(challenges));
	return TEE_AllocateTransientObject(TEE_TYPE_HMAC_SHA256, 256, &hmac_key) ?:
	       TEE_AllocateOperation(&hmac, TEE_ALG_HMAC_SHA256, TEE_MODE_MAC, 256);
}

void TA_DestroyEntryPoint(void)
{
}
