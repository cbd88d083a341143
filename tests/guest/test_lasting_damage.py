# SPDX-License-Identifier: GPL-2.0
"""Blocks that stay bad stop nothing else, and nothing but the user gives them up."""

import errno
import itertools
from random import Random

import pytest
from faults import SEED
from faults.formats import FORMATS, across_formats
from faults.harm import DATA, survey
from faults.rig import Rig
from faults.workloads import used_rig
from reader import audit
from volumes import BLOCK, MIB, error_of, wait_until

from lab import SCALE

HOWS = ("medium", "io", "flipped")
HARMS = pytest.mark.parametrize("how", HOWS)


class Harm:
    """Damage that the test can take back, to show that the volume has given nothing up."""

    def __init__(self, rig, how, offsets):
        self.rig, self.how, self.offsets = rig, how, offsets
        self.originals = [rig.drive.read(offset, 16) for offset in offsets]
        for offset, data in zip(offsets, self.originals, strict=True):
            if how == "flipped":
                rig.drive.write(offset, self._flipped(data))
            else:
                rig.faulty.make_unreadable(offset, 512, how)

    @staticmethod
    def _flipped(data):
        return bytes(byte ^ 1 for byte in data)

    def undo(self):
        self.rig.faulty.heal()
        for offset, data in zip(self.offsets, self.originals, strict=True):
            if self.rig.drive.read(offset, 16) == self._flipped(data):
                self.rig.drive.write(offset, data)


def offsets_of(rig, flakes, side=0):
    with rig.reader() as image:
        return [image.flake(flake, side).offset for flake in flakes]


def churn(rig, random, flakes):
    """Enough to fill the pending list several times over, and to want every spare again."""
    for number in range(1500 * SCALE):
        flake = random.choice(flakes)
        # Three flakes are more than the free slots can take.
        assert rig.write(flake) if number % 2 else rig.write(flake - flake % rig.nugget_flakes, 3)
        assert number % 50 or rig.flush()
        if number % 400 == 399:
            rig.order("fold")
    assert rig.flush()
    status = rig.status()
    assert status["state"] == "rw" and status["folds"] >= 3 and status["merges"] > 100


def is_sound(rig):
    rig.check_healthy()
    rig.reopen()
    assert rig.scrub() == set()
    rig.close()
    with rig.reader() as image:
        return audit.problems(image) == []


@pytest.mark.parametrize(
    ("kind", "how", "form"), across_formats(itertools.product(["leaf", "node", "flakes"], HOWS))
)
def test_folds_and_merges_go_on_around_lasting_damage(new_drive, cleanup, kind, how, form):
    random = Random(SEED)
    rig = Rig(new_drive, cleanup, flake_size=512, nuggets=128, spares=8, drive_size=4 * MIB,
              **FORMATS[form]).open()  # fmt: skip
    rig.fill()
    assert rig.order("fold")
    # These nuggets hold spares or are shuffled, and have changes that wait for a fold.
    assert rig.write(0) and rig.write(4) and rig.flush()
    targets = survey(rig)
    if kind == "leaf":
        offsets = [t.copies[0] for t in targets if t.kind == "leaf" and t.identity[2] < 2]
        stake = set(range(8)) - {0, 4}
    elif kind == "node":
        with rig.reader() as image:
            area = image.regions[0].node_area
        # After the top block and the spare table comes the node of nuggets 0 to 63.
        offsets = [BLOCK * address for slot in (0, 1) for address in area.addresses(2, slot)]
        stake = set(range(64 * rig.nugget_flakes))
    else:
        stake = {0, 1, 4, 9}
        offsets = [t.copies[0] for t in targets if t.kind in DATA and t.identity[1] in stake]
    rig.close()
    rig.open("cache_kib:16")
    harm = Harm(rig, how, offsets)

    others = range(64 * rig.nugget_flakes, rig.flakes)
    churn(rig, random, others)
    assert stake - {0, 4} <= rig.unreadable() <= stake
    rig.reopen()
    churn(rig, random, others)
    assert rig.unreadable() <= stake
    harm.undo()
    assert is_sound(rig)


@pytest.mark.parametrize(("how", "form"), across_formats(HOWS))
def test_more_damaged_nuggets_than_spares_stop_no_other_write(new_drive, cleanup, how, form):
    rig = Rig(new_drive, cleanup, flake_size=512, drive_size=3 * MIB, **FORMATS[form]).open()
    rig.fill()
    assert rig.flush()
    bad = range(1, 40, rig.nugget_flakes)
    harm = Harm(rig, how, offsets_of(rig, bad))
    # A merge of each would rather copy the one flake that is left at home, which is the bad one.
    for flake in bad:
        assert rig.write(flake - 1) and rig.write(flake + 1, 2) and rig.flush()
    churn(rig, Random(SEED), range(40, rig.flakes))
    assert rig.unreadable() == set(bad)
    harm.undo()
    assert is_sound(rig)


@pytest.mark.parametrize("cure", ["mended", "rewritten", "discarded"])
def test_a_mirror_is_not_live_while_a_read_of_its_source_fails(new_drive, cleanup, cure):
    rig = used_rig(new_drive, cleanup, Random(SEED), drive_size=7 * MIB).open()
    harm = Harm(rig, "io", offsets_of(rig, [50]))
    rig.message("mirror add chacha12")
    # Only a retry that comes by itself could give up. A message makes the job start afresh.
    tries = 3 if cure == "mended" else 1
    wait_until(lambda: rig.status()["job_errors"] >= tries, "the job's errors", seconds=60)
    assert rig.status()["sides"].endswith("filling")
    assert error_of(rig.message, "mirror drop 0") == errno.EBUSY

    if cure == "mended":
        harm.undo()
    else:
        assert rig.write(50) if cure == "rewritten" else rig.discard(50)
    rig.finish_jobs()
    rig.message("mirror drop 0")
    rig.finish_jobs()
    assert is_sound(rig)


@HARMS
@pytest.mark.parametrize("kind", ["flake", "leaf"])
@pytest.mark.parametrize("stays", [0, 1])
def test_a_drop_first_heals_damage_that_nobody_has_met(new_drive, cleanup, stays, kind, how):
    rig = used_rig(new_drive, cleanup, Random(SEED), "mirror").open()
    assert rig.order("fold")
    rig.reopen()
    leaves = [t.copies[0] for t in survey(rig) if t.identity[:3] == ("leaf", stays, 12)]
    Harm(rig, how, offsets_of(rig, [50, 200], stays) if kind == "flake" else leaves)
    rig.message(f"mirror drop {1 - stays}")
    rig.finish_jobs()
    assert rig.unreadable() == set() and rig.status()["healed"]
    assert is_sound(rig)


@pytest.mark.parametrize(("kinds", "how"), [("r", "lost"), ("r", "flipped"), ("rw", "lost")])
@pytest.mark.parametrize("stays", [0, 1])
def test_a_drop_is_refused_while_the_other_side_cannot_be_read(
    new_drive, cleanup, stays, kinds, how
):
    rig = used_rig(new_drive, cleanup, Random(SEED), "mirror").open()
    with rig.reader() as image:
        (region,) = image.regions_of(stays)
    rig.faulty.fail(kinds, how=how, where=range(region.body * BLOCK, region.end * BLOCK))
    assert error_of(rig.message, f"mirror drop {1 - stays}") in (errno.ENODATA, errno.EIO)
    assert rig.status()["sides"].count("live") == 2 and rig.unreadable() == set()

    rig.faulty.heal()
    rig.message(f"mirror drop {1 - stays}")
    rig.finish_jobs()
    assert is_sound(rig)


def test_a_flake_that_a_fill_could_not_verify_is_copied_before_a_drop(new_drive, cleanup):
    rig = used_rig(new_drive, cleanup, Random(SEED), drive_size=7 * MIB).open()
    harm = Harm(rig, "flipped", offsets_of(rig, [50]))
    rig.message("mirror add chacha12")
    rig.wait_for_jobs()
    assert rig.status()["job_errors"] and rig.unreadable() == {50}
    assert error_of(rig.message, "mirror drop 0") == errno.ENODATA
    harm.undo()
    rig.message("mirror drop 0")
    rig.finish_jobs()
    assert is_sound(rig)


def test_only_the_user_gives_up_a_flake_that_both_sides_have_lost(new_drive, cleanup):
    rig = used_rig(new_drive, cleanup, Random(SEED), "mirror").open()
    Harm(rig, "flipped", offsets_of(rig, [50], 0) + offsets_of(rig, [50], 1))
    assert error_of(rig.message, "mirror drop 0") == errno.ENODATA
    assert rig.discard(50)
    rig.message("mirror drop 0")
    rig.finish_jobs()
    assert is_sound(rig)


def start_with_a_bad_flake(new_drive, cleanup, job, how):
    rig = used_rig(new_drive, cleanup, Random(SEED)).open()
    rig.message("forward off")
    harm = Harm(rig, how, offsets_of(rig, [50]))
    pin = [f"pin 0 {rig.size // 512} chacha12"]
    for message in pin if job == "pin" else ["crypt chacha12", "converge start"]:
        rig.message(message)
    return rig, harm


@pytest.mark.parametrize(("job", "how"), [("converge", "medium"), ("pin", "flipped")])
def test_a_job_leaves_a_bad_flake_as_it_is_and_says_so(new_drive, cleanup, job, how):
    rig, harm = start_with_a_bad_flake(new_drive, cleanup, job, how)
    rig.wait_for_jobs()
    status = rig.status()
    assert status["job_errors"] and "chacha20:1" in status["flakes"].split(",")
    assert rig.scrub() == rig.unreadable() == {50}
    harm.undo()
    assert is_sound(rig)


@pytest.mark.parametrize("job", ["converge", "pin"])
def test_a_job_does_the_rest_and_comes_back_to_a_read_that_failed(new_drive, cleanup, job):
    rig, harm = start_with_a_bad_flake(new_drive, cleanup, job, "io")
    wait_until(lambda: "chacha20:1," in rig.status()["flakes"], "all other flakes", seconds=60)
    assert rig.status()["job"] == job
    harm.undo()
    rig.finish_jobs()
    assert "chacha20" not in rig.status()["flakes"] and is_sound(rig)
