// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "convert/import.h"
#include "convert/tree.h"
#include "core/base/interrupt.h"
#include "core/base/secret.h"

struct import {
	struct format format;
	progress_fn *progress;
	struct drive image;
	uint64_t size;		/* of the image, which may end within a sector */
	uint64_t data, hole;	/* where its present run of data starts and ends */
	struct cells cells;
	struct tree tree;
	uint8_t *cell;
};

/* A volume of these bytes would open, and hold nothing that mounts. */
static struct error *need_raw(const struct drive *image)
{
	char magic[4];

	if (!drive_read(image, 0, magic, sizeof(magic)))
		return NULL;
	if (!memcmp(magic, "\x3a\xff\x26\xed", sizeof(magic)))
		return fail(STATUS_USAGE, "%s is in Android's sparse format, and a raw image is needed.",
			    image->path);
	if (!memcmp(magic, "QFI\xfb", sizeof(magic)))
		return fail(STATUS_USAGE, "%s is in the format qcow2, and a raw image is needed.",
			    image->path);
	return NULL;
}

static struct error *open_image(struct import *import, const char *name)
{
	struct drive *image = &import->image;
	struct error *err = drive_open(image, name, DRIVE_EXCLUSIVE);

	if (err)
		return err;
	if (drive_is(image, import->format.request->drive))
		return fail(STATUS_USAGE, "%s is the image too. To encrypt it in place, use `convert`.",
			    image->path);
	import->size = drive_is_image(image) ? (uint64_t)image->stat.st_size : image->size;
	image->size = import->size;
	if (drive_is_image(image))
		image->logical_block = 1;
	return need_raw(image);
}

static struct error *check_fit(const struct import *import)
{
	const struct format *format = &import->format;
	struct plan_request shape = format->request->shape;
	struct error *err;
	struct plan plan;

	if (import->size <= format->plan.sectors * SECTOR_SIZE)
		return NULL;
	err = fail(STATUS_USAGE, "%s has %" PRIu64 " bytes, but the volume would have %" PRIu64 ".",
		   import->image.path, import->size, format->plan.sectors * SECTOR_SIZE);
	shape.has_size = true;
	shape.size = roundup(import->size, shape.flake_size);
	/* That says how large the drive must be. */
	return error_join(err, plan_volume(&plan, &shape, &format->volume.drive, format->volume.offset));
}

/* Finds the first run of data that ends after @from. After the last, both are the image's size. */
static struct error *find_data(struct import *import, uint64_t from)
{
	off_t data = from, hole = import->size;

	if (from < import->hole)
		return NULL;
	if (drive_is_image(&import->image)) {
		data = lseek(import->image.fd, from, SEEK_DATA);
		if (data < 0 && errno == ENXIO)
			data = import->size;
		else if (data >= 0)
			hole = lseek(import->image.fd, data, SEEK_HOLE);
	}
	if (data < 0 || hole < 0)
		return fail_errno(errno, "Cannot find the data in %s", import->image.path);
	import->data = MIN((uint64_t)data, import->size);
	import->hole = MIN((uint64_t)hole, import->size);
	return NULL;
}

/* Only the flakes and the leaf are written, so an image file keeps holes too. */
static struct error *write_cell(const struct import *import, uint32_t nugget,
				const enum extent_kind *kinds)
{
	const struct cells *cells = &import->cells;
	const struct drive *drive = &cells->volume->drive;
	uint64_t start = cells_start(cells, nugget);
	unsigned int flakes = cells->nugget / cells->flake, first, end;
	struct error *err = NULL;

	for (first = 0; first < flakes && !err; first = end + 1) {
		for (end = first; end < flakes && kinds[end] == EXTENT_DATA;)
			end++;
		if (end > first)
			err = drive_write(drive, start + first * cells->flake,
					  import->cell + first * cells->flake, (end - first) * cells->flake);
	}
	return err ?: drive_write(drive, start + cells->leaf, import->cell + cells->leaf,
				  cells->layout.leaf_blocks * SBX_BLOCK_SIZE);
}

static struct error *import_nugget(struct import *import, uint32_t nugget)
{
	const struct cells *cells = &import->cells;
	uint64_t start = (uint64_t)nugget * cells->nugget, at;
	size_t length = MIN(cells->nugget, import->size - start);
	enum extent_kind kinds[SBX_MAX_FLAKES] = {};
	struct leaf_facts facts;
	struct error *err;

	for (at = start; at < start + length; at += cells->flake) {
		err = find_data(import, at);
		if (err)
			return err;
		if (import->data < MIN(at + cells->flake, import->size))
			kinds[(at - start) / cells->flake] = EXTENT_DATA;
	}
	memset(import->cell + length, 0, cells->nugget - length);
	return drive_must_read(&import->image, start, import->cell, length) ?:
	       cells_encode(cells, nugget, kinds, NULL, import->cell, &facts) ?:
	       write_cell(import, nugget, kinds) ?: tree_add(&import->tree, nugget, &facts);
}

static struct error *import_all(struct import *import)
{
	uint64_t size = import->cells.nugget, at;
	struct error *err = NULL;

	for (at = 0; at < import->size && !err; at += size) {
		err = find_data(import, at);
		if (err || import->data == import->size)
			break;
		at = MAX(at, import->data / size * size);
		import->progress("import", at, import->size);
		err = import_nugget(import, at / size);
		if (!err && interrupt_is_pending())
			err = fail(STATUS_USAGE, "Interrupted.");
	}
	import->progress(NULL, 0, 0);
	return err;
}

static struct error *fill(struct format *format)
{
	struct import *import = (void *)format - offsetof(struct import, format);
	struct error *err = import_all(import) ?: tree_finish(&import->tree, &format->plan);

	return error_add(err, "%s holds no volume.", format->volume.drive.path);
}

struct error *import_volume(const struct import_request *request, struct format_result *result)
{
	struct import import = {
		.format.request = &request->format,
		.progress = request->progress,
		.tree.cells = &import.cells,
	};
	struct format *format = &import.format;
	void *buffer = NULL;
	struct error *err;

	err = open_image(&import, request->image) ?: format_prepare(format) ?: check_fit(&import) ?:
	      cells_open(&import.cells, &format->volume, &format->plan);
	if (!err) {
		import.cell = cells_buffer(import.cells.cell, &buffer);
		err = import.cell ? format_write(format, fill) : fail_memory();
	}
	if (!err)
		format_describe(format, result);
	secret_free(buffer);
	cells_close(&import.cells);
	format_end(format);
	drive_close(&import.image);
	return err;
}
