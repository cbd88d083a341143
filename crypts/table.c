// SPDX-License-Identifier: GPL-2.0
/* The crypt table: ties the entries of list.h to their code. */

#include "../dm-strongbox.h"
#include "crypt.h"
#include "list.h"
#include "table.h"

static const struct sbx_crypt *const crypts[SBX_MAX_CRYPTS] = {
	[1] = &sbx_chacha20,
	[2] = &sbx_chacha12,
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

#define SCORE "%u.%02u"

void sbx_crypts_describe(char *result, unsigned int maxlen)
{
	unsigned int sz = 0;

	for (unsigned int i = 0; i < SBX_NR_CRYPTS; i++) {
		const struct sbx_crypt_facts *facts = &sbx_crypt_list[i];
		unsigned int trade = sbx_facts_trade_score(facts);

		DMEMIT("%s id=%u rounds=" SCORE " randomization=" SCORE, facts->name, facts->id,
		       facts->rounds / 100, facts->rounds % 100, facts->randomization / 100,
		       facts->randomization % 100);
		DMEMIT(" expansion=%u trade=" SCORE "\n", sbx_facts_expansion_score(facts) / 100,
		       trade / 100, trade % 100);
	}
}

int sbx_crypts_init(void)
{
	return 0;
}

void sbx_crypts_exit(void)
{
}
