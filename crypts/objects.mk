# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += $(addprefix crypts/, keys.o keycount.o secret.o flake.o crypt.o table.o \
	benchmark.o chacha.o salsa.o vector.o aes-ctr.o aes-xts.o xts.o engine.o estream.o \
	freestyle.o cores/dance.o cores/rabbit.o cores/sosemanuk.o cores/hc.o cores/freestyle.o)

# User-Mode Linux sets CONFIG_X86_64 too. The NEON code is little-endian.
ifeq ($(CONFIG_X86_64),y)
dm-strongbox-y += crypts/vector/avx2.o
CFLAGS_crypts/vector.o += -DSBX_VECTOR_AVX2
else ifeq ($(CONFIG_KERNEL_MODE_NEON)-$(CONFIG_CPU_BIG_ENDIAN),y-)
dm-strongbox-y += crypts/vector/neon$(if $(CONFIG_ARM64),64,32).o
CFLAGS_crypts/vector.o += -DSBX_VECTOR_NEON
endif

# The KUnit suites embed the known answers.
CFLAGS_tests/kunit/crypts-records.o += -DSBX_VECTORS='"$(src)/tests/kunit/vectors"'
$(obj)/tests/kunit/crypts-records.o: $(wildcard $(src)/tests/kunit/vectors/*.txt)
