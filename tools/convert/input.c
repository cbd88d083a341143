// SPDX-License-Identifier: GPL-2.0
/* The digest of what a step reads, and the chunks that it moves aside as they are. */
#include <openssl/crypto.h>
#include <string.h>
#include <sys/param.h>

#include "convert/conversion.h"
#include "core/base/crypto.h"
#include "core/base/secret.h"

#define MOVE_PIECE	MIB
#define MOVE_TRIES	5

/* Poly1305 is quick, and the HMAC hides its tags, so its key can be used again. */
void input_digest(const struct conversion *conversion, const void *data, size_t size,
		  uint8_t sum[SBX_HASH_SIZE])
{
	uint8_t key[SBX_KEY_SIZE], chain[SBX_HASH_SIZE + SBX_TAG_SIZE];
	const struct keys *keys = conversion->format.volume.keys;

	derive_key(keys, LABEL_INPUT, "tag", 3, key);
	memcpy(chain, sum, SBX_HASH_SIZE);
	if (!crypto_poly1305(key, data, size, chain + SBX_HASH_SIZE))
		error_fatal(fail_memory());
	derive_mac(keys, LABEL_INPUT, chain, sizeof(chain), sum);
	explicit_bzero(key, sizeof(key));
	explicit_bzero(chain, sizeof(chain));
}

struct error *refuse_loss(struct error *err)
{
	return error_add(err, "If that does not pass, --accept-loss gives those sectors up.");
}

void input_read_loosely(const struct conversion *conversion, uint64_t offset, uint8_t *data,
			size_t length)
{
	const struct drive *drive = drive_of(conversion);
	size_t at;

	if (drive_read(drive, offset, data, length))
		return;
	for (at = 0; at < length; at += SECTOR_SIZE) {
		if (!drive_read(drive, offset + at, data + at, SECTOR_SIZE))
			memset(data + at, 0, SECTOR_SIZE);
	}
}

/* A sector that is given up gets a mark, so that it is just as unreadable where it is moved to. */
static struct error *read_moved(const struct conversion *conversion, uint64_t offset, uint8_t *data,
				size_t length)
{
	const struct drive *drive = drive_of(conversion);
	struct error *err;
	size_t at;

	if (drive_read(drive, offset, data, length))
		return NULL;
	for (at = 0; at < length; at += SECTOR_SIZE) {
		err = drive_must_read(drive, offset + at, data + at, SECTOR_SIZE);
		if (err && !conversion->request->accept_loss)
			return refuse_loss(err);
		if (!failed(err))
			continue;
		memset(data + at, 0, SECTOR_SIZE);
		memcpy(data + at, conversion->source.lost, sizeof(conversion->source.lost));
	}
	return NULL;
}

static struct error *pass_over_moves(struct conversion *conversion, bool copies,
				     uint8_t sum[SBX_HASH_SIZE])
{
	const struct schedule *schedule = &conversion->schedule;
	const struct dossier *dossier = &conversion->work->dossier;
	unsigned int shift = dossier->chunk_shift, i;
	uint64_t from, to, end;
	struct error *err = NULL;
	size_t length;
	uint8_t *data;
	void *base;

	memset(sum, 0, SBX_HASH_SIZE);
	if (!schedule->move_count)
		return NULL;
	data = cells_buffer(MOVE_PIECE, &base);
	if (!data)
		return fail_memory();
	for (i = 0; i < schedule->move_count && !err; i++) {
		from = (uint64_t)schedule->moves[i].from << shift;
		to = (uint64_t)schedule->moves[i].to << shift;
		end = MIN(from + (1ULL << shift), le64toh(dossier->drive_size));
		for (; from < end && !err; from += length, to += length) {
			length = MIN(MOVE_PIECE, end - from);
			err = read_moved(conversion, from, data, length);
			if (err)
				break;
			input_digest(conversion, data, length, sum);
			if (copies)
				err = drive_write(drive_of(conversion), to, data, length);
		}
	}
	secret_free(base);
	return err;
}

/* A copy will be the only one. So two passes in a row must read the same; @sum is of the last. */
static struct error *pass_until_steady(struct conversion *conversion, bool copies,
				       uint8_t sum[SBX_HASH_SIZE])
{
	uint8_t before[SBX_HASH_SIZE];
	unsigned int tries;
	struct error *err;

	for (tries = 0; tries < MOVE_TRIES; tries++) {
		memcpy(before, sum, sizeof(before));
		err = pass_over_moves(conversion, copies, sum);
		if (err || !CRYPTO_memcmp(sum, before, sizeof(before)))
			return err;
	}
	err = drive_refuse_unsteady(drive_of(conversion));
	if (!conversion->request->accept_loss)
		return error_add(err, "If that does not pass, --accept-loss takes them as they come.");
	error_free(error_report(err));
	return NULL;
}

struct error *input_digest_moves(struct conversion *conversion, uint8_t sum[SBX_HASH_SIZE])
{
	memset(sum, 0, SBX_HASH_SIZE);
	return pass_until_steady(conversion, false, sum);
}

struct error *input_move(struct conversion *conversion, const uint8_t *seen)
{
	uint8_t sum[SBX_HASH_SIZE] = {};

	if (seen)
		memcpy(sum, seen, sizeof(sum));
	return pass_until_steady(conversion, true, sum);
}
