# SPDX-License-Identifier: GPL-2.0
"""Where format puts a volume on odd drives, and what open says once it has been moved."""

from pathlib import Path

import pytest
from tool import CHEAP, KEYSLOTS, MIB, dump, make_volume, poke, refused, run, strongbox
from tool.advice import follow
from tool.rig import MAPPED, NAME, Rig, load, store

pytestmark = pytest.mark.guests("uml")

SIZE = 16 * MIB
DATA = bytes(range(256)) * 64
NONE = ("--counter", "none")


def partition(rig: Rig, start: int, size: int = SIZE) -> Path:
    """Of a drive with logical sectors of 512 bytes, and physical ones of 4096."""
    number = len(rig.loops)
    below = rig.loop(size + MIB, 4096)
    disk = rig.stack(f"disk{number}", f"0 {(size + MIB) // 512} ebs {below} 0 1 8")
    return rig.stack(f"part{number}", f"0 {size // 512} linear {disk} {start}")


def said_by_open(drive: Path, *options: str) -> str:
    said = strongbox("open", drive, NAME, *NONE, *options).stderr
    strongbox("close", NAME)
    return said


@pytest.mark.parametrize(("start", "shift"), [(63, 1), (64, 0), (65, 7)])
def test_format_starts_on_a_physical_block(rig: Rig, start: int, shift: int) -> None:
    drive = partition(rig, start)
    assert strongbox("format", drive, *NONE, *CHEAP, "--crypt", "chacha20").stderr == ""
    assert dump(drive)["offset"] == KEYSLOTS // 512 + shift
    assert said_by_open(drive) == ""
    store(drive, DATA)
    assert load(drive, len(DATA)) == DATA


def test_a_shifted_volume_may_end_at_the_drives_last_sector(rig: Rig) -> None:
    drive = make_volume(partition(rig, 63))
    facts = dump(drive)
    sectors = facts["offset"] + 8 * facts["blocks"]
    exact = rig.stack("exact", f"0 {sectors} linear {drive} 0")
    store(exact, DATA)
    assert load(exact, len(DATA)) == DATA
    run("dmsetup", "remove", "exact")


def test_open_says_when_a_moved_volume_is_out_of_line(rig: Rig) -> None:
    first, second = make_volume(partition(rig, 63)), partition(rig, 64)
    store(first, DATA)
    poke(second, 0, first.read_bytes())
    assert "not aligned to the physical blocks" in said_by_open(second)
    assert said_by_open(second, "--readonly") == ""
    assert load(second, len(DATA)) == DATA

    native = rig.loop(SIZE, 4096)
    poke(native, 0, second.read_bytes())
    said = refused(1, "within one of the 4096-byte sectors", "open", native, NAME)
    follow(said, "To copy out only the data", cwd=rig.directory)
    assert (rig.directory / "rescued.img").read_bytes().startswith(DATA)


def test_open_says_when_physical_blocks_have_outgrown_the_flakes(rig: Rig) -> None:
    first, second = make_volume(rig.loop(), "--flake-size", 512), partition(rig, 0)
    assert said_by_open(first) == ""
    poke(second, 0, first.read_bytes())
    assert "4096 bytes, larger than the flakes of 512" in said_by_open(second)


@pytest.mark.parametrize("size", [512, 4096])
def test_the_volume_presents_the_sectors_that_were_asked_for(rig: Rig, size: int) -> None:
    strongbox("open", make_volume(rig.loop(), "--sector-size", size), NAME)
    assert run("blockdev", "--getss", "--getpbsz", MAPPED).stdout.split() == [str(size), "4096"]


def test_a_volume_is_found_behind_8_mib_that_cannot_be_read(rig: Rig) -> None:
    key = rig.directory / "key"
    key.write_bytes(bytes(range(32)))
    options = ("--volume-key-file", key, *NONE)
    drive = make_volume(rig.loop(80 * MIB), *options)
    store(drive, DATA)
    lost = 8 * MIB // 512
    table = rig.directory / "table"
    table.write_text(f"0 {lost} error\n{lost} {9 * lost} linear {drive} {lost}\n")
    run("dmsetup", "create", "worn", table)
    worn = Path("/dev/mapper/worn")
    assert load(worn, len(DATA), *options, "--readonly") == DATA
    strongbox("export", worn, rig.directory / "plain", *options)
    assert (rig.directory / "plain").read_bytes().startswith(DATA)


@pytest.mark.guests("debian")
def test_a_zoned_drive_is_refused_by_name() -> None:
    run("modprobe", "null_blk", "zoned=1", "zone_size=4", "gb=1")
    try:
        refused(4, "is a zoned drive", "format", "/dev/nullb0", *NONE, *CHEAP)
    finally:
        run("rmmod", "null_blk")
