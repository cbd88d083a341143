# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += crypts/keys.o crypts/table.o crypts/vector/vector.o
dm-strongbox-y += $(addprefix crypts/flake/, benchmark.o cipher.o keycount.o pass.o secret.o)
dm-strongbox-y += $(addprefix crypts/wrappers/, aes-ctr.o aes-xts.o chacha.o crypt.o estream.o \
	freestyle.o salsa.o)
dm-strongbox-y += $(addprefix crypts/engine/, engine.o xts.o)
dm-strongbox-y += $(addprefix crypts/cores/, dance.o freestyle.o hc.o rabbit.o sosemanuk.o)

# User-Mode Linux sets CONFIG_X86_64 too. The NEON code is little-endian.
ifeq ($(CONFIG_X86_64),y)
dm-strongbox-y += crypts/vector/avx2.o
CFLAGS_crypts/vector/vector.o += -DSBX_VECTOR_AVX2
else ifeq ($(CONFIG_KERNEL_MODE_NEON)-$(CONFIG_CPU_BIG_ENDIAN),y-)
dm-strongbox-y += crypts/vector/neon$(if $(CONFIG_ARM64),64,32).o
CFLAGS_crypts/vector/vector.o += -DSBX_VECTOR_NEON
endif

# The KUnit suites embed the known answers.
CFLAGS_tests/kunit/crypts-records.o += -DSBX_VECTORS='"$(src)/tests/vectors"'
$(obj)/tests/kunit/crypts-records.o: $(wildcard $(src)/tests/vectors/*.txt)
