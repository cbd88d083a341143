// SPDX-License-Identifier: GPL-2.0
/* Ties the entries of list.h to their code, in the module and in the tool. */

#include "crypt.h"

static const struct sbx_crypt *const crypts[SBX_MAX_CRYPTS] = {
	[1] = &sbx_chacha20,
	[2] = &sbx_chacha12,
	[3] = &sbx_chacha8,
	[4] = &sbx_salsa20,
	[5] = &sbx_salsa12,
	[6] = &sbx_salsa8,
	[7] = &sbx_aes128_ctr,
	[8] = &sbx_aes256_ctr,
	[9] = &sbx_aes256_xts,
	[10] = &sbx_rabbit,
	[11] = &sbx_sosemanuk,
	[12] = &sbx_hc128,
	[13] = &sbx_hc256,
	[14] = &sbx_freestyle_min,
	[15] = &sbx_freestyle_fast,
	[16] = &sbx_freestyle_balanced,
	[17] = &sbx_freestyle_strong,
	[18] = &sbx_aegis256x2,
	[19] = &sbx_chacha12_nh,
};

const struct sbx_crypt *sbx_crypt_find(unsigned int id)
{
	return id < SBX_MAX_CRYPTS ? crypts[id] : NULL;
}

int sbx_instance_open(struct sbx_instance *instance, const struct sbx_crypt *crypt,
		      unsigned int flake_shift, const u8 *fixed_key)
{
	*instance = (struct sbx_instance){
		.crypt = crypt,
		.flake_size = 1U << flake_shift,
		.batch = 1,
		.scratch_size = crypt->scratch_size,
	};
	return crypt->open ? crypt->open(instance, fixed_key) : 0;
}

void sbx_instance_close(struct sbx_instance *instance)
{
	if (instance->crypt->close)
		instance->crypt->close(instance);
}
