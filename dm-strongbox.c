// SPDX-License-Identifier: GPL-2.0
/*
 * dm-strongbox: authenticated full-drive encryption with stream ciphers.
 * This file has the target's hooks; Documentation/table.md describes them.
 */

#include <linux/blkdev.h>
#include <linux/module.h>
#include <linux/sizes.h>
#include <linux/xarray.h>

#include "crypts/table.h"
#include "switch/options.h"
#include "switch/switch.h"

#define MAX_DISCARD_SECTORS (SZ_2G >> SECTOR_SHIFT)

/*
 * Each target, from before it can have a key until it has none. The core shows
 * user space neither a table that is loading nor one that is being swapped in.
 */
static DEFINE_XARRAY(targets);
/* Its keys have been found present, and I/O is about to need them. */
#define RESUMING XA_MARK_0

static unsigned int targets_in_other_tables(struct dm_table *table)
{
	unsigned int count = 0;
	struct dm_target *ti;
	unsigned long index;

	xa_lock(&targets);
	xa_for_each(&targets, index, ti)
		count += ti->table != table && dm_table_get_md(ti->table) == dm_table_get_md(table);
	xa_unlock(&targets);
	return count;
}

static int construct(struct dm_target *ti, unsigned int argc, char **argv)
{
	struct sbx_volume *volume;
	int r;

	ti->error = "Expected <key> <device> <offset> <counter> [<#options> <option>...]";
	if (argc < 4)
		return -EINVAL;
	volume = sbx_volume_create(ti, argc, argv);
	if (IS_ERR(volume))
		return PTR_ERR(volume);

	r = dm_set_target_max_io_len(ti, sbx_volume_nugget_sectors(volume));
	if (r) {
		sbx_volume_destroy(volume);
		return r;
	}
	ti->private = volume;
	ti->per_io_data_size = sbx_per_bio_size();
	/* Both change our metadata, so we need them whatever the drive supports. */
	ti->num_flush_bios = 1;
	ti->flush_supported = true;
	ti->num_discard_bios = sbx_volume_allows_discards(volume);
	ti->discards_supported = ti->num_discard_bios;
	ti->limit_swap_bios = true;
	return 0;
}

static int strongbox_ctr(struct dm_target *ti, unsigned int argc, char **argv)
{
	int r = xa_insert(&targets, (unsigned long)ti, ti, GFP_KERNEL);

	ti->error = "Cannot allocate the volume";
	r = r ?: construct(ti, argc, argv);
	if (r)
		xa_erase(&targets, (unsigned long)ti);
	if (argc)
		memzero_explicit(argv[0], strlen(argv[0]));
	return r;
}

static void strongbox_dtr(struct dm_target *ti)
{
	sbx_volume_destroy(ti->private);
	xa_erase(&targets, (unsigned long)ti);
}

static int strongbox_map(struct dm_target *ti, struct bio *bio)
{
	sbx_volume_submit(ti->private, bio, dm_target_offset(ti, bio->bi_iter.bi_sector));
	return DM_MAPIO_SUBMITTED;
}

static int strongbox_preresume(struct dm_target *ti)
{
	bool last = ti->begin + ti->len == dm_table_get_size(ti->table);
	int r;

	xa_set_mark(&targets, (unsigned long)ti, RESUMING);
	r = sbx_volume_preresume(ti->private);
	/* If a later target refuses, no hook would clear it. */
	if (r || !last)
		xa_clear_mark(&targets, (unsigned long)ti, RESUMING);
	return r;
}

static void strongbox_resume(struct dm_target *ti)
{
	sbx_volume_resume(ti->private);
	xa_clear_mark(&targets, (unsigned long)ti, RESUMING);
}

static void strongbox_presuspend(struct dm_target *ti)
{
	sbx_volume_expect_suspend(ti->private, true);
}

static void strongbox_presuspend_undo(struct dm_target *ti)
{
	sbx_volume_expect_suspend(ti->private, false);
}

static void strongbox_postsuspend(struct dm_target *ti)
{
	sbx_volume_suspend(ti->private);
}

static void strongbox_status(struct dm_target *ti, status_type_t type, unsigned int flags,
			     char *result, unsigned int maxlen)
{
	if (type == STATUSTYPE_INFO)
		sbx_volume_status(ti->private, result, maxlen);
	else if (type == STATUSTYPE_TABLE)
		sbx_volume_table(ti->private, result, maxlen);
	else
		*result = '\0';
}

/* A message's arguments, once parsed, and where its reply goes. */
struct call {
	struct dm_target *ti;
	struct sbx_volume *volume;
	u64 number[2];
	unsigned int crypt;
	char *word;
	char *result;
	unsigned int maxlen;
};

#define REPLIED 1

static int reply(struct call *call, void (*print)(struct sbx_volume *, char *, unsigned int))
{
	if (call->maxlen)
		*call->result = '\0';
	print(call->volume, call->result, call->maxlen);
	return REPLIED;
}

static int do_seal(struct call *call)
{
	return sbx_seal_now(call->volume);
}

static int do_fold(struct call *call)
{
	return sbx_fold_now(call->volume);
}

static int do_crypts(struct call *call)
{
	sbx_crypts_describe(call->result, call->maxlen);
	return REPLIED;
}

static int do_refusal(struct call *call)
{
	return reply(call, sbx_refusal_describe);
}

static int do_key_wipe(struct call *call)
{
	sbx_key_wipe(call->volume);
	return 0;
}

static int do_key_set(struct call *call)
{
	return sbx_key_set(call->volume, call->word);
}

static int do_key_others(struct call *call)
{
	scnprintf(call->result, call->maxlen, "%u", targets_in_other_tables(call->ti->table));
	return REPLIED;
}

static int do_scrub_start(struct call *call)
{
	return sbx_scrub_start(call->volume);
}

static int do_scrub_stop(struct call *call)
{
	sbx_scrub_stop(call->volume);
	return 0;
}

static int do_scrub_list(struct call *call)
{
	return reply(call, sbx_scrub_list);
}

static int do_crypt(struct call *call)
{
	return sbx_switch_crypt(call->volume, call->crypt);
}

static int do_forward(struct call *call)
{
	int mode = match_string(sbx_forward_names, ARRAY_SIZE(sbx_forward_names), call->word);

	if (mode < 0) {
		DMERR("forward takes off, write, read or reread");
		return -EINVAL;
	}
	return sbx_switch_forward(call->volume, mode);
}

static int do_converge_start(struct call *call)
{
	return sbx_converge(call->volume, true);
}

static int do_converge_stop(struct call *call)
{
	return sbx_converge(call->volume, false);
}

static int do_pin(struct call *call)
{
	return sbx_pin(call->volume, call->number[0], call->number[1], call->crypt);
}

static int do_pins(struct call *call)
{
	return reply(call, sbx_pins_list);
}

static int do_hint(struct call *call)
{
	return sbx_hint(call->volume, call->number[0], call->crypt);
}

static int do_mirror_add(struct call *call)
{
	return sbx_mirror_add(call->volume, call->crypt);
}

static int do_mirror_use(struct call *call)
{
	return sbx_mirror_use(call->volume, call->number[0]);
}

static int do_mirror_drop(struct call *call)
{
	return sbx_mirror_drop(call->volume, call->number[0]);
}

static int do_grow(struct call *call)
{
	return sbx_grow(call->volume, NULL);
}

static int do_grow_to(struct call *call)
{
	return sbx_grow(call->volume, &call->number[0]);
}

#define MAX_WORDS 4

/* A word in angle brackets is an argument; parse_argument() knows each kind. */
static const struct message {
	const char *words[MAX_WORDS];
	enum sbx_need need;
	int (*run)(struct call *call);
} messages[] = {
	{ { "seal" }, SBX_NEED_WRITABLE, do_seal },
	{ { "fold" }, SBX_NEED_WRITABLE, do_fold },
	{ { "crypts" }, SBX_NEED_NOTHING, do_crypts },
	{ { "refusal" }, SBX_NEED_NOTHING, do_refusal },
	{ { "key", "wipe" }, SBX_NEED_SUSPENDED, do_key_wipe },
	{ { "key", "set", "<word>" }, SBX_NEED_SUSPENDED, do_key_set },
	{ { "key", "others" }, SBX_NEED_NOTHING, do_key_others },
	{ { "scrub", "start" }, SBX_NEED_ACTIVE, do_scrub_start },
	{ { "scrub", "stop" }, SBX_NEED_ACTIVE, do_scrub_stop },
	{ { "scrub", "list" }, SBX_NEED_NOTHING, do_scrub_list },
	{ { "crypt", "<crypt>" }, SBX_NEED_WRITABLE, do_crypt },
	{ { "forward", "<word>" }, SBX_NEED_WRITABLE, do_forward },
	{ { "converge", "start" }, SBX_NEED_WRITABLE, do_converge_start },
	{ { "converge", "stop" }, SBX_NEED_WRITABLE, do_converge_stop },
	{ { "pin", "<sectors>", "<sectors>", "<crypt>" }, SBX_NEED_WRITABLE, do_pin },
	{ { "unpin", "<sectors>", "<sectors>" }, SBX_NEED_WRITABLE, do_pin },
	{ { "pins" }, SBX_NEED_ACTIVE, do_pins },
	{ { "hint", "<hint>", "off" }, SBX_NEED_WRITABLE, do_hint },
	{ { "hint", "<hint>", "<crypt>" }, SBX_NEED_WRITABLE, do_hint },
	{ { "mirror", "add", "<crypt>" }, SBX_NEED_WRITABLE, do_mirror_add },
	{ { "mirror", "use", "<side>" }, SBX_NEED_WRITABLE, do_mirror_use },
	{ { "mirror", "drop", "<side>" }, SBX_NEED_WRITABLE, do_mirror_drop },
	{ { "grow" }, SBX_NEED_WRITABLE, do_grow },
	{ { "grow", "<sectors>" }, SBX_NEED_WRITABLE, do_grow_to },
};

static bool matches(const struct message *message, unsigned int argc, char **argv)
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

static int run_message(struct call *call, unsigned int argc, char **argv)
{
	const struct message *message = messages;
	const char *complaint = NULL;
	u64 *number = call->number;
	unsigned int i;
	int r;

	while (!complaint && !matches(message, argc, argv))
		if (++message == messages + ARRAY_SIZE(messages))
			complaint = "Unknown message, or the wrong number of arguments";
	for (i = 0; !complaint && i < argc; i++)
		if (message->words[i][0] == '<')
			complaint = parse_argument(call, message->words[i], argv[i], &number);
	if (complaint) {
		DMERR("%s", complaint);
		return -EINVAL;
	}
	r = sbx_message_begin(call->volume, message->need);
	/* The core lets a message in between the two hooks of a resume. */
	if (!r && message->need == SBX_NEED_SUSPENDED &&
	    xa_get_mark(&targets, (unsigned long)call->ti, RESUMING)) {
		DMERR("the device is being resumed");
		r = -EINVAL;
	}
	r = r ?: message->run(call);
	sbx_message_end(call->volume);
	return r;
}

static int strongbox_message(struct dm_target *ti, unsigned int argc, char **argv, char *result,
			     unsigned int maxlen)
{
	struct call call = { .ti = ti, .volume = ti->private, .result = result, .maxlen = maxlen };
	unsigned int i;
	int r;

	r = run_message(&call, argc, argv);
	/* Even a mistyped message may hold a key. A reply has taken the words' place. */
	for (i = 0; r != REPLIED && i < argc; i++)
		memzero_explicit(argv[i], strlen(argv[i]));
	return r;
}

static int strongbox_iterate_devices(struct dm_target *ti, iterate_devices_callout_fn fn,
				     void *data)
{
	sector_t offset;
	struct dm_dev *dev = sbx_volume_device(ti->private, &offset);

	return fn(ti, dev, offset, ti->len, data);
}

static void strongbox_io_hints(struct dm_target *ti, struct queue_limits *limits)
{
	unsigned int nugget = sbx_volume_nugget_sectors(ti->private);
	unsigned int flake = sbx_volume_flake_size(ti->private);

	limits->logical_block_size = flake;
	limits->physical_block_size = max(limits->physical_block_size, flake);
	limits->io_min = max(limits->io_min, flake);
	limits->dma_alignment = flake - 1;
	/* Or the core cuts work items to the drive's largest request. The drive splits ours. */
	limits->max_hw_sectors = max(limits->max_hw_sectors, nugget);
	limits->max_sectors = max(limits->max_sectors, nugget);
	/* The core clears these for each table that takes no discards. */
	limits->discard_granularity = flake;
	limits->discard_alignment = 0;
	limits->max_hw_discard_sectors = MAX_DISCARD_SECTORS;
	limits->max_discard_sectors = MAX_DISCARD_SECTORS;
}

static struct target_type strongbox_target = {
	.name = "strongbox",
	.version = { SBX_VERSION_NUMBERS },
	.module = THIS_MODULE,
	.ctr = strongbox_ctr,
	.dtr = strongbox_dtr,
	.map = strongbox_map,
	.preresume = strongbox_preresume,
	.resume = strongbox_resume,
	.presuspend = strongbox_presuspend,
	.presuspend_undo = strongbox_presuspend_undo,
	.postsuspend = strongbox_postsuspend,
	.status = strongbox_status,
	.message = strongbox_message,
	.iterate_devices = strongbox_iterate_devices,
	.io_hints = strongbox_io_hints,
};

static int __init strongbox_init(void)
{
	int r = sbx_switch_module_init();

	if (r)
		return r;
	r = dm_register_target(&strongbox_target);
	if (r)
		sbx_switch_module_exit();
	return r;
}

static void __exit strongbox_exit(void)
{
	dm_unregister_target(&strongbox_target);
	sbx_switch_module_exit();
}

module_init(strongbox_init);
module_exit(strongbox_exit);

MODULE_DESCRIPTION(DM_NAME " target for authenticated encryption with stream ciphers");
MODULE_VERSION(SBX_VERSION);
MODULE_LICENSE("GPL");
