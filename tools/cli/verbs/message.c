// SPDX-License-Identifier: GPL-2.0
/* strongbox message, for systems that have no dmsetup. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/verbs.h"
#include "core/mapping/mapping.h"

#define MAX_WORDS 16

static struct error *join(char **words, char message[DEVMAPPER_LINE])
{
	size_t used = 0;

	for (; *words && used < DEVMAPPER_LINE; words++)
		used += snprintf(message + used, DEVMAPPER_LINE - used, "%s%s", used ? " " : "", *words);
	if (used >= DEVMAPPER_LINE)
		return fail(STATUS_USAGE, "A message has at most %d bytes.", DEVMAPPER_LINE - 1);
	return NULL;
}

/* The message may hold a key, so this does not repeat it. */
static struct error *explain(const struct mapping *mapping, int error)
{
	struct error *err = fail_errno(error, "%s refuses the message (see dmesg)", mapping->name);

	if (error == EKEYREJECTED || error == ENOKEY)
		return error_set_status(err, STATUS_DENIED);
	/* From `mirror drop`, EPERM means that it is the only copy. */
	return error == EPERM ? error_set_status(err, STATUS_USAGE) : err;
}

static struct error *run_message(char **operands)
{
	char message[DEVMAPPER_LINE], *reply = NULL;
	struct mapping mapping;
	struct error *err;
	int error;

	err = join(operands + 1, message) ?: mapping_claim(&mapping, operands[0]);
	error = err ? 0 : mapping_send(&mapping, &reply, "%s", message);
	explicit_bzero(message, sizeof(message));
	if (error)
		return explain(&mapping, error);
	if (reply && *reply)
		printf("%s%s", reply, reply[strlen(reply) - 1] == '\n' ? "" : "\n");
	free(reply);
	return err;
}

const struct verb verb_message = {
	.name = "message",
	.operands = "NAME WORD...",
	.least = 2,
	.most = 1 + MAX_WORDS,
	.summary = "send the module a message, and print its reply",
	.run = run_message,
};
