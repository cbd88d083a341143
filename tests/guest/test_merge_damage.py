# SPDX-License-Identifier: GPL-2.0
"""A merge that cannot read a flake of a mirror, and what may happen meanwhile."""

import subprocess
import time

import pytest
from faults.rig import Rig
from volumes import BLOCK, MIB, wait_until

SPARES = 16
SLOW_US = 400_000


def poll(condition, process):
    while process.poll() is None and not condition():
        time.sleep(0.001)
    assert condition()


@pytest.fixture
def rig(new_drive, cleanup):
    """Its merge of nugget 0 waits behind a slow read, and will then meet the damage on side 0."""
    rig = Rig(new_drive, cleanup, drive_size=8 * MIB, spares=SPARES).open()
    rig.message("mirror add chacha12")
    rig.wait_for_jobs()
    rig.fill()
    assert rig.flush() and rig.write(0) and rig.flush()
    with rig.reader() as image:
        rig.faulty.make_unreadable(image.flake(0, side=0).offset)
    # Merging starts when fewer than an eighth of the spares are free.
    *others, last = range(1, SPARES - SPARES // 8 + 1)
    for nugget in others:
        assert rig.write(nugget * rig.nugget_flakes)
    assert rig.order("fold") and rig.read(1)

    rig.faulty.slow_down(SLOW_US)
    reads = rig.faulty.counts().reads
    command = f"dd if={rig.mapped.path} of=/dev/null iflag=direct bs={BLOCK} skip=1 count=1"
    reader = cleanup.enter_context(subprocess.Popen([*command.split(), "status=none"]))
    poll(lambda: rig.faulty.counts().reads > reads, reader)
    rig.faulty.slow_down(0)
    assert rig.write(last * rig.nugget_flakes)
    return rig


def test_the_flake_is_healed_from_the_other_side(rig):
    wait_until(lambda: rig.status()["healed"] == 1, "the healing", seconds=60)
    rig.message("mirror drop 1")
    assert rig.unreadable() == set()


def test_a_drop_of_the_other_side_heals_it_first(rig):
    rig.message("mirror drop 1")
    assert rig.faulty.counts().failed
    assert rig.unreadable() == set()


def test_a_close_leaves_no_healing_behind(rig):
    rig.faulty.slow_down(SLOW_US)
    with subprocess.Popen(["dmsetup", "wipe_table", rig.mapped.name]) as closing:
        # All that follows the merge's failed read must be quick.
        poll(lambda: rig.faulty.counts().failed, closing)
        rig.faulty.slow_down(0)
    assert closing.returncode == 0
    # A job that outlived its volume would wake meanwhile, and a debug kernel would say so.
    time.sleep(0.5)
    rig.reopen()
    assert rig.unreadable() == set()
