/* SPDX-License-Identifier: GPL-2.0 */
/* Giving a blank RPMB chip its key, which can be done once in its life. */
#ifndef TOOLS_COUNTERS_PROVISION_H
#define TOOLS_COUNTERS_PROVISION_H

#include "core/base/notice.h"
#include "counters/chip.h"

struct provision_request {
	const char *device;	/* empty for the only chip */
	const char *key_file;
	bool is_in_keyring;	/* and that is the description of a `user` key */
	bool force;		/* although that file is only in memory */
	confirm_fn *confirm;	/* NULL if nobody is there to consent */
};

struct provision_result {
	char chip[SBX_EMMC_NAME_SIZE];
	bool had_key;		/* this very one, so nothing was done */
};

struct error *provision_chip(const struct provision_request *request,
			     struct provision_result *result);

#endif
