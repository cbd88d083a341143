# SPDX-License-Identifier: GPL-2.0
"""Moves the point where the drive fails through an open, a workload and a close."""

import itertools
from collections import Counter
from random import Random

import pytest
from faults import SEED, noting, spread, tally
from faults.drive import FOREVER
from faults.formats import FORMATS, across_formats
from faults.rig import succeeds
from faults.workloads import mixed, switching, used_rig
from volumes import MIB

from lab import SCALE

# Under the checkers the whole sweep takes too long, so they get a sample of their own.
pytestmark = pytest.mark.guests("uml")

OPTIONS = ("cache_kib:16",)
# The kinds of bio that fail, how many of them, and what becomes of a failed write.
FAULTS = {
    "one-read": ("r", 1, "lost"),
    "all-reads": ("r", FOREVER, "lost"),
    "one-write-lost": ("w", 1, "lost"),
    "one-write-torn": ("w", 1, "torn"),
    "one-write-landed": ("w", 1, "landed"),
    "all-writes-torn": ("w", FOREVER, "torn"),
    "one-flush": ("f", 1, "lost"),
    "drive-gone": ("rwf", FOREVER, "lost"),
}


def bios(rig, kinds):
    counts = dict(zip("rwf", rig.faulty.counts(), strict=False))
    return sum(counts[kind] for kind in kinds)


def run_into_fault(rig, workload, kinds):
    """Gives the outcome's name, and leaves the volume closed."""
    rig.ledger.fragile = "w" in kinds
    results = [*workload(), rig.flush()]
    failed = rig.faulty.counts().failed
    assert failed or all(results), "a request failed on a sound drive"
    assert rig.status()["state"] == "rw"

    rig.faulty.heal()
    assert rig.unreadable() == set()
    rig.flush_after_outage()
    lost = rig.lost_flakes()
    assert rig.ledger.fragile or not lost
    rig.ledger.fragile = False
    assert rig.write(0) and rig.flush()
    rig.close()
    if not failed:
        return "no_fault"
    return "lost_writes" if lost else "carried_on" if all(results) else "error"


def sweep(rig, workload, fault, most):
    kinds, count, how = FAULTS[fault]
    start = rig.snapshot()
    rig.open(*OPTIONS)
    rig.faulty.heal()
    assert all(list(workload()))
    total, status = bios(rig, kinds), rig.status()
    assert status["merges"] and status["folds"]
    rig.close()

    outcomes = Counter()
    for point in spread(total, most):
        with noting(f"the fault began at bio {point} of {total}"):
            rig.restore(start)
            rig.open(*OPTIONS)
            rig.faulty.fail(kinds, point, count, how)
            outcomes[run_into_fault(rig, workload, kinds)] += 1
            rig.open()
            rig.wait_for_jobs()
            rig.check_healthy()
            rig.close()
    tally(points=outcomes.total(), **outcomes)
    assert set(outcomes) - {"no_fault"}, "no run met its fault"
    return outcomes


@pytest.mark.parametrize(
    ("layout", "fault", "form"),
    across_formats(itertools.product(["plain", "mirror", "wide"], FAULTS)),
)
def test_a_fault_at_any_point_of_a_workload(new_drive, cleanup, layout, fault, form):
    rig = used_rig(new_drive, cleanup, Random(SEED), layout, counter=True, **FORMATS[form])

    def workload():
        random = Random(SEED)
        yield from mixed(rig, random, 30)
        yield rig.order("fold")
        yield from mixed(rig, random, 10)
        yield rig.order("seal")

    outcomes = sweep(rig, workload, fault, 30 if layout == "plain" else 6)
    if layout == "plain" and FAULTS[fault][1] == FOREVER:
        assert set(outcomes) - {"no_fault", "carried_on"}, "no fault had any effect"


@pytest.mark.parametrize(("fault", "form"), across_formats(FAULTS))
def test_a_fault_at_any_point_of_the_background_jobs(new_drive, cleanup, fault, form):
    rig = used_rig(new_drive, cleanup, Random(SEED), nuggets=16, drive_size=3 * MIB,
                   **FORMATS[form])  # fmt: skip
    sweep(rig, lambda: switching(rig, Random(SEED)), fault, 6)


@pytest.mark.guests("uml-debug")
@pytest.mark.parametrize("fault", ["all-reads", "one-write-torn", "drive-gone"])
def test_error_paths_satisfy_the_checkers(new_drive, cleanup, fault):
    rig = used_rig(new_drive, cleanup, Random(SEED), nuggets=16, drive_size=3 * MIB)

    def workload():
        yield from mixed(rig, Random(SEED), 15)
        yield from switching(rig, Random(SEED))

    sweep(rig, workload, fault, 4)


@pytest.mark.parametrize(("fault", "form"), across_formats(FAULTS))
def test_a_fault_at_any_point_of_an_open(new_drive, cleanup, fault, form):
    kinds, count, how = FAULTS[fault]
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True, **FORMATS[form])
    start = rig.snapshot()
    rig.faulty.heal()
    rig.open()
    total = bios(rig, kinds)
    rig.close()

    refused = 0
    points = spread(total, 25)
    for point in points:
        rig.restore(start)
        rig.faulty.fail(kinds, point, count, how)
        if succeeds(rig.open):
            rig.faulty.heal()
        else:
            refused += 1
            if kinds == "r":
                assert rig.faulty.counts().writes == 0 and rig.image() == start[0], point
            rig.faulty.heal()
            rig.open()
        assert rig.unreadable() == set(), point
        assert rig.write(0) and rig.flush(), point
        rig.close()
    tally(points=len(points), refused=refused)
    # Everything that an open reads is stored twice, or read again.
    if "r" in kinds:
        assert refused == 0 if fault == "one-read" else refused


@pytest.mark.parametrize(("fault", "form"), across_formats(f for f in FAULTS if "read" not in f))
def test_a_fault_at_any_point_of_a_close(new_drive, cleanup, fault, form):
    kinds, count, how = FAULTS[fault]
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True, **FORMATS[form])
    start = rig.snapshot()
    for point in range(200):
        rig.restore(start)
        rig.open()
        # These flakes are clean, so the list spills with no commit before the close.
        assert rig.discard(0, 200) and rig.flush()
        for flake in range(0, 200, 3):
            assert rig.write(flake)
        rig.faulty.fail(kinds, point, count, how)
        rig.close()
        failed = rig.faulty.counts().failed
        rig.faulty.heal()
        rig.open()
        rig.check_healthy()
        rig.close()
        if not failed:
            break
    tally(points=point)
    assert point and not failed


@pytest.mark.parametrize("how", ["lost", "torn", "landed"])
@pytest.mark.parametrize("layout", ["plain", "mirror"])
def test_a_failed_write_in_place_costs_at_most_its_own_flake(new_drive, cleanup, layout, how):
    rig = used_rig(new_drive, cleanup, Random(SEED), layout, counter=True).open()
    assert rig.discard(0, 8) and rig.order("seal")
    # Clean flakes need no spare, so no merge brings a commit between the two writes.
    assert rig.write(0) and rig.write(5)
    first = rig.ledger.now[0]
    rig.faulty.fail("w", how=how)
    assert not rig.write(0)
    rig.faulty.heal()

    # Unless the failed write left the first one whole, the flake is as it was committed.
    rig.ledger.now[0] = first if how == "lost" else frozenset([0])
    assert rig.unreadable() == set()
    status = rig.status()
    assert status["state"] == "rw" and bool(status["lost_flakes"]) == (how != "lost")
    assert rig.flush() == (how == "lost")
    assert rig.flush() and rig.scrub() == set()
    rig.reopen()
    rig.check_healthy()


@pytest.mark.parametrize(("kinds", "form"), across_formats(["rwf", "w", "r"]))
def test_a_drive_that_fails_at_random(new_drive, cleanup, kinds, form):
    """One volume lives through every round, so harm that was hidden has time to show."""
    random = Random(SEED)
    rig = used_rig(new_drive, cleanup, random, counter=True, **FORMATS[form])
    outcomes = Counter()
    for _ in range(20 * SCALE):
        rig.open(*OPTIONS)
        assert rig.unreadable() == set()
        rig.faulty.fail(kinds, how=random.choice(("lost", "torn", "landed")),
                        percent=random.choice((1, 3, 10)))  # fmt: skip
        outcomes[run_into_fault(rig, lambda: mixed(rig, random, 40), kinds)] += 1
    rig.open().check_healthy()
    tally(rounds=outcomes.total(), **outcomes)
