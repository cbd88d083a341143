#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# What Forward switching costs: chacha20 to chacha12, against a volume formatted with chacha12.

# shellcheck source=tests/studies/common.sh
. "${0%/*}/common.sh"

large=$(sized 65536 1024)
small=$(sized 16384 512)

# Milliseconds for which the CPU has not been idle.
busy() {
	awk '/^now at/ { t += $3 } /(idle|iowait)_sleeptime/ { t -= $3 } END { printf "%.0f", t / 1e6 }' \
		/proc/timer_list
}

# Runs io. Sets $overall to all that the CPU did until the background was done, fio's start included.
settled() {
	overall=$(busy)
	io "$@"
	wait_for_jobs
	overall=$(($(busy) - overall))
}

# prepare FORMAT BLOCK-KIB SIZE-KIB
prepare() {
	new_volume "$1"
	io write 1 "$2" 0 "$3"
	message forward off
	message crypt chacha12
}

# Makes the last run the one to compare with.
base() {
	base_ms=$ms base_overall=$overall
}

percent() {
	calculate %+.1f%% "100 * ($1) / ($base_ms ? $base_ms : 1)"
}

# report TITLE MODE PAPER
report() {
	row "$1" "\`$2\`" "$base_ms" "$ms" "$(percent "$ms - $base_ms")" \
		"$(percent "$overall - $base_overall")" "$3"
}

scattered() {
	settled randwrite 1 4 0 "$small" --io_size=$((small / 2))k
}

heading Work Forward "Never switched" Switched Slowdown "With the background's work" "The paper's"

prepare chacha12 512 "$large"
settled write 2 512 0 "$large"
write_ms=$ms write_overall=$overall
settled read 2 512 0 "$large"
read_ms=$ms read_overall=$overall

for mode in off write; do
	prepare chacha20 512 "$large"
	message forward $mode
	settled write 2 512 0 "$large"
	base_ms=$write_ms base_overall=$write_overall
	report "Overwrite $large KiB" $mode "$([ $mode = off ] || echo +10%)"
	expect flakes "chacha12:$((large / 4))"
	settled read 2 512 0 "$large"
	base_ms=$read_ms base_overall=$read_overall
	[ $mode = write ] || report "Read it back" $mode ""
done

# The old data must be decrypted with the old crypt either way, so here that is the baseline.
prepare chacha20 512 "$large"
settled read 1 512 0 "$large"
base
message forward read
settled read 1 512 0 "$large"
report "Read $large KiB of old data" read +8%
expect flakes "chacha12:$((large / 4))"
io read 1 512 0 "$large"

prepare chacha12 4 "$small"
scattered
base
prepare chacha20 4 "$small"
message forward write
scattered
report "Overwrite half of $small KiB, 4 at a time, at random" write +44%
expect flakes "chacha12:$((small / 4))"
io read 1 4 0 "$small"
