# SPDX-License-Identifier: GPL-2.0
"""Swap on a volume, in a guest with little memory."""

import re

import pytest
from tool import MIB, sparse

import lab

# Each page holds its own number and the pass that wrote it. KASAN hoards freed objects until a slab
# allocation may block, as stat's does and none on the way to swap. They would fill the memory.
HOG = """
import mmap, os, random, struct, sys
pages, passes = int(sys.argv[1]) * 256, int(sys.argv[2])
memory = mmap.mmap(-1, pages * 4096, flags=mmap.MAP_PRIVATE)
runs = list(range(0, pages, 16))
for turn in range(passes + 1):
    for page in (first + i for first in runs for i in range(16)):
        if page % 16 == 0:
            os.stat("/")
        where = slice(page * 4096, (page + 1) * 4096)
        assert not turn or memory[where] == struct.pack("II", page, turn) * 512, page
        if turn < passes:
            memory[where] = struct.pack("II", page, turn + 1) * 512
    random.Random(turn).shuffle(runs)
"""

SCRIPT = """
set -e
head -c 32 /dev/urandom >/tmp/key
strongbox format /dev/drive0 -q --counter dev:0:/dev/drive1 --no-keyslots \
    --volume-key-file /tmp/key $FORMAT
strongbox open /dev/drive0 swap --counter dev:0:/dev/drive1 --volume-key-file /tmp/key \
    --allow-discards
[ -z "$MESSAGE" ] || dmsetup message swap 0 $MESSAGE
mkswap -q /dev/mapper/swap
swapon --discard /dev/mapper/swap
python3 -c "$HOG" 150 $PASSES &
python3 -c "$HOG" 150 $PASSES
wait $!
swapoff /dev/mapper/swap
dmsetup status swap
grep -E '^(pswpin|pswpout|oom_kill) ' /proc/vmstat | tr ' ' =
strongbox verify swap
"""

VOLUMES = {
    "plain": {"FORMAT": "", "MESSAGE": ""},
    "mirrored": {"FORMAT": "--size 400M --spares 8", "MESSAGE": "mirror add aes256-xts"},
}


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("guest", "volume"),
    [
        ("uml", "plain"),
        pytest.param("uml", "mirrored", marks=pytest.mark.slow),
        pytest.param("uml-debug", "plain", marks=pytest.mark.slow),
        pytest.param("debian", "plain", marks=pytest.mark.slow),
    ],
)
def test_heavy_swapping_in_256_mib(tmp_path, guest, volume):
    drives = [sparse(tmp_path / "drive", 900 * MIB), sparse(tmp_path / "counter", MIB)]
    passes = lab.SCALE if guest == "uml" else 1
    env = {"HOG": HOG, "PASSES": str(passes), **VOLUMES[volume]}
    options = {"memory": 256, "kernel_arguments": [lab.guests.PREEMPT], "timeout": 900}
    result = lab.boot(guest, SCRIPT, drives=drives, env=env, **options)
    assert result.status == 0, result.output
    figures = {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)\s", result.output)}
    print("tried:", {name: figures[name] for name in ("pswpin", "pswpout", "merges")})
    assert " rw " in result.output
    assert figures["oom_kill"] == figures["integrity_errors"] == 0
    assert min(figures["pswpin"], figures["pswpout"]) * 4096 > 64 * MIB
    assert "page allocation failure" not in result.console
