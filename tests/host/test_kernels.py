# SPDX-License-Identifier: GPL-2.0
"""With each kernel and compiler the module has no warning, and reads what the others wrote."""

import json
import random
import re
from pathlib import Path

import pytest
from tool import MIB, dump, make_key, sparse, strongbox

import lab
from lab import product

pytestmark = pytest.mark.slow

# Each guest's kernel, as `uname -mr` starts and ends, and its page size in KiB.
GUESTS = {
    "uml-clang": ("6.12.", "x86_64", 4),
    "uml-own": ("6.12.", "x86_64", 4),
    "debian-5.10": ("5.10.", "x86_64", 4),
    "debian-oldest": ("6.1.", "x86_64", 4),
    "armhf": ("6.12.", "armv7l", 4),
    "debian-newest": ("", "x86_64", 4),
    "arm64-16k": ("6.12.", "aarch64", 16),
    "arm64-defconfig": ("6.12.", "aarch64", 4),
    "arm64": ("6.12.", "aarch64", 4),
}
# No multiple of 16 KiB, so that pieces straddle pages and nuggets.
PIECE = 5 * 4096

# Checks all that earlier guests wrote, then adds a piece in every crypt and a file.
VISIT = """
    set -e
    cd $SCRATCH
    uname -mr
    awk '/^KernelPageSize/ { print $2; exit }' /proc/self/smaps
    map() {
        dmsetup create box --table "0 $2 strongbox $KEY /dev/drive$1 0 dev:$(($1 * 16)):/dev/drive2"
        dmsetup mknodes
    }

    map 0 $RAW_SECTORS
    piece=$((TURN * $(echo $CRYPTS | wc -w)))
    head -c $((piece * PIECE)) data >/tmp/expected
    head -c $((piece * PIECE)) /dev/mapper/box | cmp - /tmp/expected
    dmsetup message box 0 forward off
    for crypt in ${WRITES:+$CRYPTS}; do
        dmsetup message box 0 crypt $crypt
        dd if=data of=/dev/mapper/box bs=$PIECE skip=$piece seek=$piece count=1 \\
            conv=fsync status=none
        piece=$((piece + 1))
    done
    dmsetup status box
    dmsetup remove box

    map 1 $FILES_SECTORS
    [ $TURN != 0 ] || mkfs.ext4 -q -b 4096 -O ^orphan_file /dev/mapper/box
    mount -t ext4 /dev/mapper/box /mnt
    [ $(ls /mnt | grep -c file) = $TURN ]
    for file in $(ls /mnt | grep file); do cmp data /mnt/$file; done
    cp data /mnt/file$TURN
    umount /mnt
    dmsetup remove box

    # The kernel's TPM buffer has different forms in these.
    [ $STRONGBOX_GUEST != debian-5.10 ] || modprobe tpm_tis
    [ -e /dev/tpmrm0 ] || exit 0
    options="--counter tpm:0x1500000 --volume-key-file key"
    truncate -s 8M /tmp/image
    strongbox format /tmp/image --no-keyslots $options
    cp /tmp/image /tmp/old
    strongbox open /tmp/image box $options
    strongbox close box
    strongbox open /tmp/old box $options || echo "refused with $?"
"""


def test_a_volume_moves_between_all_kernels(tmp_path: Path) -> None:
    crypts = [row["name"] for row in json.loads(strongbox("crypts", "--json").stdout)["crypts"]]
    (tmp_path / "data").write_bytes(random.Random(1).randbytes(len(GUESTS) * len(crypts) * PIECE))
    key = make_key(tmp_path / "key")
    drives = [sparse(tmp_path / name, 64 * MIB) for name in ("raw", "files", "counters")]
    script = """
        set -e
        format="strongbox format --no-keyslots --volume-key-file $SCRATCH/key"
        $format /dev/drive0 --counter dev:0:/dev/drive2 --allow-crypts freestyle-strong
        $format /dev/drive1 --counter dev:16:/dev/drive2 --flake-size 512
    """
    result = lab.boot("uml", script, drives=drives, scratch=tmp_path)
    assert result.status == 0, result.output
    env = {"KEY": key.read_bytes().hex(), "CRYPTS": " ".join(crypts), "PIECE": str(PIECE)}
    for name, drive in (("RAW_SECTORS", drives[0]), ("FILES_SECTORS", drives[1])):
        env[name] = str(dump(drive, "--volume-key-file", key)["sectors"])

    def visit(guest: str, **more: str) -> list[str]:
        tpm = tmp_path / f"tpm-{guest}" if guest.startswith("debian") else None
        options = {"drives": drives, "scratch": tmp_path, "env": env | more, "tpm": tpm}
        build = product.Options(strict=True, extras=False)
        result = lab.boot(guest, VISIT, build=build, real_time=True, **options)
        assert result.status == 0, f"{guest}: {result.output}\n{result.console[-2000:]}"
        assert not tpm or "refused with 6" in result.output
        return result.output.splitlines()

    flakes = dict.fromkeys(crypts, 0)
    for turn, (guest, (release, machine, page_kib)) in enumerate(GUESTS.items()):
        kernel, pages, status = visit(guest, TURN=str(turn), WRITES="1")[:3]
        assert kernel.startswith(release)
        assert (kernel.split()[1], int(pages)) == (machine, page_kib)
        # Not by a whole piece, since a large page takes its neighbours' flakes along.
        former, flakes = flakes, {c: int(re.findall(rf"\b{c}:(\d+)", status)[0]) for c in crypts}
        assert all(flakes[crypt] > former[crypt] for crypt in crypts)
    visit("uml-clang", TURN=str(len(GUESTS)))
