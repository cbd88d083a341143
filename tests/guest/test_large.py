# SPDX-License-Identifier: GPL-2.0
"""A 16 TiB volume: the work of format and open, and the module's memory, are bounded."""

import os
import subprocess
import time
from pathlib import Path

import pytest
from volumes import BLOCK, GIB, KIB, MIB

TIB = 1024 * GIB


@pytest.fixture
def volume(new_volume):
    return new_volume("--size", "16T", size=17 * TIB)


def bytes_moved(drive):
    fields = Path(f"/sys/block/{os.path.basename(drive.path)}/stat").read_text().split()
    return 512 * (int(fields[2]) + int(fields[6]))


def kernel_memory():
    """What neither programs nor files use. The drive's contents and their index are a file's."""
    lines = Path("/proc/meminfo").read_text().splitlines()
    kib = {line.split(":")[0]: int(line.split()[1]) for line in lines}
    others = ("MemFree", "Buffers", "Cached", "AnonPages", "PageTables", "SReclaimable")
    return KIB * (kib["MemTotal"] - sum(kib[name] for name in others))


def test_format_and_open_touch_a_few_blocks(volume):
    assert volume.size == 16 * TIB
    assert volume.drive.file.stat().st_blocks * 512 < 5 * MIB
    before = bytes_moved(volume.drive)
    volume.open()
    assert bytes_moved(volume.drive) - before < 1 * MIB
    assert volume.read(volume.size - MIB, MIB) == bytes(MIB)


def test_a_discard_of_everything_skips_what_is_untouched(volume):
    volume.drive.refuse_discards()
    volume.open("allow_discards")
    offsets = [0, 3 * TIB, volume.size - BLOCK]
    for offset in offsets:
        volume.write(offset, os.urandom(BLOCK))
    volume.message("fold")
    before = bytes_moved(volume.drive)
    volume.discard(0, volume.size)
    assert bytes_moved(volume.drive) - before < 1 * MIB
    assert not volume.flakes()
    assert [volume.read(offset, BLOCK) for offset in offsets] == [bytes(BLOCK)] * 3


@pytest.mark.guests("uml")
def test_memory_is_capped_under_random_io(volume):
    volume.open()
    fio = ["fio", "--name=random", f"--filename={volume.path}", "--direct=1", "--ioengine=libaio"]
    fio += ["--rw=randwrite", "--iodepth=256", "--norandommap", "--random_generator=lfsr"]
    fio += ["--number_ios=45000", "--verify=crc32c", "--verify_state_save=0", "--output=/dev/null"]
    peak = 0
    with subprocess.Popen(fio) as process:
        while process.poll() is None:
            peak = max(peak, kernel_memory())
            time.sleep(0.05)
    assert process.returncode == 0
    assert volume.status()["folds"]

    # Recovery reads the pending list, and nothing that grows with the volume.
    volume.close()
    assert 16 * MIB < peak - kernel_memory() < 64 * MIB
    before = bytes_moved(volume.drive)
    volume.open()
    assert bytes_moved(volume.drive) - before < 5 * MIB


def test_shrinking_skips_what_is_untouched(volume):
    volume.drive.refuse_discards()
    data, far = os.urandom(MIB), 9 * TIB
    volume.open()
    for _ in range(40):
        for offset in far, 0, far + MIB, MIB:
            volume.write(offset, data)
        volume.flush()
    before = bytes_moved(volume.drive)
    volume.size = GIB
    volume.reload()
    volume.message("shrink", GIB // 512)
    volume.wait_for_jobs()
    assert bytes_moved(volume.drive) - before < 64 * MIB
    # The nodes and the spares stay as they were.
    assert int(volume.message("end")) * 512 < 22 * GIB

    volume.message("grow", 10 * TIB // 512)
    volume.size = 10 * TIB
    volume.reopen()
    assert volume.read(0, 2 * MIB) == 2 * data
    assert volume.read(far, 2 * MIB) == bytes(2 * MIB)
