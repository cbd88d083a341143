// SPDX-License-Identifier: GPL-2.0
/*
 * A counter in a TPM 2.0 NV index, whose password is the counter key.
 *
 * A garbled reply ends a session, and may hide that the command was carried out.
 * So each try has a new connection, and starts from what it finds in the TPM.
 */
#include <string.h>

#include "core/base/facts.h"
#include "core/base/secret.h"
#include "core/volume/derive.h"
#include "counters/backends.h"
#include "counters/tpm/esys.h"

/* The TCG leaves these to the owner. Drawn at random, a moved drive's is no other volume's. */
#define OWNER_INDEXES	0x01800000
#define OWNER_MASK	0x003fffff
#define DRAWS		16

enum index_state {
	INDEX_FREE = 1,
	INDEX_FOREIGN,
	INDEX_UNWRITTEN,	/* a counter whose making was interrupted */
	INDEX_COUNTER,
	INDEX_ANOTHERS,		/* a counter that has refused our key */
};

struct index {
	ESYS_TR handle;
	enum index_state state;
};

/* What lasts from one try to the next. */
struct request {
	const struct counter *counter;
	struct sbx_counter_spec spec;
	struct passphrase owner;
	enum counter_owner whose;
	struct sbx_tpm_wait wait;
	bool sent;			/* its change may have been made */
	uint64_t value;
	struct json_object *counters;
	/* A try that finds the index unfit sets this, and gives no error. */
	enum index_state unfit;
};

static struct error *run_request(struct request *request,
				 struct error *(*try)(struct tpm *tpm, struct request *request))
{
	struct sbx_retry retry = {};
	struct tpm tpm;
	struct error *err;

	do {
		request->unfit = 0;
		err = tpm_open(&tpm);
		if (!err)
			err = try(&tpm, request);
		tpm_close(&tpm);
	} while (retry_again(&retry, &err, request->unfit));
	if (err)
		request->unfit = 0;
	return err;
}

static TPMS_NV_PUBLIC public_of(const struct sbx_counter_spec *spec)
{
	return (TPMS_NV_PUBLIC){
		.nvIndex = spec->location,
		.nameAlg = TPM2_ALG_SHA256,
		.attributes = SBX_TPM_ATTRIBUTES,
		.dataSize = sizeof(uint64_t),
	};
}

static bool is_name_of(const TPM2B_NAME *name, const struct sbx_counter_spec *spec, uint32_t written)
{
	const struct {
		uint32_t index;
		uint16_t name_algorithm;
		uint32_t attributes;
		uint16_t policy_size, data_size;
	} __attribute__((packed)) public = {
		htobe32(spec->location), htobe16(TPM2_ALG_SHA256),
		htobe32(SBX_TPM_ATTRIBUTES | written), 0, htobe16(sizeof(uint64_t)),
	};
	uint8_t right[2 + SBX_HASH_SIZE] = { 0, TPM2_ALG_SHA256 };

	hash_bytes(&public, sizeof(public), right + 2);
	return name->size == sizeof(right) && !memcmp(name->name, right, sizeof(right));
}

static enum index_state state_by_name(const TPM2B_NAME *name, const struct sbx_counter_spec *spec)
{
	if (is_name_of(name, spec, SBX_TPM_WRITTEN))
		return INDEX_COUNTER;
	return is_name_of(name, spec, 0) ? INDEX_UNWRITTEN : INDEX_FOREIGN;
}

static struct error *find_index(struct tpm *tpm, const struct sbx_counter_spec *spec,
				struct index *index)
{
	const TPMS_NV_PUBLIC ours = public_of(spec), *found;
	TPM2B_NV_PUBLIC *public;
	TPM2B_NAME *name;
	TSS2_RC result;
	bool whole;

	index->state = INDEX_FREE;
	result = Esys_TR_FromTPMPublic(tpm->esys, spec->location, ESYS_TR_NONE, ESYS_TR_NONE,
				       ESYS_TR_NONE, &index->handle);
	if (tpm_result_is(result, TPM2_RC_HANDLE))
		return NULL;
	if (!result)
		result = Esys_NV_ReadPublic(tpm->esys, index->handle, ESYS_TR_NONE, ESYS_TR_NONE,
					    ESYS_TR_NONE, &public, &name);
	if (result)
		return tpm_check(result, "describe the NV index");

	found = &public->nvPublic;
	if (found->nameAlg != ours.nameAlg || found->dataSize != ours.dataSize ||
	    found->authPolicy.size || (found->attributes & ~SBX_TPM_WRITTEN) != ours.attributes)
		index->state = INDEX_FOREIGN;
	else
		index->state = found->attributes & SBX_TPM_WRITTEN ? INDEX_COUNTER : INDEX_UNWRITTEN;
	/* The name is a hash of the rest. If they disagree, the reply is garbled. */
	whole = found->nvIndex == ours.nvIndex && index->state == state_by_name(name, spec);
	Esys_Free(public);
	Esys_Free(name);
	if (!whole)
		return fail(STATUS_DEVICE, "A reply from the TPM is malformed.");
	return NULL;
}

static struct error *refuse_foreign(const struct sbx_counter_spec *spec, enum status status)
{
	return fail(status, "The TPM's NV index %#llx is no strongbox counter.",
		    spec->location);
}

static struct error *set_password(struct tpm *tpm, ESYS_TR handle, const void *password, size_t size)
{
	TPM2B_AUTH auth = { .size = size };
	TSS2_RC result;

	if (size > sizeof(auth.buffer))
		return fail(STATUS_USAGE, "A TPM password has at most %zu bytes.",
			    sizeof(auth.buffer));
	memcpy(auth.buffer, password, size);
	result = Esys_TR_SetAuth(tpm->esys, handle, &auth);
	explicit_bzero(&auth, sizeof(auth));
	return tpm_check(result, "take a password");
}

/* Once for all tries, since the file may be a pipe. Call passphrase_free() afterwards. */
static struct error *read_owner_password(struct request *request)
{
	const struct counter_access *access = request->counter->access;
	struct error *err;

	if (access->ask_tpm_owner)
		return access->ask_tpm_owner(&request->owner, "the TPM");
	if (!access->tpm_owner_file)
		return NULL;
	/* Enough to tell that it is too long. */
	err = passphrase_read_start(&request->owner, access->tpm_owner_file, sizeof(TPM2B_AUTH));
	if (!err && !request->owner.size)
		return fail(STATUS_USAGE, "There is nothing to read in the key file %s.",
			    access->tpm_owner_file);
	return err;
}

/* A wrong password of the owner's does not count towards a lockout. */
static struct error *become_owner(struct tpm *tpm, const struct request *request)
{
	if (!request->owner.size)
		return NULL;
	return set_password(tpm, ESYS_TR_RH_OWNER, request->owner.bytes, request->owner.size);
}

static struct error *check_as_owner(const struct request *request, TSS2_RC result, const char *action)
{
	const char *file = request->counter->access->tpm_owner_file;

	if (!tpm_result_is(result, TPM2_RC_BAD_AUTH))
		return tpm_check(result, action);
	if (file)
		return fail(STATUS_DENIED, "%s does not hold the TPM's owner password.",
			    file);
	return fail(STATUS_DENIED, "The TPM has an owner password. Give it with --tpm-owner-file.");
}

static struct error *use_counter_key(struct tpm *tpm, const struct request *request,
				     const struct index *index)
{
	return set_password(tpm, index->handle, request->counter->key, SBX_KEY_SIZE);
}

static struct error *read_value(struct tpm *tpm, struct request *request, const struct index *index,
				uint64_t *value)
{
	TPM2B_MAX_NV_BUFFER *data;
	TSS2_RC result;
	bool whole;

	result = Esys_NV_Read(tpm->esys, index->handle, index->handle, tpm->session, ESYS_TR_NONE,
			      ESYS_TR_NONE, sizeof(*value), 0, &data);
	if (tpm_result_is(result, TPM2_RC_BAD_AUTH)) {
		request->unfit = INDEX_ANOTHERS;
		return NULL;
	}
	if (result)
		return tpm_check(result, "read the counter");
	whole = data->size == sizeof(*value);
	memcpy(value, data->buffer, sizeof(*value));
	*value = be64toh(*value);
	Esys_Free(data);
	if (!whole)
		return fail(STATUS_DEVICE, "A reply from the TPM is malformed.");
	return NULL;
}

static struct error *increment(struct tpm *tpm, struct request *request, const struct index *index)
{
	TSS2_RC result;

	do {
		result = Esys_NV_Increment(tpm->esys, index->handle, index->handle, tpm->session,
					   ESYS_TR_NONE, ESYS_TR_NONE);
	} while (tpm_wait(tpm, result, &request->wait));
	return tpm_check(result, "advance the counter");
}

static struct error *undefine(struct tpm *tpm, struct request *request, const struct index *index)
{
	TSS2_RC result;

	do {
		result = Esys_NV_UndefineSpace(tpm->esys, ESYS_TR_RH_OWNER, index->handle,
					       tpm->session, ESYS_TR_NONE, ESYS_TR_NONE);
	} while (tpm_wait(tpm, result, &request->wait));
	return check_as_owner(request, result, "remove the NV index");
}

/* Trying our key on someone else's index could count towards a lockout. */
static struct error *load(struct tpm *tpm, struct request *request, struct index *index,
			  uint64_t *value)
{
	struct error *err = find_index(tpm, &request->spec, index);

	if (err)
		return err;
	if (index->state != INDEX_COUNTER) {
		request->unfit = index->state;
		return NULL;
	}
	err = tpm_start_session(tpm);
	if (err)
		return err;
	err = use_counter_key(tpm, request, index);
	if (err)
		return err;
	return read_value(tpm, request, index, value);
}

static struct error *need_ours(const struct request *request)
{
	if (request->unfit == INDEX_FREE)
		return fail(STATUS_COUNTER,
			    "The TPM has no NV index %#llx: it was cleared, or is another TPM.",
			    request->spec.location);
	if (request->unfit == INDEX_ANOTHERS)
		return fail(STATUS_COUNTER,
			    "The TPM's NV index %#llx belongs to another volume or binding.",
			    request->spec.location);
	if (request->unfit)
		return refuse_foreign(&request->spec, STATUS_COUNTER);
	return NULL;
}

/* Leaves @index at the last one that it drew, if none is free. */
static struct error *choose_index(struct tpm *tpm, struct request *request, struct index *index)
{
	unsigned int draws = DRAWS;
	uint32_t drawn;
	struct error *err;

	if (request->sent || request->counter->spec.has_location)
		return find_index(tpm, &request->spec, index);
	request->spec.has_location = true;
	do {
		err = random_fill(&drawn, sizeof(drawn));
		request->spec.location = OWNER_INDEXES | (drawn & OWNER_MASK);
		if (!err)
			err = find_index(tpm, &request->spec, index);
	} while (!err && index->state != INDEX_FREE && --draws);
	return err;
}

static struct error *define(struct tpm *tpm, struct request *request, struct index *index)
{
	const TPM2B_NV_PUBLIC public = { .nvPublic = public_of(&request->spec) };
	TPM2B_AUTH auth = { .size = SBX_KEY_SIZE };
	struct error *err;
	TSS2_RC result;

	err = become_owner(tpm, request);
	if (err)
		return err;
	err = tpm_set_encryption(tpm, true);
	if (err)
		return err;
	memcpy(auth.buffer, request->counter->key, SBX_KEY_SIZE);
	do {
		result = Esys_NV_DefineSpace(tpm->esys, ESYS_TR_RH_OWNER, tpm->session, ESYS_TR_NONE,
					     ESYS_TR_NONE, &auth, &public, &index->handle);
	} while (tpm_wait(tpm, result, &request->wait));
	explicit_bzero(&auth, sizeof(auth));
	/* An index that was there before must never be taken for ours, and removed. */
	request->sent |= !tpm_result_is(result, TPM2_RC_NV_DEFINED);
	err = check_as_owner(request, result, "define the NV index");
	if (err)
		return err;
	return tpm_set_encryption(tpm, false);
}

static bool tpm_present(void)
{
	char node[TPM_NODE_SIZE];

	return tpm_find(node);
}

/* Connecting sends a command already. */
static struct error *try_nothing(struct tpm *tpm, struct request *request)
{
	(void)tpm;
	(void)request;
	return NULL;
}

static struct error *tpm_locate(struct sbx_counter_spec *spec)
{
	struct request request = { .spec = *spec };

	return run_request(&request, try_nothing);
}

/* A counter has no value until its first increment, and then one that the TPM chooses. */
static struct error *try_create(struct tpm *tpm, struct request *request)
{
	struct index index = {};
	struct error *err = choose_index(tpm, request, &index);

	if (err)
		return err;
	if (index.state == INDEX_FOREIGN || (index.state != INDEX_FREE && !request->sent)) {
		request->unfit = index.state;
		return NULL;
	}
	err = tpm_start_session(tpm);
	if (err)
		return err;
	if (index.state == INDEX_FREE) {
		err = define(tpm, request, &index);
		if (err)
			return err;
	}
	err = use_counter_key(tpm, request, &index);
	if (err)
		return err;
	if (index.state != INDEX_COUNTER) {
		err = increment(tpm, request, &index);
		if (err)
			return err;
	}
	return read_value(tpm, request, &index, &request->value);
}

static struct error *try_release(struct tpm *tpm, struct request *request)
{
	struct index index = {};
	struct error *err;

	if (request->whose == OWNER_THIS) {
		err = load(tpm, request, &index, &request->value);
	} else {
		err = find_index(tpm, &request->spec, &index);
		if (!err)
			err = tpm_start_session(tpm);
		request->unfit = index.state < INDEX_UNWRITTEN ? index.state : 0;
	}
	if (err || request->unfit)
		return err;
	err = become_owner(tpm, request);
	if (err)
		return err;
	return undefine(tpm, request, &index);
}

static struct error *tpm_create(struct counter *counter, uint64_t *value)
{
	struct request request = { .counter = counter, .spec = counter->spec, .whose = OWNER_ANY };
	struct error *err;

	err = read_owner_password(&request);
	if (!err)
		err = run_request(&request, try_create);
	if (request.unfit) {
		err = request.unfit == INDEX_FOREIGN ? refuse_foreign(&request.spec, STATUS_BUSY) :
						      counter_refuse_taken(&request.spec);
	} else if (err && request.sent) {
		request.wait = (struct sbx_tpm_wait){};
		err = error_join(err, run_request(&request, try_release));
	}
	passphrase_free(&request.owner);
	counter->spec = request.spec;
	*value = request.value;
	return err;
}

static struct error *try_read(struct tpm *tpm, struct request *request)
{
	struct index index = {};

	return load(tpm, request, &index, &request->value);
}

static struct error *tpm_read(const struct counter *counter, uint64_t *value)
{
	struct request request = { .counter = counter, .spec = counter->spec };
	struct error *err = run_request(&request, try_read);

	if (err)
		return err;
	*value = request.value;
	return error_set_cause(need_ours(&request), CAUSE_COUNTER_GONE);
}

static struct error *try_advance(struct tpm *tpm, struct request *request)
{
	struct index index = {};
	uint64_t now = 0;
	struct error *err = load(tpm, request, &index, &now);

	if (err || request->unfit || (request->sent && now == request->value + 1))
		return err;
	err = counter_need_unmoved(now, request->value);
	if (err)
		return err;
	request->sent = true;
	return increment(tpm, request, &index);
}

static struct error *tpm_advance(const struct counter *counter, uint64_t value)
{
	struct request request = { .counter = counter, .spec = counter->spec, .value = value };
	struct error *err;

	err = run_request(&request, try_advance);
	if (err)
		return err;
	return need_ours(&request);
}

static struct error *tpm_release(const struct counter *counter, enum counter_owner owner)
{
	struct request request = { .counter = counter, .spec = counter->spec, .whose = owner };
	struct error *err;

	err = read_owner_password(&request);
	if (!err)
		err = run_request(&request, try_release);
	passphrase_free(&request.owner);
	if (err || request.unfit == INDEX_FREE || owner == OWNER_ID)
		return err;
	return request.unfit == INDEX_FOREIGN ? refuse_foreign(&request.spec, STATUS_BUSY) :
						need_ours(&request);
}

/* Gives the first index that is defined from @spec's on, or 0. */
static struct error *next_index(struct tpm *tpm, struct sbx_counter_spec *spec)
{
	TPMS_CAPABILITY_DATA *data;
	const TPML_HANDLE *handles;
	TSS2_RC result;

	result = Esys_GetCapability(tpm->esys, ESYS_TR_NONE, ESYS_TR_NONE, ESYS_TR_NONE,
				    TPM2_CAP_HANDLES, spec->location, 1, NULL, &data);
	if (result)
		return tpm_check(result, "list its NV indexes");
	handles = &data->data.handles;
	spec->location = handles->count && handles->handle[0] >= spec->location ?
			 handles->handle[0] : 0;
	Esys_Free(data);
	return NULL;
}

static struct error *list_counters(struct tpm *tpm, const struct sbx_counter_spec *wanted,
				   struct json_object *list)
{
	uint64_t last = wanted->has_location ? wanted->location : SBX_TPM_LAST_INDEX;
	struct sbx_counter_spec spec = *wanted;
	struct index index;
	struct error *err = NULL;

	if (!wanted->has_location)
		spec.location = SBX_TPM_FIRST_INDEX;
	for (; !err && spec.location <= last; spec.location++) {
		err = next_index(tpm, &spec);
		if (err || !spec.location || spec.location > last)
			break;
		err = find_index(tpm, &spec, &index);
		if (!err && index.state == INDEX_FREE)
			err = fail(STATUS_DEVICE, "The TPM lists an NV index that it then denies.");
		if (!err && index.state >= INDEX_UNWRITTEN)
			counter_describe(&spec, list);
	}
	return err;
}

static struct error *try_probe(struct tpm *tpm, struct request *request)
{
	json_object_put(request->counters);
	request->counters = facts_list();
	return list_counters(tpm, &request->spec, request->counters);
}

static struct error *tpm_probe(const struct sbx_counter_spec *spec,
			       const struct counter_access *access, struct json_object *list)
{
	struct request request = { .spec = *spec };
	struct error *err = run_request(&request, try_probe);
	struct json_object *facts;
	char node[TPM_NODE_SIZE];

	(void)access;
	if (err) {
		json_object_put(request.counters);
		return err;
	}
	tpm_find(node);
	facts = facts_append(list, facts_record());
	facts_text(facts, "kind", "tpm");
	facts_text(facts, "node", node);
	facts_add(facts, "counters", request.counters);
	return NULL;
}

const struct counter_backend counter_tpm = {
	.present = tpm_present,
	.locate = tpm_locate,
	.create = tpm_create,
	.read = tpm_read,
	.advance = tpm_advance,
	.release = tpm_release,
	.probe = tpm_probe,
};
