/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes every kernel from Linux 5.10 on look like the newest, for which all other files are
 * written. compat.mk has the probes. Each shim says which release made it needless.
 */
#ifndef SBX_COMPAT_H
#define SBX_COMPAT_H

/* All else that the module needs it has itself, or does without. */
#if !IS_ENABLED(CONFIG_BLK_DEV_DM)
#error "dm-strongbox needs a kernel with CONFIG_BLK_DEV_DM"
#endif
#if !IS_ENABLED(CONFIG_CRYPTO_HMAC)
#error "dm-strongbox needs a kernel with CONFIG_CRYPTO_HMAC"
#endif
#if !IS_ENABLED(CONFIG_CRYPTO_SHA256)
#error "dm-strongbox needs a kernel with CONFIG_CRYPTO_SHA256"
#endif

#include <crypto/chacha.h>
#include <linux/bio.h>
#include <linux/blkdev.h>
#include <linux/delay.h>
#include <linux/device-mapper.h>
#include <linux/highmem.h>
#include <linux/ioprio.h>
#include <linux/mempool.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/rbtree.h>
#include <linux/siphash.h>
#include <linux/slab.h>
#include <linux/tpm.h>
#include <linux/version.h>
#include <uapi/linux/audit.h>

#ifdef SBX_HAVE_LINUX_HEX
#include <linux/hex.h>
#endif

/* Later than 6.12: a struct tpm_buf ends with its bytes, where it used to point to them. */
#ifdef SBX_HAVE_TPM_BUF_DATA
static inline struct tpm_buf *sbx_tpm_buf_alloc(void)
{
	struct tpm_buf *buf = kzalloc(TPM_BUFSIZE, GFP_KERNEL);

	if (buf)
		tpm_buf_init(buf, TPM_BUFSIZE);
	return buf;
}

#define sbx_tpm_buf_free kfree
#else
static inline struct tpm_buf *sbx_tpm_buf_alloc(void)
{
	struct tpm_buf *buf = kzalloc(sizeof(*buf), GFP_KERNEL);

	if (buf && tpm_buf_init(buf, TPM2_ST_NO_SESSIONS, 0)) {
		kfree(buf);
		return NULL;
	}
	return buf;
}

static inline void sbx_tpm_buf_free(struct tpm_buf *buf)
{
	tpm_buf_destroy(buf);
	kfree(buf);
}
#endif

/* 6.18 */
#ifndef SBX_HAVE_MM_FLAGS
#define mm_flags_set(flag, mm) set_bit(flag, &(mm)->flags)
#endif

/* 6.16 */
#ifndef SBX_HAVE_CHACHA_STATE
struct chacha_state {
	u32 x[CHACHA_STATE_WORDS];
};

#define chacha_crypt(state, ...) chacha_crypt((state)->x, __VA_ARGS__)
#define chacha20_block(state, out) chacha20_block((state)->x, out)
#define hchacha_block(state, ...) hchacha_block((state)->x, __VA_ARGS__)
#endif

/* Before 6.12, io.max delays even the bios that ask it not to. No header shows that. */
#define SBX_PASSES_CGROUPS \
	(IS_ENABLED(CONFIG_BLK_CGROUP) && LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0))

/* 6.12 */
#ifdef SBX_HAVE_LINUX_UNALIGNED
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

/* Gone in 5.18, and back in 6.9 */
static inline unsigned int sbx_bio_write_hint(const struct bio *bio)
{
#ifdef SBX_HAVE_WRITE_HINT
	return bio->bi_write_hint;
#else
	return 0;
#endif
}

/* 6.7. The old way can fail at registering, and so this one can too. */
#ifdef SBX_HAVE_SHRINKER_ALLOC
#define sbx_shrinker_register(shrinker, name) (shrinker_register(shrinker), 0)
#else
static inline struct shrinker *shrinker_alloc(unsigned int flags, const char *name)
{
	return kzalloc(sizeof(struct shrinker), GFP_KERNEL);
}

#ifdef SBX_HAVE_SHRINKER_NAME
#define sbx_shrinker_register(shrinker, name) register_shrinker(shrinker, name)
#else
#define sbx_shrinker_register(shrinker, name) register_shrinker(shrinker)
#endif

static inline void shrinker_free(struct shrinker *shrinker)
{
	unregister_shrinker(shrinker);
	kfree(shrinker);
}
#endif

/* 6.2 */
#ifndef SBX_HAVE_RANDOM_BELOW
/* Not prandom_u32_max(), which is predictable. Our bounds are small, and so is the bias. */
static inline u32 get_random_u32_below(u32 bound)
{
	return (u64)get_random_u32() * bound >> 32;
}
#endif

/* 6.1. Until then, direct I/O was always aligned to the logical block. */
static inline void sbx_set_dma_alignment(struct queue_limits *limits, unsigned int mask)
{
#ifdef SBX_HAVE_DMA_LIMIT
	limits->dma_alignment = mask;
#endif
}

/* 6.0 */
#ifdef SBX_HAVE_RANDOM_LONGS
#include <asm/archrandom.h>
#else
#define arch_get_random_longs(words, count) ((size_t)arch_get_random_long(words))
#endif

#ifndef SBX_HAVE_BLK_OPF
#define blk_opf_t unsigned int
/* Also a macro for requests, which this module has none of. */
#undef req_op
#define req_op req_opf
#endif

/* 5.19 */
#ifndef SBX_HAVE_BDEV_CACHE
#define bdev_write_cache(bdev) test_bit(QUEUE_FLAG_WC, &bdev_get_queue(bdev)->queue_flags)
#endif

#ifndef SBX_HAVE_BDEV_DISCARD
static inline unsigned int bdev_max_discard_sectors(struct block_device *bdev)
{
	struct request_queue *queue = bdev_get_queue(bdev);

	return blk_queue_discard(queue) ? queue->limits.max_discard_sectors : 0;
}

static inline unsigned int bdev_max_secure_erase_sectors(struct block_device *bdev)
{
	return blk_queue_secure_erase(bdev_get_queue(bdev)) ? bdev_max_discard_sectors(bdev) : 0;
}
#endif

/* 5.18 */
#ifdef SBX_HAVE_SUBMIT_REMAP
#define sbx_account_remapped_io(ti, on) ((ti)->accounts_remapped_io = (on))
#else
#define sbx_account_remapped_io(ti, on) ((void)0)
#define dm_submit_bio_remap(clone, own) submit_bio_noacct(own)
#endif

#ifndef SBX_HAVE_BIO_BDEV
static inline struct bio *sbx_aim_bio(struct bio *bio, struct block_device *bdev, blk_opf_t opf)
{
	if (!bio)
		return NULL;
	if (bdev)
		bio_set_dev(bio, bdev);
	bio->bi_opf = opf;
	return bio;
}

#define bio_alloc_bioset(bdev, vectors, opf, gfp, set) \
	sbx_aim_bio(bio_alloc_bioset(gfp, vectors, set), bdev, opf)

static inline void sbx_init_bio(struct bio *bio, struct block_device *bdev, struct bio_vec *table,
				unsigned short vectors, blk_opf_t opf)
{
	bio_init(bio, table, vectors);
	sbx_aim_bio(bio, bdev, opf);
}

#define bio_init sbx_init_bio
#endif

/* 5.16. The number was free before. */
#ifndef AUDIT_DM_EVENT
#define AUDIT_DM_EVENT 1339
#endif

/* 5.15 */
#ifndef PAGE_SECTORS
#define PAGE_SECTORS (PAGE_SIZE >> SECTOR_SHIFT)
#endif

#ifndef IOPRIO_NR_LEVELS
#define IOPRIO_NR_LEVELS IOPRIO_BE_NR
#endif

/* Such a kernel never asks for the status that has this. */
#ifndef DMEMIT_TARGET_NAME_VERSION
#define DMEMIT_TARGET_NAME_VERSION(type) DMEMIT("target_name=%s", (type)->name)
#endif

/* 5.15. Nothing sleeps while it has a page mapped. */
#ifndef SBX_HAVE_BVEC_KMAP
#define bvec_kmap_local(vec) (kmap_atomic((vec)->bv_page) + (vec)->bv_offset)
#undef kunmap_local
#define kunmap_local(address) kunmap_atomic((void *)(address))

static inline void memcpy_from_bvec(char *to, struct bio_vec *vec)
{
	void *page = kmap_atomic(vec->bv_page);

	memcpy(to, page + vec->bv_offset, vec->bv_len);
	kunmap_atomic(page);
}

static inline void memcpy_to_bvec(struct bio_vec *vec, const char *from)
{
	void *page = kmap_atomic(vec->bv_page);

	memcpy(page + vec->bv_offset, from, vec->bv_len);
	kunmap_atomic(page);
	flush_dcache_page(vec->bv_page);
}

static inline void memzero_bvec(struct bio_vec *vec)
{
	zero_user(vec->bv_page, vec->bv_offset, vec->bv_len);
}
#endif

/* 5.13 */
#ifndef lockdep_assert_not_held
#define lockdep_assert_not_held(lock) ((void)(lock))
#endif

/* 5.12 */
#ifndef BIO_MAX_VECS
#define BIO_MAX_VECS BIO_MAX_PAGES
#endif

#ifdef SBX_HAVE_FLUSH_GFP
#define blkdev_issue_flush(bdev) blkdev_issue_flush(bdev, GFP_NOIO)
#endif

#ifndef SBX_HAVE_RB_ADD
static inline void rb_add(struct rb_node *node, struct rb_root *tree,
			  bool (*less)(struct rb_node *, const struct rb_node *))
{
	struct rb_node **link = &tree->rb_node, *parent = NULL;

	while (*link) {
		parent = *link;
		link = less(node, parent) ? &parent->rb_left : &parent->rb_right;
	}
	rb_link_node(node, parent, link);
	rb_insert_color(node, tree);
}
#endif

/* 5.11 */
#ifndef SBX_HAVE_BDEV_SECTORS
#define bdev_nr_sectors(bdev) (i_size_read((bdev)->bd_inode) >> SECTOR_SHIFT)
#endif

#ifndef SBX_HAVE_ITER_SINGLE
#define bio_advance_iter_single bio_advance_iter
#endif

/*
 * A kernel with CONFIG_TRIM_UNUSED_KSYMS, as Android's generic ones are, exports only the symbols
 * on a list. These do without those that Linux 6.12's list lacks.
 */
#define sbx_kernel_exports(symbol) (!__is_defined(SBX_LACKS_##symbol))

#if !sbx_kernel_exports(errno_to_blk_status)
static inline blk_status_t sbx_errno_to_blk_status(int error)
{
	for (u8 status = 0; status < (__force u8)BLK_STS_IOERR; status++)
		if (blk_status_to_errno((__force blk_status_t)status) == error)
			return (__force blk_status_t)status;
	return BLK_STS_IOERR;
}

#define errno_to_blk_status sbx_errno_to_blk_status
#endif

#if !sbx_kernel_exports(mempool_alloc_pages)
static inline void *sbx_mempool_alloc_pages(gfp_t gfp, void *order)
{
	return alloc_pages(gfp, (long)order);
}

static inline void sbx_mempool_free_pages(void *pages, void *order)
{
	__free_pages(pages, (long)order);
}

#undef mempool_init_page_pool
#define mempool_init_page_pool(pool, count, order) \
	mempool_init(pool, count, sbx_mempool_alloc_pages, sbx_mempool_free_pages, \
		     (void *)(long)(order))
#endif

#if !sbx_kernel_exports(mempool_kmalloc)
static inline void *sbx_mempool_kmalloc(gfp_t gfp, void *size)
{
	return kmalloc((size_t)size, gfp);
}

static inline void sbx_mempool_kfree(void *element, void *size)
{
	kfree(element);
}

#undef mempool_create_kmalloc_pool
#define mempool_create_kmalloc_pool(count, size) \
	mempool_create(count, sbx_mempool_kmalloc, sbx_mempool_kfree, (void *)(size_t)(size))
#endif

#if !sbx_kernel_exports(siphash_4u64)
/* SipHash-2-4 of 32 bytes. The last word holds their number. */
static inline u64 sbx_siphash_4u64(u64 a, u64 b, u64 c, u64 d, const siphash_key_t *key)
{
	u64 v0 = SIPHASH_CONST_0 ^ key->key[0], v1 = SIPHASH_CONST_1 ^ key->key[1];
	u64 v2 = SIPHASH_CONST_2 ^ key->key[0], v3 = SIPHASH_CONST_3 ^ key->key[1];
	const u64 words[] = { a, b, c, d, 32ULL << 56 };

	for (unsigned int i = 0; i < ARRAY_SIZE(words); i++) {
		v3 ^= words[i];
		SIPHASH_PERMUTATION(v0, v1, v2, v3);
		SIPHASH_PERMUTATION(v0, v1, v2, v3);
		v0 ^= words[i];
	}
	v2 ^= 0xff;
	for (unsigned int i = 0; i < 4; i++)
		SIPHASH_PERMUTATION(v0, v1, v2, v3);
	return v0 ^ v1 ^ v2 ^ v3;
}

#define siphash_4u64 sbx_siphash_4u64
#endif

#if !sbx_kernel_exports(submit_bio_noacct)
/* This counts the bio as the task's I/O, and would also give it the task's priority. */
static inline void sbx_submit_bio_noacct(struct bio *bio)
{
	if (IOPRIO_PRIO_CLASS(bio->bi_ioprio) == IOPRIO_CLASS_NONE)
		bio->bi_ioprio = IOPRIO_PRIO_VALUE(IOPRIO_CLASS_BE, IOPRIO_NORM);
	submit_bio(bio);
}

#define submit_bio_noacct sbx_submit_bio_noacct
#endif

#if !sbx_kernel_exports(wait_for_random_bytes)
static inline int sbx_wait_for_random_bytes(void)
{
	while (!rng_is_initialized())
		if (msleep_interruptible(100))
			return -ERESTARTSYS;
	return 0;
}

#define wait_for_random_bytes sbx_wait_for_random_bytes
#endif

#endif
