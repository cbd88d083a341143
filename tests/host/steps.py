# SPDX-License-Identifier: GPL-2.0
"""Shell functions for a guest's script that takes volumes through many steps."""

import lab

SHELL = r"""
set -Eu
# A boot is dear, so one run reports every step that fails.
trap 'echo "failed: line $LINENO: $BASH_COMMAND"; cat /tmp/said' ERR
key=--volume-key-file=$SCRATCH/key
# It must outlast a reboot.
export STRONGBOX_STATE=$SCRATCH/state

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


def check(result: lab.Result) -> None:
    passed = result.status == 0 and "failed:" not in result.output
    assert passed, f"{result.output}\n{result.explain()}"
