// SPDX-License-Identifier: GPL-2.0
/* udev's links and libblkid's own search both give one drive, and hide that there are more. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/system/probe.h"
#include "core/system/stack.h"
#include "core/system/tags.h"
#include "core/system/wait.h"

struct match {
	struct match *next;
	dev_t device;
	char uuid[PROBE_UUID];	/* of what it holds */
	char path[PATH_MAX];
};

static bool has_tag(struct match *match, const char *name, const char *value)
{
	int fd = open(match->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	bool found;

	if (fd < 0)
		return false;
	/* The page cache may be older than what a mapping above has written. */
	posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
	found = *value && probe_has_tag(fd, name, value, match->uuid);
	close(fd);
	return found;
}

bool tag_is_on(const char *tag, const char *path)
{
	const char *value = strchr(tag, '=') + 1;
	struct match match;

	snprintf(match.path, sizeof(match.path), "%s", path);
	return has_tag(&match, strndupa(tag, value - tag - 1), value);
}

/* LVM marks its inner devices with a suffix, as in LVM-<id>-real. */
static bool is_internal(dev_t device)
{
	char uuid[160];

	return stack_read(device, "dm/uuid", uuid, sizeof(uuid)) && !strncmp(uuid, "LVM-", 4) &&
	       strchr(uuid + 4, '-');
}

static struct match *find_matches(const char *name, const char *value)
{
	struct match *matches = NULL, **last = &matches, candidate;
	dev_t *devices = stack_list(), *next;

	for (next = devices; *next; next++) {
		candidate = (struct match){ .device = *next };
		if (is_internal(*next) || !stack_node(*next, candidate.path) ||
		    !has_tag(&candidate, name, value))
			continue;
		*last = malloc(sizeof(candidate));
		if (!*last)
			error_fatal(fail_memory());
		**last = candidate;
		last = &(*last)->next;
	}
	free(devices);
	return matches;
}

/*
 * One drive shows twice if multipath or a cache lies on it, and then the upper one counts.
 * A filesystem may have the label of the volume that holds it, and then the lower one does.
 */
static bool gives_way(const struct match *match, const struct match *other)
{
	if (strcmp(match->uuid, other->uuid))
		return stack_lies_on(match->device, other->device);
	return stack_lies_on(other->device, match->device) && !stack_is_snapshot(other->device);
}

static bool counts(const struct match *match, const struct match *matches)
{
	while (matches && !gives_way(match, matches))
		matches = matches->next;
	return !matches;
}

struct error *tag_find(const char *tag, char **path)
{
	const char *value = strchr(tag, '=') + 1, *name = strndupa(tag, value - tag - 1);
	struct match *matches, *match, *first = NULL;
	struct error *err = NULL;
	bool has_seen_all;

	wait_begin("the drives, to find %s", tag);
	matches = find_matches(name, value);
	/* Who may not read the drives, or cannot list them, can still follow udev's link. */
	has_seen_all = !geteuid() && !access("/sys/class/block", F_OK);
	*path = matches || has_seen_all ? NULL : probe_follow_link(name, value);
	wait_end();
	for (match = matches; match; match = match->next) {
		if (!counts(match, matches))
			continue;
		if (first && !err)
			err = fail(STATUS_DEVICE, "More than one drive has %s:\n  %s", tag,
				   first->path);
		error_add(err, "  %s", match->path);
		first = first ?: match;
	}
	if (first && !err)
		*path = strdup(first->path);
	while (matches) {
		match = matches;
		matches = match->next;
		free(match);
	}
	return error_set_cause(error_add(err, "Name one by its path, or detach the others."),
			       CAUSE_AMBIGUOUS);
}
