# SPDX-License-Identifier: GPL-2.0
# The entry points. Kbuild holds the module's rules, and tools/Makefile the command's.

KDIR ?= /lib/modules/$(shell uname -r)/build
PREFIX ?= /usr/local
NM ?= nm
LAB := tests/lab/lab

all: module tool

module:
	@test -d "$(KDIR)" || { \
		echo "No kernel headers in $(KDIR): install them, or set KDIR." >&2; exit 1; }
	$(MAKE) -C "$(KDIR)" M="$(CURDIR)" modules

tool:
	$(MAKE) -C tools

tool-min:
	$(MAKE) -C tools min

install: tool

install uninstall:
	@PREFIX="$(PREFIX)" DESTDIR="$(DESTDIR)" DKMS="$(DKMS)" tools/packaging/install $@

deb:
	@tools/packaging/deb "$(or $(DEBS),.)"

in-tree:
	@tools/packaging/in-tree "$(KERNEL)"

symbols:
	@NM="$(NM)" tools/packaging/symbols "$(or $(MODULE),dm-strongbox.ko)"

demo lint:
	@$(LAB) $@

bench:
	@tests/bench/bench $(BENCH)

test:
	@$(LAB) suite

test-all:
	@$(LAB) suite --all

clean:
	if test -d "$(KDIR)"; then $(MAKE) -C "$(KDIR)" M="$(CURDIR)" clean; fi
	$(MAKE) -C tools clean
	if test -x /usr/bin/python3; then $(LAB) clean; fi

.PHONY: all module tool tool-min install uninstall deb in-tree symbols demo bench lint test test-all clean
