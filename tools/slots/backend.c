// SPDX-License-Identifier: GPL-2.0
#include "slots/bridge.h"
#include "slots/header.h"
#include "slots/key_file.h"
#include "slots/keyslots.h"
#include "slots/rekey.h"
#include "slots/unlock.h"
#include "slots/wrap.h"

const struct keyslots_backend keyslots_luks2 = {
	.load = keyslots_load,
	.free = keyslots_free,
	.describe = keyslots_describe,
	.describe_tokens = tokens_describe,
	.need_usable = keyslots_need_usable,
	.preload = keyslots_preload,
	.read_key_file = key_file_read_part,
	.read_line = key_file_read_line,
	.unlock = slots_unlock,
	.unlock_by_token = tokens_unlock,
	.create = header_create,
	.set_cost = keyslots_set_cost,
	.add = keyslots_add,
	.install = keyslots_install,
	.token = keyslots_token,
	.add_token = keyslots_add_token,
	.remove_token = keyslots_remove_token,
	.wrap = wrap_key,
	.rekey = {
		.stage = bridge_stage,
		.gather = rekey_gather,
		.prepare = rekey_prepare,
		.finish = rekey_finish,
		.undo = rekey_undo,
		.free = rekey_free,
		.settle = rekey_settle,
	},
};
