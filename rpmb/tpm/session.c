// SPDX-License-Identifier: GPL-2.0
/*
 * The commands are built here because the kernel's own sessions are optional,
 * and cannot audit. Names follow the TPM 2.0 Library specification.
 *
 * The session is neither salted nor bound, so its HMAC key is the index's
 * authValue: the counter key. The HMACs cover a fresh nonce from each side and
 * the index's name, which is computed here and never taken from the TPM. So a
 * reply verifies only if it comes from an index with exactly our attributes.
 */

#include <linux/random.h>
#include <linux/slab.h>
#include <linux/tpm.h>

#include "channel.h"
#include "session.h"

#define RH_NULL			0x40000007
#define SE_HMAC			0x00
#define HT_HMAC_SESSION		0x02
#define CAP_HANDLES		1

#define CC_NV_INCREMENT		0x134
#define CC_NV_READ		0x14e
#define CC_FLUSH_CONTEXT	0x165
#define CC_NV_READ_PUBLIC	0x169
#define CC_START_AUTH_SESSION	0x176

#define SA_CONTINUE		0x01
#define SA_AUDIT_EXCLUSIVE	0x02
#define SA_AUDIT		0x80

#define NONCE_SIZE		32
#define MAX_LOADED		32

struct nv_public {
	__be32 index;
	__be16 name_algorithm;
	__be32 attributes;
	__be16 policy_size;
	__be16 data_size;
} __packed;

struct nv_name {
	__be16 algorithm;
	u8 digest[SBX_HASH_SIZE];
} __packed;

/* What commands and replies have in common in their authorization areas. */
struct authorization {
	__be16 nonce_size;
	u8 nonce[NONCE_SIZE];
	u8 attributes;
	__be16 hmac_size;
	u8 hmac[SBX_HASH_SIZE];
} __packed;

/* The input of an HMAC. */
struct transcript {
	u8 parameter_hash[SBX_HASH_SIZE];
	u8 newer_nonce[NONCE_SIZE];
	u8 older_nonce[NONCE_SIZE];
	u8 attributes;
} __packed;

/* Room for the parameters of any authorized command here, or of its reply. */
#define MAX_PARAMETERS 10

struct call {
	u32 code;
	u8 attributes;
	const void *in;
	size_t in_size;
	void *out;
	size_t out_size;
};

/* The sessions that take up room in the TPM. The resource manager's are saved, and do not. */
struct loaded {
	int count;
	__be32 handle[MAX_LOADED];
};

struct sbx_session {
	struct sbx_counter *counter;
	struct sbx_channel channel;
	struct nv_public public;
	struct nv_name name;
	bool started;			/* the TPM may hold a session of ours */
	/* These are about the last one. */
	struct loaded before;
	__be32 handle;			/* as the TPM's reply had it, or 0 */
	bool verified;			/* a reply in it has verified, so the handle is right */
	u8 our_nonce[NONCE_SIZE];
	u8 tpm_nonce[NONCE_SIZE];
};

static int session_fail(struct sbx_session *session, int err, char *why)
{
	return sbx_counter_fail(session->counter, err, why);
}

static int session_malformed(struct sbx_session *session)
{
	return session_fail(session, -EBADMSG, "A reply from the TPM is malformed");
}

static void *session_body(struct sbx_session *session)
{
	return sbx_channel_body(&session->channel);
}

static size_t session_reply_size(struct sbx_session *session)
{
	return sbx_channel_reply_size(&session->channel);
}

static int session_run(struct sbx_session *session, u16 tag, u32 code, size_t size)
{
	return sbx_channel_run(&session->channel, tag, code, size);
}

/* Trying our key on someone else's index could count towards a lockout. */
static int session_check_index(struct sbx_session *session)
{
	struct __packed {
		__be16 size;
		struct nv_public public;
	} *reply = session_body(session);
	const size_t name_size = sizeof(session->name);
	bool our_public, our_name;
	int err;

	memcpy(session_body(session), &session->public.index, sizeof(__be32));
	err = session_run(session, SBX_TPM_NO_SESSIONS, CC_NV_READ_PUBLIC, sizeof(__be32));
	if (err)
		return err;
	if (session_reply_size(session) < sizeof(*reply) ||
	    reply->public.index != session->public.index)
		return session_malformed(session);

	/* The reply ends with the name, a hash of the rest. If they disagree, it is garbled. */
	our_public = !memcmp(&reply->public, &session->public, sizeof(reply->public));
	our_name = session_reply_size(session) >= name_size &&
		   !memcmp(session_body(session) + session_reply_size(session) - name_size,
			   &session->name, name_size);
	if (our_public != our_name)
		return session_malformed(session);
	if (!our_public)
		return session_fail(session, -SBX_ECOUNTER,
				    "The TPM's NV index is no strongbox counter");
	return 0;
}

static int session_list_loaded(struct sbx_session *session, struct loaded *loaded)
{
	loaded->count = sbx_channel_list(&session->channel, CAP_HANDLES, HT_HMAC_SESSION << 24,
					 loaded->handle, sizeof(__be32), MAX_LOADED);
	return min(loaded->count, 0);
}

static bool is_handle_among(const struct loaded *loaded, __be32 handle)
{
	int i;

	for (i = 0; i < loaded->count; i++)
		if (loaded->handle[i] == handle)
			return true;
	return false;
}

static void session_flush(struct sbx_session *session, __be32 handle)
{
	memcpy(session_body(session), &handle, sizeof(handle));
	if (!sbx_channel_transmit(&session->channel, SBX_TPM_NO_SESSIONS, CC_FLUSH_CONTEXT,
				  sizeof(handle)))
		session->started = false;
}

/*
 * A TPM may have room for only three sessions, so each that a fault left behind
 * would bring it closer to refusing everyone until the next boot. The handle
 * may have been garbled, or be another's by now: ours is the session that is
 * new since we started it. If that is ambiguous, all are left alone.
 */
static void session_flush_stray(struct sbx_session *session)
{
	unsigned int candidates = 0;
	struct loaded now;
	__be32 stray = 0;
	int i;

	if (!session->started || session_list_loaded(session, &now))
		return;
	for (i = 0; i < now.count; i++) {
		if (is_handle_among(&session->before, now.handle[i]))
			continue;
		stray = now.handle[i];
		if (stray == session->handle) {
			candidates = 1;
			break;
		}
		candidates++;
	}
	if (candidates == 1 && be32_to_cpu(stray) >> 24 == HT_HMAC_SESSION)
		session_flush(session, stray);
	else
		session->started = false;
}

static int session_clear_stray(struct sbx_session *session)
{
	session_flush_stray(session);
	if (session->started)
		return session_fail(session, -EIO, "The TPM does not end an old session");
	return 0;
}

static int session_start(struct sbx_session *session)
{
	struct __packed start_command {
		__be32 salt_key;
		__be32 bind;
		__be16 nonce_size;
		u8 nonce[NONCE_SIZE];
		__be16 salt_size;
		u8 type;
		__be16 symmetric;
		__be16 hash;
	} *command = session_body(session);
	struct __packed {
		__be32 handle;
		__be16 nonce_size;
		u8 nonce[NONCE_SIZE];
	} *reply = session_body(session);
	int err;

	if (session_list_loaded(session, &session->before))
		return session_fail(session, -EIO, "The TPM does not list its sessions");
	session->started = true;
	session->handle = 0;

	*command = (struct start_command){
		.salt_key = cpu_to_be32(RH_NULL),
		.bind = cpu_to_be32(RH_NULL),
		.nonce_size = cpu_to_be16(NONCE_SIZE),
		.type = SE_HMAC,
		.symmetric = cpu_to_be16(TPM_ALG_NULL),
		.hash = cpu_to_be16(TPM_ALG_SHA256),
	};
	get_random_bytes(command->nonce, NONCE_SIZE);
	err = session_run(session, SBX_TPM_NO_SESSIONS, CC_START_AUTH_SESSION, sizeof(*command));
	if (err)
		return err;

	if (session_reply_size(session) < sizeof(reply->handle) ||
	    be32_to_cpu(reply->handle) >> 24 != HT_HMAC_SESSION)
		return session_malformed(session);
	session->handle = reply->handle;
	if (session_reply_size(session) != sizeof(*reply) ||
	    be16_to_cpu(reply->nonce_size) != NONCE_SIZE)
		return session_malformed(session);
	memcpy(session->tpm_nonce, reply->nonce, NONCE_SIZE);
	return 0;
}

static int session_sign(struct sbx_session *session, const struct call *call,
			struct authorization *auth)
{
	struct {
		__be32 code;
		struct nv_name authorizer, index;
		u8 parameters[MAX_PARAMETERS];
	} __packed hashed = { cpu_to_be32(call->code), session->name, session->name };
	struct transcript transcript = { .attributes = call->attributes };

	if (call->in_size)
		memcpy(hashed.parameters, call->in, call->in_size);
	sha256((u8 *)&hashed, sizeof(hashed) - MAX_PARAMETERS + call->in_size,
	       transcript.parameter_hash);
	get_random_bytes(session->our_nonce, NONCE_SIZE);
	memcpy(transcript.newer_nonce, session->our_nonce, NONCE_SIZE);
	memcpy(transcript.older_nonce, session->tpm_nonce, NONCE_SIZE);

	auth->nonce_size = cpu_to_be16(NONCE_SIZE);
	memcpy(auth->nonce, session->our_nonce, NONCE_SIZE);
	auth->attributes = call->attributes;
	auth->hmac_size = cpu_to_be16(sizeof(auth->hmac));
	return sbx_counter_hmac(session->counter, session->counter->keys.counter, &transcript,
				sizeof(transcript), auth->hmac);
}

/* A reply is the parameters' size, the parameters and the authorization. */
static int session_verify(struct sbx_session *session, const struct call *call)
{
	const u8 *parameters = session_body(session) + sizeof(__be32);
	const struct authorization *auth = (const void *)(parameters + call->out_size);
	struct {
		__be32 success;
		__be32 code;
		u8 parameters[MAX_PARAMETERS];
	} __packed hashed = { .code = cpu_to_be32(call->code) };
	struct transcript transcript;
	int err;

	if (session_reply_size(session) != sizeof(__be32) + call->out_size + sizeof(*auth))
		return session_malformed(session);

	memcpy(hashed.parameters, parameters, call->out_size);
	sha256((u8 *)&hashed, sizeof(hashed) - MAX_PARAMETERS + call->out_size,
	       transcript.parameter_hash);
	memcpy(transcript.newer_nonce, auth->nonce, NONCE_SIZE);
	memcpy(transcript.older_nonce, session->our_nonce, NONCE_SIZE);
	transcript.attributes = auth->attributes;
	err = sbx_counter_verify(session->counter, session->counter->keys.counter, &transcript,
				 sizeof(transcript), auth->hmac);
	if (err == -EBADMSG)
		return session_fail(session, err,
				    "A reply from the TPM was garbled, forged or replayed");
	if (err)
		return err;

	/* A TPM that ignored the audit would not enforce its exclusivity either. */
	if (!(auth->attributes & SA_AUDIT_EXCLUSIVE))
		return session_fail(session, -EOPNOTSUPP,
				    "The TPM has no exclusive audit sessions");

	session->verified = true;
	memcpy(session->tpm_nonce, auth->nonce, NONCE_SIZE);
	if (call->out_size)
		memcpy(call->out, hashed.parameters, call->out_size);
	return 0;
}

static int session_run_authorized(struct sbx_session *session, const struct call *call)
{
	struct __packed {
		__be32 authorizer;
		__be32 index;
		__be32 auth_size;
		__be32 session;
		struct authorization auth;
		u8 parameters[];
	} *command = session_body(session);
	int err;

	command->authorizer = session->public.index;
	command->index = session->public.index;
	command->auth_size = cpu_to_be32(sizeof(command->session) + sizeof(command->auth));
	command->session = session->handle;
	if (call->in_size)
		memcpy(command->parameters, call->in, call->in_size);

	err = session_sign(session, call, &command->auth);
	if (err)
		return err;
	err = session_run(session, SBX_TPM_SESSIONS, call->code, sizeof(*command) + call->in_size);
	if (err)
		return err;
	return session_verify(session, call);
}

int sbx_session_read(struct sbx_session *session, u64 *value)
{
	const __be16 size_and_offset[] = { cpu_to_be16(sizeof(*value)), 0 };
	struct {
		__be16 size;
		__be64 value;
	} __packed data;
	/* A session's first audited command makes it the TPM's one exclusive session. */
	const struct call call = {
		.code = CC_NV_READ,
		.attributes = SA_CONTINUE | SA_AUDIT,
		.in = size_and_offset,
		.in_size = sizeof(size_and_offset),
		.out = &data,
		.out_size = sizeof(data),
	};
	int err;

	BUILD_BUG_ON(sizeof(data) > MAX_PARAMETERS);
	err = session_run_authorized(session, &call);
	if (!err)
		*value = be64_to_cpu(data.value);
	return err;
}

int sbx_session_increment(struct sbx_session *session)
{
	const struct call call = {
		.code = CC_NV_INCREMENT,
		.attributes = SA_CONTINUE | SA_AUDIT | SA_AUDIT_EXCLUSIVE,
	};

	/* Only the read makes the session exclusive, and so keeps this from landing late. */
	WARN_ON_ONCE(!session->verified);
	return session_run_authorized(session, &call);
}

int sbx_session_begin(struct sbx_session *session)
{
	int err = sbx_channel_lock(&session->channel);

	if (err)
		return err;
	err = session_check_index(session);
	if (err)
		goto end;
	err = session_clear_stray(session);
	if (err)
		goto end;
	err = session_start(session);
	if (err)
		goto end;
	return 0;

end:
	sbx_session_end(session);
	return err;
}

void sbx_session_end(struct sbx_session *session)
{
	if (session->verified)
		session_flush(session, session->handle);
	session->verified = false;
	session_flush_stray(session);
	sbx_channel_unlock(&session->channel);
}

u32 sbx_session_recovery_ms(const struct sbx_session *session)
{
	return session->channel.recovery_ms;
}

struct sbx_session *sbx_session_create(struct sbx_counter *counter)
{
	struct sbx_session *session = kzalloc(sizeof(*session), GFP_KERNEL);

	if (!session)
		return NULL;
	if (sbx_channel_init(&session->channel, counter)) {
		kfree(session);
		return NULL;
	}

	session->counter = counter;
	session->public = (struct nv_public){
		.index = cpu_to_be32(counter->spec->location),
		.name_algorithm = cpu_to_be16(TPM_ALG_SHA256),
		.attributes = cpu_to_be32(SBX_TPM_ATTRIBUTES | SBX_TPM_WRITTEN),
		.data_size = cpu_to_be16(sizeof(u64)),
	};
	session->name.algorithm = session->public.name_algorithm;
	sha256((u8 *)&session->public, sizeof(session->public), session->name.digest);
	return session;
}

void sbx_session_destroy(struct sbx_session *session)
{
	if (session->started && !sbx_channel_lock(&session->channel))
		sbx_session_end(session);
	sbx_channel_exit(&session->channel);
	kfree(session);
}
