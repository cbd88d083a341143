// SPDX-License-Identifier: GPL-2.0
/* Parses a message, checks what it needs, and passes it down. They run one at a time. */

#include <linux/blkdev.h>

#include "../../crypts/table.h"
#include "internal.h"

/* A message's arguments, once parsed, and where its reply goes. */
struct call {
	struct sbx_volume *volume;
	const struct sbx_parts *parts;
	u64 number[2];
	unsigned int crypt;
	char *word;
	char *result;
	unsigned int maxlen;
};

#define REPLIED 1

static void clear_reply(struct call *call)
{
	if (call->maxlen)
		*call->result = '\0';
}

static int message_seal(struct call *call)
{
	return sbx_meta_seal(call->volume->table.meta) ? -EIO : 0;
}

static int message_fold(struct call *call)
{
	return sbx_meta_fold(call->volume->table.meta) ? -EIO : 0;
}

static int message_crypts(struct call *call)
{
	sbx_crypts_describe(call->result, call->maxlen);
	return REPLIED;
}

static int message_refusal(struct call *call)
{
	const struct sbx_refusal *refusal = &call->volume->refusal;

	scnprintf(call->result, call->maxlen, "%s version=%llu counter=%llu crypt=%s\n%s",
		  sbx_cause_name(refusal->cause), refusal->version, refusal->counter,
		  refusal->crypt ? sbx_crypt_name(refusal->crypt) : "-", refusal->detail ?: "");
	return REPLIED;
}

static int message_key_wipe(struct call *call)
{
	sbx_key_wipe(call->volume);
	return 0;
}

static int message_key_set(struct call *call)
{
	return sbx_key_set(call->volume, call->word);
}

static int message_key_others(struct call *call)
{
	scnprintf(call->result, call->maxlen, "%u",
		  sbx_targets_in_other_tables(call->volume->ti->table));
	return REPLIED;
}

static int message_rekey(struct call *call)
{
	return sbx_rekey(call->volume, call->word);
}

static int message_rekey_continue(struct call *call)
{
	return sbx_rekey_go_on(call->volume);
}

static int message_scrub_start(struct call *call)
{
	return sbx_scrub_start(call->parts->jobs);
}

static int message_scrub_stop(struct call *call)
{
	sbx_scrub_stop(call->parts->jobs);
	return 0;
}

static int message_scrub_list(struct call *call)
{
	clear_reply(call);
	sbx_scrub_list(call->parts->jobs, call->result, call->maxlen);
	return REPLIED;
}

static int message_crypt(struct call *call)
{
	return sbx_switch_crypt(call->parts, call->crypt);
}

static int message_forward(struct call *call)
{
	int mode = match_string(sbx_forward_names, ARRAY_SIZE(sbx_forward_names), call->word);

	if (mode < 0) {
		DMERR("forward takes off, write, read or reread");
		return -EINVAL;
	}
	return sbx_switch_forward(call->parts, mode);
}

static int message_converge_start(struct call *call)
{
	return sbx_converge(call->parts->jobs, true);
}

static int message_converge_stop(struct call *call)
{
	return sbx_converge(call->parts->jobs, false);
}

static int message_pin(struct call *call)
{
	return sbx_pin(call->parts, call->number[0], call->number[1], call->crypt);
}

static int message_pins(struct call *call)
{
	clear_reply(call);
	sbx_pins_list(call->parts->policy, call->result, call->maxlen);
	return REPLIED;
}

static int message_hint(struct call *call)
{
	return sbx_hint(call->parts, call->number[0], call->crypt);
}

static int message_mirror_add(struct call *call)
{
	return sbx_mirror_add(call->parts, call->crypt);
}

static int message_mirror_use(struct call *call)
{
	return sbx_mirror_use(call->parts, call->number[0]);
}

static int message_mirror_drop(struct call *call)
{
	return sbx_mirror_drop(call->parts, call->number[0]);
}

static int message_grow(struct call *call)
{
	return sbx_grow(call->parts, NULL);
}

static int message_grow_to(struct call *call)
{
	return sbx_grow(call->parts, &call->number[0]);
}

static int message_shrink(struct call *call)
{
	return sbx_shrink(call->parts, call->number[0], call->volume->ti->len);
}

static int message_end(struct call *call)
{
	clear_reply(call);
	sbx_describe_end(call->parts, call->result, call->maxlen);
	return REPLIED;
}

enum need {
	NEED_NOTHING,
	NEED_SUSPENDED,
	NEED_ACTIVE,
	NEED_WRITABLE,
};

#define MAX_WORDS 4

/* A word in angle brackets is an argument; parse_argument() knows each kind. */
static const struct message {
	const char *words[MAX_WORDS];
	enum need need;
	int (*run)(struct call *call);
} messages[] = {
	{ { "seal" }, NEED_WRITABLE, message_seal },
	{ { "fold" }, NEED_WRITABLE, message_fold },
	{ { "crypts" }, NEED_NOTHING, message_crypts },
	{ { "refusal" }, NEED_NOTHING, message_refusal },
	{ { "key", "wipe" }, NEED_SUSPENDED, message_key_wipe },
	{ { "key", "set", "<word>" }, NEED_SUSPENDED, message_key_set },
	{ { "key", "others" }, NEED_NOTHING, message_key_others },
	{ { "rekey", "continue" }, NEED_WRITABLE, message_rekey_continue },
	{ { "rekey", "start", "<word>" }, NEED_WRITABLE, message_rekey },
	{ { "scrub", "start" }, NEED_ACTIVE, message_scrub_start },
	{ { "scrub", "stop" }, NEED_ACTIVE, message_scrub_stop },
	{ { "scrub", "list" }, NEED_NOTHING, message_scrub_list },
	{ { "crypt", "<crypt>" }, NEED_WRITABLE, message_crypt },
	{ { "forward", "<word>" }, NEED_WRITABLE, message_forward },
	{ { "converge", "start" }, NEED_WRITABLE, message_converge_start },
	{ { "converge", "stop" }, NEED_WRITABLE, message_converge_stop },
	{ { "pin", "<sectors>", "<sectors>", "<crypt>" }, NEED_WRITABLE, message_pin },
	{ { "unpin", "<sectors>", "<sectors>" }, NEED_WRITABLE, message_pin },
	{ { "pins" }, NEED_ACTIVE, message_pins },
	{ { "hint", "<hint>", "off" }, NEED_WRITABLE, message_hint },
	{ { "hint", "<hint>", "<crypt>" }, NEED_WRITABLE, message_hint },
	{ { "mirror", "add", "<crypt>" }, NEED_WRITABLE, message_mirror_add },
	{ { "mirror", "use", "<side>" }, NEED_WRITABLE, message_mirror_use },
	{ { "mirror", "drop", "<side>" }, NEED_WRITABLE, message_mirror_drop },
	{ { "grow" }, NEED_WRITABLE, message_grow },
	{ { "grow", "<sectors>" }, NEED_WRITABLE, message_grow_to },
	{ { "shrink", "<sectors>" }, NEED_WRITABLE, message_shrink },
	{ { "end" }, NEED_ACTIVE, message_end },
};

static bool message_matches(const struct message *message, unsigned int argc, char **argv)
{
	unsigned int i;

	for (i = 0; i < MAX_WORDS && message->words[i]; i++)
		if (i == argc ||
		    (message->words[i][0] != '<' && strcasecmp(message->words[i], argv[i])))
			return false;
	return i == argc;
}

/* Gives the complaint, or NULL. It never quotes @text, which might be a key. */
static const char *parse_argument(struct call *call, const char *kind, char *text, u64 **number)
{
	u64 value;

	if (!strcmp(kind, "<word>")) {
		call->word = text;
		return NULL;
	}
	if (!strcmp(kind, "<crypt>")) {
		call->crypt = sbx_crypt_id(text);
		return call->crypt ? NULL : "Unknown crypt; the crypts message lists them";
	}
	if (!sbx_parse_number(text, &value))
		return "Expected a decimal number";
	if (!strcmp(kind, "<side>") && value >= SBX_SIDES)
		return "A mirror's sides are 0 and 1";
	if (!strcmp(kind, "<hint>") && (value < WRITE_LIFE_NONE || value > WRITE_LIFE_EXTREME))
		return "Write hints run from 1 to 5";
	*(*number)++ = value;
	return NULL;
}

static int check_need(struct sbx_volume *volume, enum need need)
{
	const struct sbx_table *table = &volume->table;

	sbx_assert_control(table);
	if (need == NEED_SUSPENDED) {
		if (table->active || !dm_suspended(volume->ti) || dm_post_suspending(volume->ti))
			return sbx_deny(table, EINVAL, "suspend the device first");
		/* The core lets a message in between the two hooks of a resume. */
		if (READ_ONCE(volume->resuming)) {
			DMERR("the device is being resumed");
			return -EINVAL;
		}
	}
	if (need >= NEED_ACTIVE && !table->active)
		return sbx_deny(table, EAGAIN, "the device is suspended");
	if (need == NEED_WRITABLE && !sbx_meta_is_writable(table->meta))
		return sbx_deny(table, EROFS, "the volume is read-only");
	return 0;
}

static int run_message(struct call *call, unsigned int argc, char **argv)
{
	const struct message *message = messages;
	const char *complaint = NULL;
	u64 *number = call->number;
	unsigned int i;
	int r;

	while (!complaint && !message_matches(message, argc, argv))
		if (++message == messages + ARRAY_SIZE(messages))
			complaint = "Unknown message, or the wrong number of arguments";
	for (i = 0; !complaint && i < argc; i++)
		if (message->words[i][0] == '<')
			complaint = parse_argument(call, message->words[i], argv[i], &number);
	if (complaint) {
		DMERR("%s", complaint);
		return -EINVAL;
	}

	sbx_control_lock(&call->volume->table);
	r = check_need(call->volume, message->need);
	/* Some change the size or the key, which no hibernated system would know. */
	if (!r && message->need == NEED_WRITABLE && message->run != message_seal)
		r = sbx_gate_note_change(call->volume, NULL);
	if (!r)
		r = message->run(call);
	sbx_control_unlock(&call->volume->table);
	return r;
}

int sbx_volume_message(struct sbx_volume *volume, unsigned int argc, char **argv, char *result,
		       unsigned int maxlen)
{
	struct call call = {
		.volume = volume, .parts = &volume->parts, .result = result, .maxlen = maxlen,
	};
	unsigned int i;
	int r;

	r = run_message(&call, argc, argv);
	/* Even a mistyped message may hold a key. A reply has taken the words' place. */
	for (i = 0; r != REPLIED && i < argc; i++)
		memzero_explicit(argv[i], strlen(argv[i]));
	return r;
}
