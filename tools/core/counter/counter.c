// SPDX-License-Identifier: GPL-2.0
/* Dispatch to the counter's back ends. Counter `none` has none, and always reads 0. */
#include <unistd.h>

#include "core/base/advice.h"
#include "core/base/facts.h"
#include "core/base/parts.h"
#include "core/counter/counter.h"
#include "core/system/wait.h"

/* The kinds come in the order of preference. */
#define KINDS ARRAY_SIZE(parts.counters)

static struct error *refuse_kind(enum sbx_counter_kind kind)
{
	if (kind == SBX_COUNTER_TPM)
		return fail_no_part("tpm", "A tpm counter");
	if (kind == SBX_COUNTER_RPMB)
		return fail_no_part("counters", "An rpmb counter");
	return fail_no_part("counters", kind == SBX_COUNTER_TEE ? "A tee counter" : "A dev counter");
}

/* For a call that finds no back end. That is no error for `none`. */
static struct error *do_without(const struct sbx_counter_spec *spec)
{
	return spec->kind == SBX_COUNTER_NONE ? NULL : refuse_kind(spec->kind);
}

bool counter_is_present(enum sbx_counter_kind kind)
{
	const struct counter_backend *backend = parts.counters[kind];

	return backend && backend->present && backend->present();
}

struct error *counter_detect(struct sbx_counter_spec *spec)
{
	for (*spec = (struct sbx_counter_spec){}; spec->kind < KINDS; spec->kind++) {
		if (counter_is_present(spec->kind))
			return NULL;
	}
	if (!parts.counters[SBX_COUNTER_RPMB])
		return fail_no_part("counters", "Looking for a counter");
	if (!parts.counters[SBX_COUNTER_TPM])
		return fail_no_part("tpm", "This machine has no RPMB, and looking for a TPM");
	if (access("/sys/class", F_OK))
		return fail(STATUS_USAGE,
			    "Looking for a counter needs /sys. Mount that, or name one with --counter.");
	return fail(STATUS_USAGE,
		    "This machine has no RPMB and no TPM 2.0, so name the counter that detects rollback:\n"
		    "  --counter dev:SECTOR:DEVICE  a place on another drive, which you trust more\n"
		    "  --counter none               tampering is still found, but an old copy opens");
}

struct error *counter_locate(struct sbx_counter_spec *spec)
{
	const struct counter_backend *backend = parts.counters[spec->kind];

	if (!backend)
		return do_without(spec);
	return backend->locate(spec);
}

struct error *counter_locate_new(struct sbx_counter_spec *spec)
{
	const struct counter_backend *backend = parts.counters[spec->kind];
	struct error *err = counter_locate(spec);

	if (error_is(err, CAUSE_UNUSED)) {
		error_free(err);
		return NULL;
	}
	return !err && backend && backend->admit ? backend->admit(spec) : err;
}

/* Ends the wait around a back end's call. A TPM may put off a write for many seconds. */
static struct error *waited(struct error *err)
{
	wait_end();
	return err;
}

struct error *counter_create(struct counter *counter, uint64_t *value)
{
	const struct counter_backend *backend = parts.counters[counter->spec.kind];

	*value = 0;
	if (!backend)
		return do_without(&counter->spec);
	wait_begin("the counter to be made");
	return waited(backend->create(counter, value));
}

struct error *counter_read(const struct counter *counter, uint64_t *value)
{
	const struct counter_backend *backend = parts.counters[counter->spec.kind];
	struct error *err;

	*value = 0;
	if (!backend)
		return do_without(&counter->spec);
	wait_begin("the counter to answer");
	err = waited(backend->read(counter, value));
	/* It is not the volume's drive that is wrong. */
	if (err && err->status == STATUS_DEVICE)
		error_set_status(err, STATUS_COUNTER);
	if (err && err->cause != CAUSE_COUNTER_GONE)
		return error_add(err, "That may pass, so try again.");
	return err;
}

struct error *counter_advance(const struct counter *counter, uint64_t value)
{
	const struct counter_backend *backend = parts.counters[counter->spec.kind];

	if (!backend)
		return do_without(&counter->spec);
	wait_begin("the counter to advance");
	return waited(backend->advance(counter, value));
}

struct error *counter_release(const struct counter *counter, enum counter_owner owner)
{
	const struct counter_backend *backend = parts.counters[counter->spec.kind];

	if (!backend)
		return do_without(&counter->spec);
	wait_begin("the counter to be released");
	return waited(backend->release(counter, owner));
}

static struct error *probe_present(const struct counter_access *access, struct json_object *list)
{
	struct sbx_counter_spec any;
	struct error *err = counter_detect(&any);

	if (err && err->cause != CAUSE_NO_PART)
		return error_set_status(err, STATUS_COUNTER);
	for (; !err && any.kind < KINDS; any.kind++) {
		if (counter_is_present(any.kind))
			err = parts.counters[any.kind]->probe(&any, access, list);
	}
	return err;
}

struct error *counter_probe(const struct sbx_counter_spec *spec,
			    const struct counter_access *access, struct json_object *list)
{
	if (spec && !parts.counters[spec->kind])
		return do_without(spec);
	wait_begin("the counter's hardware to answer");
	return waited(spec ? parts.counters[spec->kind]->probe(spec, access, list) :
			     probe_present(access, list));
}

bool counter_is_same_place(const struct sbx_counter_spec *one, const struct sbx_counter_spec *other)
{
	const struct counter_backend *backend = parts.counters[one->kind];

	if (one->kind != other->kind || !one->has_location || !other->has_location ||
	    one->location != other->location)
		return false;
	return !backend || !backend->is_same_device ||
	       backend->is_same_device(one->device, other->device);
}

struct error *counter_advise_probe(struct error *err, enum sbx_counter_kind kind)
{
	if (!counter_is_present(kind))
		return err;
	return advise(err, "To see what there is", "strongbox counter probe %s",
		      sbx_counter_kind_name(kind));
}

struct error *counter_refuse_taken(const struct sbx_counter_spec *spec)
{
	char place[SBX_COUNTER_TEXT];

	counter_place(spec, place);
	return advise(fail(STATUS_BUSY, "%s holds a counter already. Name another place.", place),
		      "To free it, if no volume needs it", "strongbox counter release %s", place);
}

struct error *counter_need_unmoved(uint64_t now, uint64_t expected)
{
	if (now != expected)
		return fail(STATUS_BUSY, "Something else has moved the counter.");
	return NULL;
}

struct json_object *counter_describe(const struct sbx_counter_spec *spec, struct json_object *list)
{
	struct json_object *facts = facts_append(list, facts_record());
	char place[SBX_COUNTER_TEXT];

	facts_text(facts, "place", counter_place(spec, place));
	return facts;
}
