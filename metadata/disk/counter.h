/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The trusted counter's rules, for the module and the tool: the spec that names
 * it, and the record that it keeps. Documentation/counters.md describes both.
 *
 * Nothing here blocks, allocates, logs or computes a MAC.
 */
#ifndef SBX_DISK_COUNTER_H
#define SBX_DISK_COUNTER_H

#include "format.h"
#include "portable.h"

#define SBX_RPMB_MAX_BLOCK	0xffff

#define SBX_TPM_FIRST_INDEX	0x01000000
#define SBX_TPM_LAST_INDEX	0x01ffffff

/*
 * TPMA_NV of a TPM counter: AUTHWRITE, TPM_NT_COUNTER, AUTHREAD and NO_DA.
 * It is not ORDERLY, since such a counter jumps ahead after a power cut.
 */
#define SBX_TPM_ATTRIBUTES	0x02040014
/* The TPM adds this at the first increment. */
#define SBX_TPM_WRITTEN		0x20000000

#define SBX_TEE_LAST_SLOT	31

/* A device keeps two copies a block apart, so that no torn write reaches both. */
#define SBX_DEV_COPIES		2
#define SBX_DEV_SECTORS		(SBX_DEV_COPIES * SBX_BLOCK_SECTORS)

/*
 * A table's <counter> argument, which is one of these:
 *
 *	none
 *	rpmb:<device>:<block>:<key description>
 *	tpm:<nv index>
 *	dev:<sector>:<device>
 *	tee:<slot>
 */
struct sbx_counter_spec {
	enum sbx_counter_kind kind;
	bool has_location;
	__u64 location;				/* RPMB block, NV index, sector or slot */
	char device[SBX_COUNTER_TEXT];		/* RPMB and dev; empty if not named */
	char key_description[SBX_COUNTER_TEXT];	/* RPMB: the chip's key in the keyring */
	char text[SBX_COUNTER_TEXT];		/* as it was parsed */
};

/* What may be wrong with a spec. The caller chooses which flaws it refuses, and in what words. */
enum sbx_spec_flaw {
	/* Each of these comes alone. */
	SBX_SPEC_TOO_LONG	= 1 << 0,
	SBX_SPEC_UNKNOWN_KIND	= 1 << 1,
	SBX_SPEC_ARGUMENTS	= 1 << 2,	/* after `none` */
	/* The text ends before this field. The tool may choose it; a table must have it. */
	SBX_SPEC_NO_DEVICE	= 1 << 3,
	SBX_SPEC_NO_LOCATION	= 1 << 4,
	SBX_SPEC_NO_KEY		= 1 << 5,
	/* The field has its colon, and nothing more. */
	SBX_SPEC_EMPTY_DEVICE	= 1 << 6,
	SBX_SPEC_EMPTY_LOCATION	= 1 << 7,
	SBX_SPEC_EMPTY_KEY	= 1 << 8,
	/* The location is neither decimal, nor hex after 0x. */
	SBX_SPEC_NOT_A_NUMBER	= 1 << 9,
	/* It is out of its kind's range, or is a sector that starts no block. */
	SBX_SPEC_BAD_LOCATION	= 1 << 10,
	/* It has over 16 hex digits, or is a sector beyond any drive. Only the tool minds. */
	SBX_SPEC_HUGE_LOCATION	= 1 << 11,
};

/* Fills in what it can of @spec, and gives all of the flaws: 0 for a complete, valid spec. */
unsigned int sbx_counter_spec_parse(struct sbx_counter_spec *spec, const char *text);
/* "unknown" if there is no such kind. */
const char *sbx_counter_kind_name(enum sbx_counter_kind kind);

#define SBX_COUNTER_MAGIC	"SBXCOUNT"

/* An RPMB block, or the start of each copy on a trusted device. */
struct sbx_counter_record {
	__u8 magic[SBX_MAGIC_SIZE];		/*   0 */
	__le64 value;				/*   8 */
	struct sbx_disk_binding binding;	/*  16 */
	__u8 reserved[176];			/*  48 */
	__u8 mac[SBX_HASH_SIZE];		/* 224 */
};

static_assert(sizeof(struct sbx_counter_record) == 256, "counter record");

/* A record's MAC is HMAC-SHA256 of this many bytes, under the counter key. */
#define SBX_COUNTER_SIGNED_SIZE	offsetof(struct sbx_counter_record, mac)

/* What a counter's place holds. The later tells more, should two copies differ. */
enum sbx_holding {
	SBX_HOLDS_NOTHING,
	SBX_HOLDS_DATA,		/* that is no record */
	SBX_HOLDS_ANOTHER,	/* the record of another volume or binding */
	SBX_HOLDS_DAMAGED,	/* this binding's, or nearly, but not authentic */
	SBX_HOLDS_OURS,
};

/* Ids are random, so another binding's has next to nothing in common. A garbled one has. */
static inline bool sbx_is_another_id(const __u8 one[SBX_ID_SIZE], const __u8 other[SBX_ID_SIZE])
{
	unsigned int i, same = 0;

	for (i = 0; i < SBX_ID_SIZE; i++)
		same += one[i] == other[i];
	return same < SBX_ID_SIZE / 2;
}

/* Fills in all but the MAC. @id is the binding's. */
void sbx_counter_record_init(struct sbx_counter_record *record, const struct sbx_counter_spec *spec,
			     const __u8 id[SBX_ID_SIZE], __u64 value);
/* Whether @place starts as a record does. That proves nothing. */
bool sbx_counter_record_is_at(const void *place);
/* Whether @record names exactly this binding. Nor does that. */
bool sbx_counter_record_names(const struct sbx_counter_record *record,
			      const struct sbx_counter_spec *spec, const __u8 id[SBX_ID_SIZE]);
/*
 * @place has @size bytes, a record's at least, and is aligned as one. @mac_is_right
 * is the caller's comparison, in constant time, of the MAC that a record there has.
 */
enum sbx_holding sbx_counter_examine(const void *place, size_t size,
				     const struct sbx_counter_spec *spec,
				     const __u8 id[SBX_ID_SIZE], bool mac_is_right);

#endif
