// SPDX-License-Identifier: GPL-2.0
/* A counter in a TPM 2.0 NV index, whose password is the counter's secret. */
#include <inttypes.h>
#include <string.h>

#include "../../rpmb/record.h"
#include "counter.h"
#include "esys.h"
#include "output.h"
#include "prompt.h"
#include "secret.h"

/* The TCG leaves these to the owner. Drawn at random, a moved drive's is no other volume's. */
#define OWNER_INDEXES	0x01800000
#define OWNER_MASK	0x003fffff
#define DRAWS		16

enum index_state {
	INDEX_FREE,
	INDEX_FOREIGN,
	INDEX_UNWRITTEN,	/* a counter whose making was interrupted */
	INDEX_COUNTER,
};

struct index {
	ESYS_TR handle;
	enum index_state state;
};

static TPMS_NV_PUBLIC public_of(const struct counter_spec *spec)
{
	return (TPMS_NV_PUBLIC){
		.nvIndex = spec->location,
		.nameAlg = TPM2_ALG_SHA256,
		.attributes = SBX_TPM_ATTRIBUTES,
		.dataSize = sizeof(uint64_t),
	};
}

static int find_index(struct tpm *tpm, const struct counter_spec *spec, struct index *index)
{
	const TPMS_NV_PUBLIC ours = public_of(spec), *found;
	TPM2B_NV_PUBLIC *public;
	TSS2_RC result;

	index->state = INDEX_FREE;
	result = Esys_TR_FromTPMPublic(tpm->esys, spec->location, ESYS_TR_NONE, ESYS_TR_NONE,
				       ESYS_TR_NONE, &index->handle) ?:
		 Esys_NV_ReadPublic(tpm->esys, index->handle, ESYS_TR_NONE, ESYS_TR_NONE,
				    ESYS_TR_NONE, &public, NULL);
	if (result)
		return tpm_result_is(result, TPM2_RC_HANDLE) ? 0 :
		       tpm_check(result, "describe the NV index");

	found = &public->nvPublic;
	if (found->nameAlg != ours.nameAlg || found->dataSize != ours.dataSize ||
	    found->authPolicy.size || (found->attributes & ~SBX_TPM_WRITTEN) != ours.attributes)
		index->state = INDEX_FOREIGN;
	else
		index->state = found->attributes & SBX_TPM_WRITTEN ? INDEX_COUNTER : INDEX_UNWRITTEN;
	Esys_Free(public);
	return 0;
}

static int refuse_foreign(const struct counter_spec *spec, int status)
{
	return fail(status, "The TPM's NV index %#" PRIx64 " is no strongbox counter.",
		    spec->location);
}

static int set_password(struct tpm *tpm, ESYS_TR handle, const void *password, size_t size)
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

static int become_owner(struct tpm *tpm)
{
	static const struct key_file_options owner_file = { .file = OPT_TPM_OWNER_FILE };
	struct passphrase password;
	int status;

	if (!option(OPT_TPM_OWNER_FILE))
		return 0;
	status = passphrase_read(&password, &owner_file, tpm->node) ?:
		 set_password(tpm, ESYS_TR_RH_OWNER, password.bytes, password.size);
	passphrase_free(&password);
	return status;
}

static int check_as_owner(TSS2_RC result, const char *action)
{
	if (!tpm_result_is(result, TPM2_RC_BAD_AUTH))
		return tpm_check(result, action);
	if (option(OPT_TPM_OWNER_FILE))
		return fail(STATUS_DENIED, "%s does not hold the TPM's owner password.",
			    option(OPT_TPM_OWNER_FILE));
	return fail(STATUS_DENIED, "The TPM has an owner password. Give it with --tpm-owner-file.");
}

static int read_value(struct tpm *tpm, const struct counter *counter, const struct index *index,
		      uint64_t *value)
{
	TPM2B_MAX_NV_BUFFER *data;
	TSS2_RC result;
	bool whole;

	result = Esys_NV_Read(tpm->esys, index->handle, index->handle, tpm->session, ESYS_TR_NONE,
			      ESYS_TR_NONE, sizeof(*value), 0, &data);
	if (tpm_result_is(result, TPM2_RC_BAD_AUTH))
		return fail(STATUS_COUNTER,
			    "The TPM's NV index %#" PRIx64 " belongs to another volume or binding.",
			    counter->spec.location);
	if (result)
		return tpm_check(result, "read the counter");
	whole = data->size == sizeof(*value);
	memcpy(value, data->buffer, sizeof(*value));
	*value = be64toh(*value);
	Esys_Free(data);
	return whole ? 0 : fail(STATUS_DEVICE, "A reply from the TPM is malformed.");
}

static int increment(struct tpm *tpm, const struct index *index)
{
	return tpm_check(Esys_NV_Increment(tpm->esys, index->handle, index->handle, tpm->session,
					   ESYS_TR_NONE, ESYS_TR_NONE), "advance the counter");
}

static int undefine(struct tpm *tpm, const struct index *index)
{
	return check_as_owner(Esys_NV_UndefineSpace(tpm->esys, ESYS_TR_RH_OWNER, index->handle,
						    tpm->session, ESYS_TR_NONE, ESYS_TR_NONE),
			      "remove the NV index");
}

static int attach(struct tpm *tpm, const struct counter_spec *spec, struct index *index)
{
	return tpm_open(tpm) ?: find_index(tpm, spec, index) ?: tpm_start_session(tpm);
}

/* Trying our secret on someone else's index could count towards a lockout. */
static int load(struct tpm *tpm, const struct counter *counter, const struct index *index,
		uint64_t *value)
{
	if (index->state == INDEX_FREE)
		return fail(STATUS_COUNTER,
			    "The TPM has no NV index %#" PRIx64 ": it was cleared, or is another TPM.",
			    counter->spec.location);
	if (index->state != INDEX_COUNTER)
		return refuse_foreign(&counter->spec, STATUS_COUNTER);
	return set_password(tpm, index->handle, counter->secret, SBX_KEY_SIZE) ?:
	       read_value(tpm, counter, index, value);
}

static int choose_index(struct tpm *tpm, struct counter_spec *spec)
{
	unsigned int draws = spec->has_location ? 1 : DRAWS;
	struct index index = {};
	uint32_t drawn;
	int status;

	while (draws--) {
		status = random_fill(&drawn, sizeof(drawn));
		if (!spec->has_location)
			spec->location = OWNER_INDEXES | (drawn & OWNER_MASK);
		status = status ?: find_index(tpm, spec, &index);
		if (status || index.state == INDEX_FREE) {
			spec->has_location = true;
			return status;
		}
	}
	return index.state == INDEX_FOREIGN ? refuse_foreign(spec, STATUS_BUSY) :
					      counter_refuse_taken(spec);
}

static int define(struct tpm *tpm, const struct counter *counter, struct index *index)
{
	const TPM2B_NV_PUBLIC public = { .nvPublic = public_of(&counter->spec) };
	TPM2B_AUTH auth = { .size = SBX_KEY_SIZE };
	int status = tpm_set_encryption(tpm, true);
	TSS2_RC result;

	if (status)
		return status;
	memcpy(auth.buffer, counter->secret, SBX_KEY_SIZE);
	result = Esys_NV_DefineSpace(tpm->esys, ESYS_TR_RH_OWNER, tpm->session, ESYS_TR_NONE,
				     ESYS_TR_NONE, &auth, &public, &index->handle);
	explicit_bzero(&auth, sizeof(auth));
	return check_as_owner(result, "define the NV index") ?: tpm_set_encryption(tpm, false);
}

static bool tpm_present(void)
{
	char node[TPM_NODE_SIZE];

	return tpm_find(node);
}

static int tpm_locate(struct counter_spec *spec)
{
	struct tpm tpm;
	int status = tpm_open(&tpm);

	(void)spec;
	tpm_close(&tpm);
	return status;
}

/* A counter has no value until its first increment, and then one that the TPM chooses. */
static int tpm_create(struct counter *counter, uint64_t *value)
{
	struct index index = {};
	struct tpm tpm;
	int status;

	status = tpm_open(&tpm) ?: become_owner(&tpm) ?: choose_index(&tpm, &counter->spec) ?:
		 tpm_start_session(&tpm) ?: define(&tpm, counter, &index);
	if (!status) {
		status = set_password(&tpm, index.handle, counter->secret, SBX_KEY_SIZE) ?:
			 increment(&tpm, &index) ?: read_value(&tpm, counter, &index, value);
		if (status)
			undefine(&tpm, &index);
	}
	tpm_close(&tpm);
	return status;
}

static int tpm_read(const struct counter *counter, uint64_t *value)
{
	struct index index = {};
	struct tpm tpm;
	int status = attach(&tpm, &counter->spec, &index) ?: load(&tpm, counter, &index, value);

	tpm_close(&tpm);
	return status;
}

static int tpm_advance(const struct counter *counter, uint64_t value)
{
	struct index index = {};
	uint64_t now = 0;
	struct tpm tpm;
	int status;

	status = attach(&tpm, &counter->spec, &index) ?: load(&tpm, counter, &index, &now) ?:
		 counter_need_unmoved(now, value) ?: increment(&tpm, &index);
	tpm_close(&tpm);
	return status;
}

static int remove_index(struct tpm *tpm, const struct counter *counter, const struct index *index,
			enum counter_owner owner)
{
	uint64_t value;

	if (index->state == INDEX_FREE)
		return 0;
	if (index->state == INDEX_FOREIGN)
		return refuse_foreign(&counter->spec, STATUS_BUSY);
	return (owner == OWNER_THIS ? load(tpm, counter, index, &value) : 0) ?:
	       become_owner(tpm) ?: undefine(tpm, index);
}

static int tpm_release(const struct counter *counter, enum counter_owner owner)
{
	struct index index = {};
	struct tpm tpm;
	int status = attach(&tpm, &counter->spec, &index) ?:
		     remove_index(&tpm, counter, &index, owner);

	tpm_close(&tpm);
	return status;
}

/* Gives the first index that is defined from @spec's on, or 0. */
static int next_index(struct tpm *tpm, struct counter_spec *spec)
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
	return 0;
}

static int list_counters(struct tpm *tpm, const struct counter_spec *wanted,
			 struct json_object *list)
{
	uint64_t last = wanted->has_location ? wanted->location : SBX_TPM_LAST_INDEX;
	struct counter_spec spec = *wanted;
	struct index index;
	int status = 0;

	if (!wanted->has_location)
		spec.location = SBX_TPM_FIRST_INDEX;
	for (; !status && spec.location <= last; spec.location++) {
		status = next_index(tpm, &spec);
		if (status || !spec.location || spec.location > last)
			break;
		status = find_index(tpm, &spec, &index);
		if (!status && index.state >= INDEX_UNWRITTEN)
			counter_describe(&spec, list);
	}
	return status;
}

static int tpm_probe(const struct counter_spec *spec, struct json_object *list)
{
	struct json_object *facts;
	struct tpm tpm;
	int status = tpm_open(&tpm);

	if (!status) {
		facts = output_append(list, output_record());
		output_text(facts, "kind", "tpm");
		output_text(facts, "node", tpm.node);
		status = list_counters(&tpm, spec, output_add(facts, "counters", output_list()));
	}
	tpm_close(&tpm);
	return status;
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
