# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += rpmb/spec.o rpmb/counter.o rpmb/device.o
dm-strongbox-y += metadata/disk/counter-spec.o metadata/disk/counter-record.o

ifdef CONFIG_RPMB
dm-strongbox-y += rpmb/rpmb.o rpmb/chip.o
endif

ifdef CONFIG_TCG_TPM
dm-strongbox-y += $(addprefix rpmb/tpm/, channel.o session.o tpm.o)
# A struct tpm_buf either points to its bytes or ends with them.
sbx-tpm-buf := $(shell sed -n '/^struct tpm_buf {/,/^}/p' $(srctree)/include/linux/tpm*.h)
ifneq ($(findstring data[],$(sbx-tpm-buf)),)
ccflags-y += -DSBX_TPM_BUF_HOLDS_DATA
endif
endif
