#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Makes a volume for later releases to open, as $SCRATCH/volume.tar.xz. See README.md.
set -euo pipefail
cd /tmp

# Writes the same text to the volume and to the file that says what it must hold.
put() {
	local first=$1 count=${2:-1} flake target

	for ((flake = first; flake < first + count; flake++)); do
		printf '%-4095s\n' "write $((++writes)), to flake $flake"
	done >piece
	for target in /dev/mapper/box plaintext; do
		dd if=piece of=$target bs=4096 seek="$first" conv=notrunc,fsync status=none
	done
}

writes=0
truncate -s 96M drive
truncate -s 1M counter
printf 'strongbox' >passphrase
head -c 32 /dev/urandom >master
drive=$(losetup --find --show drive)
key=(--key-file passphrase --counter "dev:16:$(losetup --find --show counter)")
strongbox format "$drive" -q "${key[@]}" --label released --size 40M --spares 4 \
	--volume-key-file master --pbkdf-memory 1024 --pbkdf-force-iterations 4 --pbkdf-parallel 1
# The room of the other key slots is full of random bytes, which would not compress.
fallocate --punch-hole --offset 160K --length $((2048 - 160))K drive
strongbox open "$drive" box "${key[@]}" --seal 3600 --allow-discards

# A flake in each crypt that needs no expansion bytes.
flake=0
for crypt in chacha{12,8} salsa{20,12,8} aes{128-ctr,256-ctr,256-xts} rabbit sosemanuk \
	hc{128,256} chacha20; do
	strongbox switch box "$crypt" --forward off
	put $((flake++))
done
strongbox pin box aes256-xts --offset 1M --size 8K
put 255 3

strongbox mirror add box freestyle-strong --wait
truncate -s 128M drive
losetup --set-capacity "$drive"
strongbox resize box -q --size 48M
truncate -s 48M plaintext

# The wide side gets the other Freestyle crypts, in both of its regions.
strongbox mirror use box 1
flake=10238
for crypt in freestyle-{min,fast,balanced,strong}; do
	strongbox switch box "$crypt"
	put $((flake++))
done
strongbox mirror use box 0

# More nuggets are overwritten than there are spares, so some are merged and move home.
for nugget in 3 4 5 70 71; do
	put $((nugget * 128))
	put $((nugget * 128))
done
dmsetup message box 0 fold

# What follows is in the pending list alone, which spills, and no seal covers it.
blkdiscard --force --offset $((255 * 4096)) --length 4096 /dev/mapper/box
fallocate --punch-hole --offset $((255 * 4096)) --length 4096 plaintext
for _ in {1..12}; do
	put 12287
done
dmsetup status box

# The power fails after a write that was never flushed.
dd if=piece of=/dev/mapper/box bs=4096 seek=12 oflag=direct status=none
tar --create --xz --sparse --owner=0 --group=0 --file "$SCRATCH/volume.tar.xz" \
	drive counter passphrase master plaintext
strongbox close box
losetup --detach-all
