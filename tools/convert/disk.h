/* SPDX-License-Identifier: GPL-2.0 */
/* What a conversion keeps on the drive. Documentation/converting.md says why. */
#ifndef TOOLS_CONVERT_DISK_H
#define TOOLS_CONVERT_DISK_H

#include "convert/cells.h"
#include "slots/foreign/luks.h"

/* HKDF labels, under the new master key and salt. */
#define LABEL_MARKER	"strongbox conversion marker"
#define LABEL_SUMMARY	"strongbox conversion summary"
#define LABEL_SECRETS	"strongbox conversion secrets"
#define LABEL_INPUT	"strongbox conversion input"
#define LABEL_LOST	"strongbox conversion lost"

/* The two copies of a LUKS2 header, and the room of its first key slot. */
#define HEADER_SIZE	(32 * KIB)
#define SLOT_SIZE	(128 * KIB)
/* Of the marker. Nothing else is moved to where the header will be. */
#define SECOND_MARKER	(HEADER_SIZE - SBX_BLOCK_SIZE)

#define MAX_BATCH	64	/* nuggets in a step */
#define MAX_STASH	256
#define MAX_SAVED	12
#define NO_CHUNK	UINT32_MAX

/* A chunk's need is the lowest new nugget that depends on it, or one of these. */
#define NEED_UNTIL_BEGUN	(UINT32_MAX - 1)	/* no move lands on it until a batch has ended */
#define NEED_NONE		UINT32_MAX

enum phase {
	PHASE_STARTING,	/* the old volume is being hidden, and may have been used since */
	PHASE_BEGUN,	/* the work area is being copied to its home */
	PHASE_MOVING,
};

/* Sector 0. To blkid it is a LUKS2 header with the old names, so the drive does not look blank. */
struct marker {
	char magic[8];
	uint8_t unused0[16];
	char label[48];
	uint8_t unused1[96];
	char uuid[40];
	char subsystem[48];
	uint8_t unused2[8];
	__le64 phase;
	__le64 work, apart;		/* where the work area is, and how far on its copy */
	__le64 location, version;	/* of the counter, from PHASE_BEGUN on */
	uint8_t dossier_hash[SBX_HASH_SIZE];
	uint8_t next_input[SBX_HASH_SIZE];
	uint8_t unused3[112];
	uint8_t mac[SBX_HASH_SIZE];
};

enum source_kind {
	SOURCE_PLAIN,
	SOURCE_LUKS,
	SOURCE_FORMAT_1,
};

enum piece {
	PIECE_HEADER,
	PIECE_SLOT,
	PIECE_SECRETS,
	PIECE_NEEDS,
	PIECES
};

/* All that was decided at the start. Offsets and sizes are bytes. */
struct dossier {
	__le64 sectors, offset;		/* of the new volume */
	struct sbx_disk_super super;	/* at no sector's start, where it could pass for the real one */
	struct sbx_disk_region region;
	__le64 drive_size;
	__le64 copied;			/* how much of the old volume is kept */
	__le64 first_work, home;	/* the work area's two places */
	uint8_t crypt, source_kind, chunk_shift, batch, counter_has_place;
	uint8_t sector_shift;		/* the drive's, and so the markers' */
	uint8_t unused0[2];
	uint8_t binding_id[SBX_ID_SIZE];
	char counter[SBX_COUNTER_TEXT];
	uint8_t hash[PIECES][SBX_HASH_SIZE];
	__le32 stash[MAX_STASH];	/* where each chunk of the home has gone, or NO_CHUNK */
	uint8_t unused1[1976];
};

/* What it takes to read the old volume. It is stored encrypted. */
struct secrets {
	struct sbx_disk_super super;
	struct sbx_disk_commit commit;
	uint8_t saved[MAX_SAVED][SBX_BLOCK_SIZE];	/* the blocks that markers spoil */
	__le64 mark[MAX_SAVED], marks;			/* a byte of each; SECOND_MARKER is last */
	__le64 data, slots_end, first_iv, key_size, sector_size;
	char cipher[64];
	uint8_t key[LUKS_KEY_MOST];
	uint8_t unused[3824];
};

/* The first work area ends before @needs. */
struct work {
	struct dossier dossier;
	uint8_t header[HEADER_SIZE];
	uint8_t slot[SLOT_SIZE];
	struct secrets secrets;
	__le32 needs[];		/* for each chunk of the drive, and then zeros to a whole block */
};

/* Says that a batch of nuggets is durable. It lies in the unused leaf slots of some of them. */
struct summary {
	__le64 batch;
	uint8_t next_input[SBX_HASH_SIZE];
	struct leaf_facts leaf[MAX_BATCH];
	uint8_t unused[440];
	uint8_t mac[SBX_HASH_SIZE];
};

static_assert(sizeof(struct marker) == SECTOR_SIZE, "marker");
static_assert(offsetof(struct marker, subsystem) == LUKS_SUBSYSTEM_OFFSET, "subsystem");
static_assert(sizeof(struct dossier) == 2 * SBX_BLOCK_SIZE, "dossier");
static_assert(sizeof(struct secrets) == 15 * SBX_BLOCK_SIZE, "secrets");
static_assert(sizeof(struct summary) == SBX_BLOCK_SIZE, "summary");

static inline uint64_t count_chunks(const struct dossier *dossier)
{
	return ((le64toh(dossier->drive_size) - 1) >> dossier->chunk_shift) + 1;
}

/* Of one copy, at its home. */
static inline uint64_t work_size(const struct dossier *dossier)
{
	return sizeof(struct work) + sbx_align(count_chunks(dossier) * sizeof(__le32), SBX_BLOCK_SIZE);
}

#endif
