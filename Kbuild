# SPDX-License-Identifier: GPL-2.0

obj-m += dm-strongbox.o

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
