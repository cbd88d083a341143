# SPDX-License-Identifier: GPL-2.0
"""The cache of tree blocks: how far it grows, and that the kernel can have it back."""

from pathlib import Path

import pytest
from faults.rig import Rig
from volumes import MIB

# Their leaves take 20 MiB.
NUGGETS = 5120


@pytest.fixture
def rig(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, flake_size=512, nugget_flakes=1, nuggets=NUGGETS,
              drive_size=80 * MIB).open()  # fmt: skip
    rig.fill()
    assert rig.order("fold")
    rig.close()
    return rig


def blocks_fetched(rig):
    """Reads every flake, each of which takes one request besides."""
    before = rig.faulty.counts().reads
    for first in range(0, NUGGETS, 512):
        assert rig.read(first, 512)
    return rig.faulty.counts().reads - before - NUGGETS


def test_it_follows_the_memory_and_gives_it_back(rig):
    rig.open()
    assert blocks_fetched(rig) > NUGGETS
    assert blocks_fetched(rig) == 0
    Path("/proc/sys/vm/drop_caches").write_text("2")
    assert blocks_fetched(rig) > 0.9 * NUGGETS
    assert blocks_fetched(rig) == 0


def test_it_keeps_to_a_given_cap(rig):
    rig.open("cache_kib:4096")
    blocks_fetched(rig)
    assert blocks_fetched(rig) >= NUGGETS - 1024
