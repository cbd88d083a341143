// SPDX-License-Identifier: GPL-2.0
/*
 * A counter in a slot of the trusted application. Each request names what it
 * expects to find, so one whose reply was lost can be sent again.
 */
#include <openssl/crypto.h>

#include "core/base/facts.h"
#include "core/base/secret.h"
#include "core/volume/derive.h"
#include "counters/backends.h"
#include "counters/optee.h"
#include "counters/record.h"
#include "counters/retry.h"

/* An open volume's seals may use up a challenge. */
#define ATTEMPTS 8

/* A slot, as its last reply shows it. */
struct view {
	const struct counter *counter;	/* NULL to look with no id and no key */
	uint32_t slot;
	struct sbx_tee_message reply;
	bool lost_reply;
};

static struct error *need_slots(const struct view *view)
{
	if (view->reply.code != SBX_TEE_NO_SLOTS)
		return NULL;
	return error_set_cause(fail(STATUS_COUNTER,
				    "OP-TEE finds no counters: its RPMB is away, or is new."),
			       CAUSE_UNUSED);
}

static struct error *check_reply(const struct view *view, const struct sbx_tee_message *request)
{
	const struct sbx_tee_message *reply = &view->reply;
	uint8_t mac[SBX_HASH_SIZE];
	bool right = false;

	if (!sbx_tee_answers(reply, request))
		return fail(STATUS_COUNTER, "OP-TEE's reply is stale or malformed.");
	if (!sbx_tee_is_signed(reply))
		return view->counter ? need_slots(view) : NULL;
	if (view->counter) {
		hmac_bytes(view->counter->key, reply, SBX_TEE_SIGNED_SIZE, mac);
		right = !CRYPTO_memcmp(mac, reply->mac, sizeof(mac));
		explicit_bzero(mac, sizeof(mac));
	}
	return right ? NULL : fail(STATUS_COUNTER, "OP-TEE's reply has a wrong HMAC.");
}

static struct error *ask_once(struct view *view, struct sbx_tee_message *request)
{
	struct error *err = random_fill(request->nonce, sizeof(request->nonce));

	if (err)
		return err;
	if (view->counter)
		hmac_bytes(view->counter->key, request, SBX_TEE_SIGNED_SIZE, request->mac);
	err = optee_exchange(request, &view->reply);
	return err ?: check_reply(view, request);
}

/* With @insist, a reply that has no MAC counts only once it has come often enough. */
static struct error *ask(struct view *view, struct sbx_tee_message *request, bool insist)
{
	struct sbx_retry retry = {};
	struct error *err;
	bool doubtful;

	request->slot = view->slot;
	do {
		err = ask_once(view, request);
		if (error_is(err, CAUSE_SILENT))
			break;
		view->lost_reply |= !!err;
		doubtful = insist && !err && !sbx_tee_is_signed(&view->reply);
	} while (retry_again(&retry, &err, doubtful ? view->reply.code : 0));
	return err;
}

static struct error *ask_as_owner(struct view *view, enum sbx_tee_code code, uint64_t value)
{
	struct sbx_tee_message request = { .code = code, .value = value };
	struct error *err;

	memcpy(request.id, view->counter->id, SBX_ID_SIZE);
	memcpy(request.challenge, view->reply.challenge, sizeof(request.challenge));
	if (code == SBX_TEE_CREATE)
		memcpy(request.key, view->counter->key, SBX_KEY_SIZE);
	err = ask(view, &request, true);
	explicit_bzero(&request, sizeof(request));
	return err;
}

static struct error *glance(struct view *view, uint32_t slot)
{
	struct sbx_tee_message request = { .code = SBX_TEE_READ };

	*view = (struct view){ .slot = slot };
	return ask(view, &request, false);
}

static enum sbx_holding holding_of(const struct view *view)
{
	switch (view->reply.code) {
	case SBX_TEE_EMPTY:
	case SBX_TEE_NO_SLOTS:
		return SBX_HOLDS_NOTHING;
	case SBX_TEE_OTHER_ID:
		return SBX_HOLDS_ANOTHER;
	case SBX_TEE_OTHER_KEY:
		return SBX_HOLDS_DAMAGED;
	default:
		return SBX_HOLDS_OURS;
	}
}

static struct view view_of(const struct counter *counter)
{
	return (struct view){ .counter = counter, .slot = counter->spec.location };
}

static bool tee_present(void)
{
	char node[OPTEE_NODE_SIZE];

	return !failed(optee_find(node));
}

/* The application answers before its storage does, so look at that. */
static struct error *tee_locate(struct sbx_counter_spec *spec)
{
	struct view view;

	return glance(&view, spec->location) ?: need_slots(&view);
}

static struct error *empty_slot(uint32_t slot, const uint8_t id[SBX_ID_SIZE])
{
	struct sbx_tee_message request = { .code = SBX_TEE_RELEASE };
	struct view view = { .slot = slot };

	memcpy(request.id, id, SBX_ID_SIZE);
	return ask(&view, &request, false);
}

static struct error *choose_slot(struct sbx_counter_spec *spec)
{
	struct error *err;
	struct view view;

	for (spec->location = 0; spec->location < SBX_TEE_SLOTS; spec->location++) {
		err = glance(&view, spec->location);
		spec->has_location = !err && holding_of(&view) == SBX_HOLDS_NOTHING;
		if (err || spec->has_location)
			return err;
	}
	err = fail(STATUS_BUSY, "All %d slots in OP-TEE are taken. Release one.", SBX_TEE_SLOTS);
	return counter_advise_probe(err, SBX_COUNTER_TEE);
}

static struct error *tee_create(struct counter *counter, uint64_t *value)
{
	struct error *err = counter->spec.has_location ? NULL : choose_slot(&counter->spec);
	struct view view = view_of(counter);

	if (err)
		return err;
	err = ask_as_owner(&view, SBX_TEE_CREATE, 0);
	if (!err && holding_of(&view) == SBX_HOLDS_ANOTHER)
		return counter_refuse_taken(&counter->spec);
	if (!err)
		err = holding_need_ours(&counter->spec, holding_of(&view));
	if (err && err->cause != CAUSE_SILENT)
		error_free(empty_slot(view.slot, counter->id));
	*value = view.reply.value;
	return err;
}

static struct error *tee_read(const struct counter *counter, uint64_t *value)
{
	struct view view = view_of(counter);
	struct error *err = ask_as_owner(&view, SBX_TEE_READ, 0);

	if (err)
		return err;
	*value = view.reply.value;
	return error_set_cause(holding_need_ours(&counter->spec, holding_of(&view)),
			       CAUSE_COUNTER_GONE);
}

/* The first attempt only fetches a challenge. */
static struct error *tee_advance(const struct counter *counter, uint64_t value)
{
	struct view view = view_of(counter);
	unsigned int attempt;
	struct error *err;

	for (attempt = 0; attempt < ATTEMPTS; attempt++) {
		err = ask_as_owner(&view, SBX_TEE_ADVANCE, value);
		if (!err)
			err = holding_need_ours(&counter->spec, holding_of(&view));
		if (err || view.reply.code == SBX_TEE_ADVANCED ||
		    (attempt && view.lost_reply && view.reply.value == value + 1))
			return err;
		err = counter_need_unmoved(view.reply.value, value);
		if (err)
			return err;
	}
	return fail(STATUS_BUSY, "Other users keep the counter busy.");
}

static struct error *tee_release(const struct counter *counter, enum counter_owner owner)
{
	struct view view = view_of(counter);
	struct error *err = ask_as_owner(&view, SBX_TEE_READ, 0);

	if (!err)
		err = holding_need_releasable(&counter->spec, holding_of(&view), owner);
	if (err || !holding_is_to_zero(holding_of(&view), owner))
		return err;
	err = empty_slot(view.slot, view.reply.id);
	if (!err)
		err = ask_as_owner(&view, SBX_TEE_READ, 0);
	if (!err && holding_is_to_zero(holding_of(&view), owner))
		return fail(STATUS_COUNTER, "OP-TEE still shows a counter in slot %u.", view.slot);
	return err;
}

static struct error *tee_probe(const struct sbx_counter_spec *wanted,
			       const struct counter_access *access, struct json_object *list)
{
	uint64_t end = wanted->has_location ? wanted->location + 1 : SBX_TEE_SLOTS;
	struct json_object *facts, *counters;
	struct sbx_counter_spec spec = *wanted;
	char node[OPTEE_NODE_SIZE];
	struct error *err = optee_find(node);
	struct view view;

	(void)access;
	if (err)
		return err;
	facts = facts_append(list, facts_record());
	facts_text(facts, "kind", "tee");
	facts_text(facts, "node", node);
	counters = facts_add(facts, "counters", facts_list());
	for (; !err && spec.location < end; spec.location++) {
		err = glance(&view, spec.location);
		if (err || holding_of(&view) == SBX_HOLDS_NOTHING)
			continue;
		facts = counter_describe(&spec, counters);
		facts_hex(facts, "binding", view.reply.id, SBX_ID_SIZE);
		facts_number(facts, "value", view.reply.value);
	}
	return err;
}

const struct counter_backend counter_tee = {
	.present = tee_present,
	.locate = tee_locate,
	.create = tee_create,
	.read = tee_read,
	.advance = tee_advance,
	.release = tee_release,
	.probe = tee_probe,
};
