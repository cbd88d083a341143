#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The module of dracut. tools/boot/gather.sh does the work that initramfs-tools needs too.
# dracut sets the variables that nothing here does, and gather.sh calls the inner functions.
# shellcheck disable=SC2154,SC2317

# dracut picks the RAID and LVM of a host-only initramfs by this table. It would take a volume's
# key slots for LUKS, and wait for that for ever.
strongbox_note_type() {
	local device type

	device=$(readlink -f "/dev/block/$1")
	type=$(blkid -p -s TYPE -o value "$device")
	[[ $(blkid -p -s SUBSYSTEM -o value "$device") != strongbox ]] || type=strongbox
	host_fs_types["$device"]=${type:-strongbox}
}

check() {
	local device needs need

	for device in "${!host_fs_types[@]}"; do
		[[ ${host_fs_types[$device]} != crypto_LUKS ]] ||
			strongbox_note_type "$(get_maj_min "$device")"
	done
	# A bad line may be the root's, so install() must get to refuse it.
	needs=$(@PREFIX@/sbin/strongbox tab initramfs 2>/dev/null) || return 0
	[[ $needs ]] || return 255
	[[ $hostonly ]] || return 0
	while IFS= read -r need; do
		[[ $need == "device "* && -b ${need#* } ]] || continue
		host_devs+=("$(readlink -f "${need#* }")")
		check_block_and_slaves_all strongbox_note_type "$(get_maj_min "${need#* }")"
	done <<<"$needs"
	return 0
}

depends() {
	echo dm systemd-ask-password
}

strongbox_add_units() {
	local units=$systemdsystemunitdir

	inst_multiple blkid grep &&
		inst_simple "$moddir/69-strongbox.rules" "$udevrulesdir/69-strongbox.rules" &&
		inst_script "$moddir/open" /usr/lib/strongbox/open &&
		inst_script "$moddir/leave" /usr/lib/strongbox/leave &&
		inst_hook initqueue/finished 90 "$moddir/strongbox-opened.sh" &&
		dracut_need_initqueue &&
		inst_simple "$moddir/after-early.conf" "$units/device.d/strongbox.conf" &&
		inst_simple "$moddir/after-early.conf" \
			"$units/systemd-hibernate-resume@.service.d/strongbox.conf" &&
		inst_simple "$moddir/strongbox-early.service" "$units/strongbox-early.service" &&
		$SYSTEMCTL -q --root "$initdir" add-wants initrd.target strongbox-early.service
}

# The module keeps the parameters that it gets here, and a generic initramfs has no /etc/modprobe.d.
strongbox_add_parameters() {
	local file

	for file in /etc/modprobe.d/*.conf; do
		! grep -qs 'dm[-_]strongbox' "$file" || add_file "$file"
	done
}

# At shutdown dracut kills what runs from the root, and then closes the volumes.
strongbox_add_last_supplicant() {
	inst_script @PREFIX@/lib/strongbox/supplicant &&
		inst_hook shutdown 20 "$moddir/strongbox-supplicant.sh"
}

# In a subshell, so that no name reaches dracut.
strongbox_gather() (
	# gather.sh means the program.
	unset -f install

	# dracut looks for the libraries of executable files alone.
	add_binary() {
		local linked

		mapfile -t linked < <(ldd "$1" | sed -n 's|.* => \(/.*\) (0x.*|\1|p')
		inst_binary "$@" || fail "cannot copy $1"
		((${#linked[@]} == 0)) || inst_multiple "${linked[@]}" || fail "cannot copy for $1"
	}

	# A host-only initramfs would get only those that are loaded just now.
	add_modules() {
		hostonly='' instmods "$@"
	}

	add_module_tree() {
		add_modules "=$1"
	}

	# dracut lets only root read its image.
	add_secret() {
		add_file "$1"
	}

	tree=$initdir release=$kernel
	# shellcheck source=tools/boot/gather.sh
	. @PREFIX@/lib/strongbox/gather.sh || exit
	dracut_module_included systemd || fail "dracut's module systemd is needed, and is left out"
	strongbox_add_units || fail "cannot add its service"
	strongbox_add_parameters
	[[ ! -e $initdir/usr/lib/strongbox/supplicant ]] || strongbox_add_last_supplicant
)

# dracut ignores what this returns.
install() {
	strongbox_gather || exit 1
}
