# SPDX-License-Identifier: GPL-2.0
"""Who waits for whom: the threads that volumes keep, and requests that go out together."""

import os
from pathlib import Path
from random import Random

import pytest
from faults import SEED
from faults.rig import Rig
from faults.workloads import mixed, used_rig
from mapper import NO_FLUSH, NO_FREEZE
from volumes import MIB, wait_until


def rescuers():
    names = (path.read_text() for path in Path("/proc").glob("[0-9]*/comm"))
    return sum(name.removeprefix("kworker/R-").startswith("sbx") for name in names)


def numbers_of(path):
    number = os.stat(path).st_rdev
    return f"{os.major(number)}:{os.minor(number)}"


def reads_in_flight(device):
    return int(Path(f"/sys/dev/block/{numbers_of(device.path)}/inflight").read_text().split()[0])


def test_a_volume_keeps_one_thread(new_volume):
    new_volume(size=8 * MIB).open()
    before = rescuers()
    for _ in range(5):
        new_volume(size=8 * MIB).open("allow_discards")
    wait_until(lambda: rescuers() >= before + 5, "the threads' names")
    assert rescuers() == before + 5


def test_seals_that_flushes_may_wait_for_have_a_thread_too(new_volume, new_drive):
    new_volume(size=8 * MIB).open()
    before = rescuers()
    new_volume(size=8 * MIB, counter=f"dev:0:{new_drive(MIB).path}").open()
    wait_until(lambda: rescuers() == before + 2, "the threads' names", seconds=20)


def test_a_drive_that_hangs_holds_up_no_other_volume(new_drive, cleanup):
    random = Random(SEED)
    stuck, other = (used_rig(new_drive, cleanup, random).open() for _ in range(2))
    stuck.faulty.suspend(NO_FLUSH | NO_FREEZE)
    try:
        waiting = [stuck.threads.submit(stuck.discard, 8 * n, 4) for n in range(4)]
        waiting.append(stuck.threads.submit(stuck.write, 100, 12))
        waiting.append(stuck.threads.submit(stuck.flush))
        assert all(mixed(other, random, 200))
        assert not waiting[-2].done()
    finally:
        stuck.faulty.resume()
    assert all(request.result() for request in waiting)


@pytest.mark.parametrize("flakes", [1, 16])
def test_a_leaf_is_read_together_with_the_data(new_drive, cleanup, flakes):
    rig = Rig(new_drive, cleanup, nuggets=4, nugget_flakes=16).open()
    rig.fill()
    assert rig.order("fold")
    rig.reopen()
    # Brings in the node that all four leaves share.
    assert rig.read(0)

    rig.faulty.slow_down(500_000)
    before, most = rig.faulty.counts().reads, 0
    read = rig.threads.submit(rig.read, 32, flakes)
    while not read.done():
        most = max(most, reads_in_flight(rig.faulty))
    assert read.result()
    assert most == rig.faulty.counts().reads - before == 2
    rig.faulty.heal()
