// SPDX-License-Identifier: GPL-2.0
/* Dispatch to the counter's back ends, and counter `none`. */
#include "cli/output.h"
#include "core/base/error.h"
#include "core/base/util.h"
#include "core/counter/counter.h"

static int none_read(const struct counter *counter, struct counter_reading *reading)
{
	(void)counter;
	reading->value = 0;
	return 0;
}

static int none_create(struct counter *counter, uint64_t *value)
{
	(void)counter;
	*value = 0;
	return 0;
}

static int none_advance(const struct counter *counter, uint64_t value)
{
	(void)counter;
	(void)value;
	return 0;
}

static int none_release(const struct counter *counter, enum counter_owner owner)
{
	(void)counter;
	(void)owner;
	return 0;
}

static const struct counter_backend counter_none = {
	.create = none_create,
	.read = none_read,
	.advance = none_advance,
	.release = none_release,
};

/* In the order of preference. */
static const struct counter_backend *const backends[] = {
	[SBX_COUNTER_NONE] = &counter_none,
	[SBX_COUNTER_RPMB] = &counter_rpmb,
	[SBX_COUNTER_TPM] = &counter_tpm,
	[SBX_COUNTER_DEV] = &counter_device,
};

static bool is_present(enum sbx_counter_kind kind)
{
	return backends[kind]->present && backends[kind]->present();
}

int counter_detect(struct counter_spec *spec)
{
	for (*spec = (struct counter_spec){}; spec->kind < ARRAY_SIZE(backends); spec->kind++) {
		if (is_present(spec->kind))
			return 0;
	}
	return fail(STATUS_USAGE,
		    "This machine has no RPMB and no TPM 2.0, so name the counter that detects rollback:\n"
		    "  --counter dev:SECTOR:DEVICE  a place on another drive, which you trust more\n"
		    "  --counter none               tampering is still found, but an old copy opens");
}

int counter_locate(struct counter_spec *spec)
{
	const struct counter_backend *backend = backends[spec->kind];

	return backend->locate ? backend->locate(spec) : 0;
}

int counter_create(struct counter *counter, uint64_t *value)
{
	return backends[counter->spec.kind]->create(counter, value);
}

int counter_inspect(const struct counter *counter, struct counter_reading *reading)
{
	*reading = (struct counter_reading){};
	return backends[counter->spec.kind]->read(counter, reading);
}

int counter_read(const struct counter *counter, uint64_t *value)
{
	struct counter_reading reading;
	int status = counter_inspect(counter, &reading);

	*value = reading.value;
	if (status && !reading.gone)
		complain("That may pass, so try again.");
	return status;
}

int counter_advance(const struct counter *counter, uint64_t value)
{
	return backends[counter->spec.kind]->advance(counter, value);
}

int counter_release(const struct counter *counter, enum counter_owner owner)
{
	return backends[counter->spec.kind]->release(counter, owner);
}

int counter_probe(const struct counter_spec *spec, struct json_object *list)
{
	struct counter_spec any = {};
	int status = 0;

	if (spec)
		return backends[spec->kind]->probe ? backends[spec->kind]->probe(spec, list) : 0;
	for (; !status && any.kind < ARRAY_SIZE(backends); any.kind++) {
		if (is_present(any.kind))
			status = backends[any.kind]->probe(&any, list);
	}
	return status;
}

bool counter_is_same_place(const struct counter_spec *one, const struct counter_spec *other)
{
	const struct counter_backend *backend = backends[one->kind];

	return one->kind == other->kind && one->has_location && other->has_location &&
	       one->location == other->location &&
	       (!backend->is_same_device || backend->is_same_device(one->device, other->device));
}

int counter_refuse_taken(const struct counter_spec *spec)
{
	char place[SBX_COUNTER_TEXT];

	counter_place(spec, place);
	return fail(STATUS_BUSY,
		    "%s holds a counter already. Name another place or, if no volume needs that one:\n"
		    "  strongbox counter release %s", place, place);
}

int counter_need_unmoved(uint64_t now, uint64_t expected)
{
	return now == expected ? 0 : fail(STATUS_BUSY, "Something else has moved the counter.");
}

struct json_object *counter_describe(const struct counter_spec *spec, struct json_object *list)
{
	struct json_object *facts = output_append(list, output_record());
	char place[SBX_COUNTER_TEXT];

	output_text(facts, "place", counter_place(spec, place));
	return facts;
}
