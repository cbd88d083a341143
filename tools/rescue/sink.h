/* SPDX-License-Identifier: GPL-2.0 */
/* Where exported plaintext goes: a new, sparse file, or standard output. */
#ifndef TOOLS_RESCUE_SINK_H
#define TOOLS_RESCUE_SINK_H

#include "core/volume/drive.h"

struct sink {
	const char *path;	/* NULL for standard output */
	int fd;
	uint64_t position;	/* how much of the volume it holds */
};

/* Refuses a bad @name, which is a path or "-", before anybody is asked for a passphrase. */
struct error *sink_check(const char *name, const struct drive *source);
/* Never opens what exists. Fails at once, leaving no file, if a file cannot have @size bytes. */
struct error *sink_open(struct sink *sink, const char *name, uint64_t size);
/* Appends. NULL stands for zeros. */
struct error *sink_write(struct sink *sink, const uint8_t *data, uint64_t length);
/* Makes what was written durable. A file ends at the position, so a partial one is short. */
struct error *sink_close(struct sink *sink);

#endif
