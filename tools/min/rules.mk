# SPDX-License-Identifier: GPL-2.0
# strongbox-min, for tools/Makefile: static, with the part `counters` and no other.

MIN := $(O)/min.objects

# Static glibc alone is larger than all of the tool on musl.
ifeq ($(origin CC),default)
MIN_CC := $(if $(shell command -v musl-gcc),musl-gcc,$(CC))
else
MIN_CC := $(CC)
endif

MIN_SOURCES := $(filter-out core/libraries/%,$(core_SOURCES)) $(counters_SOURCES) \
	$(CLI_SOURCES) $(wildcard min/*.c) crypts/cores/poly1305.c
MIN_OBJECTS := $(MIN_SOURCES:%.c=$(MIN)/%.o)

# Debian's wrappers for musl hide the kernel's headers, which lie among glibc's.
MIN_TRIPLET = $(shell $(MIN_CC) -dumpmachine)
MIN_HEADERS = $(shell $(MIN_CC) $(CPPFLAGS) -E -include linux/types.h - </dev/null >/dev/null 2>&1 || \
	echo $(addprefix -idirafter /usr/,$(MIN_TRIPLET)/include include/$(MIN_TRIPLET) include))

min: $(O)/strongbox-min

$(O)/strongbox-min: $(MIN_OBJECTS)
	$(MIN_CC) $(MIN_CFLAGS) $(LDFLAGS) -static -pthread -Wl,--gc-sections -o $@ $^ $(LDLIBS)

# This file changes with the compiler, so that no object is left from another architecture.
$(MIN)/command: FORCE
	@mkdir -p $(@D)
	@echo '$(MIN_CC) $(MIN_CFLAGS)' | cmp -s - $@ || echo '$(MIN_CC) $(MIN_CFLAGS)' >$@

$(MIN)/cli/main.o: OWN_CFLAGS += -DSBX_VERSION='$(PACKAGE_VERSION)' -D$(counters_MACRO)
$(MIN)/cli/main.o: ../dkms.conf

$(MIN)/%.o: %.c Makefile min/rules.mk $(MIN)/command
	@mkdir -p $(@D)
	$(MIN_CC) $(OWN_CFLAGS) -Imin/include -include min/libc.h $(MIN_HEADERS) \
		-ffunction-sections -fdata-sections -fno-asynchronous-unwind-tables \
		$(CPPFLAGS) $(MIN_CFLAGS) -MMD -MP -c -o $@ $<

-include $(MIN_OBJECTS:.o=.d)
