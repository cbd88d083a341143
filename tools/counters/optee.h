/* SPDX-License-Identifier: GPL-2.0 */
/* Carries messages to the trusted application, through the kernel's /dev/tee<N>. */
#ifndef TOOLS_COUNTERS_OPTEE_H
#define TOOLS_COUNTERS_OPTEE_H

#include "core/base/error.h"
#include "rpmb/tee/message.h"

#define OPTEE_NODE_SIZE sizeof("/dev/tee99")

/* Gives OP-TEE's node, if the application starts there. Touches no counter. */
struct error *optee_find(char node[OPTEE_NODE_SIZE]);
/*
 * Checks nothing of the reply. Waits 10 seconds at most for a read, and a minute
 * for a change, and then gives CAUSE_SILENT.
 */
struct error *optee_exchange(const struct sbx_tee_message *request, struct sbx_tee_message *reply);

#endif
