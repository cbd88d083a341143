#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# A worn drive: every request takes 20 ms longer, and a switch to chacha8 wins time back.

# shellcheck source=tests/studies/common.sh
. "${0%/*}/common.sh"

large=$(sized 2048 512)
small=$(sized 64 16)
sectors=$(cat /sys/block/ram0/size)

# measure TITLE VERSION
measure() {
	io write "$2" 512 0 "$large"
	cells=$latency
	io read "$2" 512 0 "$large"
	cells="$cells $latency"
	io write "$2" 4 "$large" "$small"
	cells="$cells $latency"
	io read "$2" 4 "$large" "$small"
	# shellcheck disable=SC2046,SC2086
	row "$1" $(printf '%.1f ' $cells "$latency")
}

dmsetup create worn --table "0 $sectors linear /dev/ram0 0"
dmsetup mknodes worn
DRIVE=/dev/mapper/worn
new_volume freestyle-balanced
heading "Mean latency, ms" "Write 512 KiB" "Read 512 KiB" "Write 4 KiB" "Read 4 KiB"
measure "New drive, \`freestyle-balanced\`" 1

dmsetup reload worn --table "0 $sectors delay /dev/ram0 0 20"
dmsetup resume worn
measure "Worn drive, \`freestyle-balanced\`" 2

message forward off
message crypt chacha8
measure "Worn drive, switched to \`chacha8\`" 3
expect flakes "chacha8:$(((large + small) / 4))"
dmsetup remove --retry study
