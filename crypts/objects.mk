# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += $(addprefix crypts/, keys.o secret.o flake.o table.o chacha.o)

# Stable kernels backport interfaces, so ask the headers.
sbx-crypts-probe = $(shell grep -qs '$(2)' $(srctree)/include/$(1) && echo -DSBX_HAVE_$(3))
sbx-crypts-features := $(call sbx-crypts-probe,crypto/chacha.h,^struct chacha_state,CHACHA_STATE) \
	$(call sbx-crypts-probe,linux/unaligned.h,get_unaligned_le32,LINUX_UNALIGNED)
ccflags-y += $(sbx-crypts-features)
