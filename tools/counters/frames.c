// SPDX-License-Identifier: GPL-2.0
#include <openssl/crypto.h>
#include <string.h>

#include "core/base/secret.h"
#include "core/volume/derive.h"
#include "counters/frames.h"
#include "counters/retry.h"

/* OP-TEE's storage starts with this, in block 0. */
#define OPTEE_MAGIC 0x52504d42

static uint16_t result_of(const struct sbx_rpmb_frame *reply)
{
	return be16toh(reply->result) & ~SBX_RPMB_EXPIRED;
}

static bool is_signed(const struct sbx_rpmb_frame *reply, const uint8_t *key)
{
	uint8_t mac[SBX_HASH_SIZE];

	hmac_bytes(key, reply->data, SBX_RPMB_SIGNED_SIZE, mac);
	return !CRYPTO_memcmp(mac, reply->mac, sizeof(mac));
}

/* Leaves the MAC to the caller, and lets a blank chip's refusal pass. */
static struct error *query(const struct chip *chip, enum sbx_rpmb_request type, uint16_t block,
			   struct sbx_rpmb_frame *reply)
{
	struct sbx_rpmb_frame request = { .type = htobe16(type), .block = htobe16(block) };
	struct error *err;

	err = random_fill(request.nonce, sizeof(request.nonce));
	if (!err)
		err = chip_exchange(chip, &request, reply);
	if (err || (type == SBX_RPMB_COUNT_WRITES && result_of(reply) == SBX_RPMB_NO_KEY))
		return err;
	if (result_of(reply) != SBX_RPMB_OK)
		return fail(STATUS_DEVICE, "The RPMB chip %s reports the failure %#x.", chip->name,
			    be16toh(reply->result));
	if (be16toh(reply->type) != SBX_RPMB_REPLY(type) ||
	    memcmp(reply->nonce, request.nonce, sizeof(request.nonce)) ||
	    (type == SBX_RPMB_READ && reply->block != request.block))
		return fail(STATUS_DEVICE, "A reply from the RPMB chip %s is another request's.",
			    chip->name);
	return NULL;
}

static struct error *examine_once(const struct chip *chip, const uint8_t *key,
				  struct chip_state *state)
{
	struct sbx_rpmb_frame reply;
	struct error *err = query(chip, SBX_RPMB_COUNT_WRITES, 0, &reply);

	*state = (struct chip_state){ .key = CHIP_BLANK };
	if (err || result_of(&reply) == SBX_RPMB_NO_KEY)
		return err;
	state->key = !key ? CHIP_PROGRAMMED : is_signed(&reply, key) ? CHIP_OURS : CHIP_FOREIGN;
	state->writes = be32toh(reply.writes);
	state->expired = state->writes == SBX_RPMB_LAST_WRITE ||
			 (be16toh(reply.result) & SBX_RPMB_EXPIRED);
	return NULL;
}

struct error *chip_examine(const struct chip *chip, const uint8_t *key, struct chip_state *state)
{
	struct sbx_retry retry = {};
	bool signed_or_keyless;
	struct error *err;

	do {
		err = examine_once(chip, key, state);
		signed_or_keyless = state->key == CHIP_OURS || state->key == CHIP_PROGRAMMED;
	} while (retry_again(&retry, &err, signed_or_keyless ? 0 : state->key));
	if (err)
		state->key = CHIP_UNKNOWN;
	return err;
}

struct error *chip_count_writes(const struct chip *chip, const uint8_t *key, struct chip_state *state)
{
	struct error *err = chip_examine(chip, key, state);

	if (!err && state->key == CHIP_BLANK)
		return fail(STATUS_COUNTER,
			    "The RPMB chip %s is blank: it has no key yet.\n"
			    "To give it one for good, see `strongbox counter provision --help`.",
			    chip->name);
	if (!err && state->key == CHIP_FOREIGN)
		return fail(STATUS_COUNTER,
			    "The RPMB chip %s holds another key, or its replies are garbled.\n"
			    "This may not be its key file, or its firmware may own it.\n"
			    "A chip's key cannot be read or changed.",
			    chip->name);
	return err;
}

static struct error *read_once(const struct chip *chip, const uint8_t *key, uint16_t block,
			       struct sbx_counter_record *data)
{
	struct sbx_rpmb_frame reply;
	struct error *err = query(chip, SBX_RPMB_READ, block, &reply);

	if (err)
		return err;
	if (key && !is_signed(&reply, key))
		return fail(STATUS_DEVICE, "A reply from the RPMB chip %s was forged or garbled.",
			    chip->name);
	memcpy(data, reply.data, sizeof(*data));
	return NULL;
}

struct error *chip_read(const struct chip *chip, const uint8_t *key, uint16_t block,
			struct sbx_counter_record *data)
{
	struct sbx_retry retry = {};
	struct error *err;

	do {
		err = read_once(chip, key, block, data);
	} while (retry_again(&retry, &err, 0));
	return err;
}

static void send_unchecked(const struct chip *chip, const struct sbx_rpmb_frame *request)
{
	struct sbx_rpmb_frame reply;

	error_free(chip_exchange(chip, request, &reply));
}

void chip_write(const struct chip *chip, const uint8_t *key, uint32_t writes, uint16_t block,
		const struct sbx_counter_record *data)
{
	struct sbx_rpmb_frame request = {
		.type = htobe16(SBX_RPMB_WRITE),
		.writes = htobe32(writes),
		.block = htobe16(block),
		.blocks = htobe16(1),
	};

	memcpy(request.data, data, sizeof(*data));
	hmac_bytes(key, request.data, SBX_RPMB_SIGNED_SIZE, request.mac);
	send_unchecked(chip, &request);
}

void chip_program(const struct chip *chip, const uint8_t *key)
{
	struct sbx_rpmb_frame *request = secret_alloc(sizeof(*request));

	if (!request)
		error_fatal(fail_memory());
	request->type = htobe16(SBX_RPMB_PROGRAM_KEY);
	memcpy(request->mac, key, SBX_KEY_SIZE);
	send_unchecked(chip, request);
	secret_free(request);
}

/* OP-TEE counts the chip's writes itself, and takes any block that it has not used for free. */
struct error *chip_need_no_optee(const struct chip *chip)
{
	const uint32_t magic = htole32(OPTEE_MAGIC);
	struct sbx_counter_record first;
	struct error *err = chip_read(chip, NULL, 0, &first);

	if (err || memcmp(&first, &magic, sizeof(magic)))
		return err;
	err = fail(STATUS_BUSY,
		   "OP-TEE keeps its storage in the RPMB chip %s, and sharing that would harm both.\n"
		   "Use the counter tee, which OP-TEE keeps.", chip->name);
	return error_set_cause(err, CAUSE_FOREIGN);
}
