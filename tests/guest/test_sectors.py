# SPDX-License-Identifier: GPL-2.0
"""Sectors that are smaller than a flake."""

import errno
import os
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from faults import SEED
from faults.drive import FaultyDrive
from reader import Image
from volumes import BLOCK, MIB, error_of, run


def limits(path, *names):
    queue = Path("/sys/dev/block/{}:{}/queue".format(*divmod(os.stat(path).st_rdev, 256)))
    return [int((queue / name).read_text()) for name in names]


@pytest.mark.parametrize(
    ("options", "version", "expected"),
    [
        ((), 2, [512, 4096]),
        (("--sector-size", 4096), 2, [4096, 4096]),
        (("--flake-size", 1024), 2, [512, 1024]),
        ((), 1, [4096, 4096]),
    ],
)
def test_what_a_volume_presents(new_volume, options, version, expected):
    volume = new_volume(*options, version=version).open()
    assert limits(volume.path, "logical_block_size", "physical_block_size") == expected


@pytest.mark.parametrize(
    ("crypt", "extra"),
    [("chacha20", "mirror"), ("aegis256x2", "4Kn"), ("aes256-xts", ""), ("freestyle-min", "")],
)
def test_any_sectors_read_back(new_volume, new_drive, crypt, extra):
    drive = new_drive(32 * MIB, 4096 if extra == "4Kn" else 512)
    options = ("--crypt", crypt, "--nugget-flakes", 8, "--free-slots", 1, "--size", MIB // 4)
    volume = new_volume(*options, device=drive.path).open()
    if extra == "mirror":
        volume.message("mirror add chacha12")
    choose, model = random.Random(SEED), bytearray(volume.size)
    for _ in range(300):
        offset = choose.randrange(0, volume.size, 512)
        size = min(512 * choose.choice([1, 1, 2, 7, 8, 9, 100]), volume.size - offset)
        if choose.random() < 0.6:
            model[offset : offset + size] = choose.randbytes(size)
            volume.write(offset, model[offset : offset + size])
        else:
            assert volume.read(offset, size) == model[offset : offset + size]
        if choose.random() < 0.1:
            volume.flush()
    volume.wait_for_jobs()
    volume.close()
    with Image(drive.file, volume.key) as image:
        assert all(image.read(side=side) == model for side in range(1 + (extra == "mirror")))


@pytest.fixture
def watched(new_volume, new_drive, cleanup):
    drive = new_drive()
    faulty = FaultyDrive(drive)
    cleanup.callback(faulty.remove)
    volume = new_volume(device=faulty.path).with_discards().open()
    volume.drive, volume.faulty = drive, faulty
    volume.data = os.urandom(16 * BLOCK)
    volume.write(0, volume.data)
    volume.flush()
    return volume


def test_writes_to_the_sectors_of_one_flake_do_not_undo_each_other(watched):
    watched.faulty.slow_down()
    with ThreadPoolExecutor(8) as threads:
        for _ in range(20):
            sectors = [os.urandom(512) for _ in range(8)]
            list(threads.map(watched.write, range(0, BLOCK, 512), sectors))
            assert watched.read(0, BLOCK) == b"".join(sectors)


def test_only_flakes_that_are_covered_in_part_are_read(watched):
    for offset, size, flakes in ((0, 4 * BLOCK, 0), (512, 512, 1), (512, 8 * BLOCK, 2)):
        before = watched.faulty.counts().sectors_read
        watched.write(offset, bytes(size))
        assert watched.faulty.counts().sectors_read - before == 8 * flakes


def test_a_failed_write_leaves_its_neighbours(watched):
    watched.faulty.fail("w", how="torn")
    assert error_of(watched.write, 1024, bytes(512)) == errno.EIO
    watched.faulty.heal()
    watched.reopen()
    assert watched.read(0, 16 * BLOCK) == watched.data


def test_part_of_a_lost_flake_is_refused_and_all_of_it_heals(watched):
    with Image(watched.drive.file, watched.key) as image:
        watched.drive.write(image.flake(1).offset, bytes(BLOCK))
    assert error_of(watched.read, BLOCK + 512, 512) == errno.EILSEQ
    assert error_of(watched.write, BLOCK + 512, bytes(512)) == errno.EILSEQ
    watched.write(BLOCK - 512, bytes(BLOCK + 1024))
    expected = watched.data[: BLOCK - 512] + bytes(BLOCK + 1024) + watched.data[2 * BLOCK + 512 :]
    assert watched.read(0, 16 * BLOCK) == expected


def test_a_discard_leaves_the_flakes_that_it_covers_in_part(watched):
    watched.discard(512, 3 * BLOCK)
    watched.discard(8 * BLOCK + 512, 1024)
    expected = watched.data[:BLOCK] + bytes(2 * BLOCK) + watched.data[3 * BLOCK :]
    assert watched.read(0, 16 * BLOCK) == expected


def test_a_filesystem_of_small_blocks_in_a_partition_at_sector_63(new_volume, cleanup, tmp_path):
    volume = new_volume().open()
    run("dmsetup", "create", "part", stdin=f"0 40000 linear {volume.path} 63")
    cleanup.callback(run, "dmsetup", "remove", "part")
    run("dmsetup", "mknodes", "part")
    run("mkfs.ext4", "-q", "-F", "-b", 1024, "/dev/mapper/part")
    files = {f"file{size}": os.urandom(size) for size in (1, 1500, 5000, 300_000, 2 * MIB)}
    mount = tmp_path / "mount"
    mount.mkdir()
    for reading in (False, True):
        run("mount", "/dev/mapper/part", mount)
        try:
            for name, data in files.items():
                assert (mount / name).read_bytes() == data if reading else (
                    (mount / name).write_bytes(data)
                )
        finally:
            run("umount", mount)
    run("e2fsck", "-fn", "/dev/mapper/part")
