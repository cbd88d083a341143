// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>

#include "core/base/crypt.h"
#include "crypts/list.h"

struct error *find_crypt(const char *name, unsigned int *id)
{
	const struct sbx_crypt_facts *facts = sbx_facts_by_name(name);
	char names[SBX_NR_CRYPTS * CRYPT_NAME], *next = names;
	size_t i;

	if (facts) {
		*id = facts->id;
		return NULL;
	}
	for (i = 0; i < SBX_NR_CRYPTS; i++)
		next += sprintf(next, " %.*s", CRYPT_NAME - 2, sbx_crypt_list[i].name);
	return fail(STATUS_USAGE, "Unknown crypt `%s`. Choose from:%s.", name, names);
}

struct error *check_crypt(const char *name)
{
	unsigned int id;

	return find_crypt(name, &id);
}

unsigned int expansion_of_crypt(unsigned int id, unsigned int flake_shift)
{
	return sbx_facts_expansion(sbx_facts_by_id(id), flake_shift);
}

const char *name_of_crypt(unsigned int id, char name[CRYPT_NAME])
{
	const struct sbx_crypt_facts *facts = sbx_facts_by_id(id);

	if (facts)
		return facts->name;
	snprintf(name, CRYPT_NAME, "crypt-%u", id);
	return name;
}
