// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#ifdef __ARMEL__
#include <asm/hwcap.h>
#endif

#include "core/base/crypt.h"
#include "crypts/list.h"

/* That is for 64-bit kernels only, though the tool may be a 32-bit one. */
bool module_has_aes(void)
{
	struct utsname kernel;

	if (uname(&kernel))
		return false;
#if defined(__x86_64__) || defined(__i386__)
	return !strcmp(kernel.machine, "x86_64") && __builtin_cpu_supports("aes");
#elif defined(__AARCH64EL__)
	return getauxval(AT_HWCAP) & HWCAP_AES;
#elif defined(__ARMEL__)
	return (!strcmp(kernel.machine, "aarch64") || !strcmp(kernel.machine, "armv8l")) &&
	       getauxval(AT_HWCAP2) & HWCAP2_AES;
#else
	return false;
#endif
}

const char *default_crypt(void)
{
	return module_has_aes() ? "aegis256x2" : "chacha12-nh";
}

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
