// SPDX-License-Identifier: GPL-2.0
/* The crypt table, as the rest of the module sees it. */

#include <linux/random.h>

#include "../dm-strongbox.h"
#include "flake/benchmark.h"
#include "list.h"
#include "table.h"
#include "wrappers/crypt.h"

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

void sbx_crypt_driver(unsigned int id, char name[SBX_DRIVER_NAME_SIZE])
{
	const struct sbx_crypt *crypt = sbx_crypt_find(id);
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

void sbx_crypts_init(void)
{
	sbx_benchmark_allow(true);
}

void sbx_crypts_exit(void)
{
	sbx_benchmark_allow(false);
}
