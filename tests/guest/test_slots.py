# SPDX-License-Identifier: GPL-2.0
"""Free slots: small overwrites stay in their home, whatever that does to its order."""

import random

import pytest
from faults import SEED, noting, spread
from faults.rig import Rig
from reader import audit
from volumes import BLOCK, MIB


def new_rig(new_drive, cleanup, *options, free_slots=2, **shape):
    shape = {"nuggets": 12, "nugget_flakes": 16, "spares": 3, "drive_size": 16 * MIB} | shape
    rig = Rig(new_drive, cleanup, "--free-slots", free_slots, *options, **shape).open("seal:3600")
    rig.fill()
    assert rig.flush() and rig.order("fold")
    return rig


def displaced(rig):
    assert rig.flush()
    with rig.reader() as image:
        assert audit.problems(image) == []
        return {f.index for f in image.flakes() if f.slot != f.index % rig.nugget_flakes}


def test_small_overwrites_borrow_nothing_and_are_written_once(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup)
    choose = random.Random(SEED)
    for _ in range(30):
        before = rig.faulty.counts().sectors_written
        assert all(rig.write(choose.choice(rig.nugget(n)[:-1]), 2) for n in range(12))
        assert rig.faulty.counts().sectors_written - before == 12 * 2 * BLOCK // 512
        assert rig.flush()
    assert (rig.status()["merges"], rig.status()["free_spares"]) == (0, 3)
    assert len(displaced(rig)) > 100
    assert rig.unreadable() == set()


def test_the_first_needs_no_leaf_since_the_node_names_free_slots(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup, free_slots=4)
    assert all(rig.write(n * 16 + 1) for n in range(12)) and rig.flush() and rig.order("fold")
    rig.reopen()
    assert rig.read(0)
    before = rig.faulty.counts().reads
    assert all(rig.write(n * 16 + 5, 3) for n in range(1, 12))
    assert (rig.faulty.counts().reads - before, rig.status()["free_spares"]) == (0, 3)


def test_a_hot_flake_comes_back_to_its_own_slot(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup)
    for expected in ({5}, set(), {5}, set()):
        assert rig.write(5)
        assert displaced(rig) == expected


@pytest.mark.parametrize("how", ["overwrite", "discard"])
def test_replacing_all_of_a_nugget_puts_it_in_order(new_drive, cleanup, how):
    rig = new_rig(new_drive, cleanup)
    assert all(rig.write(flake) and rig.flush() for flake in (1, 7, 3, 12, 9))
    assert len(displaced(rig)) == 5
    if how == "discard":
        assert rig.discard(0, 16) and rig.flush()
    assert all(rig.write(first, 4) for first in range(0, 16, 4))
    assert displaced(rig) == set()


def test_appends_keep_their_own_slots(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup)
    assert rig.discard(4, 12) and rig.flush()
    assert all(rig.write(flake) and rig.flush() for flake in (0, 1, 2, 3, 1)) and rig.order("fold")
    rig.reopen()
    assert rig.write(4, 12)
    assert displaced(rig) <= {0, 1, 2, 3}
    assert rig.status()["free_spares"] == 3


def test_a_whole_shuffled_nugget_is_read_in_a_few_requests(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup, nuggets=2, nugget_flakes=128)
    for flake in random.Random(SEED).sample(range(128), 128):
        assert rig.write(flake) and rig.flush()
    assert len(displaced(rig)) > 120
    before = rig.faulty.counts().reads
    assert rig.read(0, 128)
    assert rig.faulty.counts().reads - before <= 3


def test_a_wrong_guess_at_an_unreadable_slot_costs_nothing(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup)
    with rig.reader() as image:
        own = image.flake(5).offset
    assert rig.write(5) and rig.flush() and rig.order("fold")
    rig.faulty.make_unreadable(own)
    rig.reopen()
    assert rig.read(4, 3)


def test_converge_erases_the_slots_that_flakes_have_left(new_drive, cleanup):
    rig = new_rig(new_drive, cleanup)
    choose = random.Random(SEED)
    for _ in range(200):
        assert rig.write(choose.randrange(rig.flakes - 9), choose.choice([1, 1, 9])) and rig.flush()
    rig.message("crypt chacha12")
    rig.message("converge start")
    rig.wait_for_jobs()
    assert all(rig.write(n * 16 + 3) and rig.flush() for n in range(12))
    rig.message("converge start")
    rig.wait_for_jobs()
    assert displaced(rig)
    with rig.reader() as image:
        region, live = image.regions[0], {flake.offset for flake in image.flakes()}
        places = [region.nugget(n).home for n in range(12)] + [s.place for s in region.spares]
        slots = [region.place_offset(place) + i * BLOCK for place in places for i in range(18)]
    assert {offset for offset in slots if any(rig.drive.read(offset, BLOCK))} == live


def step(rig, choose):
    first = choose.randrange(rig.flakes)
    count = min(choose.choice([1, 1, 1, 1, 2, 3, 7, 20, 40]), rig.flakes - first)
    action = choose.choices(
        ["write", "race", "discard", "flush", "fold", "read"], [60, 10, 4, 14, 2, 10]
    )[0]
    if action == "race":
        starts = (choose.randrange(max(first - 8, 0), first + 1) for _ in range(6))
        return rig.write_together([range(at, at + 1) for at in starts], flush=choose.random() < 0.5)
    if action == "flush":
        return rig.flush()
    return rig.order("fold") if action == "fold" else getattr(rig, action)(first, count)


SHAPES = {
    "one free slot": {"free_slots": 1, "nugget_flakes": 4},
    "whole nuggets": {"free_slots": 4, "nugget_flakes": 128, "nuggets": 5, "spares": 2},
    "small flakes": {"free_slots": 3, "flake_size": 512},
}


@pytest.mark.parametrize("shape", [*SHAPES, "wide"])
def test_any_mix_of_requests(new_drive, cleanup, shape):
    options = ("--crypt", "freestyle-min") if shape == "wide" else ()
    rig = new_rig(new_drive, cleanup, *options, **SHAPES.get(shape, {}))
    rig.faulty.slow_down(50)
    seen = 0
    for case in spread(1000, 3):
        with noting(f"case {case}"):
            choose = random.Random(case)
            assert all(step(rig, choose) for _ in range(250)) and rig.flush()
            assert rig.status()["merges"]
            rig.close()
            with rig.reader() as image:
                assert shape == "wide" or audit.problems(image) == []
                seen += sum(image.regions[0].nugget(n).shuffled for n in range(5))
            rig.open(*(["cache_kib:16"] if case % 2 else []))
            assert rig.unreadable() == set()
    assert seen


@pytest.mark.parametrize("shape", [*SHAPES, "wide"])
def test_a_drive_that_drops_its_cache_reverts_slots_and_merges(new_drive, cleanup, shape):
    options = ("--crypt", "freestyle-min") if shape == "wide" else ()
    rig = new_rig(new_drive, cleanup, *options, **SHAPES.get(shape, {}))
    rig.faulty.cache_writes(lost_at_failure=60)
    for case in spread(1000, 25):
        with noting(f"case {case}"):
            choose = random.Random(case)
            rig.ledger.fragile = True
            rig.faulty.fail("f", skip=choose.randrange(3), count=1)
            for _ in range(25):
                step(rig, choose)
            rig.faulty.end_outage()
            rig.flush_after_outage()
            assert rig.unreadable() == set()
            assert rig.flush()
            rig.ledger.fragile = False
    assert rig.lost_flakes()
    rig.reopen()
    assert rig.unreadable() == set()
    rig.close()
    with rig.reader() as image:
        assert shape == "wide" or audit.problems(image) == []


@pytest.mark.parametrize("flake", [2, 5])
def test_a_lost_write_is_reported_though_its_flake_was_moved_since(new_drive, cleanup, flake):
    rig = new_rig(new_drive, cleanup, spares=1)
    assert all(rig.write(other) and rig.flush() for other in (1, 2, 3))
    assert rig.write(8, 3) and rig.flush()
    rig.faulty.cache_writes()
    rig.ledger.fragile = True
    assert rig.write(flake)
    rig.faulty.fail("f", count=1)
    rig.write(16, 3)
    assert not rig.flush()
    assert rig.unreadable() == set()


@pytest.mark.parametrize(("nugget_flakes", "free_slots"), [(2, 3), (1, 2)])
def test_converge_spares_nuggets_smaller_than_their_free_slots(
    new_drive, cleanup, nugget_flakes, free_slots
):
    rig = new_rig(new_drive, cleanup, free_slots=free_slots, nugget_flakes=nugget_flakes)
    choose = random.Random(1)
    for _ in range(60):
        assert rig.write(choose.randrange(rig.flakes))
        assert choose.random() < 0.5 or rig.flush()
    assert all(rig.write(n * nugget_flakes, nugget_flakes) and rig.flush() for n in range(12))
    rig.message("converge start")
    rig.wait_for_jobs()
    assert rig.unreadable() == set()
