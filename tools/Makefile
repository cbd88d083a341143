# SPDX-License-Identifier: GPL-2.0
# Builds the strongbox command, here or in O=<directory>.

O ?= .
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g -D_FORTIFY_SOURCE=2 -fstack-protector-strong

LIBRARIES := libcryptsetup devmapper blkid libkeyutils libcrypto uuid json-c \
	tss2-esys tss2-rc tss2-tcti-device
SOURCES := $(wildcard core/*.c core/*/*.c cli/*.c cli/verbs/*.c slots/*.c counters/*.c \
	counters/tpm/*.c rescue/*.c boot/*.c)
# `export` decrypts with the module's own sources.
vpath crypts/%.c ..
SOURCES += $(addprefix crypts/wrappers/, crypt.c estream.c freestyle.c userspace.c) \
	$(patsubst ../%,%,$(wildcard ../crypts/cores/*.c))
OBJECTS := $(SOURCES:%.c=$(O)/%.o)

# Apart from CFLAGS and LDLIBS, which a packager's command line replaces.
OWN_CFLAGS := -std=gnu11 -Wall -Wextra -Wshadow -Wmissing-prototypes -D_GNU_SOURCE \
	-D_FILE_OFFSET_BITS=64 -iquote . -iquote .. $(shell $(PKG_CONFIG) --cflags $(LIBRARIES))
OWN_LIBS := $(shell $(PKG_CONFIG) --libs $(LIBRARIES))

$(O)/strongbox: $(OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(OWN_LIBS) $(LDLIBS)

include ../dkms.conf
$(O)/cli/main.o: OWN_CFLAGS += -DSBX_VERSION='$(PACKAGE_VERSION)'
$(O)/cli/main.o: ../dkms.conf

$(O)/crypts/%.o: OWN_CFLAGS += -Wno-unused-parameter
$(O)/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(OWN_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

clean:
	$(RM) $(O)/strongbox $(OBJECTS) $(OBJECTS:.o=.d)

-include $(OBJECTS:.o=.d)

.PHONY: clean
