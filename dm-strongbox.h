/* SPDX-License-Identifier: GPL-2.0 */
/* Small types that every layer uses. */
#ifndef DM_STRONGBOX_H
#define DM_STRONGBOX_H

#include <linux/bitops.h>
#include <linux/blk-cgroup.h>
#include <linux/cgroup.h>
#include <linux/device-mapper.h>
#include <linux/highmem.h>
#include <linux/mm.h>

#include "metadata/disk/layout.h"
#include "metadata/disk/refusal.h"

#define DM_MSG_PREFIX "strongbox"

/* A set of one nugget's flakes. Passed by value. */
struct sbx_mask {
	u64 word[2];
};

#define SBX_NO_FLAKES ((struct sbx_mask){})

static inline struct sbx_mask sbx_mask_and(struct sbx_mask a, struct sbx_mask b)
{
	return (struct sbx_mask){ { a.word[0] & b.word[0], a.word[1] & b.word[1] } };
}

static inline struct sbx_mask sbx_mask_or(struct sbx_mask a, struct sbx_mask b)
{
	return (struct sbx_mask){ { a.word[0] | b.word[0], a.word[1] | b.word[1] } };
}

static inline struct sbx_mask sbx_mask_minus(struct sbx_mask a, struct sbx_mask b)
{
	return (struct sbx_mask){ { a.word[0] & ~b.word[0], a.word[1] & ~b.word[1] } };
}

static inline struct sbx_mask sbx_mask_below(unsigned int end)
{
	if (end >= 128)
		return (struct sbx_mask){ { U64_MAX, U64_MAX } };
	if (end >= 64)
		return (struct sbx_mask){ { U64_MAX, BIT_ULL(end - 64) - 1 } };
	return (struct sbx_mask){ { BIT_ULL(end) - 1, 0 } };
}

static inline struct sbx_mask sbx_mask_range(unsigned int first, unsigned int count)
{
	return sbx_mask_minus(sbx_mask_below(first + count), sbx_mask_below(first));
}

static inline bool sbx_mask_any(struct sbx_mask mask)
{
	return mask.word[0] | mask.word[1];
}

static inline bool sbx_mask_test(struct sbx_mask mask, unsigned int flake)
{
	return (flake < 64 ? mask.word[0] : mask.word[1]) >> (flake % 64) & 1;
}

static inline void sbx_mask_set(struct sbx_mask *mask, unsigned int flake)
{
	mask->word[flake / 64] |= BIT_ULL(flake % 64);
}

static inline void sbx_mask_clear(struct sbx_mask *mask, unsigned int flake)
{
	mask->word[flake / 64] &= ~BIT_ULL(flake % 64);
}

static inline unsigned int sbx_mask_weight(struct sbx_mask mask)
{
	return hweight64(mask.word[0]) + hweight64(mask.word[1]);
}

/* The first member at or after @from, or SBX_MAX_FLAKES. */
static inline unsigned int sbx_mask_next(struct sbx_mask mask, unsigned int from)
{
	mask = sbx_mask_minus(mask, sbx_mask_below(from));
	if (mask.word[0])
		return __ffs64(mask.word[0]);
	return mask.word[1] ? 64 + __ffs64(mask.word[1]) : SBX_MAX_FLAKES;
}

/* The last member + 1, or 0. */
static inline unsigned int sbx_mask_end(struct sbx_mask mask)
{
	return mask.word[1] ? 64 + fls64(mask.word[1]) : fls64(mask.word[0]);
}

/* How many consecutive members start at @from. */
static inline unsigned int sbx_mask_run(struct sbx_mask mask, unsigned int from)
{
	return sbx_mask_next(sbx_mask_minus(sbx_mask_below(SBX_MAX_FLAKES), mask), from) - from;
}

static inline struct sbx_mask sbx_mask_from_disk(const __le64 word[2])
{
	return (struct sbx_mask){ { le64_to_cpu(word[0]), le64_to_cpu(word[1]) } };
}

static inline void sbx_mask_to_disk(__le64 word[2], struct sbx_mask mask)
{
	word[0] = cpu_to_le64(mask.word[0]);
	word[1] = cpu_to_le64(mask.word[1]);
}

/* Sets @flake to the next member at or after it; false when there is none. */
static inline bool sbx_mask_seek(struct sbx_mask mask, unsigned int *flake)
{
	*flake = sbx_mask_next(mask, *flake);
	return *flake < SBX_MAX_FLAKES;
}

#define SBX_MAX_SLOTS (SBX_MAX_FLAKES + SBX_MAX_FREE_SLOTS)

#define SBX_BUFFER_PAGES \
	DIV_ROUND_UP(SBX_MAX_FLAKES * ((1 << SBX_MAX_FLAKE_SHIFT) + SBX_MAX_EXPANSION), PAGE_SIZE)

/*
 * Private memory for flakes @first to @first + @count - 1 of one nugget: their
 * bytes, then (if @expanded) their expansion bytes. The pages are never
 * highmem. Accessors take a flake's number within the nugget.
 */
struct sbx_buffer {
	unsigned int first;
	unsigned int count;
	unsigned int flake_shift;
	bool expanded;
	bool plaintext;		/* some may be left in the flakes' bytes */
	bool from_reserve;
	bool awaited;		/* a commit may wait for its write */
	struct bio *request;	/* the user's bio that it serves, if any */
	struct sbx_mask displaced;	/* these are in the slots that their records name */
	unsigned int nr_pages;
	struct page *pages[SBX_BUFFER_PAGES];
	struct sbx_disk_record records[SBX_MAX_FLAKES];	/* by number within the nugget */
};

static inline void *sbx_buffer_at(const struct sbx_buffer *buffer, unsigned int offset)
{
	return page_address(buffer->pages[offset >> PAGE_SHIFT]) + offset_in_page(offset);
}

static inline u8 *sbx_buffer_flake(const struct sbx_buffer *buffer, unsigned int flake)
{
	return sbx_buffer_at(buffer, (flake - buffer->first) << buffer->flake_shift);
}

static inline u8 *sbx_buffer_expansion(const struct sbx_buffer *buffer, unsigned int flake)
{
	return sbx_buffer_at(buffer, (buffer->count << buffer->flake_shift) +
				     (flake - buffer->first) * SBX_MAX_EXPANSION);
}

static inline unsigned int sbx_record_crypt(const struct sbx_disk_record *record)
{
	return le16_to_cpu(record->info) & SBX_RECORD_CRYPT;
}

static inline void sbx_record_set_slot(struct sbx_disk_record *record, unsigned int flake,
				       unsigned int slot)
{
	record->info &= ~cpu_to_le16(SBX_RECORD_SLOT);
	if (slot != flake)
		record->info |= cpu_to_le16((slot + 1) << SBX_RECORD_SLOT_SHIFT);
}

static inline unsigned int sbx_buffer_slot(const struct sbx_buffer *buffer, unsigned int flake)
{
	if (!sbx_mask_test(buffer->displaced, flake))
		return flake;
	return sbx_record_slot(&buffer->records[flake], flake);
}

/* Says to which slot of its place a flake is written. */
static inline void sbx_buffer_set_slot(struct sbx_buffer *buffer, unsigned int flake,
				       unsigned int slot)
{
	sbx_record_set_slot(&buffer->records[flake], flake, slot);
	if (slot != flake)
		sbx_mask_set(&buffer->displaced, flake);
	else
		sbx_mask_clear(&buffer->displaced, flake);
}

/* BLK_OPEN_WRITE took over from FMODE_WRITE with the same value. */
static inline bool sbx_table_is_writable(struct dm_table *table)
{
	return (__force unsigned int)dm_table_get_mode(table) & (__force unsigned int)FMODE_WRITE;
}

/* Only some kernels have zero_fill_bio_iter(). */
static inline void sbx_zero_bio_range(struct bio *bio, struct bvec_iter range)
{
	struct bvec_iter iter;
	struct bio_vec vec;

	__bio_for_each_segment(vec, bio, iter, range)
		memzero_bvec(&vec);
}

/* Whether any but the root's exists. */
static inline bool sbx_has_io_cgroups(void)
{
#ifdef CONFIG_BLK_CGROUP
	return !list_empty(&blkcg_root_css->children);
#else
	return false;
#endif
}

#endif
