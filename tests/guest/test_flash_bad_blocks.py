# SPDX-License-Identifier: GPL-2.0
"""Blocks that refuse writes for good, but still read."""

import random

import pytest
from faults import SEED, noting, spread
from faults.rig import Rig
from reader import audit
from volumes import BLOCK, MIB

RING = range(16, 80)


def new_rig(new_drive, cleanup, version=2, cached=True):
    options = ("--free-slots", 1) if version == 2 else ()
    rig = Rig(new_drive, cleanup, *options, version=version, drive_size=8 * MIB).open()
    if cached:
        rig.faulty.cache_writes()
    rig.fill()
    assert rig.flush()
    return rig


def refuse(rig, blocks):
    for block in blocks:
        rig.faulty.make_unwritable(block * BLOCK)


def all_sites(rig, kind):
    """Every address of each live block of that kind, by slot."""
    with rig.reader() as image:
        layout = image.regions[0].layout
        if kind == "leaf":
            return [[(layout.leaf_address(n, 0, s),) for s in (0, 1)] for n in range(72)]
        area = layout.node_area if kind == "node" else image.superblock.state_area
        count = layout.first_stand_in if kind == "node" else 3
        return [[area.addresses(i, slot) for slot in (0, 1)] for i in range(count)]


def work_without_fail(rig, rounds=3):
    """No data block is bad, so nothing at all may fail. Enough is listed to go round the spill."""
    choose = random.Random(SEED)
    for _ in range(rounds):
        for _ in range(12):
            assert all(rig.write(choose.randrange(rig.flakes - 4), 4) for _ in range(25))
            assert rig.flush()
        assert rig.order("fold")
        assert (rig.status()["state"], rig.status()["fault"]) == ("rw", "-")
        rig.reopen()
        assert rig.unreadable() == set()
    rig.close()
    with rig.reader() as image:
        assert [line for line in audit.problems(image) if "is bad" not in line] == []
        return image.blocks()


@pytest.mark.parametrize("version", [1, 2])
def test_one_copy_of_everything_is_enough(new_drive, cleanup, version):
    rig = new_rig(new_drive, cleanup, version, cached=False)
    choose = random.Random(SEED)
    sites = all_sites(rig, "node") + all_sites(rig, "state")
    refuse(rig, (choose.choice(copies) for site in sites for copies in site))
    refuse(rig, (148 + slot + choose.choice([0, 32]) for slot in range(32)))
    refuse(rig, [0, *choose.sample(RING, 40)])
    assert any(block.bad for block in work_without_fail(rig))


def test_stand_ins_take_the_blocks_that_have_no_copy_left(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup, cached=False)
    sites = all_sites(rig, "leaf")[::7] + all_sites(rig, "node")
    refuse(rig, (block for site in sites for copies in site for block in copies))
    moved = [block for block in work_without_fail(rig) if block.stand_in is not None]
    assert {block.kind for block in moved} == {"leaf", "node", "spare table", "top"}
    assert len({block.stand_in for block in moved}) == len(moved)


@pytest.mark.parametrize("version", [1, 2])
def test_refuges_take_those_of_the_head(new_drive, cleanup, version):
    rig = new_rig(new_drive, cleanup, version, cached=False)
    refuse(rig, (block for copies in all_sites(rig, "state")[0] for block in copies))
    refuse(rig, [1, *(148 + slot + copy for slot in (5, 6, 20) for copy in (0, 32))])
    assert any(block.in_refuge for block in work_without_fail(rig))


def test_a_leaf_with_nowhere_to_go_stays_in_the_list(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup, version=1, cached=False)
    refuse(rig, (block for site in all_sites(rig, "leaf")[::2] for (block,) in site))
    work_without_fail(rig)
    with rig.reader() as image:
        assert image.commit.list_end > image.commit.list_start


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("cached", [False, True])
def test_dozens_anywhere_fail_their_own_writes_at_most(new_drive, cleanup, version, cached):
    """With a cache that each failed write empties, unflushed writes may be lost, and reported."""
    rig = new_rig(new_drive, cleanup, version, cached=False)
    rig.close()
    start = rig.snapshot()
    with rig.reader() as image:
        end = image.regions[0].end
    for case in spread(1000, 2):
        with noting(f"case {case}"):
            choose = random.Random(case)
            rig.restore(start)
            if cached:
                rig.faulty.cache_writes()
            refuse(rig, choose.sample(range(end), 48))
            done = []
            for _ in range(3):
                rig.open()
                for _ in range(100):
                    done.append(rig.write(choose.randrange(rig.flakes - 1), choose.randint(1, 2)))
                    rig.ledger.fragile = cached
                    if cached:
                        rig.flush_after_outage()
                    rig.ledger.fragile = False
                assert rig.flush() and rig.order("fold")
                assert rig.status()["state"] == "rw"
                assert rig.unreadable() == set()
                rig.close()
            # A bad block fails no more writes than it would under dm-crypt, give or take.
            assert done.count(False) < len(done) * 2 * 1.5 * 48 / end


def test_an_overwrite_goes_elsewhere_if_its_free_slot_is_bad(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup, cached=False)
    with rig.reader() as image:
        rig.faulty.make_unwritable(image.regions[0].place_offset(0) + 4 * BLOCK)
    assert rig.write(1) and rig.flush()
    assert rig.faulty.counts().failed
    assert rig.unreadable() == set()
