# SPDX-License-Identifier: GPL-2.0
# Tells compat.h, which every C file starts with, what this kernel has. sbx-top is the sources' top.

# Stable and vendor kernels backport interfaces, so ask the headers, not the version.
sbx-probe = $(shell grep -qsw '$(3)' $(addprefix $(srctree)/include/,$(2)) && echo -DSBX_HAVE_$(1))
sbx-features := \
	$(call sbx-probe,BDEV_CACHE,linux/blkdev.h,bdev_write_cache) \
	$(call sbx-probe,BDEV_DISCARD,linux/blkdev.h,bdev_max_discard_sectors) \
	$(call sbx-probe,BDEV_SECTORS,linux/blkdev.h linux/genhd.h,bdev_nr_sectors) \
	$(call sbx-probe,BIO_BDEV,linux/bio.h,bio_alloc_bioset.struct block_device) \
	$(call sbx-probe,BLK_OPF,linux/blk_types.h,blk_opf_t) \
	$(call sbx-probe,BVEC_KMAP,linux/bvec.h,bvec_kmap_local) \
	$(call sbx-probe,CHACHA_STATE,crypto/chacha.h,^struct chacha_state) \
	$(call sbx-probe,DMA_LIMIT,linux/blkdev.h,limits.dma_alignment) \
	$(call sbx-probe,FLUSH_GFP,linux/blkdev.h,blkdev_issue_flush.* gfp_t) \
	$(call sbx-probe,ITER_SINGLE,linux/bio.h,bio_advance_iter_single) \
	$(call sbx-probe,LINUX_HEX,linux/hex.h,hex2bin) \
	$(call sbx-probe,LINUX_UNALIGNED,linux/unaligned.h,get_unaligned_le32) \
	$(call sbx-probe,MM_FLAGS,linux/mm.h,mm_flags_set) \
	$(call sbx-probe,RANDOM_BELOW,linux/random.h,get_random_u32_below) \
	$(call sbx-probe,RANDOM_LONGS,asm-generic/archrandom.h,arch_get_random_longs) \
	$(call sbx-probe,RB_ADD,linux/rbtree.h,^rb_add) \
	$(call sbx-probe,SHRINKER_ALLOC,linux/shrinker.h,shrinker_alloc) \
	$(call sbx-probe,SHRINKER_NAME,linux/shrinker.h,shrinker_debugfs_add) \
	$(call sbx-probe,SUBMIT_REMAP,linux/device-mapper.h,dm_submit_bio_remap) \
	$(call sbx-probe,WRITE_HINT,linux/blk_types.h,bi_write_hint)

sbx-tpm-buf := $(shell sed -n '/^struct tpm_buf {/,/^}/p' $(srctree)/include/linux/tpm*.h)
sbx-features += $(if $(findstring data[],$(sbx-tpm-buf)),-DSBX_HAVE_TPM_BUF_DATA)

# A library counts only if this kernel exports it. In its own tree, Kconfig selects both.
sbx-exports = $(shell grep -qsw -e '$(1)' $(objtree)/Module.symvers && echo y)
sbx-variant = $(if $(CONFIG_CRYPTO_ARCH_HAVE_LIB_$(1)),arch,generic)
sbx-library = $(if $(or $(if $(KBUILD_EXTMOD),,y),$(call sbx-exports,$(2)), \
	$(call sbx-exports,$(2)_$(call sbx-variant,$(1)))),-DSBX_HAVE_$(1)_LIBRARY)
ifneq ($(SBX_FEW_SYMBOLS),y)
sbx-features += $(call sbx-library,CHACHA,chacha_crypt) \
	$(call sbx-library,POLY1305,poly1305_update)
endif

# The module does without these where the kernel has trimmed them away, or with SBX_FEW_SYMBOLS=y.
sbx-optional := audit_log errno_to_blk_status key_type_user mempool_alloc_pages mempool_kmalloc \
	siphash_4u64 submit_bio_noacct wait_for_random_bytes
ifeq ($(SBX_FEW_SYMBOLS),y)
sbx-features += $(sbx-optional:%=-DSBX_LACKS_%)
else ifneq ($(and $(CONFIG_TRIM_UNUSED_KSYMS),$(KBUILD_EXTMOD),$(wildcard $(objtree)/Module.symvers)),)
sbx-features += $(foreach name,$(sbx-optional),$(if $(call sbx-exports,$(name)),,-DSBX_LACKS_$(name)))
endif

ccflags-y += $(sbx-features) -I$(sbx-top) -include switch/compat.h
# Before Linux 5.18 the kernel was C89.
ccflags-y += $(if $(filter -std=gnu89,$(KBUILD_CFLAGS)),-std=gnu11)
