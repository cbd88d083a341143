#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Custody panic: drop the weak side of a mirror. Nothing reads it again, and none of it remains.
# This one uses the independent reader, so it needs an x86 guest.

# shellcheck source=tests/studies/common.sh
. "${0%/*}/common.sh"

size=$(sized 8192 512)
# In MiB, at most: the head and each side keep their second copies 8.5 MiB from the first.
used=$((size / 128 + 32))
counter=dev:0:/dev/ram1

open() {
	strongbox open $DRIVE study --counter $counter --volume-key-file key
}

remnants() {
	PYTHONPATH=$STRONGBOX_CHECKOUT/tests python3 -m studies.remnants "$@"
}

strongbox format $DRIVE --size "$((size * 2))K" --crypt chacha8 --counter $counter --no-keyslots \
	--volume-key-file key >/dev/null
open
strongbox mirror add study "$(sized freestyle-strong freestyle-min)" --wait
# The overwrite leaves superseded ciphertext in free places, which must go too.
for version in 1 2; do
	io write $version 512 0 "$size"
	strongbox close study
	remnants note $DRIVE key 0 >>weak
	open
done
strongbox close study
dd if=$DRIVE of=seized bs=1M count=$used 2>/dev/null
before=$(remnants count seized weak)
[ "$before" -gt $((size / 4)) ] || fail "the search finds too little to prove anything"
open

strongbox mirror drop study chacha8 --wait
! strongbox mirror use study 0 2>/dev/null || fail "the dropped side can be chosen"
strongbox close study
dd if=$DRIVE of=dropped bs=1M count=$used 2>/dev/null
after=$(remnants count $DRIVE weak)
[ "$after" = 0 ] || fail "$after flakes of weak ciphertext remain"

# Whoever copied the drive beforehand cannot bring the weak side back.
dd if=seized of=$DRIVE bs=1M conv=fsync 2>/dev/null
code=0
open 2>/dev/null || code=$?
[ $code = 6 ] || fail "opening the old image gave $code, and not 6 for a rollback"
dd if=dropped of=$DRIVE bs=1M conv=fsync 2>/dev/null
open
expect read_side 1
io read 2 512 0 "$size"
expect integrity_errors 0

heading "" "Before the drop" After
row "Flakes of \`chacha8\` ciphertext anywhere on the drive" "$before" "$after"
row "Side that reads come from" 0 "$(field read_side)"
row "The earlier image, put back" current "refused with exit code $code"
