# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += rpmb/spec.o rpmb/counter.o rpmb/device.o
dm-strongbox-y += metadata/disk/counter-spec.o metadata/disk/counter-record.o

# y reaches an eMMC's RPMB through the MMC driver, and n never does. A kernel that trims its
# exports is unlikely to have kept all that this takes.
sbx-trimmed := $(and $(CONFIG_TRIM_UNUSED_KSYMS),$(KBUILD_EXTMOD))
SBX_MMC ?= $(if $(CONFIG_RPMB)$(sbx-trimmed),n,$(if $(CONFIG_MMC_BLOCK),y,n))

ifeq ($(SBX_MMC),y)
ccflags-y += -DSBX_WITH_MMC
dm-strongbox-y += rpmb/rpmb.o $(addprefix rpmb/mmc/, chip.o loan.o node.o)
else ifdef CONFIG_RPMB
dm-strongbox-y += rpmb/rpmb.o rpmb/chip.o
endif

ifdef CONFIG_TCG_TPM
dm-strongbox-y += $(addprefix rpmb/tpm/, channel.o session.o tpm.o)
endif

ifdef CONFIG_OPTEE
dm-strongbox-y += rpmb/tee/tee.o
endif
