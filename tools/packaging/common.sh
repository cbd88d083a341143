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
	find Kbuild dkms.conf dm-strongbox.c dm-strongbox.h crypts metadata rpmb switch -type f \
		\( -name Kbuild -o -name dkms.conf -o -name '*.[chS]' -o -name '*.mk' \) |
		while read -r file; do
			install -D -m 644 "$file" "$1/$file"
		done
}

# Copies debian/ to a directory, in the version of dkms.conf and the builder's name.
copy_debian() {
	maintainer="${DEBFULLNAME:-The dm-strongbox project} <${DEBEMAIL:-packages@dm-strongbox.invalid}>"
	cp -R tools/packaging/debian "$1"
	{
		printf 'Maintainer: %s\n' "$maintainer"
		cat tools/packaging/debian/control
	} >"$1/debian/control"
	cat >"$1/debian/changelog" <<-END
		strongbox ($(version)) unstable; urgency=medium

		  * CHANGELOG.md lists the changes.

		 -- $maintainer  $(date -R -u -r dkms.conf)
	END
}
