// SPDX-License-Identifier: GPL-2.0
/* Loads now what an unlock would load by name, for a process that will have no files then. */
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <string.h>

#include "core/base/text.h"
#include "slots/device.h"
#include "slots/pbkdf.h"
#include "slots/tokens.h"

static const struct {
	const char *type, *library;
} needs[] = {
	{ "systemd-tpm2", "libtss2-esys.so.0" },
	{ "systemd-tpm2", "libtss2-mu.so.0" },
	{ "systemd-tpm2", "libtss2-rc.so.0" },
	{ "systemd-tpm2", "libtss2-tcti-device.so.0" },
	{ "systemd-fido2", "libfido2.so.1" },
};

/* Gives the slots that tokens open. Asking for a token's status loads its plugin. */
static slot_set load_tokens(const struct keyslots *keyslots)
{
	slot_set slots = 0;
	const char *type;
	int index;
	size_t i;

	for (index = 0; index < TOKENS_MAX; index++) {
		slots |= token_slots(keyslots, index);
		if (crypt_token_status(keyslots->device, index, &type) != CRYPT_TOKEN_EXTERNAL)
			continue;
		for (i = 0; i < ARRAY_SIZE(needs); i++) {
			if (!strcmp(type, needs[i].type))
				dlopen(needs[i].library, RTLD_NOW);
		}
	}
	return slots;
}

struct error *keyslots_preload(const struct keyslots *keyslots, uint32_t *memory_kib)
{
	struct error *err = keyslots_need_usable(keyslots, KEYSLOT_ANY);
	slot_set typed, starved = 0;
	char size[SIZE_TEXT];
	unsigned int slot;
	uint32_t kib;

	if (err)
		return err;
	/* The C library needs this one to end Argon2's threads. */
	dlopen(LIBGCC_S_SO, RTLD_NOW);
	typed = keyslots_of_volume(keyslots) & ~load_tokens(keyslots);
	*memory_kib = 0;
	for_each_slot(slot, keyslots_of_volume(keyslots)) {
		kib = keyslots_memory_kib(keyslots, slot);
		if (!pbkdf_fits(kib))
			starved |= SLOT_BIT(slot);
		else if (kib > *memory_kib)
			*memory_kib = kib;
	}
	if (!typed || (typed & ~starved))
		return NULL;
	slot = slot_next(typed, 0);
	return fail(STATUS_MEMORY, "Key slot %u of %s needs %s of memory, which is not available.", slot,
		    crypt_get_device_name(keyslots->device),
		    print_size(size, keyslots_memory_kib(keyslots, slot) * KIB));
}
