# SPDX-License-Identifier: GPL-2.0
# Builds libstrongbox.a from core/, and the commands on top of it, here or in O=<directory>.
# The target min builds strongbox-min, in which min/ stands in for every library but libc.
# WITHOUT names the parts to leave out, as in WITHOUT="slots tpm rescue boot".

O ?= .
WITHOUT ?=
PKG_CONFIG ?= pkg-config
HARDENING := -D_FORTIFY_SOURCE=2 -fstack-protector-strong
MIN_CFLAGS := $(if $(filter undefined,$(origin CFLAGS)),-Os $(HARDENING) -s,$(CFLAGS))
CFLAGS ?= -O2 -g $(HARDENING)

include ../dkms.conf

# Sources that the module has too.
vpath metadata/disk/%.c ..
vpath crypts/%.c ..
shared = $(patsubst ../%,%,$(wildcard $(addprefix ../,$(1))))

core_SOURCES := $(wildcard core/*.c core/*/*.c) $(call shared,metadata/disk/*.c) \
	crypts/cores/dance.c crypts/cores/nh.c
core_LIBRARIES := devmapper blkid libkeyutils libcrypto uuid json-c

# The parts: each one's sources, the files of its verbs, its libraries and its macro.
ALL_PARTS := slots counters tpm rescue convert boot

slots_SOURCES := $(wildcard slots/*.c) cli/verbs/header.c cli/verbs/key.c
slots_LIBRARIES := libcryptsetup
slots_MACRO := WITH_SLOTS

counters_SOURCES := $(wildcard counters/*.c) cli/verbs/counter.c
counters_MACRO := WITH_COUNTERS

tpm_SOURCES := $(wildcard counters/tpm/*.c)
tpm_LIBRARIES := tss2-esys tss2-rc tss2-tcti-device
tpm_MACRO := WITH_TPM

rescue_SOURCES := $(wildcard rescue/*.c rescue/*.S) cli/verbs/export.c \
	$(filter-out $(core_SOURCES),$(call shared,crypts/cores/*.c)) \
	$(addprefix crypts/wrappers/, crypt.c estream.c freestyle.c)
rescue_MACRO := WITH_RESCUE

convert_SOURCES := $(wildcard convert/*.c slots/foreign/*.c) cli/verbs/convert.c
convert_MACRO := WITH_CONVERT

boot_SOURCES := $(wildcard boot/*.c) cli/verbs/tab.c
boot_MACRO := WITH_BOOT

ifneq ($(filter-out $(ALL_PARTS),$(WITHOUT)),)
$(error WITHOUT takes some of: $(ALL_PARTS))
endif
# The part tpm builds on counters, and convert on slots and rescue.
PARTS := $(filter-out $(WITHOUT) $(if $(filter counters,$(WITHOUT)),tpm) \
	$(if $(filter slots rescue,$(WITHOUT)),convert),$(ALL_PARTS))
of = $(foreach part,$(2),$($(part)_$(1)))

POWER_SOURCES := cli/power.c $(wildcard power/*.c)
CLI_SOURCES := $(filter-out $(POWER_SOURCES) $(call of,SOURCES,$(ALL_PARTS)), \
	$(wildcard cli/*.c cli/verbs/*.c))
objects = $(patsubst %,$(O)/%.o,$(basename $(1)))
OBJECTS := $(call objects,$(call of,SOURCES,core $(ALL_PARTS)) $(CLI_SOURCES) $(POWER_SOURCES))
PRODUCTS := $(O)/strongbox $(O)/strongbox-power

# Apart from CFLAGS and LDLIBS, which a packager's command line replaces.
OWN_CFLAGS := -std=gnu11 -Wall -Wextra -Wshadow -Wmissing-prototypes -D_GNU_SOURCE \
	-D_FILE_OFFSET_BITS=64 -pthread -iquote . -iquote ..
LIBRARY_CFLAGS = $(shell $(PKG_CONFIG) --cflags $(call of,LIBRARIES,core $(PARTS)))
link = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@ $^ \
	$(shell $(PKG_CONFIG) --libs $(call of,LIBRARIES,$(1))) $(LDLIBS)

all: $(PRODUCTS)

$(O)/strongbox: $(call objects,$(CLI_SOURCES) $(call of,SOURCES,$(PARTS))) $(O)/libstrongbox.a
	$(call link,core $(PARTS))

$(O)/strongbox-power: $(call objects,$(POWER_SOURCES)) $(O)/libstrongbox.a
	$(call link,core)

# Appended, since members of two folders may share a name.
$(O)/libstrongbox.a: $(call objects,$(core_SOURCES))
	$(RM) $@
	$(AR) qcs $@ $^

# Only main.c knows the parts. This file changes when they do.
$(O)/parts.list: FORCE
	@mkdir -p $(@D)
	@echo $(PARTS) | cmp -s - $@ || echo $(PARTS) >$@

$(O)/cli/main.o: OWN_CFLAGS += -DSBX_VERSION='$(PACKAGE_VERSION)' \
	$(addprefix -D,$(call of,MACRO,$(PARTS)))
$(O)/cli/main.o: ../dkms.conf $(O)/parts.list

$(O)/crypts/%.o $(O)/rescue/standins.o: OWN_CFLAGS += -Wno-unused-parameter
$(O)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(OWN_CFLAGS) $(LIBRARY_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(O)/%.o: %.S Makefile
	@mkdir -p $(@D)
	$(CC) -iquote .. -Irescue/include $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

include min/rules.mk

clean:
	$(RM) -r $(O)/strongbox-min $(MIN)
	$(RM) $(PRODUCTS) $(O)/libstrongbox.a $(O)/parts.list $(OBJECTS) $(OBJECTS:.o=.d)

-include $(OBJECTS:.o=.d)

.PHONY: all min clean FORCE
