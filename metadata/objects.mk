# SPDX-License-Identifier: GPL-2.0

dm-strongbox-y += $(addprefix metadata/, load.o metadata.o regions.o)
dm-strongbox-y += $(addprefix metadata/fold/, audit.o fold.o leaf.o rebuild.o rekey.o revive.o)
dm-strongbox-y += $(addprefix metadata/place/, \
	carry.o change.o choose.o counts.o entry.o folding.o free.o lookup.o merge.o nugget.o \
	orphans.o place.o provision.o recheck.o replay.o revert.o slots.o spares.o store.o \
	surplus.o)
dm-strongbox-y += $(addprefix metadata/log/, \
	commit.o flush.o fold.o gate.o list.o log.o mark.o ring.o seal.o spill.o state.o \
	super.o survey.o wait.o window.o)
dm-strongbox-y += $(addprefix metadata/tree/, block.o cache.o check.o draft.o old-key.o tree.o)
dm-strongbox-y += metadata/core/core.o
dm-strongbox-y += $(addprefix metadata/drive/, \
	copies.o drive.o hash.o refusals.o substitutes.o super.o super-keys.o transfer.o workers.o)
dm-strongbox-y += $(addprefix metadata/disk/, commit.o layout.o lost.o pending.o state.o super.o)
