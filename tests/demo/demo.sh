#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The main job, end to end. `make demo` runs this in a guest; every claim that it prints is checked.
set -euo pipefail

if [ -z "${STRONGBOX_GUEST:-}" ]; then
	echo "This runs only inside a guest: use make demo." >&2
	exit 1
fi

tree=/usr/include/linux
volume=/dev/mapper/demo
cd /tmp

step() { printf '\n%s\n' "$*"; }
say() { printf '   %s\n' "$*"; }
fail() {
	echo "The demo has failed: $*" >&2
	exit 1
}

field() { dmsetup status demo | tr ' ' '\n' | sed -n "s/^$1=//p"; }
open() { strongbox open "$drive" demo --counter "$counter" --key-file passphrase; }
attach() { open && mount $volume /mnt; }
detach() { umount /mnt && strongbox close demo; }

# Changes the lowest bit of a byte of the drive.
flip() {
	local byte
	byte=$(od -An -tu1 -j "$1" -N1 drive.img)
	printf '%b' "\\0$(printf %o $((byte ^ 1)))" |
		dd of=drive.img bs=1 seek="$1" conv=notrunc status=none
}

# Where a flake that has been written only once is on the drive, in bytes.
place_of() {
	strongbox dump "$drive" --json --unlock --key-file passphrase | /usr/bin/python3 -c '
import json, sys
dump = json.load(sys.stdin)
region = dump["state"]["regions"][0]
nugget, flake = divmod(int(sys.argv[1]), dump["nugget_flakes"])
# Each home is followed by its free slots, and two blocks for a leaf.
stride = dump["nugget_flakes"] + region["free_slots"] + 2
print(dump["offset"] * 512 + (region["body"] + nugget * stride + flake) * 4096)' "$1"
}

echo "Linux $(uname -r) is running as a guest, with dm-strongbox loaded."
truncate -s 512M drive.img
truncate -s 1M trusted.img
drive=$(losetup --find --show drive.img)
counter=dev:0:$(losetup --find --show trusted.img)
printf 'correct horse battery staple' >passphrase

step "1. Format a 512 MiB drive, with its rollback counter on a second, trusted one."
strongbox format "$drive" --counter "$counter" --key-file passphrase -q \
	--pbkdf-memory 65536 --pbkdf-force-iterations 4 >/dev/null
open
mkfs.f2fs -q $volume
mount $volume /mnt
say "F2FS is mounted on $volume, encrypted with $(field crypt)."

step "2. Copy $tree in, close the volume, reopen it and compare."
cp -a $tree /mnt/first
head -c 4096 /dev/urandom >/mnt/victim
detach
[ "$(tr -d '\0' <drive.img | grep -acF SPDX-License)" = 0 ] || fail "plaintext is on the drive"
attach
diff -r $tree /mnt/first
say "All $(find /mnt/first -type f | wc -l) files are equal, and the drive shows none of their text."

step "3. Flip one bit of a file's ciphertext on the drive."
block=$(/usr/sbin/filefrag -e -b4096 /mnt/victim | awk '$1 == "0:" { print $4 + 0 }')
detach
place=$(place_of "$block")
flip "$place"
attach
if cat /mnt/victim >/dev/null 2>error; then
	fail "tampered data was returned"
fi
say "The read is refused: $(cat error)"
diff -r $tree /mnt/first
say "The volume reports sector $(field last_bad_sector), and every other file is intact."
rm /mnt/victim

step "4. Copy the drive, write more, and put the copy back."
detach
cp --sparse=always drive.img old.img
attach
echo "Paid in full." >/mnt/receipt
detach
cp --sparse=always drive.img new.img
dd if=old.img of="$drive" bs=1M oflag=direct status=none
status=0
open 2>error || status=$?
[ $status = 6 ] || fail "the old copy gave status $status"
say "The open is refused: $(head -n1 error)"
dd if=new.img of="$drive" bs=1M oflag=direct status=none
attach
say "The current copy still opens, and its receipt says: $(cat /mnt/receipt)"

step "5. Switch to another cipher under a running copy."
say "Flakes before: $(field flakes)"
(
	until [ -e stop ]; do
		rm -rf /mnt/second
		cp -a $tree /mnt/second
		sync -f /mnt
	done
) &
until [ -d /mnt/second ]; do sleep 0.01; done
strongbox switch demo aes256-xts --converge --wait
touch stop
wait $!
detach
attach
diff -r $tree /mnt/first
diff -r $tree /mnt/second
say "Flakes after:  $(field flakes)"
say "Both copies are equal to the original."
detach
