# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Shared by the scripts beside it, which run at the top of the source tree.

fail() {
	printf '%s\n' "$*" >&2
	exit 1
}

version() {
	sed -n 's/^PACKAGE_VERSION="\(.*\)"/\1/p' dkms.conf
}

# Copies all that Kbuild needs, and nothing that it has built, to a directory.
copy_module_sources() {
	find Kbuild dm-strongbox.c dm-strongbox.h crypts metadata rpmb switch -type f \
		\( -name Kbuild -o -name '*.[chS]' -o -name '*.mk' \) |
		while read -r file; do
			install -D -m 644 "$file" "$1/$file"
		done
}
