/* SPDX-License-Identifier: GPL-2.0 */
/* The RPMB data frame of JESD84-B51, shared by the module and the tool. */
#ifndef SBX_FRAME_H
#define SBX_FRAME_H

#include "../metadata/disk/counter.h"

enum sbx_rpmb_request {
	SBX_RPMB_PROGRAM_KEY = 1,
	SBX_RPMB_COUNT_WRITES,
	SBX_RPMB_WRITE,
	SBX_RPMB_READ,
	SBX_RPMB_RESULT,
};

/* A reply's type is its request's, in the high byte. */
#define SBX_RPMB_REPLY(request)	((request) << 8)

enum sbx_rpmb_result {
	SBX_RPMB_OK,
	SBX_RPMB_FAILED,
	SBX_RPMB_BAD_MAC,
	SBX_RPMB_BAD_COUNT,
	SBX_RPMB_BAD_BLOCK,
	SBX_RPMB_WRITE_FAILED,
	SBX_RPMB_READ_FAILED,
	SBX_RPMB_NO_KEY,
};

/* Added to every result once the chip has taken its last write. */
#define SBX_RPMB_EXPIRED	0x80
#define SBX_RPMB_LAST_WRITE	0xffffffffU
/* From here on users are warned. A sixteenth of the writes is left. */
#define SBX_RPMB_WORN		0xf0000000U

struct sbx_rpmb_frame {
	__u8 stuff[196];			/*   0 */
	__u8 mac[SBX_HASH_SIZE];		/* 196: of all after it; or the key to program */
	__u8 data[256];				/* 228 */
	__u8 nonce[16];				/* 484 */
	__be32 writes;				/* 500: the chip's write counter */
	__be16 block;				/* 504 */
	__be16 blocks;				/* 506 */
	__be16 result;				/* 508 */
	__be16 type;				/* 510 */
};

static_assert(sizeof(struct sbx_rpmb_frame) == 512, "RPMB frame");

#define SBX_RPMB_SIGNED_SIZE	284	/* from the data to the end */

/* The chip's capacity is given in units of this many blocks. */
#define SBX_RPMB_UNIT_BLOCKS	512

/*
 * An eMMC is named by its maker and serial number: bytes 0 and 10 to 13 of its
 * CID. Firmware updates change other bytes. The name only finds the chip; the
 * key is what identifies it.
 */
#define SBX_CID_SIZE		16
#define SBX_EMMC_NAME		"emmc-%02x-%02x%02x%02x%02x"
#define SBX_EMMC_NAME_SIZE	sizeof("emmc-00-00000000")
#define SBX_CID_MAKER		0
#define SBX_CID_SERIAL		10

#endif
