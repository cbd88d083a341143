// SPDX-License-Identifier: GPL-2.0
/* The crypt table: ties the entries of list.h to their code. */

#include <linux/random.h>

#include "../dm-strongbox.h"
#include "benchmark.h"
#include "crypt.h"
#include "list.h"
#include "table.h"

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
};

const struct sbx_crypt *sbx_crypt_find(unsigned int id)
{
	return id < ARRAY_SIZE(crypts) ? crypts[id] : NULL;
}

unsigned int sbx_crypt_id(const char *name)
{
	const struct sbx_crypt_facts *facts = sbx_facts_by_name(name);

	return facts ? facts->id : 0;
}

const char *sbx_crypt_name(unsigned int id)
{
	const struct sbx_crypt_facts *facts = sbx_facts_by_id(id);

	return facts ? facts->name : NULL;
}

unsigned int sbx_crypt_expansion(unsigned int id, unsigned int flake_shift)
{
	const struct sbx_crypt_facts *facts = sbx_facts_by_id(id);

	return facts ? sbx_facts_expansion(facts, flake_shift) : 0;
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

void sbx_crypt_driver(unsigned int id, char name[SBX_DRIVER_NAME_SIZE])
{
	const struct sbx_crypt *crypt = crypts[id];
	u8 noise[SBX_MAX_FIXED_KEY_SIZE];
	struct sbx_instance instance;

	get_random_bytes(noise, sizeof(noise));
	if (sbx_instance_open(&instance, crypt, SBX_MAX_FLAKE_SHIFT, noise)) {
		strscpy(name, "missing", SBX_DRIVER_NAME_SIZE);
		return;
	}
	if (crypt->driver)
		crypt->driver(&instance, name, SBX_DRIVER_NAME_SIZE);
	else
		strscpy(name, "portable", SBX_DRIVER_NAME_SIZE);
	sbx_instance_close(&instance);
}

#define SCORE "%u.%02u"

void sbx_crypts_describe(char *result, unsigned int maxlen)
{
	char driver[SBX_DRIVER_NAME_SIZE];
	unsigned int sz = 0;

	for (unsigned int i = 0; i < SBX_NR_CRYPTS; i++) {
		const struct sbx_crypt_facts *facts = &sbx_crypt_list[i];
		unsigned int trade = sbx_facts_trade_score(facts);

		sbx_crypt_driver(facts->id, driver);
		DMEMIT("%s id=%u rounds=" SCORE " randomization=" SCORE, facts->name, facts->id,
		       facts->rounds / 100, facts->rounds % 100, facts->randomization / 100,
		       facts->randomization % 100);
		DMEMIT(" expansion=%u trade=" SCORE " driver=%s\n",
		       sbx_facts_expansion_score(facts) / 100, trade / 100, trade % 100, driver);
	}
}

int sbx_crypts_init(void)
{
	sbx_benchmark_allow(true);
	return 0;
}

void sbx_crypts_exit(void)
{
	sbx_benchmark_allow(false);
}
