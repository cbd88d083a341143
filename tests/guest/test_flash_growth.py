# SPDX-License-Identifier: GPL-2.0
"""Growth never comes to an end while the drive has room, and costs little space."""

import os

import pytest
from reader import Image, audit
from volumes import BLOCK, GIB, MIB, run

NUGGET = 4 * BLOCK
SMALL = ("--nugget-flakes", 4, "--spares", 4, "--size", 8 * NUGGET)


def grow_often(volume, times, before=lambda nuggets: None):
    """Stamps the last nugget now and then, and checks them all at the end."""
    stamps = {}
    for step in range(times):
        before(volume.size // NUGGET + 1)
        volume.size += NUGGET
        volume.message("grow", volume.size // 512)
        if step % 50 == 0 or step == times - 1:
            volume.reopen()
            for _ in range(2):
                stamps[volume.size - NUGGET] = os.urandom(NUGGET)
                volume.write(volume.size - NUGGET, stamps[volume.size - NUGGET])
                volume.flush()
    volume.wait_for_jobs()
    volume.reopen()
    assert all(volume.read(offset, NUGGET) == data for offset, data in stamps.items())
    volume.close()
    with Image(volume.drive.file, volume.key) as image:
        assert (audit.problems(image), image.size) == ([], (8 + times) * NUGGET)
        return image.state


@pytest.mark.parametrize("version", [1, 2])
def test_a_thousand_times(new_volume, version):
    state = grow_often(new_volume(*SMALL, version=version).open(), 1000)
    assert len(state.regions) <= (20 if version == 1 else 4)
    assert state.features[2] == (version == 1)


def test_a_format_1_volume_that_grows_a_few_times_stays_as_its_release_knows_it(new_volume):
    state = grow_often(new_volume(*SMALL, version=1).open(), 15)
    assert (state.features[2], {region.capacity for region in state.regions}) == (0, {0})


def test_a_thousand_times_with_a_mirror(new_volume):
    volume = new_volume(*SMALL, size=192 * MIB).open()
    volume.message("mirror add chacha12")
    assert len(grow_often(volume, 1000).regions) <= 16


def test_as_the_drive_grows_a_little_at_a_time(new_volume):
    volume = new_volume("--nugget-flakes", 4, size=4 * MIB).open()
    sizes = set()
    for step in range(1, 301):
        os.truncate(volume.drive.file, 4 * MIB + step * 16 * BLOCK)
        run("losetup", "--set-capacity", volume.device)
        volume.message("grow")
        sizes.add(volume.status()["sectors"])
    assert len(sizes) > 200
    assert max(sizes) * 512 > 0.5 * os.path.getsize(volume.drive.file)
    assert len(volume.dump()["state"]["regions"]) <= 3


@pytest.mark.parametrize(
    ("size", "most"), [(GIB, 1.08), (16 * GIB, 1.04), (64 * GIB, 1.04), (4096 * GIB, 1.04)]
)
def test_overhead(new_volume, size, most):
    """With the 2 MiB that key slots would take."""
    assert size / new_volume(size=size - 2 * MIB).size <= most
