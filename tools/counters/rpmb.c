// SPDX-License-Identifier: GPL-2.0
/*
 * A counter in one block of an RPMB partition. A write carries the count that
 * was read before the block was, so it lands only if nobody wrote in between.
 */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/prompt.h"
#include "core/base/secret.h"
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
	enum holding holding;
};

static int open_chip(struct chip *chip, const struct counter_spec *spec)
{
	int status = chip_open(chip, spec->device);

	if (!status && spec->location >= chip->blocks)
		return fail(STATUS_USAGE, "The RPMB chip %s has %u blocks, so none is number %" PRIu64
			    ".", chip->name, chip->blocks, spec->location);
	return status;
}

static int observe(const struct chip *chip, const struct counter *counter, struct view *view)
{
	int status = chip_count_writes(chip, counter->chip, &view->state) ?:
		     chip_read(chip, counter->chip, counter->spec.location, &view->record);

	if (!status)
		view->holding = record_examine(counter, &view->record, sizeof(view->record));
	return status;
}

/* Writes @next over what @view shows, unless somebody else changes that block first. */
static int replace(const struct chip *chip, const struct counter *counter, struct view *view,
		   const struct sbx_counter_record *next)
{
	const struct sbx_counter_record former = view->record;
	struct sbx_retry refusals = {};
	unsigned int attempt, pause_ms;
	uint32_t writes;
	int status;

	for (attempt = 0; attempt < ATTEMPTS; attempt++) {
		if (view->state.expired)
			return fail(STATUS_COUNTER,
				    "The RPMB chip %s is worn out: it takes no more writes.",
				    chip->name);
		writes = view->state.writes;
		chip_write(chip, counter->chip, writes, counter->spec.location, next);
		status = observe(chip, counter, view);
		if (status || !memcmp(&view->record, next, sizeof(*next)))
			return status;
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

static int store(const struct chip *chip, const struct counter *counter, struct view *view,
		 uint64_t value)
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
static int rpmb_locate(struct counter_spec *spec)
{
	struct chip_state state;
	struct chip chip;
	int status = open_chip(&chip, spec) ?: chip_count_writes(&chip, NULL, &state);

	if (!status && !spec->device[0])
		strcpy(spec->device, chip.name);
	if (!status && !spec->key_description[0])
		snprintf(spec->key_description, sizeof(spec->key_description), KEY_PREFIX "%s",
			 chip.name);
	chip_close(&chip);
	return status;
}

static int create_anywhere(const struct chip *chip, struct counter *counter, struct view *view)
{
	struct counter_spec *spec = &counter->spec;
	int status;

	for (spec->location = 0; spec->location < SEARCHED_BLOCKS; spec->location++) {
		status = observe(chip, counter, view);
		if (status || view->holding == HOLDS_NOTHING) {
			spec->has_location = true;
			return status ?: store(chip, counter, view, 0);
		}
	}
	return fail(STATUS_BUSY,
		    "The first %d blocks of %s are taken. Name a later one, or release one.",
		    SEARCHED_BLOCKS, chip->name);
}

static int rpmb_create(struct counter *counter, uint64_t *value)
{
	struct view view = {};
	struct chip chip;
	int status = open_chip(&chip, &counter->spec);

	*value = 0;
	if (!status && counter->spec.has_location)
		status = observe(&chip, counter, &view) ?:
			 holding_need_free(&counter->spec, view.holding) ?:
			 store(&chip, counter, &view, 0);
	else if (!status)
		status = create_anywhere(&chip, counter, &view);
	if (!status && wear_of(&view.state))
		warning("the RPMB chip %s is wearing out: it takes %" PRIu32 " more writes.",
			chip.name, SBX_RPMB_LAST_WRITE - view.state.writes);
	chip_close(&chip);
	return status;
}

static int rpmb_read(const struct counter *counter, struct counter_reading *reading)
{
	struct view view = {};
	struct chip chip;
	int status = open_chip(&chip, &counter->spec) ?: observe(&chip, counter, &view);

	chip_close(&chip);
	if (status) {
		reading->gone = view.state.key == CHIP_BLANK;
		return status;
	}
	reading->value = le64toh(view.record.value);
	reading->worn_out = view.state.expired;
	/* The chip has signed what the block holds. */
	reading->gone = view.holding != HOLDS_OURS;
	return holding_need_ours(&counter->spec, view.holding);
}

static int rpmb_advance(const struct counter *counter, uint64_t value)
{
	struct view view = {};
	struct chip chip;
	int status = open_chip(&chip, &counter->spec) ?: observe(&chip, counter, &view) ?:
		     holding_need_ours(&counter->spec, view.holding) ?:
		     counter_need_unmoved(le64toh(view.record.value), value) ?:
		     store(&chip, counter, &view, value + 1);

	chip_close(&chip);
	return status;
}

static int rpmb_release(const struct counter *counter, enum counter_owner owner)
{
	const struct sbx_counter_record blank = {};
	struct view view = {};
	struct chip chip;
	int status;

	status = open_chip(&chip, &counter->spec) ?: observe(&chip, counter, &view) ?:
		 holding_need_releasable(&counter->spec, view.holding, owner);
	if (!status && view.holding != HOLDS_NOTHING)
		status = replace(&chip, counter, &view, &blank);
	chip_close(&chip);
	return status;
}

/* Anybody can read an RPMB: the key only authenticates. */
static int list_counters(const struct chip *chip, const struct counter_spec *wanted,
			 struct json_object *list)
{
	uint64_t end = wanted->has_location ? wanted->location + 1 : SEARCHED_BLOCKS;
	struct counter_spec spec = *wanted;
	struct sbx_counter_record record;
	int status = 0;

	for (; !status && spec.location < end; spec.location++) {
		status = chip_read(chip, NULL, spec.location, &record);
		if (!status && record_is_at(&record))
			record_describe(&record, &spec, list);
	}
	return status;
}

static int probe_chip(const struct counter_spec *spec, const uint8_t *key, struct json_object *list)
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
	int status = open_chip(&chip, spec) ?: chip_examine(&chip, key, &state);

	if (!status) {
		facts = output_append(list, output_record());
		output_text(facts, "kind", "rpmb");
		output_text(facts, "device", chip.name);
		output_text(facts, "node", chip.node);
		output_number(facts, "blocks", chip.blocks);
		output_text(facts, "key", keys[state.key]);
		output_number(facts, "writes", state.writes);
		output_text(facts, "warning", wear_of(&state));
		counters = output_add(facts, "counters", output_list());
		if (state.key != CHIP_BLANK)
			status = list_counters(&chip, spec, counters);
	}
	chip_close(&chip);
	return status;
}

static int probe_chips(const struct counter_spec *wanted, const uint8_t *key,
		       struct json_object *list)
{
	struct counter_spec spec = *wanted;
	struct chip chips[MAX_CHIPS];
	unsigned int count = chips_list(chips), i;
	int status = 0;

	if (spec.device[0] || !count)
		return probe_chip(&spec, key, list);
	for (i = 0; !status && i < count; i++) {
		strcpy(spec.device, chips[i].name);
		status = probe_chip(&spec, key, list);
	}
	return status;
}

static int rpmb_probe(const struct counter_spec *spec, struct json_object *list)
{
	const char *path = option(OPT_RPMB_KEY_FILE);
	uint8_t *key;
	int status;

	if (!path)
		return probe_chips(spec, NULL, list);
	key = secret_alloc(SBX_KEY_SIZE);
	if (!key)
		return fail_memory();
	status = key_file_read(path, "RPMB key", key) ?: probe_chips(spec, key, list);
	secret_free(key);
	return status;
}

const struct counter_backend counter_rpmb = {
	.present = rpmb_present,
	.locate = rpmb_locate,
	.is_same_device = rpmb_is_same,
	.create = rpmb_create,
	.read = rpmb_read,
	.advance = rpmb_advance,
	.release = rpmb_release,
	.probe = rpmb_probe,
};
