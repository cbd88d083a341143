/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The on-disk format, shared by the module and the tool.
 * Documentation/format.md gives the meaning of every field.
 *
 * Addresses count 4096-byte blocks from the table's <offset>. Reserved bytes
 * are written as zero and ignored when read.
 */
#ifndef SBX_FORMAT_H
#define SBX_FORMAT_H

#include <linux/types.h>
#ifdef __KERNEL__
#include <linux/build_bug.h>
#else
#include <assert.h>
#endif

#define SBX_FORMAT_VERSION	2	/* of new volumes; every earlier one opens too */

#define SBX_BLOCK_SHIFT		12
#define SBX_BLOCK_SIZE		4096
#define SBX_BLOCK_SECTORS	8

#define SBX_KEY_SIZE		32
#define SBX_HASH_SIZE		32
#define SBX_SALT_SIZE		32
#define SBX_ID_SIZE		16
#define SBX_TAG_SIZE		16
#define SBX_KEYCOUNT_SIZE	14
#define SBX_NONCE_SIZE		16	/* which with a tag makes the MAC of a block */
#define SBX_BLOCK_SEED_SIZE	64	/* the key for those nonces, then NH's seed */

#define SBX_MIN_FLAKE_SHIFT	9
#define SBX_MAX_FLAKE_SHIFT	12
#define SBX_MAX_NUGGET_SHIFT	7
#define SBX_MAX_FLAKES		128	/* in a nugget */
#define SBX_MAX_EXPANSION	256	/* bytes a flake */
#define SBX_MAX_CRYPTS		64	/* ids 1 to 63; 0 is no crypt */
#define SBX_MAX_REGIONS		32
#define SBX_MAX_SPARES		8192
#define SBX_MAX_FREE_SLOTS	4	/* in a place */
#define SBX_MAX_SUBSTITUTES	256	/* for a region's blocks and slots that refuse writes */
#define SBX_MAX_NUGGETS		0xffff0000U	/* in a region */
#define SBX_MAX_PINS		1536
#define SBX_MAX_BLOCKS		(1ULL << 50)
#define SBX_SIDES		2	/* of a mirror */
#define SBX_HINTS		8

/* HKDF labels: every key that the master key yields, and its context. */
#define SBX_LABEL_CHECK		"strongbox key check"	/* none */
#define SBX_LABEL_SUPER		"strongbox superblock"	/* none */
#define SBX_LABEL_COMMIT	"strongbox commit"	/* none */
#define SBX_LABEL_BLOCKS	"strongbox blocks"	/* none */
#define SBX_LABEL_REGION	"strongbox region"	/* region salt */
#define SBX_LABEL_ENGINE	"strongbox engine"	/* region salt, le16 crypt id */
#define SBX_LABEL_COUNTER	"strongbox counter"	/* binding id */
#define SBX_LABEL_INHERITED	"strongbox inherited"	/* the superblock's nonce */
#define SBX_LABEL_WRAP		"strongbox rpmb key"	/* none; the tool's alone */

#define SBX_SUPER_MAGIC		"STRNGBOX"
#define SBX_COMMIT_MAGIC	"SBXCOMIT"
#define SBX_MAGIC_SIZE		8

#define SBX_SUPER_FIRST		0
#define SBX_SUPER_SECOND	15
#define SBX_FIRST_REFUGE	1	/* for blocks of the head whose own copies refuse writes */
#define SBX_REFUGES		12
#define SBX_FIRST_PROBE		13	/* unused, so a write shows if the drive works */
#define SBX_PROBES		2
#define SBX_RING_START		16
/* No erase block of 8 MiB reaches from a block to its copy this much further on. */
#define SBX_FAR			2176
#define SBX_MIN_RING		8
#define SBX_MAX_RING		64
#define SBX_MIN_SPILL		32
#define SBX_MAX_SPILL		1024

/*
 * A rekey has two master keys in use, the current and the old. Each has a *parity*, the lowest
 * bit of the number of rekeys that led to it, which is on all that is written under it.
 */
#define SBX_PARITIES		2
#define SBX_NONCE_PARITY	0x80	/* in the last byte of a block's nonce */

/* What the current master key has taken over. The keys are XORed with a pad from that one. */
struct sbx_disk_inherited {
	__u8 binding_id[SBX_ID_SIZE];		/*  0 */
	__u8 nonce[SBX_NONCE_SIZE];		/* 16 */
	__u8 counter_key[SBX_KEY_SIZE];		/* 32: for that binding */
	__u8 old_master[SBX_KEY_SIZE];		/* 64: zeros once nothing needs it */
};

/* The magic, the version and the checksum keep their places in every version. */
struct sbx_disk_super {
	__u8 magic[SBX_MAGIC_SIZE];		/*    0 */
	__le32 version;				/*    8 */
	__u8 flake_shift;			/*   12: log2 of a flake's bytes */
	__u8 nugget_shift;			/*   13: log2 of a nugget's flakes */
	__le16 ring_slots;			/*   14 */
	__le32 spill_slots;			/*   16: a power of two */
	__le16 far;				/*   20: 0, or SBX_FAR */
	__u8 sector_shift;			/*   22: 0 if sectors are flakes */
	__u8 reserved0;				/*   23 */
	__le64 blocks;				/*   24: the first region's end */
	__u8 uuid[SBX_ID_SIZE];			/*   32 */
	__u8 salt[SBX_SALT_SIZE];		/*   48 */
	__u8 key_check[SBX_HASH_SIZE];		/*   80 */
	__u8 label[48];				/*  112: NUL-padded text */
	__le32 rekeys;				/*  160: that have begun */
	__u8 reserved1[12];			/*  164 */
	struct sbx_disk_inherited inherited;	/*  176: if there were any */
	__u8 reserved2[3760];			/*  272 */
	__u8 mac[SBX_HASH_SIZE];		/* 4032: of all before it */
	__u8 checksum[SBX_HASH_SIZE];		/* 4064: of all before it */
};

/* Which slots of a nugget's home are free. Unless it is @shuffled, each flake there has its own. */
struct sbx_disk_vacancies {
	__u8 shuffled;				/* 0 */
	__u8 free[SBX_MAX_FREE_SLOTS];		/* 1: 0, or a slot + 1 */
};

#define SBX_NO_HOME		0xffffffffU	/* it was lost with a node */
#define SBX_LOST_BYTE		0xff		/* all of the hash of a block that was given up */

/*
 * Names a block by its hash and slot. A zero hash names a block of zeros. The "hash" of a
 * block, here and in commits and spill blocks, is a MAC if sbx_super_has_block_macs().
 */
struct sbx_disk_pointer {
	__u8 hash[SBX_HASH_SIZE];		/*  0 */
	__le64 used[2];				/* 32: written flakes, or children with any */
	__le32 home;				/* 48: nuggets only; 0, or the place + 1 */
	__u8 crypt;				/* 52: nuggets only; 0 if mixed */
	__u8 slot;				/* 53: 0 or 1 */
	__u8 ever_used;				/* 54: nuggets only; 1 once ever changed */
	struct sbx_disk_vacancies vacancies;	/* 55: nuggets only */
	__u8 reserved[4];			/* 60 */
};

#define SBX_FANOUT_SHIFT	6
#define SBX_FANOUT		64
#define SBX_MAX_DEPTH		6

struct sbx_disk_node {
	struct sbx_disk_pointer child[SBX_FANOUT];
};

#define SBX_RECORD_CRYPT	0x003f	/* 0 on a written flake: its record was lost */
#define SBX_RECORD_SLOT		0x3fc0	/* 0 for the flake's own, else its slot at home + 1 */
#define SBX_RECORD_SLOT_SHIFT	6
#define SBX_RECORD_PARITY	0x4000	/* of its master key */
#define SBX_RECORD_HINTED	0x8000	/* a write hint chose the crypt */

struct sbx_disk_record {
	__u8 tag[SBX_TAG_SIZE];			/*  0 */
	__u8 keycount[SBX_KEYCOUNT_SIZE];	/* 16 */
	__le16 info;				/* 30: SBX_RECORD_* */
};

struct sbx_disk_spare {
	__le32 place;				/* 0: 0, or the place + 1 */
	__le32 owner;				/* 4: 0, or the nugget + 1 */
	__le64 away[2];				/* 8: the owner's flakes that live here */
};

#define SBX_SPARES_PER_BLOCK	170

enum sbx_counter_kind {
	SBX_COUNTER_NONE,
	SBX_COUNTER_RPMB,
	SBX_COUNTER_TPM,
	SBX_COUNTER_DEV,
	SBX_COUNTER_TEE,
};

struct sbx_disk_binding {
	__le32 kind;				/*  0: enum sbx_counter_kind */
	__u8 reserved[4];			/*  4 */
	__le64 location;			/*  8: RPMB block, NV index, sector or slot */
	__u8 id[SBX_ID_SIZE];			/* 16 */
};

#define SBX_LIST_CHUNK		3584	/* bytes of the pending list in one block */
#define SBX_COUNTER_TEXT	256
#define SBX_NO_BOUND		0xffffffffU	/* as a window */

enum sbx_phase {
	SBX_PHASE_UNKNOWN,
	SBX_PHASE_RUNNING,
	SBX_PHASE_CLOSED,	/* all was sealed, and no flush will end before another seal */
};

/*
 * The MAC covers the body through its hash. The body only grows until its chunk
 * is full, so a writer hashes each byte of it once, not once for each commit.
 */
struct sbx_disk_commit {
	__u8 magic[SBX_MAGIC_SIZE];		/*    0 */
	__le64 sequence;			/*    8 */
	__le64 version;				/*   16 */
	struct sbx_disk_binding binding;	/*   24 */
	__u8 super_hash[SBX_HASH_SIZE];		/*   56: sbx_super_name() */
	__u8 root_hash[SBX_HASH_SIZE];		/*   88 */
	__u8 root_slot;				/*  120 */
	__u8 next_is_twice;			/*  121: the commit after it is stored twice */
	__u8 phase;				/*  122: enum sbx_phase */
	__u8 spent;				/*  123: of a TPM's daily budget of seals */
	__le32 stamp;				/*  124: see sbx_commit_phase() */
	__le64 list_start;			/*  128 */
	__le64 list_end;			/*  136 */
	__u8 spill_hash[SBX_HASH_SIZE];		/*  144: of the newest spill block */
	__le64 sectors;				/*  176: a copy of the state's */
	__le32 spent_at;			/*  184: in periods of 600 s since 1970 */
	__le32 window;				/*  188: seconds of later flushes at risk */
	__u8 body_hash[SBX_HASH_SIZE];		/*  192: of the next two, up to list_end */
	__u8 mac[SBX_HASH_SIZE];		/*  224: of all before it */
	__u8 counter_text[SBX_COUNTER_TEXT];	/*  256: NUL-padded; advice for the tool */
	__u8 list[SBX_LIST_CHUNK];		/*  512: zeros from list_end on */
};

#define SBX_COMMIT_BODY		offsetof(struct sbx_disk_commit, counter_text)

struct sbx_disk_spill {
	__u8 previous[SBX_HASH_SIZE];		/*   0 */
	__u8 reserved[480];			/*  32 */
	__u8 list[SBX_LIST_CHUNK];		/* 512 */
};

enum sbx_entry_type {
	SBX_ENTRY_PATCH = 1,
	SBX_ENTRY_NUGGET = 2,
	SBX_ENTRY_SLOTTED = 3,	/* the same, in a region with free slots */
};

/* Followed by @length bytes for the state. Both numbers are multiples of 8. */
struct sbx_disk_patch {
	__u8 type;				/* 0 */
	__u8 reserved;				/* 1 */
	__le16 length;				/* 2 */
	__le32 offset;				/* 4 */
};

/*
 * An SBX_ENTRY_NUGGET ends before @vacancies. Either kind is followed by @count records,
 * then by @count times @expansion * 8 bytes.
 */
struct sbx_disk_change {
	__u8 type;				/*  0 */
	__u8 region;				/*  1 */
	__u8 first;				/*  2 */
	__u8 count;				/*  3 */
	__le32 nugget;				/*  4: within the region */
	__le32 home;				/*  8: as in a pointer */
	__u8 crypt;				/* 12: as in a pointer */
	__u8 expansion;				/* 13 */
	__le16 spare_index;			/* 14: 0, or the table entry + 1 */
	struct sbx_disk_spare spare;		/* 16: that entry's new value */
	__le64 written[2];			/* 40 */
	struct sbx_disk_vacancies vacancies;	/* 56 */
	__u8 reserved[3];			/* 61 */
};

enum sbx_forward {
	SBX_FORWARD_OFF,
	SBX_FORWARD_WRITE,
	SBX_FORWARD_READ,
	SBX_FORWARD_REREAD,
};

enum sbx_side_state {
	SBX_SIDE_ABSENT,
	SBX_SIDE_LIVE,
	SBX_SIDE_FILLING,
	SBX_SIDE_ERASING,
};

enum sbx_converge {
	SBX_CONVERGE_IDLE,
	SBX_CONVERGE_SWEEPING,
	SBX_CONVERGE_ERASING,
};

/* Of a rekey that is under way. */
enum sbx_rekey_phase {
	SBX_REKEY_SWEEPING,
	SBX_REKEY_CHECKING,
	SBX_REKEY_ERASING,
	SBX_REKEY_ERASING_EARLY,	/* the check has failed */
	SBX_REKEY_WAITING,		/* for what it could not read */
};

struct sbx_disk_policy {
	__u8 crypt[SBX_SIDES];			/*  0: for new writes */
	__u8 side_state[SBX_SIDES];		/*  2: enum sbx_side_state */
	__u8 read_side;				/*  4 */
	__u8 forward;				/*  5: enum sbx_forward */
	__u8 converge;				/*  6: enum sbx_converge */
	__u8 repinning;				/*  7: pins await their sweep */
	__u8 hint[SBX_HINTS];			/*  8: a crypt for each write hint, or 0 */
	__le64 converge_next;			/* 16: where each job resumes */
	__le64 mirror_next;			/* 24 */
	__le64 repin_next;			/* 32 */
	__le64 rekey_next;			/* 40 */
	__le32 rekeys;				/* 48: that have ended */
	__u8 rekey;				/* 52: enum sbx_rekey_phase */
	__u8 reserved[11];			/* 53 */
};

#define SBX_PROVISIONED_HEAD	1	/* the ring and the spill area have been written to */
#define SBX_PROVISIONED_RESERVE	2	/* and so has all of the first spare's place */

struct sbx_disk_region {
	__le64 start;				/*   0: first block; 0 if the entry is free */
	__le64 first_nugget;			/*   8: in the volume */
	__le32 nuggets;				/*  16 */
	__le32 spares;				/*  20 */
	__le16 expansion;			/*  24: bytes a flake; a multiple of 8 */
	__u8 side;				/*  26 */
	__u8 provisioned;			/*  27: SBX_PROVISIONED_* */
	__le16 unused_spares;			/*  28: at the table's end, never written */
	__u8 free_slots;			/*  30: in each place */
	__u8 reserved0;				/*  31 */
	__u8 salt[SBX_SALT_SIZE];		/*  32 */
	__le32 capacity;			/*  64: nuggets; 0 unless it is spread */
	__u8 reserved1[60];			/*  68 */
	__le64 flakes[SBX_MAX_CRYPTS];		/* 128: how many each crypt holds */
};

struct sbx_disk_pin {
	__le64 sector;				/*  0 */
	__le64 sectors;				/*  8: 0 if the entry is free */
	__u8 crypt;				/* 16 */
	__u8 reserved[7];			/* 17 */
};

#define SBX_STATE_BLOCKS	16

#define SBX_RO_COMPAT_MARKED	1ULL	/* the state's mark counts; any write must clear this */

#define SBX_INCOMPAT_SPREAD	1ULL	/* a volume of version 1 has spread regions */
#define SBX_INCOMPAT_REPAIRED	2ULL	/* it has substitutes, or has given a block up */
#define SBX_INCOMPAT_KNOWN	(SBX_INCOMPAT_SPREAD | SBX_INCOMPAT_REPAIRED)

/* In place of a first sector: the substitute itself refuses writes. */
#define SBX_BAD_SUBSTITUTE	1

/* The volume holds what a hibernated system expects of it. */
struct sbx_disk_mark {
	__u8 token[SBX_ID_SIZE];		/*  0: which that system has in memory */
	__u8 nonce[SBX_NONCE_SIZE];		/* 16: from the last kernel to set the mark */
};

struct sbx_disk_state {
	__le64 compat;				/*     0 */
	__le64 ro_compat;			/*     8 */
	__le64 incompat;			/*    16 */
	__le64 crypts_used;			/*    24: a bit for each id */
	__le64 sectors;				/*    32: the volume's size */
	__u8 reserved0[24];			/*    40 */
	struct sbx_disk_policy policy;		/*    64 */
	__u8 reserved1[1888];			/*   128 */
	struct sbx_disk_mark mark;		/*  2016 */
	__le64 substituted[SBX_MAX_SUBSTITUTES];	/*  2048: what each replaces, or 0 */
	struct sbx_disk_region region[SBX_MAX_REGIONS];	/*  4096 */
	struct sbx_disk_pin pin[SBX_MAX_PINS];	/* 24576 */
	__u8 reserved2[4096];			/* 61440 */
};

/* The root block: the state's blocks, then each region's top block. */
#define SBX_ROOT_REGIONS	SBX_STATE_BLOCKS
/* A region's top block: the tree's highest node, then the spare table. */
#define SBX_TOP_TREE		0
#define SBX_TOP_SPARES		1
/* A wide nugget's index block: its records, then its expansion blocks. */
#define SBX_INDEX_RECORDS	0
#define SBX_INDEX_EXPANSION	1

static_assert(sizeof(struct sbx_disk_super) == SBX_BLOCK_SIZE, "superblock");
static_assert(sizeof(struct sbx_disk_node) == SBX_BLOCK_SIZE, "node");
static_assert(sizeof(struct sbx_disk_record) * SBX_MAX_FLAKES == SBX_BLOCK_SIZE, "record");
static_assert(sizeof(struct sbx_disk_spare) == 24, "spare");
static_assert(sizeof(struct sbx_disk_commit) == SBX_BLOCK_SIZE, "commit");
static_assert(sizeof(struct sbx_disk_spill) == SBX_BLOCK_SIZE, "spill");
static_assert(sizeof(struct sbx_disk_change) == 64, "change");
static_assert(sizeof(struct sbx_disk_policy) == 64, "policy");
static_assert(sizeof(struct sbx_disk_state) == SBX_STATE_BLOCKS * SBX_BLOCK_SIZE, "state");

#endif
