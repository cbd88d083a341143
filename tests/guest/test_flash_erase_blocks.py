# SPDX-License-Identifier: GPL-2.0
"""Any one erase block is lost: zeroed, all ones, or dead to reads and writes."""

import itertools
import random
from collections import defaultdict

import pytest
from faults import SEED, noting, spread, tally
from faults.rig import Rig
from reader import audit
from volumes import BLOCK, KIB, MIB, NUGGET

DRIVE = 256 * MIB
LARGEST = 8 * MIB
HARMS = ("zeros", "ones", "unreadable")
# In nuggets. The last step passes the first region's capacity by one, and then that one grows.
SIZES = {"as formatted": [420], "grown": [100, 256, 257, 360]}


def scatter(rig, choose, writes):
    for _ in range(writes):
        assert rig.write(choose.randrange(rig.flakes - 16), choose.choice([1, 1, 2, 16]))


@pytest.fixture(params=SIZES)
def full(request, new_drive, cleanup):
    """Closed, with shuffled and moved nuggets, borrowed spares, and a list that has spilled."""
    first, *later = SIZES[request.param]
    rig = Rig(new_drive, cleanup, "--size", first * NUGGET, nuggets=[first, *later][-1],
              nugget_flakes=128, spares=32, drive_size=DRIVE)  # fmt: skip
    rig.size = first * NUGGET
    rig.open()
    for nuggets in later:
        rig.size = nuggets * NUGGET
        rig.message(f"grow {rig.size // 512}")
    rig.reopen()
    rig.fill()
    choose = random.Random(SEED)
    assert rig.write(50 * 128, 512)
    scatter(rig, choose, 600)
    assert rig.order("fold")
    scatter(rig, choose, 100)
    assert rig.flush()
    rig.close()
    return rig


def test_no_span_holds_both_copies_of_a_block_or_too_many_leaves(full):
    """Tries every position, even those that no erase block could have."""
    at_stake = defaultdict(set)
    with full.reader() as image:
        assert {"spill", "node", "spare table"} <= {block.kind for block in image.blocks()}
        for block in image.blocks():
            if block.nugget is None:
                assert (max(block.addresses) - min(block.addresses)) * BLOCK >= LARGEST, block
            else:
                region = next(r for r in image.regions if r.entry.number == block.region)
                nugget = region.entry.first_nugget + block.nugget
                at_stake[block.addresses[0]].update(full.nugget(nugget))
        for flake in image.flakes():
            at_stake[flake.offset // BLOCK].add(flake.index)
    below = [0, *itertools.accumulate(len(at_stake[at]) for at in range(DRIVE // BLOCK))]
    for blocks in (size // BLOCK for size in (256 * KIB, 512 * KIB, 2 * MIB, LARGEST)):
        assert max(b - a for a, b in zip(below, below[blocks:], strict=False)) <= 4 * blocks


def harm(rig, how, offset, size):
    if how == "unreadable":
        rig.faulty.make_unreadable(offset, size, "io")
    else:
        rig.drive.write(offset, (b"\0" if how == "zeros" else b"\xff") * size)


def runs(flakes):
    for _, run in itertools.groupby(enumerate(sorted(flakes)), lambda pair: pair[1] - pair[0]):
        numbers = [flake for _, flake in run]
        for at in range(0, len(numbers), 512):
            yield numbers[at], len(numbers[at : at + 512])


def lose_and_mend(rig, how, offset, size):
    """Each case leaves a whole volume for the next, which shows that every copy was renewed."""
    with noting(f"{size} bytes at {offset}: {how}"):
        harm(rig, how, offset, size)
        rig.open()
        lost = rig.scrub()
        assert lost == rig.unreadable()
        assert len(lost) * BLOCK <= 4 * size
        rig.faulty.heal()
        assert all(rig.write(*run) for run in runs(lost))
        assert rig.flush() and rig.order("fold")
        rig.close()
    return len(lost)


def sweep(rig, cases):
    lost = [lose_and_mend(rig, *case) for case in cases]
    assert any(lost)
    with rig.reader() as image:
        assert [block for block in image.blocks() if block.bad] == []
    rig.open()
    assert rig.unreadable() == set()
    tally(erase_blocks=len(lost), most_flakes_lost=max(lost))


def test_a_lost_erase_block_costs_little_and_all_heals(full):
    """The first three hold the two halves of the head, and the two copies of the nodes."""
    positions = [0, 1, 2, *(3 + at for at in spread(DRIVE // LARGEST - 3, 1))]
    harms = itertools.cycle(random.Random(SEED).sample(HARMS, 3))
    sweep(full, [(next(harms), at * LARGEST, LARGEST) for at in positions])


@pytest.mark.slow
@pytest.mark.parametrize("how", HARMS)
def test_at_every_position(full, how):
    sweep(full, [(how, at, LARGEST) for at in range(0, DRIVE, LARGEST)])


@pytest.mark.slow
def test_small_erase_blocks_among_the_metadata(full):
    positions = range(0, 24 * MIB, 512 * KIB)
    sweep(full, [(*case, 512 * KIB) for case in zip(itertools.cycle(HARMS), positions)])


@pytest.mark.parametrize("offset", [0, LARGEST])
def test_a_half_of_the_head_stays_dead_through_a_power_cut(new_drive, cleanup, offset):
    rig = Rig(new_drive, cleanup, nuggets=8, nugget_flakes=128, drive_size=96 * MIB).open()
    rig.fill()
    assert rig.flush()
    rig.close()
    rig.faulty.make_unreadable(offset, 2 * MIB if offset else LARGEST, "io")
    rig.faulty.make_unwritable(offset, 2 * MIB if offset else LARGEST)
    choose = random.Random(SEED)
    for _ in range(3):
        rig.open("seal:3600")
        for _ in range(20):
            scatter(rig, choose, 5)
            assert rig.flush()
        assert rig.order("fold") and rig.write(0) and rig.flush()
        crashed = rig.drive.read(0, 24 * MIB)
        rig.close()
        rig.drive.write(0, crashed)
    rig.open()
    assert rig.unreadable() == set()
    rig.close()
    with rig.reader() as image:
        assert [line for line in audit.problems(image) if "is bad" not in line] == []


def test_a_large_commit_survives_its_half_of_the_ring(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, nuggets=8, nugget_flakes=128, drive_size=96 * MIB)
    rig.open("seal:3600")
    assert rig.write(0) and rig.flush() and rig.write(128, 256) and rig.flush()
    crashed, ledger = rig.drive.read(0, 24 * MIB), rig.ledger.copy()
    for offset in (0, LARGEST):
        rig.close()
        rig.drive.write(0, crashed)
        rig.drive.write(offset, bytes(MIB))
        rig.ledger = ledger.copy()
        rig.open()
        assert rig.unreadable() == set()
