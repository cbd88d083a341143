/* SPDX-License-Identifier: GPL-2.0 */
/* What these modules need of older kernels, beyond what switch/compat.h gives. */
#ifndef SBX_TESTS_COMPAT_H
#define SBX_TESTS_COMPAT_H

#ifndef SBX_HAVE_BIO_BDEV
#define bio_alloc(bdev, vectors, opf, gfp) bio_alloc_bioset(bdev, vectors, opf, gfp, &fs_bio_set)

static inline struct bio *bio_alloc_clone(struct block_device *bdev, struct bio *source, gfp_t gfp,
					  struct bio_set *set)
{
	return sbx_aim_bio(bio_clone_fast(source, gfp, set), bdev, source->bi_opf);
}
#endif

/* Before 6.5. Only for mutexes. */
#ifndef scoped_guard
static inline struct mutex *hold(struct mutex *lock)
{
	mutex_lock(lock);
	return lock;
}

static inline void let_go(struct mutex **lock)
{
	mutex_unlock(*lock);
}

#define guard_mutex(lock) \
	struct mutex *__UNIQUE_ID(held) __attribute__((cleanup(let_go))) = hold(lock)
#define guard(type) guard_##type
#define scoped_guard(type, lock) for (guard(type)(lock), *once = (lock); once; once = NULL)
#endif

/* Before 5.19, a secure erase was a kind of discard, and had the same limit. */
static inline void offer_secure_erase(struct queue_limits *limits, unsigned int sectors)
{
#ifdef SBX_HAVE_BDEV_DISCARD
	limits->max_secure_erase_sectors = sectors;
#else
	limits->max_discard_sectors = sectors;
	limits->discard_granularity = SECTOR_SIZE;
#endif
}

#endif
