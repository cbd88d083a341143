// SPDX-License-Identifier: GPL-2.0
/*
 * Seeded random reads, writes, discards and flushes on a block device, checked
 * against a model that remembers which write each sector holds.
 *
 * Threads own alternate stripes, so they meet in every nugget but never on one
 * sector. A quarter of the requests need not be whole flakes. The model lives in
 * a file, to last from one run to the next.
 */

#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <unistd.h>

#define MAX_THREADS	16
#define MAX_RUN		400	/* flakes: more than three nuggets */
#define HOT_FLAKES	12

static int device;
static unsigned int sector_size, flake_sectors, threads, operations;
static uint64_t sectors, stripe;
static uint64_t *model;		/* for each sector, the seed of its bytes; 0 for zeros */

struct worker {
	pthread_t thread;
	unsigned int index;
	uint64_t random;
	uint64_t cursor;	/* where the last operation ended */
	uint8_t *buffer;
	uint64_t *expected;
};

/* SplitMix64 */
static uint64_t next(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

static uint64_t below(struct worker *worker, uint64_t limit)
{
	return next(&worker->random) % limit;
}

static uint64_t at_most(uint64_t value, uint64_t limit)
{
	return value < limit ? value : limit;
}

static void fill(uint64_t *words, uint64_t seed)
{
	uint64_t state = seed;

	for (size_t i = 0; i < sector_size / sizeof(*words); i++)
		words[i] = seed ? next(&state) : 0;
}

static void check(struct worker *worker, uint64_t first, uint64_t count)
{
	ssize_t bytes = count * sector_size;

	memset(worker->buffer, 0xa5, bytes);
	if (pread(device, worker->buffer, bytes, first * sector_size) != bytes)
		err(1, "reading %lu sectors at %lu", count, first);
	for (uint64_t i = 0; i < count; i++) {
		fill(worker->expected, model[first + i]);
		if (memcmp(worker->buffer + i * sector_size, worker->expected, sector_size))
			errx(1, "sector %lu differs from the model", first + i);
	}
}

static void write_run(struct worker *worker, uint64_t first, uint64_t count, int flags)
{
	struct iovec vector = { worker->buffer, count * sector_size };

	for (uint64_t i = 0; i < count; i++) {
		model[first + i] = next(&worker->random) | 1;
		fill((uint64_t *)(worker->buffer + i * sector_size), model[first + i]);
	}
	if (pwritev2(device, &vector, 1, first * sector_size, flags) != (ssize_t)vector.iov_len)
		err(1, "writing %lu sectors at %lu", count, first);
}

static void discard(uint64_t first, uint64_t count)
{
	uint64_t range[] = { first * sector_size, count * sector_size };

	if (ioctl(device, BLKDISCARD, range))
		err(1, "discarding %lu sectors at %lu", count, first);
	/* Flakes that it covers only in part stay as they are. */
	for (uint64_t at = (first + flake_sectors - 1) / flake_sectors * flake_sectors;
	     at + flake_sectors <= first + count; at += flake_sectors)
		memset(&model[at], 0, flake_sectors * sizeof(*model));
}

/* Some sector of the worker's own: in its hot spot, next in a sequence, or anywhere. */
static uint64_t pick_sector(struct worker *worker)
{
	uint64_t kind = below(worker, 10), hot = HOT_FLAKES * flake_sectors, sector;

	do {
		if (kind < 2)
			sector = worker->index * stripe + below(worker, hot);
		else if (kind < 4)
			sector = worker->cursor++ % sectors;
		else
			sector = below(worker, sectors);
	} while (sector / stripe % threads != worker->index);
	return sector;
}

static void *work(void *argument)
{
	struct worker *worker = argument;

	for (unsigned int i = 0; i < operations; i++) {
		uint64_t first = pick_sector(worker), kind = below(worker, 200);
		uint64_t end = first - first % stripe + stripe, room;
		uint64_t count = 1 + below(worker, below(worker, 8) ? 4 : MAX_RUN);

		count *= flake_sectors;
		if (!below(worker, 4))
			count -= below(worker, flake_sectors);
		else if (first % flake_sectors <= first % stripe)
			first -= first % flake_sectors;
		room = at_most(end, sectors) - first;
		count = at_most(count, room);
		if (kind < 70)
			check(worker, first, count);
		else if (kind < 180)
			write_run(worker, first, count, 0);
		else if (kind < 183)
			write_run(worker, first, count, RWF_DSYNC);
		else if (kind < 196)
			discard(first, count);
		else if (kind < 197)
			discard(first, 1 + below(worker, at_most(room, 4096 * flake_sectors)));
		else if (fsync(device))
			err(1, "flushing");
		worker->cursor = first + count;
	}
	return NULL;
}

static void check_all(struct worker *worker)
{
	uint64_t step = MAX_RUN * flake_sectors;

	for (uint64_t first = 0; first < sectors; first += step)
		check(worker, first, at_most(sectors - first, step));
}

static uint64_t written_flakes(void)
{
	uint64_t written = 0;

	for (uint64_t first = 0; first < sectors; first += flake_sectors) {
		uint64_t any = 0;

		for (unsigned int i = 0; i < flake_sectors; i++)
			any |= model[first + i];
		written += !!any;
	}
	return written;
}

static void open_device_and_model(const char *path, const char *model_path)
{
	int file = open(model_path, O_RDWR | O_CREAT, 0600);
	unsigned int flake_size;
	uint64_t bytes;

	device = open(path, (operations ? O_RDWR : O_RDONLY) | O_DIRECT);
	if (device < 0 || ioctl(device, BLKSSZGET, &sector_size) ||
	    ioctl(device, BLKPBSZGET, &flake_size) || ioctl(device, BLKGETSIZE64, &bytes))
		err(2, "%s", path);
	sectors = bytes / sector_size;
	flake_sectors = flake_size / sector_size;
	if (file < 0 || ftruncate(file, sectors * sizeof(*model)))
		err(2, "%s", model_path);
	model = mmap(NULL, sectors * sizeof(*model), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (model == MAP_FAILED)
		err(2, "%s", model_path);
}

int main(int argc, char **argv)
{
	struct worker workers[MAX_THREADS];
	uint64_t seed;

	if (argc != 6)
		errx(2, "usage: model DEVICE MODEL SEED OPERATIONS THREADS");
	seed = strtoull(argv[3], NULL, 0);
	operations = strtoul(argv[4], NULL, 0);
	threads = strtoul(argv[5], NULL, 0);
	if (!threads || threads > MAX_THREADS)
		errx(2, "1 to %d threads", MAX_THREADS);
	open_device_and_model(argv[1], argv[2]);
	/* Neighbouring stripes may share a flake. */
	stripe = threads == 1 ? sectors : 20 * flake_sectors + next(&seed) % (150 * flake_sectors);
	if (stripe * threads > sectors)
		errx(2, "the device is too small");

	for (unsigned int i = 0; i < threads; i++)
		workers[i] = (struct worker){
			.index = i,
			.random = next(&seed),
			.buffer = aligned_alloc(4096, MAX_RUN * 4096),
			.expected = malloc(sector_size),
		};
	check_all(workers);
	for (unsigned int i = 0; i < threads; i++)
		if (pthread_create(&workers[i].thread, NULL, work, &workers[i]))
			errx(2, "cannot start a thread");
	for (unsigned int i = 0; i < threads; i++)
		pthread_join(workers[i].thread, NULL);
	if (operations)
		check_all(workers);

	printf("%lu\n", written_flakes());
	return 0;
}
