#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# Upgrade with no downtime: chacha20 to freestyle-fast by mirror, under a load that verifies.

# shellcheck source=tests/studies/common.sh
. "${0%/*}/common.sh"

resting=$(sized 6144 1024)

stage() {
	awk -v name="$1" '/^now at/ { printf "%.0f; %s\n", $3 / 1e6, name }' /proc/timer_list >>stages
}

# Lets the load make at least this many more writes, of 16 blocks each.
serve() {
	goal=$(($(field user_blocks) + 16 * $(sized 48 16)))
	while [ "$(field user_blocks)" -lt $goal ]; do
		kill -0 "$load" 2>/dev/null || fail "the load met wrong data or an I/O error"
		sleep 0.2
	done
}

new_volume chacha20
io write 1 512 0 "$resting"
fio --name=load --filename=$VOLUME --offset="${resting}k" --size=2M --direct=1 --thread \
	--clocksource=clock_gettime --rw=randwrite --bs=64k --thinktime=20ms --time_based --runtime=1d \
	--verify=crc32c --verify_backlog=8 --verify_fatal=1 --verify_state_save=0 \
	--write_lat_log=load --log_alternate_epoch=1 --log_alternate_epoch_clock_id=1 \
	--trigger-file=/tmp/stop --minimal >load.out &
load=$!

stage "\`chacha20\` alone"
serve
stage "Filling the mirror"
message mirror add freestyle-fast
wait_for_jobs
stage "Both, reading the old side"
serve
stage "Both, reading the new side"
message mirror use 1
serve
stage "Erasing the old side"
message mirror drop 0
wait_for_jobs
stage "\`freestyle-fast\` alone"
serve
touch stop
wait $load || fail "the load met wrong data or an I/O error"
[ "$(awk -F';' '/^3;/ { print $5 }' load.out)" = 0 ] || fail "the load reports an error"

io read 1 512 0 "$resting"
expect sides 1:freestyle-fast:live
expect integrity_errors 0
case $(field flakes) in
*chacha20*) fail "chacha20 still holds data" ;;
esac

heading Stage Requests "Mean read, ms" "Mean write, ms" "Slowest, ms"
# A line of the log is: monotonic milliseconds, nanoseconds, 0 for a read or 1 for a write.
awk -F', ' '
	function mean(n, kind) {
		return count[n, kind] ? sprintf("%.2f", sum[n, kind] / count[n, kind]) : "-"
	}
	NR == FNR { split($0, part, "; "); start[++stages] = part[1]; name[stages] = part[2]; next }
	{
		for (n = stages; n > 1 && $1 < start[n]; n--)
			;
		count[n, $3]++
		sum[n, $3] += $2 / 1e6
		if ($2 / 1e6 > slowest[n])
			slowest[n] = $2 / 1e6
	}
	END {
		for (n = 1; n <= stages; n++)
			printf "| %s | %d | %s | %s | %.1f |\n", name[n], count[n, 0] + count[n, 1],
				mean(n, 0), mean(n, 1), slowest[n]
		exit !count[1, 0] || !count[stages, 0]
	}' stages load_lat.1.log || fail "the load did not verify from the first stage to the last"
