# SPDX-License-Identifier: GPL-2.0

# In a kernel's own tree, tools/packaging/Kconfig sets this.
ifneq ($(KBUILD_EXTMOD),)
CONFIG_DM_STRONGBOX := m
endif

obj-$(CONFIG_DM_STRONGBOX) += dm-strongbox.o

# Stable and vendor kernels backport interfaces, so ask the headers, not the version.
sbx-probe = $(shell grep -qsw '$(3)' $(srctree)/include/$(2) && echo -DSBX_HAVE_$(1))
sbx-features := \
	$(call sbx-probe,CHACHA_STATE,crypto/chacha.h,^struct chacha_state) \
	$(call sbx-probe,LINUX_HEX,linux/hex.h,hex2bin) \
	$(call sbx-probe,LINUX_UNALIGNED,linux/unaligned.h,get_unaligned_le32) \
	$(call sbx-probe,SHRINKER_ALLOC,linux/shrinker.h,shrinker_alloc) \
	$(call sbx-probe,WRITE_HINT,linux/blk_types.h,bi_write_hint)
ccflags-y += $(sbx-features)

# The version, as a string and as the target's numbers.
include $(src)/dkms.conf
CFLAGS_dm-strongbox-hooks.o += -DSBX_VERSION='$(PACKAGE_VERSION)' \
	-DSBX_VERSION_NUMBERS=$(subst .,$(comma),$(PACKAGE_VERSION))

dm-strongbox-y := dm-strongbox-hooks.o
include $(src)/switch/objects.mk
include $(src)/metadata/objects.mk
include $(src)/crypts/objects.mk
include $(src)/rpmb/objects.mk

dm-strongbox-$(CONFIG_DM_STRONGBOX_KUNIT_TEST) += \
	$(patsubst $(src)/%.c,%.o,$(wildcard $(src)/tests/kunit/*.c))

# A module of several objects cannot share its name with one of them.
$(obj)/dm-strongbox-hooks.o: $(src)/dm-strongbox.c FORCE
	$(call if_changed_rule,cc_o_c)
