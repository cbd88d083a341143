// SPDX-License-Identifier: GPL-2.0
/* The marker and the work area: writing them, and finding them again. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "convert/conversion.h"
#include "core/base/secret.h"
#include "core/counter/binding.h"
#include "core/system/scratch.h"
#include "crypts/cores/dance.h"
#include "slots/keyslots.h"

static const size_t piece_starts[] = {
	offsetof(struct work, header),
	offsetof(struct work, slot),
	offsetof(struct work, secrets),
	offsetof(struct work, needs),
};

static size_t piece_size(const struct work *work, enum piece piece)
{
	return (piece == PIECE_NEEDS ? work_size(&work->dossier) : piece_starts[piece + 1]) -
	       piece_starts[piece];
}

static bool has_hash(const void *data, size_t size, const uint8_t hash[SBX_HASH_SIZE])
{
	uint8_t found[SBX_HASH_SIZE];

	hash_bytes(data, size, found);
	return !memcmp(found, hash, sizeof(found));
}

static struct error *alloc_work(struct conversion *conversion, size_t size)
{
	struct work *work = calloc(1, size);

	if (!work)
		return fail_memory();
	if (conversion->work)
		*work = *conversion->work;
	free(conversion->work);
	conversion->work = work;
	return NULL;
}

struct error *work_alloc(struct conversion *conversion, const struct dossier *dossier)
{
	struct error *err = alloc_work(conversion, work_size(dossier));

	if (!err)
		conversion->work->dossier = *dossier;
	return err;
}

/* Each conversion draws a salt, and seals its secrets once, so the nonce can be zero. */
static void crypt_secrets(const struct keys *keys, struct secrets *to, const struct secrets *from)
{
	static const uint8_t nonce[SBX_DANCE_NONCE];
	uint32_t state[SBX_DANCE_WORDS];
	uint8_t key[SBX_KEY_SIZE];

	derive_key(keys, LABEL_SECRETS, NULL, 0, key);
	sbx_chacha_init(state, key, nonce);
	sbx_chacha_xor(state, (uint8_t *)to, (const uint8_t *)from, sizeof(*to), 20);
	explicit_bzero(state, sizeof(state));
	explicit_bzero(key, sizeof(key));
}

struct error *work_seal(struct conversion *conversion)
{
	const struct volume *volume = &conversion->format.volume;
	struct work *work = conversion->work;
	enum piece piece;
	struct error *err;

	err = volume->keyslots ? keyslots_read(volume->keyslots, (void *)work + piece_starts[PIECE_HEADER],
					       HEADER_SIZE + SLOT_SIZE) : NULL;
	if (err)
		return err;
	crypt_secrets(volume->keys, &work->secrets, conversion->source.secrets);
	for (piece = 0; piece < PIECES; piece++)
		hash_bytes((void *)work + piece_starts[piece], piece_size(work, piece),
			   work->dossier.hash[piece]);
	hash_bytes(&work->dossier, sizeof(work->dossier), conversion->marker.dossier_hash);
	return NULL;
}

static struct error *write_both(const struct conversion *conversion, size_t from, size_t to)
{
	const struct work *work = conversion->work;
	uint64_t offset = le64toh(work->dossier.home) + from;
	const void *data = (const void *)work + from;

	return drive_write(drive_of(conversion), offset, data, to - from) ?:
	       drive_write(drive_of(conversion), offset + work_size(&work->dossier), data, to - from);
}

/* The dossiers go first, to show that the old volume is no longer whole. */
struct error *work_write_home(const struct conversion *conversion)
{
	return write_both(conversion, 0, sizeof(struct dossier)) ?: drive_sync(drive_of(conversion)) ?:
	       write_both(conversion, sizeof(struct dossier), work_size(&conversion->work->dossier));
}

static bool read_either(const struct drive *drive, uint64_t offset, uint64_t apart, void *data,
			size_t size, const uint8_t hash[SBX_HASH_SIZE])
{
	return (drive_read(drive, offset, data, size) && has_hash(data, size, hash)) ||
	       (apart && drive_read(drive, offset + apart, data, size) && has_hash(data, size, hash));
}

bool work_is_at_home(const struct conversion *conversion)
{
	const struct dossier *dossier = &conversion->work->dossier;
	uint64_t copy;
	char salt[sizeof(dossier->super.salt)];

	/* One sector of it is enough, since a power cut may have torn the rest. */
	for (copy = 0; copy < 2; copy++) {
		if (drive_read(drive_of(conversion), le64toh(dossier->home) + copy * work_size(dossier) +
			       offsetof(struct dossier, super.salt), salt, sizeof(salt)) &&
		    !memcmp(salt, dossier->super.salt, sizeof(salt)))
			return true;
	}
	return false;
}

static struct error *refuse_damaged(const struct conversion *conversion)
{
	const struct drive *drive = drive_of(conversion);

	return drive_unless_unreadable(drive, fail(STATUS_DAMAGED,
						   "The record of the conversion on %s is damaged, or has been altered.",
						   drive->path));
}

struct error *refuse_stale(const struct conversion *conversion)
{
	return fail(STATUS_ROLLBACK,
		    "The record of the conversion on %s is older than its data, so going on would destroy some.",
		    drive_of(conversion)->path);
}

static struct error *load_piece(struct conversion *conversion, enum piece piece)
{
	const struct marker *marker = &conversion->marker;
	const struct drive *drive = drive_of(conversion);
	struct work *work = conversion->work;
	void *data = (void *)work + piece_starts[piece];
	const uint8_t *hash = work->dossier.hash[piece];
	size_t size = piece_size(work, piece);

	drive_forget_failure(drive);
	if (read_either(drive, le64toh(marker->work) + piece_starts[piece], le64toh(marker->apart),
			data, size, hash))
		return NULL;
	/* At the very end, the key slot is only where it is to stay. */
	if (piece == PIECE_SLOT && read_either(drive, HEADER_SIZE, 0, data, size, hash))
		return NULL;
	return refuse_damaged(conversion);
}

struct error *work_load_secrets(struct conversion *conversion)
{
	struct source *source = &conversion->source;
	struct error *err = load_piece(conversion, PIECE_SECRETS);

	if (err)
		return err;
	source->secrets = secret_alloc(sizeof(*source->secrets));
	if (!source->secrets)
		return fail_memory();
	crypt_secrets(conversion->format.volume.keys, source->secrets, &conversion->work->secrets);
	return NULL;
}

struct error *work_load_needs(struct conversion *conversion)
{
	struct work *work = conversion->work;
	struct error *err;
	bool is_whole;

	if (phase_of(conversion) == PHASE_MOVING)
		return load_piece(conversion, PIECE_NEEDS);
	err = source_survey(&conversion->source, work, conversion->cells.nugget, &is_whole);
	if (err || has_hash(work->needs, piece_size(work, PIECE_NEEDS), work->dossier.hash[PIECE_NEEDS]))
		return err;
	return refuse_damaged(conversion);
}

/* The start of the volume as it will be, in memory, unlocks as any volume does. */
static struct error *unlock_model(struct conversion *conversion, const struct scratch *model)
{
	const struct convert_request *request = conversion->request;
	struct volume *volume = &conversion->format.volume, found;
	const struct work *work = conversion->work;
	bool has_keyslots = le64toh(work->dossier.offset) >= KEYSLOTS_SIZE;
	struct key_source key = request->key;
	struct error *err;

	if (pwrite(model->fd, (void *)work + piece_starts[PIECE_HEADER], HEADER_SIZE + SLOT_SIZE, 0) < 0 ||
	    pwrite(model->fd, &work->dossier.super, SBX_BLOCK_SIZE, has_keyslots ? KEYSLOTS_SIZE : 0) < 0)
		return fail_errno(errno, "Cannot make a file in memory");
	key.master_file = request->new_master_file ?: key.master_file;
	key.keep = conversion->passphrase;
	err = volume_find(&found, model->path, DRIVE_SALVAGE);
	if (!err) {
		free(found.drive.path);
		found.drive.path = strdup(volume->drive.path);
		err = found.drive.path ? unlock_volume(&found, &key) : fail_memory();
	}
	drive_close(&found.drive);
	found.drive = volume->drive;
	found.offset = le64toh(work->dossier.offset);
	*volume = found;
	return err;
}

static struct error *unlock(struct conversion *conversion)
{
	struct scratch model;
	struct error *err = scratch_create(&model, SCRATCH_ENCRYPTED) ?: unlock_model(conversion, &model);

	scratch_destroy(&model);
	return err;
}

static bool is_authentic(const struct conversion *conversion, const struct marker *marker)
{
	return mac_follows(conversion->format.volume.keys, LABEL_MARKER, marker,
			   offsetof(struct marker, mac));
}

/* The user may name it again, since a device's name can change across a boot. */
static struct error *recall_counter(struct conversion *conversion)
{
	const struct format_request *request = &conversion->request->format;
	const struct dossier *dossier = &conversion->work->dossier;
	struct format *format = &conversion->format;
	struct sbx_counter_spec spec, named;
	struct error *err = counter_parse(&spec, dossier->counter);

	if (err)
		return err;
	if (phase_of(conversion) != PHASE_STARTING)
		spec.location = le64toh(conversion->marker.location);
	if (request->counter && !failed(counter_parse(&named, request->counter)) &&
	    named.kind == spec.kind && counter_is_complete(&named) && named.location == spec.location)
		spec = named;
	err = binding_alloc(&spec, &request->access, &format->counter);
	if (!err)
		memcpy(format->counter->id, dossier->binding_id, SBX_ID_SIZE);
	return err;
}

struct error *work_resume(struct conversion *conversion)
{
	const struct marker *marker = &conversion->marker;
	const struct drive *drive = drive_of(conversion);
	struct format *format = &conversion->format;
	struct dossier dossier;
	struct error *err;

	drive_forget_failure(drive);
	if (!marker_has_dossier(drive, marker, &dossier))
		return refuse_damaged(conversion);
	err = alloc_work(conversion, sizeof(struct work));
	if (err)
		return err;
	conversion->work->dossier = dossier;
	err = load_piece(conversion, PIECE_HEADER) ?: load_piece(conversion, PIECE_SLOT) ?:
	      unlock(conversion);
	if (err)
		return err;
	if (!is_authentic(conversion, marker))
		return refuse_damaged(conversion);
	if (drive->size < le64toh(dossier.drive_size))
		return fail(STATUS_DAMAGED, "%s is shorter than it was when its conversion began.",
			    drive->path);
	format->plan = (struct plan){
		.crypt = dossier.crypt,
		.region = dossier.region,
		.sectors = le64toh(dossier.sectors),
	};
	return work_alloc(conversion, &dossier) ?: recall_counter(conversion) ?:
	       cells_open(&conversion->cells, &format->volume, &format->plan);
}

/* One sector of the drive's, which a power cut cannot tear. */
struct error *marker_write(struct conversion *conversion, uint64_t offset)
{
	const struct drive *drive = drive_of(conversion);
	struct marker *marker = &conversion->marker;
	uint8_t sector[SBX_BLOCK_SIZE] = {};

	memcpy(marker->magic, "LUKS\xba\xbe\0\2", sizeof(marker->magic));
	strcpy(marker->subsystem, CONVERSION_SUBSYSTEM);
	derive_mac(conversion->format.volume.keys, LABEL_MARKER, marker, offsetof(struct marker, mac),
		   marker->mac);
	memcpy(sector, marker, sizeof(*marker));
	return drive_write(drive, offset, sector, drive->logical_block) ?:
	       drive_sync(drive);
}

struct error *marker_mend(struct conversion *conversion)
{
	if (keyslots_signature(drive_of(conversion)) == SIGNATURE_CONVERSION)
		return NULL;
	return marker_write(conversion, 0);
}

struct error *marker_read(const struct drive *drive, uint64_t offset, struct marker *marker,
			  bool *is_there)
{
	struct error *err = drive_read_twice(drive, offset, marker, sizeof(*marker));

	*is_there = !err && !memcmp(marker->subsystem, CONVERSION_SUBSYSTEM, sizeof(CONVERSION_SUBSYSTEM));
	return err;
}

bool marker_has_dossier(const struct drive *drive, const struct marker *marker,
			struct dossier *dossier)
{
	return read_either(drive, le64toh(marker->work), le64toh(marker->apart), dossier,
			   sizeof(*dossier), marker->dossier_hash);
}
