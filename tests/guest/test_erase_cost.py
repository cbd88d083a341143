# SPDX-License-Identifier: GPL-2.0
"""Erasing costs what the data costs, however large the drive."""

import os
from random import Random

import pytest
from faults import SEED
from faults.drive import FaultyDrive
from reader import Image
from volumes import BLOCK, GIB, MIB

DATA = 4 * MIB


@pytest.fixture(params=[1, 2], ids=["v1", "v2"])
def used(request, new_drive, new_volume, cleanup):
    """A little data on a large drive that takes secure erases, overwritten here and there."""
    drive = new_drive(4 * GIB)
    faulty = FaultyDrive(drive, erases=True)
    cleanup.callback(faulty.remove)
    volume = new_volume("--size", GIB, device=faulty.path, version=request.param).open()
    volume.drive, volume.data = drive, bytearray(os.urandom(DATA))
    volume.write(0, volume.data)
    volume.flush()
    for offset in Random(SEED).sample(range(0, DATA, BLOCK), 200):
        volume.data[offset : offset + BLOCK] = os.urandom(BLOCK)
        volume.write(offset, volume.data[offset : offset + BLOCK])
    volume.flush()
    return volume, faulty


def blocks_on(drive):
    """By offset, all that are not zeros."""
    found, at = {}, 0
    with drive.file.open("rb", buffering=0) as file:
        while at < drive.size:
            try:
                at = file.seek(at, os.SEEK_DATA)
            except OSError:
                break
            if (block := file.read(BLOCK)) != bytes(BLOCK):
                found[at] = block
            at += BLOCK
    return found


def cost(volume, faulty, *messages):
    faulty.heal()
    for message in messages:
        volume.message(message)
    volume.wait_for_jobs()
    volume.flush()
    counts = faulty.counts()
    print(messages, counts)
    return counts.sectors_written * 512, counts.sectors_read * 512, counts.erases


def test_converge_costs_what_the_data_costs(used):
    volume, faulty = used
    with Image(volume.drive.file, volume.key) as image:
        (region,) = image.regions
        places = [region.nugget(number).home for number in region.touched()]
        places += (spare.place for spare in region.spares)
    slots = range(0, region.layout.place_size, BLOCK)
    offsets = {region.place_offset(place) + slot for place in places for slot in slots}
    old = {block for offset, block in blocks_on(volume.drive).items() if offset in offsets}
    assert len(old) > DATA // BLOCK

    written, read, erases = cost(volume, faulty, "crypt chacha12", "converge start")
    assert written < 4 * DATA and read < 8 * DATA and erases <= 32
    assert not old & set(blocks_on(volume.drive).values())

    written, read, erases = cost(volume, faulty, "converge start")
    assert written < MIB // 2 and read < 8 * DATA and erases == 0
    assert volume.read(0, DATA) == volume.data and volume.flakes() == {"chacha12": DATA // BLOCK}


def test_converge_erases_neighbouring_places_at_once_unless_leaves_lie_between(used):
    volume, faulty = used
    volume.write(16 * MIB, os.urandom(DATA))
    volume.flush()
    _, _, erases = cost(volume, faulty, "crypt chacha12", "converge start")
    assert erases == (1 if volume.dump()["format_version"] == 1 else 0)


@pytest.mark.parametrize("side", [0, 1])
def test_a_drop_costs_what_the_data_costs(used, side):
    volume, faulty = used
    cost(volume, faulty, "mirror add chacha12")
    with Image(volume.drive.file, volume.key) as image:
        (region,) = image.regions_of(side)
    extent = range(region.entry.start * BLOCK, region.end * BLOCK)
    assert sum(offset in extent for offset in blocks_on(volume.drive)) >= DATA // BLOCK

    written, _, erases = cost(volume, faulty, f"mirror drop {side}")
    assert written < 4 * DATA and 1 <= erases <= 32
    assert not any(offset in extent for offset in blocks_on(volume.drive))
    assert volume.read(0, DATA) == volume.data
