# SPDX-License-Identifier: GPL-2.0
"""Chosen outages, where the outcome is exact. test_outages.py draws others at random."""

import errno
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from faults import SEED
from faults.outage import areas
from faults.rig import REPEAT_SECONDS, Rig
from faults.workloads import mixed, scatter, used_rig
from volumes import BLOCK, KernelLog, direct_read, direct_write, wait_until

LAYOUTS = pytest.mark.parametrize("layout", ["plain", "mirror"])


def is_well(rig):
    status = rig.status()
    return (status["state"], status["fault"], status["lost_flakes"]) == ("rw", "-", 0)


@pytest.mark.parametrize("kinds", ["w", "f", "rwf"])
def test_an_idle_user_sees_nothing_of_a_failed_seal(new_drive, cleanup, kinds):
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True).open("seal:1")
    rig.faulty.cache_writes()
    assert rig.write(0) and rig.flush()
    rig.faulty.fail(kinds)
    wait_until(lambda: rig.status()["fault"] == "io", "the seal to fail", seconds=60)
    rig.faulty.end_outage()
    wait_until(lambda: rig.status()["unsealed"] == 0, "the seal to be tried again", seconds=60)
    assert is_well(rig) and rig.flush()
    rig.check_healthy()


def lose_writes(rig):
    rig.faulty.cache_writes(lost_at_failure=100)
    assert rig.write(0, 3)
    rig.faulty.fail("f", count=1)


@pytest.mark.parametrize("between", ["nothing", "flush", "write", "pause"])
def test_a_loss_is_repeated_to_the_fua_write_after_the_flush(new_drive, cleanup, between):
    """That is how a journal's commit arrives, and most dm cores drop the flush's error."""
    rig = Rig(new_drive, cleanup).open()
    lose_writes(rig)
    began = time.monotonic()
    assert not rig.flush()
    if between == "flush":
        assert rig.flush()
    elif between == "write":
        assert not rig.write(9, fua=True)
    elif between == "pause":
        time.sleep(REPEAT_SECONDS)
    if rig.write(8, fua=True):
        assert between in ("flush", "write") and time.monotonic() - began >= REPEAT_SECONDS
    else:
        assert direct_read(rig.mapped.path, 8 * BLOCK, BLOCK) == bytes(BLOCK)
    assert rig.lost_flakes()
    time.sleep(REPEAT_SECONDS)
    assert rig.write(8, fua=True)


def test_the_fua_write_fails_unwritten_though_a_write_was_lost_during_the_flush(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    lose_writes(rig)
    rig.faulty.slow_down(100_000)
    with ThreadPoolExecutor() as pool:
        # It is applied after the flush has begun, and before that fails.
        write = pool.submit(direct_write, rig.mapped.path, 20 * BLOCK, bytes(BLOCK))
        time.sleep(0.02)
        assert not rig.flush()
        write.result()
    assert not rig.write(8, fua=True)
    assert direct_read(rig.mapped.path, 8 * BLOCK, BLOCK) == bytes(BLOCK)


def test_a_later_flush_ends_the_repeating_of_a_loss(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    lose_writes(rig)
    assert not rig.flush()
    time.sleep(REPEAT_SECONDS)
    assert rig.flush() and rig.write(8, fua=True)


def test_a_loss_is_still_reported_after_reloads_that_recover_from_the_drive(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    lose_writes(rig)
    wait_until(rig.lost_flakes, "the loss")
    rig.load("ignore_counter", read_only=True)
    rig.mapped.resume()
    rig.load()
    rig.mapped.resume()
    assert not rig.flush() and rig.flush()


def test_a_write_that_nobody_flushes_is_committed_after_an_outage(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    assert rig.write(0, 3)
    rig.faulty.fail("rwf")
    wait_until(lambda: rig.status()["fault"] == "io", "the commit to fail", seconds=60)
    rig.faulty.end_outage()

    def committed():
        with rig.reader() as image:
            return image.flake(0).written

    wait_until(lambda: committed() and is_well(rig), "the commit to be tried again", seconds=60)
    assert rig.flush()
    rig.check_healthy()


@pytest.mark.slow
@pytest.mark.parametrize("busy", [False, True], ids=["idle", "busy"])
def test_an_outage_of_two_minutes(new_drive, cleanup, busy):
    random = Random(SEED)
    rig = used_rig(new_drive, cleanup, random, counter=True).open("background_kibps:256")
    rig.message("crypt chacha12")
    rig.message("converge start")
    assert rig.write(0, 3)
    rig.faulty.fail("rwf")
    for _ in range(120):
        time.sleep(1)
        list(mixed(rig, random, 5 * busy))
    assert rig.status()["fault"] == "io"
    rig.faulty.heal()
    assert rig.unreadable() == set() and rig.write(5) and rig.flush()
    rig.wait_for_jobs()
    wait_until(lambda: is_well(rig), "a failed fold to be tried again")
    assert "chacha20" not in rig.status()["flakes"]
    rig.reopen()
    rig.check_healthy()


@LAYOUTS
def test_a_failed_flush_that_drops_nothing_loses_nothing(new_drive, cleanup, layout):
    rig = used_rig(new_drive, cleanup, Random(SEED), layout, counter=True).open()
    assert rig.write(0, 6)
    rig.faulty.fail("f")
    assert not rig.flush() and rig.last_errno == errno.EIO
    assert rig.status()["fault"] == "io"
    rig.faulty.heal()
    assert rig.flush() and is_well(rig)
    rig.reopen()
    rig.check_healthy()


@LAYOUTS
@pytest.mark.parametrize("unreadable", [False, True])
def test_dropped_writes_go_back_and_one_flush_says_so(new_drive, cleanup, layout, unreadable):
    rig = used_rig(new_drive, cleanup, Random(SEED), layout, counter=True, spares=16).open()
    assert rig.discard(0, 4) and rig.write(0, 2) and rig.order("seal")
    committed = rig.ledger.now[:4]
    rig.faulty.cache_writes()
    assert rig.write(1, 2)
    # A message that fails is no report to those who wrote.
    rig.faulty.fail("rf" if unreadable else "f")
    assert not rig.order("seal")
    rig.faulty.end_outage()

    rig.ledger.now[:4] = committed
    assert rig.unreadable() == set() and rig.write(3)
    assert not rig.flush() and rig.flush()
    assert rig.status()["lost_flakes"] in ((2,) if layout == "plain" else (2, 4))
    assert rig.scrub() == set()
    rig.reopen()
    rig.check_healthy()


@pytest.mark.parametrize("kinds", ["w", "f"])
def test_a_drive_with_no_space_is_named(new_drive, cleanup, kinds):
    rig = Rig(new_drive, cleanup).open()
    assert rig.write(0)
    rig.faulty.fail(kinds, error="nospace")
    assert not (rig.write(9) and rig.flush()) and rig.last_errno == errno.ENOSPC
    assert (rig.status()["state"], rig.status()["fault"]) == ("rw", "no_space")
    rig.faulty.heal()
    assert rig.write(9) and rig.flush() and is_well(rig)


def test_a_fold_beside_a_write_that_finds_no_space_names_that_cause(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    assert rig.write(0) and rig.order("fold")
    rig.faulty.slow_down(2000)
    rig.faulty.fail("w", where=areas(rig)["homes"][0], error="nospace")

    def a_fold_fails():
        with KernelLog() as log:
            fold = rig.threads.submit(rig.order, "fold")
            while not fold.done():
                assert not rig.write(9)
        assert "a fold failed (" not in log.text
        assert rig.order("fold")
        return "a fold failed: the drive is out of space" in log.text

    wait_until(a_fold_fails, "a write to fail during a fold", seconds=60)


def test_a_failed_fold_is_tried_again_as_soon_as_writes_work(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    assert rig.write(0) and rig.flush()
    rig.faulty.fail("w", where=areas(rig)["region"][0], error="nospace")
    assert not rig.write(9)
    # Each failure doubles its rest, up to 32 seconds.
    assert not any(rig.order("fold") for _ in range(6))
    rig.faulty.heal()
    assert rig.write(9)
    wait_until(lambda: is_well(rig), "the fold", seconds=25)


@pytest.mark.parametrize(
    ("kinds", "how"), [("rw", "lost"), ("r", "lost"), ("r", "flipped"), ("r", "zeroed")]
)
@pytest.mark.parametrize("area", ["spares", "homes"])
def test_merges_keep_what_they_cannot_read(new_drive, cleanup, area, kinds, how):
    """As when a volume spans two drives, and one of them is away."""
    rig = Rig(new_drive, cleanup, spares=16).open()
    rig.fill()
    assert rig.flush()
    # Most of each nugget, or little of it, so that the merge would read the failing part.
    for nugget in range(12):
        assert rig.write(4 * nugget, 1 if area == "spares" else 3)
    assert rig.flush()
    rig.faulty.fail(kinds, how=how, where=areas(rig)[area][0])
    for nugget in range(12, 20):
        rig.write(4 * nugget)
    assert rig.faulty.counts().failed
    rig.faulty.heal()
    assert rig.unreadable() == set() and rig.flush()
    scatter(rig, Random(SEED), 60)
    assert rig.flush()
    rig.reopen()
    assert rig.scrub() == rig.unreadable() == set()


@pytest.mark.parametrize("how", ["lost", "flipped", "zeroed"])
@pytest.mark.parametrize("area", ["leaves", "nodes"])
@pytest.mark.parametrize("layout", ["plain", "wide"])
def test_a_fold_keeps_the_records_that_it_cannot_read(new_drive, cleanup, layout, area, how):
    rig = used_rig(new_drive, cleanup, Random(SEED), layout).open()
    assert rig.order("fold")
    for first in range(0, rig.flakes, 3 * rig.nugget_flakes):
        assert rig.write(first)
    assert rig.flush()
    # It then has little of the tree in memory.
    rig.close()
    rig.open("cache_kib:16")
    rig.faulty.fail("r", how=how, where=areas(rig)[area][0])
    rig.order("fold")
    assert rig.faulty.counts().failed or (layout, area) == ("wide", "nodes")
    rig.faulty.heal()
    assert rig.unreadable() == set()
    rig.reopen()
    assert rig.scrub() == set()
    rig.check_healthy()
