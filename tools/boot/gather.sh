# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# Puts the entries that have the option `initramfs`, and all that they need, in an initramfs.
# Any doubt is an error, which leaves the former initramfs in place.
#
# The hook of initramfs-tools and the module of dracut read this. Each gives it:
#   $tree, $release            the initramfs's directory, and its kernel
#   add_binary PATH [PLACE]    a program or a library, with the libraries that it links to
#   add_modules NAME...        those that the kernel has
#   add_module_tree DIRECTORY  such as drivers/mmc
#   add_secret PATH            add_file, if only root could read the result

: "${tree:?}" "${release:?}"

fail() {
	printf 'E: strongbox: %s\n' "$*" >&2
	exit 1
}

# Unlike the generators' own, this takes any name, and leaves no link to a file that is not there.
add_file() {
	install -D -m 600 -- "$1" "$tree$1" || fail "cannot copy $1"
}

add_script() {
	install -D "@PREFIX@/lib/strongbox/$1" "$tree/usr/lib/strongbox/$1" || fail "cannot copy $1"
}

# Of a library that the tool links to.
directory_of() {
	ldd @PREFIX@/sbin/strongbox | sed -n "s|.* => \(.*\)/$1\.so\..*|\1|p"
}

# Argon2's threads cannot end without libgcc_s, which the C library loads by name.
add_tool() {
	add_binary @PREFIX@/sbin/strongbox /usr/sbin/strongbox
	add_binary "$(directory_of libc)/libgcc_s.so.1" || fail "cannot copy libgcc_s"
}

# For a library that is loaded by name, if it is installed.
add_library() {
	library=$(ldconfig -p | sed -n "s/^.$1\.so\.[0-9].* => //p" | head -n 1)
	[ -z "$library" ] || add_binary "$library"
}

add_tpm() {
	for name in esys mu rc tcti-device; do
		add_library "libtss2-$name"
	done
	add_module_tree drivers/char/tpm
}

add_supplicant() {
	add_binary "$(command -v tee-supplicant)" /usr/sbin/tee-supplicant
	add_binary "$(command -v dmsetup)" /usr/sbin/dmsetup
	add_script seal
	add_script supplicant
	[ ! -f /etc/default/tee-supplicant ] || add_file /etc/default/tee-supplicant
}

has_supplicant() {
	command -v tee-supplicant >/dev/null
}

# A kernel that routes RPMB frames itself needs no supplicant.
add_optee() {
	add_modules optee
	add_module_tree drivers/mmc
	! has_supplicant || add_supplicant
}

add_tee_counter() {
	# OP-TEE checks the version of such a file against a list that it keeps on the root.
	application=/lib/optee_armtz/320f6d4d-394b-441d-b889-962f7790bdee.ta
	[ ! -e $application ] ||
		fail "OP-TEE cannot load $application this early: build it into OP-TEE, and remove it"
	add_optee
}

# A firmware TPM, unless the machine shows a TPM of another kind.
add_tpm_counter() {
	add_module_tree drivers/char/tpm
	case $(readlink /sys/class/tpm/tpm0/device/driver) in
	*ftpm* | "") ! has_supplicant || add_optee ;;
	esac
}

add_systemd_creds() {
	program=$(command -v systemd-creds) || fail "systemd-creds is not installed"
	add_binary "$program"
	add_tpm
}

plugin_directory() {
	echo "$(directory_of libcryptsetup)/cryptsetup"
}

add_plugin() {
	add_binary "$1"
	case $1 in
	*-systemd-tpm2.so) add_tpm ;;
	*-systemd-fido2.so)
		add_library libfido2
		add_modules hid-generic usbhid
		;;
	*-systemd-pkcs11.so) add_library libp11-kit ;;
	esac
}

# The type comes from the drive. Without its plugin a passphrase still opens the volume.
add_token() {
	case $1 in
	*[!A-Za-z0-9_-]* | luks2-*) return ;;
	esac
	plugin=$(plugin_directory)/libcryptsetup-token-$1.so
	if [ -f "$plugin" ]; then
		add_plugin "$plugin"
	else
		printf 'W: strongbox: no plugin for the token %s is installed\n' "$1" >&2
	fi
}

add_every_plugin() {
	for plugin in "$(plugin_directory)"/libcryptsetup-token-*.so; do
		[ ! -f "$plugin" ] || add_plugin "$plugin"
	done
}

add_need() {
	case $1 in
	"entry "*) printf '%s\n' "${1#* }" >>"$tree/etc/strongboxtab" || fail "cannot write" ;;
	"file "*) add_file "${1#* }" ;;
	"secret "*) add_secret "${1#* }" ;;
	"program systemd-creds") add_systemd_creds ;;
	"token "*) add_token "${1#* }" ;;
	"tokens unknown") add_every_plugin ;;
	"counter tpm") add_tpm_counter ;;
	"counter tee") add_tee_counter ;;
	"counter rpmb") add_module_tree drivers/mmc ;;
	esac
}

needs=$(@PREFIX@/sbin/strongbox tab initramfs) || fail "/etc/strongboxtab has a bad line"
[ -n "$needs" ] || exit 0

modinfo -k "$release" dm-strongbox >/dev/null 2>&1 ||
	fail "Linux $release has no dm-strongbox: install its headers, and see dkms status"
# The module asks for its ciphers by name, so they are not among its dependencies.
add_modules dm-strongbox aes ctr ecb hmac sha256 xts
add_tool
add_script askpass
add_script early

mkdir -p "$tree/etc"
printf '%s\n' "$needs" | while IFS= read -r need; do
	add_need "$need"
done
