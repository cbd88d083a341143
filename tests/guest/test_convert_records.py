# SPDX-License-Identifier: GPL-2.0
"""A conversion's markers, work area and summaries: put back, edited or unreadable."""

import itertools
import os
import struct
from pathlib import Path

import pytest
from explorer import convert
from faults.drive import FaultyDrive
from tool import CHEAP, KEYSLOTS, MIB, make_key, poke, refused, strongbox
from tool.old import read_all
from tool.rig import NAME
from volumes import direct_read

pytestmark = pytest.mark.guests("uml")

SMALL = ("--nugget-flakes", 32)
SECOND_MARKER = 28 << 10


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


def stop_at_the_marker(old, faulty, *more, phase=0):
    """After the first one no signature is spoilt yet, so a filesystem still mounts."""
    for skip in itertools.count():
        faulty.fail("wf", skip=skip)
        strongbox(*old.command, *more, status=1)
        faulty.heal()
        marker = direct_read(old.drive, 0, 512)
        if b"strongbox-converting" in marker and marker[264] == phase:
            return


@pytest.fixture
def faulty(new_drive):
    return FaultyDrive(new_drive(12 * MIB))


@pytest.fixture
def half(faulty, new_old):
    """A plain drive that is half converted."""
    old = new_old("plain", drive=Path(faulty.path))
    faulty.make_unwritable(5 * MIB)
    assert "half converted" in strongbox(*old.command, *SMALL, status=1).stderr
    faulty.heal()
    return old


def home_of(old):
    """Where the work area is, and the size of each copy."""
    return struct.unpack_from("<QQ", direct_read(old.drive, 0, 512), 272)


def writes_nothing(old, status, words, *more):
    before = read_all(old.drive)
    said = refused(status, words, *old.command, *more)
    assert read_all(old.drive) == before
    return said


@pytest.mark.parametrize("seed", [2, 31, *slow(0, 1, 6, 10, 11, 15, 22)])
def test_progress_that_is_put_back_to_the_start_destroys_nothing(seed):
    tally = convert.replay(convert.History.replay_the_start, seed, 3)
    assert tally["replays finished"] and tally["replays refused"]


@pytest.mark.parametrize("seed", [0, *slow(1, 3, 5, 7)])
def test_progress_that_is_put_back_from_another_run_destroys_nothing(seed):
    tally = convert.replay(convert.History.replay_another_run, seed, 2)
    assert tally["replays finished"] and tally["replays refused"]


@pytest.mark.parametrize("seed", [4, *slow(1, 2, 3, 5)])
def test_a_summary_that_is_put_back_after_its_step_was_repeated_destroys_nothing(seed):
    assert convert.replay(convert.History.replay_a_summary, seed, 3)["replays finished"]


def test_the_records_of_a_start_that_was_undone_are_refused_later(new_drive, new_old):
    faulty = FaultyDrive(new_drive(13760 << 10))
    old = new_old("plain", drive=Path(faulty.path))
    # The first batch then has two cells, which a work area could cover.
    shape = ("--nugget-flakes", 16, "--spares", 16)
    stop_at_the_marker(old, faulty, *shape)
    start = read_all(old.drive)
    faulty.make_unwritable(5 * MIB)
    assert "half converted" in strongbox(*old.command, *shape, status=1).stderr
    faulty.heal()
    (first,) = struct.unpack_from("<Q", start, 272)
    home, size = home_of(old)
    assert size
    for at, n in (0, 512), (SECOND_MARKER, 512), (first, convert.FIRST_WORK), (home, 2 * size):
        poke(old.drive, at, start[at : at + n])
    writes_nothing(old, 6, "older than its data", *shape)


@pytest.mark.parametrize("verb", ["change", "add", "rekey"])
def test_records_that_are_put_back_at_the_end_cost_no_key_slot(half, tmp_path, verb):
    (home, size), was = home_of(half), read_all(half.drive)
    strongbox(*half.command)
    if verb == "rekey":
        strongbox("open", half.drive, NAME, *half.new_key)
        strongbox("rekey", NAME, "-d", half.key_file, "--wait")
        strongbox("close", NAME)
    else:
        strongbox("key", verb, half.drive, make_key(tmp_path / "2"), "-d", half.key_file, *CHEAP)
    poke(half.drive, 0, was[:512])
    poke(half.drive, home, was[home : home + 2 * size])
    writes_nothing(half, 6, "older than its data", "--accept-loss")


def test_the_second_marker_alone_keeps_a_new_conversion_off(half):
    home, size = home_of(half)
    for at in 0, home, home + size:
        poke(half.drive, at, bytes(512))
    said = writes_nothing(half, 8, f"zero the sector at byte {SECOND_MARKER}", "--force")
    assert "The same command" not in said


def test_a_second_marker_that_cannot_be_read_is_not_taken_for_none(half, faulty):
    poke(half.drive, 0, bytes(512))
    faulty.fail("r", count=1, where=range(SECOND_MARKER, SECOND_MARKER + 512))
    strongbox(*half.command, "--force", status=None)
    assert faulty.counts().failed
    strongbox(*half.command)
    half.check_converted()


def test_another_start_is_refused_beside_the_second_marker(faulty, new_old):
    old = new_old("plain", drive=Path(faulty.path))
    original = read_all(old.drive)
    stop_at_the_marker(old, faulty, *SMALL, phase=1)
    begun = read_all(old.drive)
    poke(old.drive, 0, original)
    faulty.make_unwritable(4 * MIB + 512 * 1024)
    shape = ("--nugget-flakes", 16, "--spares", 8, "--size", "6M")
    assert "half converted" in strongbox(*old.command, *shape, status=1).stderr
    faulty.heal()
    poke(old.drive, 0, begun[:512])
    poke(old.drive, 11 * MIB, begun[11 * MIB :])
    writes_nothing(old, 6, "older than its data")


def test_the_last_writes_are_done_again_on_other_sectors_and_over_a_bad_one(half, new_drive):
    faulty = FaultyDrive(new_drive(12 * MIB, 4096))
    poke(Path(faulty.path), 0, read_all(half.drive))
    half.drive = Path(faulty.path)
    faulty.make_unwritable(0)
    strongbox(*half.command, status=1)
    faulty.heal()
    assert direct_read(half.drive, KEYSLOTS, 4096) != bytes(4096)
    faulty.make_unreadable(20 << 10)
    strongbox(*half.command)
    half.check_converted()


def test_a_flake_that_is_converted_outlives_its_old_sector(faulty, new_old):
    old = new_old("plain", drive=Path(faulty.path), content=3 * MIB)
    # One batch, all of it beyond the old data. Its flush is the first after the second marker's.
    shape = (*SMALL, "--size", "3M", "--spares", 24)
    stop_at_the_marker(old, faulty, *shape, phase=2)
    faulty.fail("f", skip=3)
    strongbox(*old.command, status=1)
    faulty.heal()
    faulty.make_unreadable(MIB)
    strongbox(*old.command)
    old.check_converted()


def test_old_data_that_changes_after_a_cut_start_is_kept_once_that_is_accepted(faulty, new_old):
    old = new_old("plain", drive=Path(faulty.path))
    stop_at_the_marker(old, faulty, *SMALL)
    used = os.urandom(old.size - 4096)
    poke(old.drive, 4096, used)
    old.content = old.content[:4096] + used + old.content[old.size :]
    writes_nothing(old, 6, "has been used", *SMALL)
    strongbox(*old.command, *SMALL, "--accept-loss")
    old.check_converted()


@pytest.mark.parametrize("skip", range(5))
def test_one_wrong_read_before_a_stop_does_not_spoil_the_marker(faulty, new_old, skip):
    old = new_old("plain", drive=Path(faulty.path))
    # The read is of the first batch's room, and the stop at the work area's home.
    last = 12 * MIB - (192 << 10)
    faulty.fail("r", skip=skip, count=1, how="zeroed", where=range(last, last + 4096))
    faulty.make_unwritable(KEYSLOTS, 2 * MIB)
    assert "half converted" in strongbox(*old.command, *SMALL, status=1).stderr
    faulty.heal()
    strongbox(*old.command)
    old.check_converted()
