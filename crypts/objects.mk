# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += $(addprefix crypts/, block-mac.o keys.o table.o vector/aegis.o vector/vector.o)
dm-strongbox-y += $(addprefix crypts/flake/, aead.o benchmark.o cipher.o keycount.o pass.o secret.o)
dm-strongbox-y += $(addprefix crypts/wrappers/, aegis.o aes-ctr.o aes-xts.o chacha.o crypt.o \
	estream.o freestyle.o salsa.o)
dm-strongbox-y += $(addprefix crypts/engine/, engine.o xts.o)
dm-strongbox-y += $(addprefix crypts/cores/, aegis.o dance.o freestyle.o hc.o nh.o poly1305.o \
	rabbit.o sosemanuk.o)

# User-Mode Linux sets CONFIG_X86_64 too, but could not always tell what the CPU has.
sbx-x86-features := $(wildcard $(srctree)/arch/$(SRCARCH)/include/asm/cpufeature.h)

# The NEON code is little-endian.
ifeq ($(if $(sbx-x86-features),$(CONFIG_X86_64)),y)
dm-strongbox-y += $(addprefix crypts/vector/, aegis-avx512.o aegis-x86.o avx2.o nh-avx2.o)
ccflags-y += -DSBX_VECTOR_AVX2
else ifeq ($(CONFIG_KERNEL_MODE_NEON)-$(CONFIG_CPU_BIG_ENDIAN),y-)
dm-strongbox-y += $(addprefix crypts/vector/, \
	$(if $(CONFIG_ARM64), aegis-arm64.o neon64.o nh-neon64.o, neon32.o nh-neon32.o))
ccflags-y += -DSBX_VECTOR_NEON
endif

# The KUnit suites embed the known answers.
CFLAGS_tests/kunit/crypts-records.o += -DSBX_VECTORS='"$(src)/tests/vectors"'
$(obj)/tests/kunit/crypts-records.o: $(wildcard $(src)/tests/vectors/*.txt)
