# SPDX-License-Identifier: GPL-2.0
"""The shrink message and its job. The explorer cuts the power during them."""

import errno
import itertools
import os
from random import Random

import pytest
from faults import SEED, noting
from faults.ledger import ZEROS
from faults.rig import Rig, succeeds
from reader import audit
from volumes import BLOCK, MIB, KernelLog, error_of, wait_until

from lab import SCALE

NUGGETS = 200
# In flakes. It ends inside a nugget, and that inside a node.
KEPT = 70 * 4 + 1


def stir(rig, random, writes):
    """Overwrites whole nuggets, which moves their homes, and single flakes, which shuffles them."""
    for _ in range(writes):
        first = random.randrange(rig.flakes // 4) * 4
        assert rig.write(*random.choice(((first, 4), (first, 4), (first + 1, 1))))


def worn(new_drive, cleanup, *options, **shape):
    shape = {"nuggets": NUGGETS, "drive_size": 12 * MIB, "free_slots": 1} | shape
    rig = Rig(new_drive, cleanup, *options, **shape).open()
    rig.fill()
    assert rig.flush()
    stir(rig, Random(SEED), 2 * shape["nuggets"])
    assert rig.flush() and rig.order("fold")
    return rig


@pytest.fixture
def rig(new_drive, cleanup):
    return worn(new_drive, cleanup)


def remap(rig, flakes):
    rig.flakes, rig.size = flakes, flakes * BLOCK
    rig.load(*rig.options)
    rig.mapped.resume()


def begin_shrink(rig, flakes=KEPT):
    rig.ledger.changed(range(flakes, rig.flakes), ZEROS, True)
    remap(rig, flakes)
    rig.message(f"shrink {flakes * 8}")
    rig.ledger.flushed()


def grow(rig, flakes=NUGGETS * 4):
    rig.message(f"grow {flakes * 8}")
    remap(rig, flakes)


def end_of(rig):
    """In bytes. It fails while the answer is unfinished."""
    return int(rig.message("end")) * 512


def shrink(rig, flakes=KEPT):
    begin_shrink(rig, flakes)
    rig.finish_jobs()
    return end_of(rig)


def keep_out(rig, end):
    """As if the drive had been cut there."""
    rig.faulty.heal()
    rig.faulty.fail("rw", where=range(end, rig.drive.size))


def must_move(rig, kept=KEPT // 4 + 1):
    """The first flake of each nugget that stays, but has its home beyond the cut."""
    with rig.reader() as image:
        region = image.regions[0]
        return [image.flake(4 * n) for n in range(kept) if kept <= region.nugget(n).home < NUGGETS]


def check_sound(rig, excused=()):
    assert rig.flush()
    rig.reopen()
    assert rig.unreadable() == set()
    rig.close()
    with rig.reader() as image:
        problems = audit.problems(image)
        assert [line for line in problems if not any(text in line for text in excused)] == []
        for flake in range(0, rig.flakes, 17):
            rig.ledger.check(flake, image.read(flake * BLOCK, BLOCK))
    rig.open()


def check_regrowth(rig, excused=()):
    """The ledger has zeros for what was cut off. A shared place would show in the fill."""
    rig.faulty.heal()
    grow(rig)
    assert rig.unreadable() == set()
    rig.fill()
    check_sound(rig, excused)


@pytest.mark.guests("uml", "uml-debug")
@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ((), {}),
        ((), {"spares": 2, "free_slots": 0}),
        (("--allow-crypts", "freestyle-min"), {"spares": 40, "drive_size": 24 * MIB}),
    ],
    ids=["plain", "two-spares", "wide"],
)
def test_nothing_is_needed_or_left_beyond_the_end(new_drive, cleanup, options, shape):
    rig = worn(new_drive, cleanup, *options, **shape)
    rig.faulty.refuse_discards()
    assert len(must_move(rig)) > 10
    before = end_of(rig)
    end = shrink(rig)
    with rig.reader() as image:
        cell = len(image.regions[0].layout.cell_of(0)) * BLOCK
    assert before - end == (NUGGETS - KEPT // 4 - 1) * cell
    assert not any(rig.drive.read(end, before - end))

    rig.drive.write(end, os.urandom(before - end))
    keep_out(rig, end)
    stir(rig, Random(SEED), 100)
    check_sound(rig)
    assert rig.faulty.counts().failed == 0
    check_regrowth(rig)


def test_a_lone_spare_that_failed_merges_have_moved(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, nuggets=NUGGETS, spares=1, free_slots=0, drive_size=8 * MIB)
    rig.open().fill()
    for nugget in 150, 5:
        assert rig.flush() and rig.write(nugget * 4, 4) and rig.flush()
        with rig.reader() as image:
            home = image.regions[0].place_offset(nugget)
        rig.faulty.fail("w", count=1, where=range(home, home + 4 * BLOCK), error="nospace")
        assert rig.write(0, 4) and rig.flush()
        rig.faulty.heal()
    assert [flake.index for flake in must_move(rig)] == [5 * 4]
    keep_out(rig, shrink(rig))
    check_sound(rig)


def test_the_drive_can_be_cut_there_and_no_further(rig):
    end = shrink(rig)
    rig.close()
    rig.device = rig.drive.path
    rig.drive.resize(end - BLOCK)
    assert error_of(rig.open) == errno.ENOSPC
    rig.drive.resize(end)
    rig.open()
    check_sound(rig)


@pytest.mark.guests("uml", "uml-debug")
def test_writes_go_on_meanwhile(rig):
    random, rounds = Random(SEED), 0
    rig.options = ("background_kibps:16384",)
    rig.faulty.slow_down()
    begin_shrink(rig)
    while rig.status()["job"] == "shrink":
        stir(rig, random, 4)
        rounds += 1
    assert rounds > 1 and rig.status()["job_errors"] == 0
    keep_out(rig, end_of(rig))
    check_sound(rig)


def test_growth_calls_an_unfinished_one_off(rig):
    before, moves = end_of(rig), len(must_move(rig))
    rig.options = ("background_kibps:1",)
    begin_shrink(rig)
    wait_until(lambda: rig.status()["progress"][:2] != "0/", "the first step")
    assert rig.message("end").split() == [str(before // 512), "unfinished"]
    assert rig.order("fold") and 0 < len(must_move(rig)) < moves
    check_regrowth(rig)
    assert end_of(rig) == before and rig.status()["job"] == "none"


def test_added_regions_go_on_both_sides_of_a_mirror_and_pins_are_clipped(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, nuggets=NUGGETS, drive_size=32 * MIB).open()
    shrink(rig, 40 * 4)
    rig.message("mirror add chacha8")
    rig.finish_jobs()
    before = end_of(rig)
    grow(rig)
    rig.message(f"pin {30 * 32} {100 * 32} aes128-ctr")
    rig.message(f"pin {150 * 32} 32 chacha12")
    rig.fill()
    stir(rig, Random(SEED), 400)
    rig.finish_jobs()
    assert rig.flush()
    with rig.reader() as image:
        assert len(image.regions) == 4

    end = shrink(rig, 35 * 4)
    assert end < before
    assert rig.message("pins").split() == [str(30 * 32), str(5 * 32), "aes128-ctr"]
    keep_out(rig, end)
    for side in 0, 1:
        rig.message(f"mirror use {side}")
        check_sound(rig)
    with rig.reader() as image:
        assert [region.entry.nuggets for region in image.regions] == [35, 35]
    check_regrowth(rig)


def test_a_damaged_flake_holds_it_up_and_nothing_else(rig):
    victim = must_move(rig)[3]
    saved = rig.drive.read(victim.offset, BLOCK)
    rig.drive.write(victim.offset, bytes(BLOCK))
    with KernelLog() as log:
        begin_shrink(rig)
        wait_until(lambda: rig.status()["job_errors"], "the job to meet it")
    assert f"cannot move the nugget at sector {victim.index * 8}" in log.text
    assert "unfinished" in rig.message("end")
    assert all(rig.write(first, 4) for first in range(0, KEPT - 1, 4) if first != victim.index)
    assert rig.unreadable() == {victim.index}

    rig.drive.write(victim.offset, saved)
    rig.finish_jobs()
    keep_out(rig, end_of(rig))
    check_sound(rig)


@pytest.mark.parametrize("node", [1, 2], ids=["at-the-cut", "beyond-it"])
def test_a_lost_node_is_given_up_as_for_a_discard(rig, node):
    rig.close()
    with rig.reader() as image:
        region = image.regions[0]
        at = region.layout.node_index(1, node)
        for block in region.layout.node_area.addresses(at, region.pointer(1, node).slot):
            rig.drive.write(block * BLOCK, bytes(BLOCK))
    rig.open()
    keep_out(rig, shrink(rig))
    lost = set(range(64 * 4, KEPT)) if node == 1 else set()
    assert rig.unreadable() == lost
    assert all(rig.write(flake) for flake in lost)
    check_sound(rig, ["the state counts"])
    check_regrowth(rig, ["the state counts"])


def test_bad_blocks_can_be_cut_off_and_are_then_left_alone(rig):
    rig.faulty.refuse_discards()
    with rig.reader() as image:
        rig.faulty.make_unwritable(image.regions[0].place_offset(150), 5 * BLOCK)
    rig.fill()
    stir(rig, Random(SEED), 400)
    assert rig.flush()
    with rig.reader() as image:
        assert image.state.substituted
    end = shrink(rig)
    assert rig.status()["job_skips"]

    keep_out(rig, end)
    rig.message("crypt chacha8")
    rig.message("converge start")
    rig.wait_for_jobs(give_up=lambda: rig.faulty.counts().failed)
    assert rig.faulty.counts().failed == 0
    check_sound(rig)
    check_regrowth(rig)


@pytest.mark.parametrize("first", ["rekey", "shrink"])
def test_a_rekey_leaves_no_node_behind(new_drive, cleanup, first):
    """Only what is cut off was ever written below the last node that stays."""
    rig = Rig(new_drive, cleanup, nuggets=NUGGETS, drive_size=12 * MIB).open()
    assert rig.write(0, 64) and rig.write(100 * 4, 64) and rig.order("fold")
    rig.next_key = os.urandom(32)
    steps = [lambda: rig.message(f"rekey start {rig.next_key.hex()}"), lambda: shrink(rig)]
    for step in steps if first == "rekey" else reversed(steps):
        step()
    rig.finish_jobs()
    assert rig.status()["rekey"] == "-"
    check_sound(rig)
    check_regrowth(rig)


def test_refusals_change_nothing(new_drive, cleanup):
    old = Rig(new_drive, cleanup, version=1).open()
    remap(old, 8)
    assert error_of(old.message, "shrink 64") == errno.EOPNOTSUPP
    assert end_of(old) < old.drive.size

    rig = Rig(new_drive, cleanup).open()
    rig.fill()
    whole = rig.flakes
    remap(rig, 8)
    for sectors, error in (0, errno.EBUSY), (56, errno.EBUSY), (65, errno.EINVAL):
        assert error_of(rig.message, f"shrink {sectors}") == error
    assert error_of(rig.message, f"shrink {whole * 8 + 8}") == errno.ERANGE
    remap(rig, whole)
    assert rig.unreadable() == set()


def outage(rig, random, kinds, skip):
    """Gives whether the shrink lasted until it began."""
    rig.faulty.cache_writes(random.choice((50, 100)), 100)
    remap(rig, 21 * 4 + 1)
    count, how = random.choice((1, 3, 40)), random.choice(("lost", "torn", "landed"))
    rig.faulty.fail(kinds, skip, count, how="lost" if kinds == "r" else how)
    if succeeds(rig.message, f"shrink {rig.size // 512}"):
        rig.wait_for_jobs(give_up=lambda: rig.status()["job_errors"])
    met = rig.faulty.counts().failed
    rig.faulty.end_outage()
    if random.random() < 0.3:
        rig.reopen()
    rig.message(f"shrink {rig.size // 512}")
    # Or growth calls it off, wherever it has got to.
    if random.random() < 0.7:
        rig.finish_jobs()
        keep_out(rig, end_of(rig))
        assert rig.unreadable() == set()
    rig.ledger.changed(range(rig.flakes, 66 * 4), ZEROS, True)
    rig.faulty.heal()
    grow(rig, 66 * 4)
    assert rig.unreadable() == set()
    rig.fill()
    assert rig.flush() and rig.unreadable() == set()
    rig.close()
    with rig.reader() as image:
        excused = ("is bad", "the state counts")
        assert all(any(text in line for text in excused) for line in audit.problems(image))
    return met


@pytest.mark.parametrize(("kinds", "stride"), [("r", 6), ("w", 8), ("f", 4)])
def test_an_outage_at_any_point_loses_nothing(new_drive, cleanup, kinds, stride):
    rig, random = worn(new_drive, cleanup, nuggets=66, drive_size=4 * MIB), Random(SEED)
    rig.close()
    start, stride = rig.snapshot(), max(stride // SCALE, 1)
    for skip in itertools.count(random.randrange(stride), stride):
        rig.restore(start)
        rig.open()
        with noting(f"after {skip} good requests"):
            if not outage(rig, random, kinds, skip):
                break
    assert skip > 2 * stride
