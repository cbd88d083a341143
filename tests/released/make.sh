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

# From now on the block at sector $1, if given, refuses writes.
wear_out() {
	local size
	size=$(blockdev --getsz "$loop")

	if (($#)); then
		echo "0 $1 linear $loop 0"
		echo "$1 8 delay $loop $1 0 /dev/mapper/dead 0 0 $loop $1 0"
		echo "$(($1 + 8)) $((size - $1 - 8)) linear $loop $(($1 + 8))"
	else
		echo "0 $size linear $loop 0"
	fi | dmsetup load worn
	dmsetup resume worn
}

# The first sector of what `dump` calls $1 in the first region.
sector_of() {
	strongbox dump "$drive" --json --volume-key-file master |
		sed -n "s/.*\"$1\": \([0-9]*\).*/4096 + \1 * 8/p" | head -n 1
}

writes=0
truncate -s 128M drive
truncate -s 1M counter
printf 'strongbox' >passphrase
head -c 32 /dev/urandom >master
loop=$(losetup --find --show drive)
dmsetup create dead --table "0 8 error"
dmsetup create worn --table "0 262144 linear $loop 0"
dmsetup mknodes
drive=/dev/mapper/worn
key=(--key-file passphrase --counter "dev:16:$(losetup --find --show counter)")
strongbox format "$drive" -q "${key[@]}" --label released --size 40M --spares 4 \
	--volume-key-file master --pbkdf-memory 1024 --pbkdf-force-iterations 4 --pbkdf-parallel 1
# The room of the other key slots is full of random bytes, which would not compress.
fallocate --punch-hole --offset 160K --length $((2048 - 160))K drive
strongbox open "$drive" box "${key[@]}" --seal 3600 --allow-discards

# A flake in each crypt that needs no expansion bytes.
flake=0
for crypt in chacha{12,8} salsa{20,12,8} aes{128-ctr,256-ctr,256-xts} rabbit sosemanuk \
	hc{128,256} aegis256x2 chacha12-nh chacha20; do
	strongbox switch box "$crypt" --forward off
	put $((flake++))
done
strongbox pin box aes256-xts --offset 1M --size 8K
put 255 3

# A flake and a leaf get substitutes.
wear_out $(($(sector_of body) + 100 * 8))
put 100
wear_out $(($(sector_of leaves) + 8))
dmsetup message box 0 fold

strongbox mirror add box freestyle-strong --wait
truncate -s 256M drive
losetup --set-capacity "$loop"
wear_out
# The first adds regions, and the second grows those.
strongbox resize box -q --size 44M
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
	put $((nugget * 128)) 6
	put $((nugget * 128)) 6
done

# Small overwrites shuffle a nugget, and the last is of one sector.
put 1024 8
for flake in 1026 1029 1024 1027 1031 1025; do
	put $flake
done
for target in /dev/mapper/box plaintext; do
	dd if=piece of=$target bs=512 count=1 seek=$((1030 * 8 + 3)) conv=notrunc,fsync status=none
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
dd if=piece of=/dev/mapper/box bs=4096 seek=20 oflag=direct status=none
mkdir copy
cp --sparse=always drive counter passphrase master plaintext copy
tar --create --xz --sparse --owner=0 --group=0 --file "$SCRATCH/volume.tar.xz" --directory copy \
	drive counter passphrase master plaintext
strongbox close box
dmsetup remove worn dead
losetup --detach-all
