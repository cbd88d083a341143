#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Variable security regions: 30% pinned to freestyle-strong and 70% chacha8, against all strong.

# shellcheck source=tests/studies/common.sh
. "${0%/*}/common.sh"

# compare BLOCK-KIB SIZE-KIB
compare() {
	new_volume freestyle-strong
	io write 1 "$1" 0 "$2"
	strong_write=$ms
	io read 1 "$1" 0 "$2"
	strong_read=$ms

	new_volume chacha8 --allow-crypts freestyle-strong
	pinned=$(($2 * 3 / 10))
	message pin 0 $((pinned * 2)) freestyle-strong
	wait_for_jobs
	io write 1 "$1" 0 "$2"
	row "Write $2 KiB, $1 at a time" "$strong_write" "$ms" "$(ratio "$strong_write" "$ms")" "1.6x to 2.8x"
	io read 1 "$1" 0 "$2"
	row "Read it back" "$strong_read" "$ms" "$(ratio "$strong_read" "$ms")" "3.1x to 4.8x"
	expect flakes "chacha8:$((($2 - pinned) / 4)),freestyle-strong:$((pinned / 4))"
}

heading Work "All strong" "30% strong" Saving "The paper's"
compare "$(sized 512 40)" "$(sized 5120 400)"
$SMALL || compare 4 1280
