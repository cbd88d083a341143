# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += rpmb/spec.o rpmb/counter.o rpmb/device.o
dm-strongbox-y += metadata/disk/counter-spec.o metadata/disk/counter-record.o

ifdef CONFIG_RPMB
dm-strongbox-y += rpmb/rpmb.o rpmb/chip.o
endif

ifdef CONFIG_TCG_TPM
dm-strongbox-y += $(addprefix rpmb/tpm/, channel.o session.o tpm.o)
endif
