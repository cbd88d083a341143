# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += $(addprefix metadata/disk/, commit.o pending.o state.o super.o)
dm-strongbox-y += $(addprefix metadata/, \
	audit.o cache.o carry.o change.o commit.o counts.o drive.o entry.o fold.o hash.o \
	lanes.o list.o lookup.o merge.o metadata.o nugget.o provision.o rebuild.o recheck.o \
	region.o replay.o revert.o ring.o seal.o spares.o state.o super.o survey.o tree.o wait.o)
