/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the core knows of key slots: where they lie, and the calls that it needs
 * of the part `slots`. slots/keyslots.h describes those.
 */
#ifndef TOOLS_CORE_VOLUME_KEYSLOTS_H
#define TOOLS_CORE_VOLUME_KEYSLOTS_H

#include "core/base/notice.h"
#include "core/base/passphrase.h"
#include "core/volume/drive.h"

#define KEYSLOTS_SUBSYSTEM "strongbox"
/* In its place, on a drive that is being converted. */
#define CONVERSION_SUBSYSTEM "strongbox-converting"
#define LUKS_SUBSYSTEM_OFFSET 208

#define KEYSLOTS_SIZE	(2 * MIB)
/* The range of the slots' numbers, and of the tokens'. */
#define KEYSLOTS_MAX	32
#define KEYSLOT_ANY	KEYSLOTS_MAX
#define TOKENS_MAX	32

enum keyslots_signature {
	SIGNATURE_NONE,
	SIGNATURE_LUKS,
	SIGNATURE_STRONGBOX,
	SIGNATURE_CONVERSION,
};

/* From the first block alone, so any build can tell. */
enum keyslots_signature keyslots_signature(const struct drive *drive);

/* What a new slot's passphrase costs to try. NULL and 0 leave the choice open. */
struct slot_cost {
	const char *pbkdf;
	uint64_t time_ms, memory_kib, threads, iterations;
};

struct json_object;
struct key_source;
struct keys;
struct keyslots;
struct slots_rekey;
struct volume;

/* How far the key slots have got with a rekey. */
enum rekey_stage {
	REKEY_NONE,
	REKEY_PREPARED,		/* some hold the new key, but the superblock is the old key's */
	REKEY_SWITCHED,		/* it is the new key's, and what the old key left is still there */
};

/* What opens the slots that are to outlive a rekey. */
struct slots_rekey_request {
	/* Its key file and tokens are tried, and then it asks for the rest. Its slot alone is kept. */
	const struct key_source *key;
	char *const *files;		/* more key files */
	size_t file_count;
	bool may_drop;			/* --force: slots that stay shut are destroyed */
	confirm_fn *confirm;
};

/*
 * The key slots' half of a rekey, for a volume that was found with VOLUME_KEYSLOTS.
 * Whenever it is cut off, every slot that is kept opens the volume.
 *
 * At REKEY_SWITCHED, unlock the volume and call settle(). Otherwise call gather() and
 * prepare(), give the module the new key, and call finish(). That also resumes
 * REKEY_PREPARED, with the key that was chosen then.
 */
struct slots_rekey_backend {
	enum rekey_stage (*stage)(const struct volume *volume);
	/*
	 * Unlocks the volume, asks the user what it must, and writes nothing.
	 * Call free() before volume_close(), even on failure.
	 */
	struct error *(*gather)(struct volume *volume, const struct slots_rekey_request *request,
				struct slots_rekey **rekey);
	/*
	 * Chooses the new key and puts it in the kept slots, which takes twice as long as opening
	 * them all. It then keeps the turn on the slots. @next has the same salt, and lasts until
	 * free().
	 */
	struct error *(*prepare)(struct slots_rekey *rekey, const struct keys **next);
	/* Gives the volume the new keys, and settles. STATUS_BUSY if the drive has the old ones. */
	struct error *(*finish)(struct slots_rekey *rekey);
	/*
	 * Destroys the new key, so call it only if the module surely has not switched to that.
	 * In any doubt leave the slots as they are: they open the volume under either key.
	 */
	struct error *(*undo)(struct slots_rekey *rekey);
	void (*free)(struct slots_rekey *rekey);
	/* Destroys what the old key left, at REKEY_SWITCHED. Does nothing at another stage. */
	struct error *(*settle)(struct volume *volume);
};

/* ChaCha20-Poly1305, with the binding's id as associated data. */
struct wrapped_key {
	uint8_t id[SBX_ID_SIZE];
	uint8_t nonce[12];
	uint8_t key[SBX_KEY_SIZE];
	uint8_t tag[16];
};

struct keyslots_backend {
	struct error *(*load)(const struct drive *drive, bool writable, struct keyslots **loaded);
	void (*free)(struct keyslots *keyslots);
	struct json_object *(*describe)(const struct keyslots *keyslots);
	struct json_object *(*describe_tokens)(const struct keyslots *keyslots);

	struct error *(*need_usable)(const struct keyslots *keyslots, unsigned int slot);
	struct error *(*preload)(const struct keyslots *keyslots, uint32_t *memory_kib);
	struct error *(*read_key_file)(struct passphrase *passphrase, const struct key_file *file);
	struct error *(*read_line)(struct passphrase *passphrase);
	struct error *(*unlock)(struct volume *volume, unsigned int slot,
				const struct passphrase *passphrase, uint8_t master[SBX_KEY_SIZE]);
	struct error *(*unlock_by_token)(struct volume *volume, const struct key_source *source,
					 uint8_t master[SBX_KEY_SIZE]);

	struct error *(*create)(struct volume *volume);
	struct error *(*set_cost)(struct keyslots *keyslots, const struct slot_cost *cost);
	struct error *(*add)(struct keyslots *keyslots, unsigned int slot,
			     const struct passphrase *passphrase,
			     const uint8_t master[SBX_KEY_SIZE]);
	struct error *(*install)(const struct keyslots *keyslots, const struct drive *drive);

	struct json_object *(*token)(const struct keyslots *keyslots, int index, const char *type);
	struct error *(*add_token)(struct keyslots *keyslots, const char *type,
				   struct json_object *fields);
	struct error *(*remove_token)(struct keyslots *keyslots, int index);
	/* From @in to @out, with the id, nonce and tag of @copy. On failure @out is zeros. */
	bool (*wrap)(const struct keys *keys, struct wrapped_key *copy, bool encrypt,
		     const uint8_t *in, uint8_t *out);

	struct slots_rekey_backend rekey;
};

#endif
