# SPDX-License-Identifier: GPL-2.0

# In a kernel's own tree, tools/packaging/Kconfig sets this.
ifneq ($(KBUILD_EXTMOD),)
CONFIG_DM_STRONGBOX := m
endif

obj-$(CONFIG_DM_STRONGBOX) += dm-strongbox.o

sbx-top := $(src)
include $(sbx-top)/switch/compat.mk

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
