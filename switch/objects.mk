# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += $(addprefix switch/, \
	ciphers.o control.o converge.o discard.o erase.o fetch.o forward.o grow.o heal.o init.o \
	io.o jobs.o merge.o mirror.o open.o options.o policy.o pool.o range.o read.o registry.o \
	retry.o rewrite.o scrub.o secrets.o selective.o status.o sweep.o volume.o wipe.o write.o)
