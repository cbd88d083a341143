# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += $(addprefix switch/volume/, \
	alarm.o gate.o hibernate.o init.o keys.o message.o open.o options.o park.o registry.o \
	rekey.o status.o volume.o)

dm-strongbox-y += $(addprefix switch/models/, \
	forward.o grow.o mirror.o selective.o shrink.o)

dm-strongbox-y += $(addprefix switch/jobs/, \
	converge.o drop.o erase.o fill.o forward.o heal.o publish.o rekey.o repin.o retry.o \
	scheduler.o scrub.o shrink.o sweep.o)

dm-strongbox-y += $(addprefix switch/io/, \
	discard.o erase.o fetch.o health.o io.o lane.o merge.o partial.o pool.o range.o read.o \
	rewrite.o submit.o vacate.o write.o zero.o)

dm-strongbox-y += $(addprefix switch/policy/, \
	ciphers.o pins.o policy.o)
