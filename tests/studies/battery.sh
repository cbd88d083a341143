#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Battery saver: a workload starts in freestyle-balanced, and finishes in that or in chacha8.

# shellcheck source=tests/studies/common.sh
. "${0%/*}/common.sh"

before=$(sized 1024 512)
after=$(sized 8192 512)

# Sets $wrote and $read_back to the cost of what follows the battery's warning.
workload() {
	new_volume freestyle-balanced
	io write 1 512 0 "$before"
	message forward off
	message crypt "$1"
	io write 1 512 "$before" "$after"
	wrote=$ms
	io read 1 512 "$before" "$after"
	read_back=$ms
	io read 1 512 0 "$before"
}

workload freestyle-balanced
stay_write=$wrote stay_read=$read_back
workload chacha8
expect flakes "chacha8:$((after / 4)),freestyle-balanced:$((before / 4))"
! (io read 2 512 "$before" 512) 2>/dev/null || fail "fio does not notice wrong data"

heading "After the warning" "Stay in \`freestyle-balanced\`" "Switch to \`chacha8\`" Saving
row "Write $after KiB" "$stay_write" "$wrote" "$(ratio "$stay_write" "$wrote")"
row "Read it back" "$stay_read" "$read_back" "$(ratio "$stay_read" "$read_back")"
