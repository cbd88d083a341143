// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <unistd.h>

#include "core/base/facts.h"
#include "core/base/interrupt.h"
#include "core/base/parts.h"
#include "core/base/secret.h"
#include "core/close.h"
#include "core/counter/binding.h"
#include "core/mapping/turn.h"
#include "core/open.h"
#include "core/rekey.h"
#include "core/trust/adopt.h"
#include "core/trust/trust.h"

struct adoption {
	const struct adopt_request *request;
	struct table_settings settings;
	struct passphrase passphrase;
	struct key_source own;		/* the machine's */
	const struct key_source *key;	/* the one that opens it now */
	char path[PATH_MAX];
	bool needs_rekey;
	struct sbx_counter_spec bound;
};

/* Adopting is the answer to each of their questions. */
static struct error *agree(const char *format, ...)
{
	(void)format;
	return NULL;
}

static struct error *get_own_key(struct adoption *adoption, const struct volume *volume)
{
	const struct adopt_request *request = adoption->request;
	const char *path = volume->drive.path;

	adoption->own = (struct key_source){ .slot = KEYSLOT_ANY, .tries = 1 };
	if (!volume_follows_keyslots(volume)) {
		adoption->own.master_file = request->master_file;
		if (request->master_file)
			return NULL;
		return fail(STATUS_USAGE,
			    "%s has no key slots. Save 32 random bytes, and name them with --new-volume-key-file.",
			    path);
	}
	if (request->master_file)
		return fail(STATUS_USAGE,
			    "%s has key slots, so its new key is random: leave out --new-volume-key-file.", path);
	adoption->own.passphrase = &adoption->passphrase;
	return volume_need_keyslots(volume) ?: request->choose_passphrase(&adoption->passphrase, path);
}

static struct error *unlock_either(struct adoption *adoption, struct volume *volume)
{
	struct error *err = unlock_volume(volume, &adoption->own);

	adoption->key = &adoption->own;
	if (!error_is(err, CAUSE_WRONG_KEY))
		return err;
	error_free(err);
	adoption->key = &adoption->request->key;
	return unlock_volume(volume, adoption->key);
}

/* Whether the image's key, if it is in a file, opens the volume just as the new one has. */
static bool opens_alike(const struct key_source *key, const struct volume *volume)
{
	struct volume again = *volume;
	bool alike;

	again.keys = NULL;
	again.next_master = NULL;
	alike = (key->file.path || key->master_file) && !failed(unlock_volume(&again, key)) &&
		again.slot == volume->slot;
	secret_free(again.keys);
	secret_free(again.next_master);
	return alike;
}

/* A run that was cut off has left the image's slot beside its own, or has begun the rekey. */
static bool is_images_key(const struct adoption *adoption, const struct volume *volume)
{
	struct json_object *slots = volume->keyslots ? parts.slots->describe(volume->keyslots) : NULL;
	bool has_other = slots && json_object_array_length(slots) > 1;

	json_object_put(slots);
	return (!volume->super.rekeys && !has_other) || opens_alike(&adoption->request->key, volume);
}

static bool is_being_rekeyed(const struct volume *volume)
{
	return sbx_super_has_old_master(&volume->super) ||
	       (volume->keyslots && parts.slots->rekey.stage(volume) != REKEY_NONE);
}

static struct error *check_image(struct adoption *adoption, struct volume *volume)
{
	const char *path = volume->drive.path;
	struct table table;
	struct error *err;

	table_init(&table, volume, &adoption->settings);
	err = commit_newest(volume, &table.commit) ?: commit_counter(&table.commit, &adoption->bound);
	if (err)
		return err;
	if (adoption->bound.kind != SBX_COUNTER_NONE && adoption->key == &adoption->own)
		return NULL;
	if (adoption->bound.kind != SBX_COUNTER_NONE)
		return fail(STATUS_BUSY, "%s is bound to a counter, so it is some machine's own already.",
			    path);
	/* Each copy would go on to the same new key. */
	if (adoption->key != &adoption->own && is_being_rekeyed(volume))
		return fail(STATUS_USAGE, "The image on %s has a rekey that is not finished.", path);
	if (adoption->key == &adoption->own && is_images_key(adoption, volume))
		return fail(STATUS_USAGE, "The new key of %s is the image's, which every copy shares.", path);
	return trust_choose_counter(&table, NULL, NULL);
}

static struct error *add_own_key(struct adoption *adoption)
{
	struct volume volume;
	struct error *err = volume_find(&volume, adoption->request->drive,
					DRIVE_EXCLUSIVE | VOLUME_KEYSLOTS);

	err = err ?: get_own_key(adoption, &volume) ?: unlock_either(adoption, &volume) ?:
	      check_image(adoption, &volume);
	if (err || adoption->bound.kind != SBX_COUNTER_NONE)
		goto out;
	adoption->needs_rekey = volume.keyslots || adoption->key != &adoption->own ||
				is_being_rekeyed(&volume);
	if (!volume.keyslots || adoption->key == &adoption->own)
		goto out;
	adoption->key = &adoption->own;
	err = parts.slots->set_cost(volume.keyslots, &adoption->request->cost) ?:
	      parts.slots->add(volume.keyslots, KEYSLOT_ANY, &adoption->passphrase, volume.keys->master);
out:
	snprintf(adoption->path, sizeof(adoption->path), "%s", volume.drive.path ?: "");
	volume_close(&volume);
	return err;
}

/* That also destroys the image's key slots. */
static struct error *rekey(const struct adoption *adoption)
{
	char name[NAME_SIZE];
	const struct open_request open = { adoption->path, adoption->settings, *adoption->key };
	const struct rekey_request request = {
		.name = name,
		.slots = { .key = &adoption->own, .may_drop = true, .confirm = agree },
		.master_file = adoption->request->master_file,
		.progress = adoption->request->progress,
	};
	struct error *err;

	snprintf(name, sizeof(name), "strongbox-adopt-%d", getpid());
	interrupt_defer();
	err = open_volume(&open, name);
	if (err)
		return err;
	err = rekey_volume(&request);
	turn_end();
	err = error_join(err, close_volume(name, false));
	turn_end();
	return err;
}

/* After the rekey, since a counter's key comes from the master key. */
static struct error *bind(const struct adoption *adoption, const struct sbx_counter_spec *spec,
			  struct recover_result *result)
{
	const struct recover_request request = {
		.drive = adoption->path,
		.rebind = adoption->request->counter ?: sbx_counter_kind_name(spec->kind),
		.settings = adoption->settings,
		.key = adoption->own,
		.confirm = agree,
	};

	return recover_volume(&request, result);
}

struct error *adopt_volume(const struct adopt_request *request, struct recover_result *result)
{
	/* As if listed, so that an image which has replaced this machine's own volume is refused. */
	struct adoption adoption = {
		.request = request,
		.settings = {
			.has_counter = true,
			.counter_is_listed = !request->access.force,
			.access = request->access,
		},
	};
	struct sbx_counter_spec spec;
	struct error *err;

	*result = (struct recover_result){};
	err = request->counter ? counter_parse(&spec, request->counter) :
				 binding_detect(&spec, &request->access, false);
	if (!err && spec.kind == SBX_COUNTER_NONE)
		return fail(STATUS_USAGE, "Adopting needs a counter. With none, `rekey` and `key change` do the rest.");
	err = err ?: key_file_flush(request->new_key_file) ?: add_own_key(&adoption);
	if (!err && adoption.bound.kind != SBX_COUNTER_NONE)
		remark("%s has been adopted already.", adoption.path);
	else if (!err)
		err = (adoption.needs_rekey ? rekey(&adoption) : NULL) ?: bind(&adoption, &spec, result);
	passphrase_free(&adoption.passphrase);
	return err;
}
