# SPDX-License-Identifier: GPL-2.0
"""Moves the point where the drive fails through an open, a workload and a close."""

import errno
from collections import Counter
from random import Random

import pytest
from faults import LONG, SEED, noting, spread, tally
from faults.drive import FOREVER
from faults.rig import REASONS, succeeds
from faults.workloads import mixed, switching, used_rig
from volumes import BLOCK, MIB

OPTIONS = ("cache_kib:16", "allow_discards")
RING = (16 * BLOCK, 64 * BLOCK)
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
    results = list(workload())
    flushed = rig.flush()
    failed = rig.faulty.counts().failed
    status = rig.status()
    assert failed or all(results), "a request failed on a sound drive"
    assert flushed or status["state"] == "ro", "a flush failed, and the status hides it"
    assert not (failed and kinds == "f" and flushed), "a failed flush went unnoticed"

    if status["state"] == "rw":
        rig.faulty.heal()
        assert rig.unreadable() == set()
        rig.close()
        return "carried_on" if all(results) else "error"

    assert status["reason"] in REASONS
    # This also waits for a commit that began before the failure.
    assert not rig.flush()
    ring = rig.drive.read(*RING)
    rig.faulty.heal()
    # Only the flakes of writes that failed in place may be unreadable meanwhile.
    assert all(len(rig.ledger.now[flake]) > 1 for flake in rig.unreadable())
    # Nothing is committed or sealed again, though the drive is now sound.
    assert not (rig.write(0) or rig.discard(0) or rig.flush() or rig.order("seal"))
    rig.mapped.suspend()
    rig.mapped.resume()
    rig.close()
    assert rig.drive.read(*RING) == ring
    return status["reason"]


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
    return outcomes


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("layout", ["plain", "mirror", "wide"])
def test_a_fault_at_any_point_of_a_workload(new_drive, cleanup, layout, fault):
    rig = used_rig(new_drive, cleanup, Random(SEED), layout, counter=True)

    def workload():
        random = Random(SEED)
        yield from mixed(rig, random, 30)
        yield rig.order("fold")
        yield from mixed(rig, random, 10)
        yield rig.order("seal")

    outcomes = sweep(rig, workload, fault, 30 if layout == "plain" else 6)
    if layout == "plain":
        assert set(outcomes) - {"carried_on"}, "no fault had any effect"


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_point_of_the_background_jobs(new_drive, cleanup, fault):
    rig = used_rig(new_drive, cleanup, Random(SEED), nuggets=16, drive_size=3 * MIB)
    assert sweep(rig, lambda: switching(rig, Random(SEED)), fault, 6)


@pytest.mark.guests("uml-debug")
@pytest.mark.parametrize("fault", ["all-reads", "one-write-torn", "drive-gone"])
def test_error_paths_satisfy_the_checkers(new_drive, cleanup, fault):
    rig = used_rig(new_drive, cleanup, Random(SEED), nuggets=16, drive_size=3 * MIB)

    def workload():
        yield from mixed(rig, Random(SEED), 15)
        yield from switching(rig, Random(SEED))

    assert sweep(rig, workload, fault, 4)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_point_of_an_open(new_drive, cleanup, fault):
    kinds, count, how = FAULTS[fault]
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True)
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
        rig.close()
    tally(points=len(points), refused=refused)
    # Everything that an open reads is stored twice, or read again.
    assert refused == 0 if fault == "one-read" else refused


@pytest.mark.parametrize("fault", [name for name in FAULTS if "read" not in name])
def test_a_fault_at_any_point_of_a_close(new_drive, cleanup, fault):
    kinds, count, how = FAULTS[fault]
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True)
    start = rig.snapshot()
    for point in range(100):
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
def test_nothing_is_committed_after_a_failed_write_in_place(new_drive, cleanup, layout, how):
    rig = used_rig(new_drive, cleanup, Random(SEED), layout, counter=True).open()
    assert rig.discard(0, 8) and rig.order("seal")
    # Clean flakes need no spare, so no merge brings a commit between the two writes.
    assert rig.write(0) and rig.write(5)
    before = rig.drive.read(*RING), rig.image()[1]
    rig.faulty.fail("w", 0, 1, how)
    assert not rig.write(0)
    assert rig.status()["reason"] == "overwrite_failed"

    assert not rig.flush()
    for message in ("seal", "fold", "crypt chacha8"):
        assert not succeeds(rig.message, message, errors=[errno.EROFS])
    assert rig.scrub() <= {0}
    rig.mapped.suspend()
    rig.mapped.resume()
    rig.close()
    assert (rig.drive.read(*RING), rig.image()[1]) == before
    rig.open()
    assert rig.unreadable() == set()
    assert rig.ledger.now[0] == rig.ledger.now[5] == {0}


@pytest.mark.parametrize("kinds", ["r", "w", "rwf"])
def test_a_drive_that_fails_at_random(new_drive, cleanup, kinds):
    """One volume lives through every round, so harm that was hidden has time to show."""
    random = Random(SEED)
    rig = used_rig(new_drive, cleanup, random, counter=True)
    outcomes = Counter()
    for _ in range(500 if LONG else 20):
        rig.open(*OPTIONS)
        assert rig.unreadable() == set()
        rig.faulty.fail(kinds, how=random.choice(("lost", "torn", "landed")),
                        percent=random.choice((1, 3, 10)))  # fmt: skip
        outcomes[run_into_fault(rig, lambda: mixed(rig, random, 40), kinds)] += 1
    rig.open().check_healthy()
    tally(rounds=outcomes.total(), **outcomes)
