/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a counter keeps in its hardware, shared by the module and the tool.
 * Documentation/counters.md gives the meaning of every field.
 */
#ifndef SBX_RECORD_H
#define SBX_RECORD_H

#ifndef __KERNEL__
#include <stdbool.h>
#endif

#include "../metadata/disk/format.h"

#define SBX_COUNTER_MAGIC	"SBXCOUNT"

/* An RPMB block, or the start of each copy on a trusted device. */
struct sbx_counter_record {
	__u8 magic[SBX_MAGIC_SIZE];		/*   0 */
	__le64 value;				/*   8 */
	struct sbx_disk_binding binding;	/*  16 */
	__u8 reserved[176];			/*  48 */
	__u8 mac[SBX_HASH_SIZE];		/* 224: of all before it, under the secret */
};

static_assert(sizeof(struct sbx_counter_record) == 256, "counter record");

/* A device keeps two copies a block apart, so that no torn write reaches both. */
#define SBX_DEV_COPIES		2
#define SBX_DEV_SECTORS		(SBX_DEV_COPIES * SBX_BLOCK_SECTORS)

/* Ids are random, so another binding's has next to nothing in common. A garbled one has. */
static inline bool sbx_is_another_id(const __u8 one[SBX_ID_SIZE], const __u8 other[SBX_ID_SIZE])
{
	unsigned int i, same = 0;

	for (i = 0; i < SBX_ID_SIZE; i++)
		same += one[i] == other[i];
	return same < SBX_ID_SIZE / 2;
}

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

#endif
