// SPDX-License-Identifier: GPL-2.0
/*
 * A counter in a TPM 2.0 NV index, whose password is the counter's secret.
 *
 * A garbled reply ends a session, and may hide that the command was carried out.
 * So each try has a new connection, and starts from what it finds in the TPM.
 */
#include <inttypes.h>
#include <string.h>

#include "cli/output.h"
#include "cli/prompt.h"
#include "core/base/secret.h"
#include "core/counter/counter.h"
#include "core/volume/derive.h"
#include "counters/tpm/esys.h"
#include "metadata/disk/counter.h"

/* The TCG leaves these to the owner. Drawn at random, a moved drive's is no other volume's. */
#define OWNER_INDEXES	0x01800000
#define OWNER_MASK	0x003fffff
#define DRAWS		16

enum index_state {
	INDEX_FREE = 1,
	INDEX_FOREIGN,
	INDEX_UNWRITTEN,	/* a counter whose making was interrupted */
	INDEX_COUNTER,
	INDEX_ANOTHERS,		/* a counter that has refused our secret */
};

struct index {
	ESYS_TR handle;
	enum index_state state;
};

/* What lasts from one try to the next. */
struct job {
	const struct counter *counter;
	struct counter_spec spec;
	struct passphrase owner;
	enum counter_owner whose;
	struct sbx_tpm_wait wait;
	bool sent;			/* its change may have been made */
	uint64_t value;
	struct json_object *counters;
	/* A try that finds the index unfit sets this, gives 0 and says nothing. */
	enum index_state unfit;
};

static int run_job(struct job *job, int (*try)(struct tpm *tpm, struct job *job))
{
	struct retry retry;
	struct tpm tpm;
	int status;

	retry_start(&retry);
	do {
		job->unfit = 0;
		status = tpm_open(&tpm) ?: try(&tpm, job);
		tpm_close(&tpm);
	} while (retry_again(&retry, &status, job->unfit));
	if (status)
		job->unfit = 0;
	return status;
}

static TPMS_NV_PUBLIC public_of(const struct counter_spec *spec)
{
	return (TPMS_NV_PUBLIC){
		.nvIndex = spec->location,
		.nameAlg = TPM2_ALG_SHA256,
		.attributes = SBX_TPM_ATTRIBUTES,
		.dataSize = sizeof(uint64_t),
	};
}

static bool is_name_of(const TPM2B_NAME *name, const struct counter_spec *spec, uint32_t written)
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

static enum index_state state_by_name(const TPM2B_NAME *name, const struct counter_spec *spec)
{
	if (is_name_of(name, spec, SBX_TPM_WRITTEN))
		return INDEX_COUNTER;
	return is_name_of(name, spec, 0) ? INDEX_UNWRITTEN : INDEX_FOREIGN;
}

static int find_index(struct tpm *tpm, const struct counter_spec *spec, struct index *index)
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
		return 0;
	result = result ?: Esys_NV_ReadPublic(tpm->esys, index->handle, ESYS_TR_NONE, ESYS_TR_NONE,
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
	return whole ? 0 : fail(STATUS_DEVICE, "A reply from the TPM is malformed.");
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

/* Once for all tries, since the file may be a pipe. Call passphrase_free() afterwards. */
static int read_owner_password(struct job *job)
{
	static const struct key_file_options owner_file = { .file = OPT_TPM_OWNER_FILE };

	return option(OPT_TPM_OWNER_FILE) ? passphrase_read(&job->owner, &owner_file, "the TPM") : 0;
}

/* A wrong password of the owner's does not count towards a lockout. */
static int become_owner(struct tpm *tpm, const struct job *job)
{
	if (!job->owner.size)
		return 0;
	return set_password(tpm, ESYS_TR_RH_OWNER, job->owner.bytes, job->owner.size);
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

static int use_secret(struct tpm *tpm, const struct job *job, const struct index *index)
{
	return set_password(tpm, index->handle, job->counter->secret, SBX_KEY_SIZE);
}

static int read_value(struct tpm *tpm, struct job *job, const struct index *index, uint64_t *value)
{
	TPM2B_MAX_NV_BUFFER *data;
	TSS2_RC result;
	bool whole;

	result = Esys_NV_Read(tpm->esys, index->handle, index->handle, tpm->session, ESYS_TR_NONE,
			      ESYS_TR_NONE, sizeof(*value), 0, &data);
	if (tpm_result_is(result, TPM2_RC_BAD_AUTH)) {
		job->unfit = INDEX_ANOTHERS;
		return 0;
	}
	if (result)
		return tpm_check(result, "read the counter");
	whole = data->size == sizeof(*value);
	memcpy(value, data->buffer, sizeof(*value));
	*value = be64toh(*value);
	Esys_Free(data);
	return whole ? 0 : fail(STATUS_DEVICE, "A reply from the TPM is malformed.");
}

static int increment(struct tpm *tpm, struct job *job, const struct index *index)
{
	TSS2_RC result;

	do {
		result = Esys_NV_Increment(tpm->esys, index->handle, index->handle, tpm->session,
					   ESYS_TR_NONE, ESYS_TR_NONE);
	} while (tpm_wait(tpm, result, &job->wait));
	return tpm_check(result, "advance the counter");
}

static int undefine(struct tpm *tpm, struct job *job, const struct index *index)
{
	TSS2_RC result;

	do {
		result = Esys_NV_UndefineSpace(tpm->esys, ESYS_TR_RH_OWNER, index->handle,
					       tpm->session, ESYS_TR_NONE, ESYS_TR_NONE);
	} while (tpm_wait(tpm, result, &job->wait));
	return check_as_owner(result, "remove the NV index");
}

/* Trying our secret on someone else's index could count towards a lockout. */
static int load(struct tpm *tpm, struct job *job, struct index *index, uint64_t *value)
{
	int status = find_index(tpm, &job->spec, index);

	if (status)
		return status;
	if (index->state != INDEX_COUNTER) {
		job->unfit = index->state;
		return 0;
	}
	return tpm_start_session(tpm) ?: use_secret(tpm, job, index) ?:
	       read_value(tpm, job, index, value);
}

static int need_ours(const struct job *job)
{
	if (job->unfit == INDEX_FREE)
		return fail(STATUS_COUNTER,
			    "The TPM has no NV index %#" PRIx64 ": it was cleared, or is another TPM.",
			    job->spec.location);
	if (job->unfit == INDEX_ANOTHERS)
		return fail(STATUS_COUNTER,
			    "The TPM's NV index %#" PRIx64 " belongs to another volume or binding.",
			    job->spec.location);
	return job->unfit ? refuse_foreign(&job->spec, STATUS_COUNTER) : 0;
}

/* Leaves @index at the last one that it drew, if none is free. */
static int choose_index(struct tpm *tpm, struct job *job, struct index *index)
{
	unsigned int draws = DRAWS;
	uint32_t drawn;
	int status;

	if (job->sent || job->counter->spec.has_location)
		return find_index(tpm, &job->spec, index);
	job->spec.has_location = true;
	do {
		status = random_fill(&drawn, sizeof(drawn));
		job->spec.location = OWNER_INDEXES | (drawn & OWNER_MASK);
		status = status ?: find_index(tpm, &job->spec, index);
	} while (!status && index->state != INDEX_FREE && --draws);
	return status;
}

static int define(struct tpm *tpm, struct job *job, struct index *index)
{
	const TPM2B_NV_PUBLIC public = { .nvPublic = public_of(&job->spec) };
	TPM2B_AUTH auth = { .size = SBX_KEY_SIZE };
	int status = become_owner(tpm, job) ?: tpm_set_encryption(tpm, true);
	TSS2_RC result;

	if (status)
		return status;
	memcpy(auth.buffer, job->counter->secret, SBX_KEY_SIZE);
	do {
		result = Esys_NV_DefineSpace(tpm->esys, ESYS_TR_RH_OWNER, tpm->session, ESYS_TR_NONE,
					     ESYS_TR_NONE, &auth, &public, &index->handle);
	} while (tpm_wait(tpm, result, &job->wait));
	explicit_bzero(&auth, sizeof(auth));
	/* An index that was there before must never be taken for ours, and removed. */
	job->sent |= !tpm_result_is(result, TPM2_RC_NV_DEFINED);
	return check_as_owner(result, "define the NV index") ?: tpm_set_encryption(tpm, false);
}

static bool tpm_present(void)
{
	char node[TPM_NODE_SIZE];

	return tpm_find(node);
}

/* Connecting sends a command already. */
static int try_nothing(struct tpm *tpm, struct job *job)
{
	(void)tpm;
	(void)job;
	return 0;
}

static int tpm_locate(struct counter_spec *spec)
{
	struct job job = { .spec = *spec };

	return run_job(&job, try_nothing);
}

/* A counter has no value until its first increment, and then one that the TPM chooses. */
static int try_create(struct tpm *tpm, struct job *job)
{
	struct index index = {};
	int status = choose_index(tpm, job, &index);

	if (status)
		return status;
	if (index.state == INDEX_FOREIGN || (index.state != INDEX_FREE && !job->sent)) {
		job->unfit = index.state;
		return 0;
	}
	return tpm_start_session(tpm) ?: (index.state == INDEX_FREE ? define(tpm, job, &index) : 0) ?:
	       use_secret(tpm, job, &index) ?:
	       (index.state == INDEX_COUNTER ? 0 : increment(tpm, job, &index)) ?:
	       read_value(tpm, job, &index, &job->value);
}

static int try_release(struct tpm *tpm, struct job *job)
{
	struct index index = {};
	int status;

	if (job->whose == OWNER_THIS) {
		status = load(tpm, job, &index, &job->value);
	} else {
		status = find_index(tpm, &job->spec, &index) ?: tpm_start_session(tpm);
		job->unfit = index.state < INDEX_UNWRITTEN ? index.state : 0;
	}
	if (status || job->unfit)
		return status;
	return become_owner(tpm, job) ?: undefine(tpm, job, &index);
}

static int tpm_create(struct counter *counter, uint64_t *value)
{
	struct job job = { .counter = counter, .spec = counter->spec, .whose = OWNER_ANY };
	int status = read_owner_password(&job) ?: run_job(&job, try_create);

	if (job.unfit) {
		status = job.unfit == INDEX_FOREIGN ? refuse_foreign(&job.spec, STATUS_BUSY) :
						      counter_refuse_taken(&job.spec);
	} else if (status && job.sent) {
		job.wait = (struct sbx_tpm_wait){};
		run_job(&job, try_release);
	}
	passphrase_free(&job.owner);
	counter->spec = job.spec;
	*value = job.value;
	return status;
}

static int try_read(struct tpm *tpm, struct job *job)
{
	struct index index = {};

	return load(tpm, job, &index, &job->value);
}

static int tpm_read(const struct counter *counter, struct counter_reading *reading)
{
	struct job job = { .counter = counter, .spec = counter->spec };
	int status = run_job(&job, try_read) ?: need_ours(&job);

	reading->value = job.value;
	reading->gone = job.unfit;
	return status;
}

static int try_advance(struct tpm *tpm, struct job *job)
{
	struct index index = {};
	uint64_t now = 0;
	int status = load(tpm, job, &index, &now);

	if (status || job->unfit || (job->sent && now == job->value + 1))
		return status;
	status = counter_need_unmoved(now, job->value);
	if (status)
		return status;
	job->sent = true;
	return increment(tpm, job, &index);
}

static int tpm_advance(const struct counter *counter, uint64_t value)
{
	struct job job = { .counter = counter, .spec = counter->spec, .value = value };

	return run_job(&job, try_advance) ?: need_ours(&job);
}

static int tpm_release(const struct counter *counter, enum counter_owner owner)
{
	struct job job = { .counter = counter, .spec = counter->spec, .whose = owner };
	int status = read_owner_password(&job) ?: run_job(&job, try_release);

	passphrase_free(&job.owner);
	if (status || job.unfit == INDEX_FREE)
		return status;
	return job.unfit == INDEX_FOREIGN ? refuse_foreign(&job.spec, STATUS_BUSY) : need_ours(&job);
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
		if (!status && index.state == INDEX_FREE)
			status = fail(STATUS_DEVICE, "The TPM lists an NV index that it then denies.");
		if (!status && index.state >= INDEX_UNWRITTEN)
			counter_describe(&spec, list);
	}
	return status;
}

static int try_probe(struct tpm *tpm, struct job *job)
{
	json_object_put(job->counters);
	job->counters = output_list();
	return list_counters(tpm, &job->spec, job->counters);
}

static int tpm_probe(const struct counter_spec *spec, struct json_object *list)
{
	struct job job = { .spec = *spec };
	int status = run_job(&job, try_probe);
	struct json_object *facts;
	char node[TPM_NODE_SIZE];

	if (status) {
		json_object_put(job.counters);
		return status;
	}
	tpm_find(node);
	facts = output_append(list, output_record());
	output_text(facts, "kind", "tpm");
	output_text(facts, "node", node);
	output_add(facts, "counters", job.counters);
	return 0;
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
