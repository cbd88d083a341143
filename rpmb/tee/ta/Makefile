# SPDX-License-Identifier: GPL-2.0
# Builds the trusted application with OP-TEE's development kit: see Documentation/optee.md.

BINARY := 320f6d4d-394b-441d-b889-962f7790bdee

ifndef TA_DEV_KIT_DIR
$(error Set TA_DEV_KIT_DIR to the export-ta_* directory of your OP-TEE build)
endif
ifeq ($(shell grep -sx CFG_RPMB_FS=y $(TA_DEV_KIT_DIR)/host_include/conf.mk),)
$(error $(TA_DEV_KIT_DIR) is not the kit of an OP-TEE that was built with CFG_RPMB_FS=y)
endif

include $(TA_DEV_KIT_DIR)/mk/ta_dev_kit.mk
