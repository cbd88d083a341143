# SPDX-License-Identifier: GPL-2.0
# Read after tools/Makefile. Links tests/tool/rekey-slots.c with the tool's own objects.
vpath rekey-slots.c ../tests/tool

all: $(O)/rekey-slots

$(O)/rekey-slots: $(call objects,rekey-slots.c $(wildcard slots/*.c)) $(O)/libstrongbox.a
	$(call link,core slots)

-include $(O)/rekey-slots.d
