# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# What the studies share. They keep to what the ARM guests have: no Bash, and no Python.
# There a millisecond in which the CPU is not idle is a million instructions.

fail() {
	echo "${0##*/}: $*" >&2
	exit 1
}

# They overwrite a RAM disk, so they must never run on a real machine.
[ -n "${STRONGBOX_GUEST:-}" ] || fail "start the studies with tests/studies/run"

DRIVE=/dev/ram0
VOLUME=/dev/mapper/study
cd /tmp || exit
head -c 32 /dev/urandom >key

# sized FULL SMALL
sized() {
	if $SMALL; then echo "$2"; else echo "$1"; fi
}

# new_volume CRYPT [OPTION...]: opens an empty volume of 64 MiB on $DRIVE.
new_volume() {
	[ ! -e $VOLUME ] || strongbox close study
	# A RAM disk's first touch is slow.
	[ -e touched ] || $SMALL || dd if=/dev/zero of=$DRIVE bs=1M count=160 conv=fsync 2>touched
	strongbox format $DRIVE --size 64M --counter none --no-keyslots --volume-key-file key \
		--crypt "$@"
	strongbox open $DRIVE study --counter none --volume-key-file key
}

message() {
	dmsetup message study 0 "$@"
}

field() {
	dmsetup status study | sed "s/.* $1=\([^ ]*\).*/\1/"
}

expect() {
	[ "$(field "$1")" = "$2" ] || fail "expected $1=$2 in: $(dmsetup status study)"
}

wait_for_jobs() {
	while [ "$(field job)" != none ]; do
		sleep "$(sized 0.5 0.1)"
	done
}

# io RW VERSION BLOCK-KIB FIRST-KIB SIZE-KIB [OPTION...]: direct I/O, one request at a time.
# Each block holds its version and offset, and a read fails unless it finds both.
# Sets $ms to the whole time, with a write's final flush, and $latency to the mean in ms.
# shellcheck disable=SC2034
io() {
	options="--rw=$1 --verify_pattern=0x0$2%o --bs=$3k --offset=$4k --size=$5k"
	case $1 in
	*write) options="$options --do_verify=0 --end_fsync=1" ;;
	esac
	shift 5
	# shellcheck disable=SC2086
	fio --name=study --filename=$VOLUME --direct=1 --thread --clocksource=clock_gettime --minimal \
		--verify=pattern --verify_fatal=1 --verify_state_save=0 $options "$@" >figures ||
		fail "wrong data, or an I/O error"
	ms=$(awk -F';' '/^3;/ { print $9 + $50 }' figures)
	latency=$(awk -F';' '/^3;/ { print ($40 + $81) / 1000 }' figures)
}

# calculate FORMAT EXPRESSION
calculate() {
	awk "BEGIN { printf \"$1\", ($2) }"
}

ratio() {
	calculate %.2fx "$1 / ($2 ? $2 : 1)"
}

row() {
	printf '| %s ' "$@"
	echo '|'
}

heading() {
	row "$@"
	printf '|---%.0s' "$@"
	echo '|'
}
