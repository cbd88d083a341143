# SPDX-License-Identifier: GPL-2.0
"""Counters behind the kernel's real drivers, across sleep, reboots and a power cut."""

from pathlib import Path

from tool import MIB, make_key, sparse

import lab

SHELL = r"""
set -Eu
# A boot is dear, so one run reports every step that fails.
trap 'echo "failed: line $LINENO: $BASH_COMMAND"; cat /tmp/said' ERR
key=--volume-key-file=$SCRATCH/key

# exits CODE TEXT COMMAND...
exits() {
    local status=0
    "${@:3}" >/tmp/said 2>&1 || status=$?
    [ $status = "$1" ] && grep -q "$2" /tmp/said
}
format() { strongbox format "$1" --no-keyslots $key "${@:2}"; }
open() { strongbox open "$1" "${1##*/}" $key "${@:2}" 2>/tmp/said; }
close() { strongbox close "${1##*/}"; }
put() { echo "$2" | dd of="/dev/mapper/${1##*/}" bs=4K oflag=direct conv=sync,fsync status=none; }
holds() { [ "$(dd if="/dev/mapper/${1##*/}" bs=4K count=1 iflag=direct status=none |
    head -n1)" = "$2" ]; }
save() { dd if="$1" of="$SCRATCH/${1##*/}" bs=1M iflag=direct status=none; }
restore() { dd if="$SCRATCH/${1##*/}" of="$1" bs=1M oflag=direct conv=fsync status=none; }
sealed() { dmsetup status "${1##*/}" | grep -q ' unsealed=0 seal_errors=0 '; }
refused() { exits 6 'has been rolled back' strongbox open "$1" old $key "${@:2}"; }
"""

STACKED = r"""
lower=/dev/drive0 upper=/dev/mapper/drive0
open_upper() { strongbox open $upper upper $key --counter dev:16:/dev/drive1 "$@"; }

if [ "$STRONGBOX_BOOT" = 1 ]; then
    format $lower --counter dev:0:/dev/drive1
    open $lower --seal 3600
    format $upper --counter dev:16:/dev/drive1
    open_upper --seal 3600
    # The lower table is now the newer one.
    dmsetup table drive0 | dmsetup reload drive0
    dmsetup resume drive0
    put upper flushed
    save $lower
    echo unflushed | dd of=/dev/mapper/upper bs=4K oflag=direct conv=sync status=none
    busybox reboot -f
fi

open $lower --readonly
open_upper --readonly
holds upper unflushed
close upper
close $lower
# Upper: 2 at open, 1 at the reboot. Lower: 2, 3 at the reload, then 1 before and 1 after that.
value() { strongbox counter probe dev:$1:/dev/drive1 | sed -n 's/ *value: *//p'; }
[ "$(value 16)" = 3 ]
[ "$(value 0)" = 7 ]
restore $lower
refused $lower
"""


def check(result: lab.Result) -> None:
    passed = result.status == 0 and "failed:" not in result.output
    assert passed, f"{result.output}\n{result.explain()}"


def test_a_reboot_seals_volumes_that_are_stacked(tmp_path: Path) -> None:
    make_key(tmp_path / "key")
    drives = [sparse(tmp_path / "volume", 8 * MIB), sparse(tmp_path / "counters", MIB)]
    check(lab.boot("uml", SHELL + STACKED, drives=drives, scratch=tmp_path))
