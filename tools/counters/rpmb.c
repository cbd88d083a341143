// SPDX-License-Identifier: GPL-2.0
/*
 * A counter in one block of an RPMB partition. A write carries the count that
 * was read before the block was, so it lands only if nobody wrote in between.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/facts.h"
#include "core/base/notice.h"
#include "core/base/secret.h"
#include "counters/backends.h"
#include "counters/frames.h"
#include "counters/record.h"
#include "counters/retry.h"

/* Where format looks for room, and probe for counters. Any block may be named. */
#define SEARCHED_BLOCKS	128
/* How often a write may lose its count to an open volume, or to firmware. */
#define ATTEMPTS	64

#define KEY_PREFIX	"strongbox:rpmb:"

/* A block, at least as recent as the chip's state. */
struct view {
	struct chip_state state;
	struct sbx_counter_record record;
	enum sbx_holding holding;
};

static struct error *open_chip(struct chip *chip, const struct sbx_counter_spec *spec)
{
	struct error *err = chip_open(chip, spec->device);

	if (!err && spec->location >= chip->blocks)
		return fail(STATUS_USAGE, "The RPMB chip %s has %u blocks, so none is number %llu.",
			    chip->name, chip->blocks, spec->location);
	return err;
}

static struct error *observe(const struct chip *chip, const struct counter *counter,
			     struct view *view)
{
	struct error *err;

	err = chip_count_writes(chip, counter->chip, &view->state);
	if (!err)
		err = chip_read(chip, counter->chip, counter->spec.location, &view->record);
	if (!err)
		view->holding = record_examine(counter, &view->record, sizeof(view->record));
	return err;
}

/* Writes @next over what @view shows, unless somebody else changes that block first. */
static struct error *replace(const struct chip *chip, const struct counter *counter,
			     struct view *view, const struct sbx_counter_record *next)
{
	const struct sbx_counter_record former = view->record;
	struct sbx_retry refusals = {};
	unsigned int attempt, pause_ms;
	uint32_t writes;
	struct error *err;

	for (attempt = 0; attempt < ATTEMPTS; attempt++) {
		if (view->state.expired)
			return fail(STATUS_COUNTER,
				    "The RPMB chip %s is worn out: it takes no more writes.",
				    chip->name);
		writes = view->state.writes;
		chip_write(chip, counter->chip, writes, counter->spec.location, next);
		err = observe(chip, counter, view);
		if (err || !memcmp(&view->record, next, sizeof(*next)))
			return err;
		if (memcmp(&view->record, &former, sizeof(former)))
			return fail(STATUS_BUSY, "Something else has just written that RPMB block.");
		if (view->state.writes != writes)
			continue;
		pause_ms = sbx_retry_pause(&refusals, 0);
		if (!pause_ms)
			return fail(STATUS_DEVICE, "The RPMB chip %s failed to write.", chip->name);
		usleep(pause_ms * 1000);
	}
	return fail(STATUS_BUSY, "Other users keep the RPMB chip %s busy.", chip->name);
}

static struct error *store(const struct chip *chip, const struct counter *counter,
			   struct view *view, uint64_t value)
{
	struct sbx_counter_record next;

	record_encode(counter, value, &next);
	return replace(chip, counter, view, &next);
}

static const char *wear_of(const struct chip_state *state)
{
	if (state->expired)
		return "worn_out";
	return state->writes >= SBX_RPMB_WORN ? "wearing_out" : NULL;
}

static bool rpmb_present(void)
{
	struct chip chips[MAX_CHIPS];

	return chips_list(chips);
}

static bool rpmb_is_same(const char *one, const char *other)
{
	struct chip chips[MAX_CHIPS];
	unsigned int count = chips_list(chips);

	while (count--) {
		if (chip_has_name(&chips[count], one))
			return chip_has_name(&chips[count], other);
	}
	return false;
}

/* A blank chip is refused here, before anybody is asked for its key. */
static struct error *rpmb_locate(struct sbx_counter_spec *spec)
{
	struct chip_state state = {};
	struct chip chip;
	struct error *err;

	err = open_chip(&chip, spec);
	if (!err)
		err = chip_count_writes(&chip, NULL, &state);
	if (state.key == CHIP_BLANK)
		error_set_cause(err, CAUSE_COUNTER_GONE);
	if (!err && !spec->device[0])
		strcpy(spec->device, chip.name);
	if (!err && !spec->key_description[0])
		snprintf(spec->key_description, sizeof(spec->key_description), KEY_PREFIX "%s",
			 chip.name);
	chip_close(&chip);
	return err;
}

static struct error *rpmb_admit(const struct sbx_counter_spec *spec)
{
	struct chip chip;
	struct error *err = open_chip(&chip, spec);

	if (!err)
		err = chip_need_no_optee(&chip);
	chip_close(&chip);
	return err;
}

static struct error *create_anywhere(const struct chip *chip, struct counter *counter,
				     struct view *view)
{
	struct sbx_counter_spec *spec = &counter->spec;
	struct error *err;

	for (spec->location = 0; spec->location < SEARCHED_BLOCKS; spec->location++) {
		err = observe(chip, counter, view);
		if (err || view->holding == SBX_HOLDS_NOTHING) {
			spec->has_location = true;
			if (err)
				return err;
			return store(chip, counter, view, 0);
		}
	}
	return fail(STATUS_BUSY,
		    "The first %d blocks of %s are taken. Name a later one, or release one.",
		    SEARCHED_BLOCKS, chip->name);
}

static struct error *create_in_place(const struct chip *chip, const struct counter *counter,
				     struct view *view)
{
	struct error *err;

	err = observe(chip, counter, view);
	if (err)
		return err;
	err = holding_need_free(&counter->spec, view->holding);
	if (err)
		return err;
	return store(chip, counter, view, 0);
}

static struct error *rpmb_create(struct counter *counter, uint64_t *value)
{
	struct view view = {};
	struct error *err;
	struct chip chip;

	*value = 0;
	err = open_chip(&chip, &counter->spec);
	if (err)
		goto out;
	if (counter->spec.has_location)
		err = create_in_place(&chip, counter, &view);
	else
		err = create_anywhere(&chip, counter, &view);
	if (!err && wear_of(&view.state))
		warning("the RPMB chip %s is wearing out: it takes %" PRIu32 " more writes.",
			chip.name, SBX_RPMB_LAST_WRITE - view.state.writes);
out:
	chip_close(&chip);
	return err;
}

static struct error *rpmb_read(const struct counter *counter, uint64_t *value)
{
	struct view view = {};
	struct error *err;
	struct chip chip;

	err = open_chip(&chip, &counter->spec);
	if (!err)
		err = observe(&chip, counter, &view);
	chip_close(&chip);
	if (view.state.key == CHIP_BLANK)
		return error_set_cause(err, CAUSE_COUNTER_GONE);
	if (err)
		return err;
	*value = le64toh(view.record.value);
	/* The chip has signed what the block holds. */
	return error_set_cause(holding_need_ours(&counter->spec, view.holding), CAUSE_COUNTER_GONE);
}

static struct error *rpmb_advance(const struct counter *counter, uint64_t value)
{
	struct view view = {};
	struct chip chip;
	struct error *err;

	err = open_chip(&chip, &counter->spec);
	if (err)
		goto out;
	err = observe(&chip, counter, &view);
	if (err)
		goto out;
	err = holding_need_ours(&counter->spec, view.holding);
	if (err)
		goto out;
	err = counter_need_unmoved(le64toh(view.record.value), value);
	if (err)
		goto out;
	err = store(&chip, counter, &view, value + 1);
out:
	chip_close(&chip);
	return err;
}

static struct error *rpmb_release(const struct counter *counter, enum counter_owner owner)
{
	const struct sbx_counter_record blank = {};
	struct view view = {};
	struct chip chip;
	struct error *err;

	err = open_chip(&chip, &counter->spec);
	if (err)
		goto out;
	err = observe(&chip, counter, &view);
	if (err)
		goto out;
	err = holding_need_releasable(&counter->spec, view.holding, owner);
	if (!err && holding_is_to_zero(view.holding, owner))
		err = replace(&chip, counter, &view, &blank);
out:
	chip_close(&chip);
	return err;
}

/* Anybody can read an RPMB: the key only authenticates. */
static struct error *list_counters(const struct chip *chip, const struct sbx_counter_spec *wanted,
				   struct json_object *list)
{
	uint64_t end = wanted->has_location ? wanted->location + 1 : SEARCHED_BLOCKS;
	struct sbx_counter_spec spec = *wanted;
	struct sbx_counter_record record;
	struct error *err = NULL;

	for (; !err && spec.location < end; spec.location++) {
		err = chip_read(chip, NULL, spec.location, &record);
		if (!err && sbx_counter_record_is_at(&record))
			record_describe(&record, &spec, list);
	}
	return err;
}

static struct error *probe_chip(const struct sbx_counter_spec *spec, const uint8_t *key,
				struct json_object *list)
{
	static const char *const keys[] = {
		[CHIP_BLANK] = "blank",
		[CHIP_PROGRAMMED] = "programmed",
		[CHIP_FOREIGN] = "differs",
		[CHIP_OURS] = "matches",
	};
	struct json_object *facts, *counters;
	struct chip_state state;
	struct chip chip;
	struct error *err;

	err = open_chip(&chip, spec);
	if (!err)
		err = chip_examine(&chip, key, &state);
	if (!err) {
		facts = facts_append(list, facts_record());
		facts_text(facts, "kind", "rpmb");
		facts_text(facts, "device", chip.name);
		facts_text(facts, "node", chip.node);
		facts_number(facts, "blocks", chip.blocks);
		facts_text(facts, "key", keys[state.key]);
		facts_number(facts, "writes", state.writes);
		facts_text(facts, "warning", wear_of(&state));
		counters = facts_add(facts, "counters", facts_list());
		if (state.key != CHIP_BLANK)
			err = list_counters(&chip, spec, counters);
	}
	chip_close(&chip);
	return err;
}

static struct error *probe_chips(const struct sbx_counter_spec *wanted, const uint8_t *key,
				 struct json_object *list)
{
	struct sbx_counter_spec spec = *wanted;
	struct chip chips[MAX_CHIPS];
	unsigned int count = chips_list(chips), i;
	struct error *err = NULL;

	if (spec.device[0] || !count)
		return probe_chip(&spec, key, list);
	for (i = 0; !err && i < count; i++) {
		strcpy(spec.device, chips[i].name);
		err = probe_chip(&spec, key, list);
	}
	return err;
}

static struct error *rpmb_probe(const struct sbx_counter_spec *spec,
				const struct counter_access *access, struct json_object *list)
{
	const char *path = access->rpmb_key_file;
	uint8_t *key;
	struct error *err;

	if (!path)
		return probe_chips(spec, NULL, list);
	key = secret_alloc(SBX_KEY_SIZE);
	if (!key)
		return fail_memory();
	err = key_file_read(path, "RPMB key", key);
	if (!err)
		err = probe_chips(spec, key, list);
	secret_free(key);
	return err;
}

const struct counter_backend counter_rpmb = {
	.present = rpmb_present,
	.locate = rpmb_locate,
	.admit = rpmb_admit,
	.is_same_device = rpmb_is_same,
	.create = rpmb_create,
	.read = rpmb_read,
	.advance = rpmb_advance,
	.release = rpmb_release,
	.probe = rpmb_probe,
};
