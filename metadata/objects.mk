# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += $(addprefix metadata/, \
	audit.o cache.o change.o commit.o drive.o fold.o hash.o lanes.o list.o \
	lookup.o metadata.o nugget.o region.o replay.o ring.o seal.o spares.o \
	state.o super.o tree.o wait.o)
