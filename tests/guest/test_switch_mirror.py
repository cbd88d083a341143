# SPDX-License-Identifier: GPL-2.0
"""Mirrored switching: filling, reading, healing, dropping and erasing."""

import errno
import os
import random

import pytest
from switching import CRAWL, FLAKES, Box, Layer, holding, nugget
from volumes import BLOCK, MIB, direct_read, direct_write, run, wait_until

FIRST, SECOND, THIRD = "chacha20", "aes256-ctr", "aes128-ctr"


@pytest.fixture
def box(new_volume):
    return Box(new_volume).put()


@pytest.fixture
def mirrored(box):
    box.order(f"mirror add {SECOND}")
    return box


def extent(box, side):
    """In bytes."""
    with box.image() as image:
        (region,) = image.regions_of(side)
        return region.entry.start * BLOCK, region.end * BLOCK


def test_a_mirror_fills_around_writes_and_discards(box):
    box.trim(nugget(9))
    box.stop_midway(f"mirror add {SECOND}", "fill")
    assert box.status()["sides"] == f"0:{FIRST}:live,1:{SECOND}:filling"
    # In a nugget that is filled, in ones that are not, and in one that has nothing to copy.
    for number in (0, 20):
        box.put(nugget(number)[1:3])
        box.trim(nugget(number)[2:5])
    box.put(nugget(9)[4:5])
    box.put(nugget(21))
    box.trim(nugget(21))
    box.get()
    box.close()
    box.open()
    box.wait_for_jobs()

    assert box.status()["sides"] == f"0:{FIRST}:live,1:{SECOND}:live"
    written = [i for i in range(FLAKES) if any(box.data[i * BLOCK : (i + 1) * BLOCK])]
    assert (box.crypts(0), box.crypts(1)) == (holding(FIRST, written), holding(SECOND, written))


def test_the_sides_share_no_key_even_under_one_crypt(box):
    box.order(f"mirror add {FIRST}")
    box.put(range(16))
    with box.image() as image:
        secrets = {image.secret(flake) for side in (0, 1) for flake in image.flakes(side)}
        salts = {region.entry.salt for region in image.regions}
    assert (len(secrets), len(salts)) == (2 * FLAKES, 2)


@pytest.mark.parametrize("side", [0, 1])
def test_reads_come_from_the_chosen_side_alone(mirrored, side):
    mirrored.order(f"mirror use {side}")
    mirrored.reopen()
    mirrored.damage(range(FLAKES), 1 - side)
    mirrored.get()
    status = mirrored.status()
    assert (status["read_side"], status["integrity_errors"]) == (side, 0)
    assert status["crypt"] == (FIRST, SECOND)[side]


def test_a_switch_changes_the_side_that_is_read(mirrored):
    mirrored.order("mirror use 1", f"crypt {THIRD}", "converge start")
    assert (mirrored.crypts(0), mirrored.crypts(1)) == (holding(FIRST), holding(THIRD))


@pytest.mark.parametrize("side", [0, 1])
def test_a_read_heals_both_sides_of_its_nugget(mirrored, side):
    mirrored.order(f"mirror use {side}", "forward off", f"pin 24 8 {THIRD}")
    mirrored.damage([1, 3, 77], side)
    mirrored.damage([2], 1 - side)
    mirrored.get()
    mirrored.wait_for_jobs()
    assert mirrored.status()["healed"] == 4
    assert mirrored.crypts(0) == holding(FIRST) | {3: THIRD}
    assert mirrored.crypts(1) == holding(SECOND) | {3: THIRD}


def test_a_lost_leaf_is_healed(mirrored):
    mirrored.order("fold")
    with mirrored.image() as image:
        leaf = next(b for b in image.blocks() if (b.kind, b.region, b.nugget) == ("leaf", 0, 4))
    mirrored.close()
    direct_write(mirrored.device, leaf.addresses[0] * BLOCK, os.urandom(BLOCK))
    mirrored.open()
    mirrored.get(nugget(4)[:1])
    mirrored.wait_for_jobs()
    mirrored.order("fold", "mirror drop 1")
    assert mirrored.crypts() == holding(FIRST)


def test_a_flake_that_both_sides_have_lost_is_an_error_until_it_is_written(mirrored):
    mirrored.damage([5], 0)
    mirrored.damage([5], 1)
    for _ in range(2):
        with pytest.raises(OSError, match=os.strerror(errno.EILSEQ)):
            mirrored.get(range(5, 6))
        mirrored.wait_for_jobs()
    assert mirrored.status()["healed"] == 0
    mirrored.put(range(5, 6))
    assert (mirrored.crypts(0), mirrored.crypts(1)) == (holding(FIRST), holding(SECOND))


def test_filling_does_not_turn_a_damaged_flake_into_zeros(box):
    box.damage([5])
    box.order(f"mirror add {SECOND}", "mirror use 1")
    box.get(range(5))
    box.get(range(6, FLAKES))
    with pytest.raises(OSError, match=os.strerror(errno.EILSEQ)):
        box.get(range(5, 6))
    box.refuses("mirror drop 0", errno.ENODATA, "may be its only good copy")
    box.put(range(5, 6))
    box.order("mirror drop 0")
    assert box.crypts() == holding(SECOND)


def test_converge_heals_what_it_cannot_recipher(mirrored):
    mirrored.damage([5], 0)
    mirrored.order(f"crypt {THIRD}", "converge start")
    assert mirrored.crypts(0) == holding(THIRD)


def test_healing_does_not_wait_for_a_long_job(mirrored):
    mirrored.damage([FLAKES - 1], 0)
    mirrored.order("forward off", f"crypt {THIRD}")
    mirrored.reload("background_kibps:32")
    mirrored.message("converge start")
    mirrored.get(range(FLAKES - 1, FLAKES))
    wait_until(lambda: mirrored.status()["healed"], "the healing")
    assert mirrored.status()["job"] == "converge"


def test_a_drop_first_heals_the_damage_that_reads_have_found(mirrored):
    mirrored.damage([5, 50, 100], 0)
    mirrored.reload(CRAWL)
    mirrored.get()
    mirrored.message("mirror drop 1")
    mirrored.get()


@pytest.mark.parametrize("side", [0, 1])
def test_a_dropped_side_is_erased_across_a_reopen(new_volume, side):
    flakes = 5 * FLAKES
    box = Box(new_volume, "--crypt", THIRD, flakes=flakes, size=20 * MIB).put(range(flakes))
    box.order(f"mirror add {SECOND}", f"mirror use {side}")
    box.put(range(20))
    start, end = extent(box, side)
    box.stop_midway(f"mirror drop {side}", "drop")
    assert f"{side}:{(THIRD, SECOND)[side]}:erasing" in box.status()["sides"]
    assert box.status()["read_side"] == 1 - side
    assert any(direct_read(box.device, start, end - start))
    box.refuses(f"mirror use {side}", errno.ENOENT, f"no side {side}")
    box.refuses(f"mirror add {FIRST}", errno.EBUSY, "still being erased")
    box.put(range(10, 30))
    box.close()
    box.open()
    box.wait_for_jobs()

    assert direct_read(box.device, start, end - start) == bytes(end - start)
    assert box.status()["sides"] == f"{1 - side}:{(SECOND, THIRD)[side]}:live"
    assert box.crypts() == holding((SECOND, THIRD)[side], range(flakes))


def test_a_side_that_is_still_filling_can_be_dropped(box):
    box.stop_midway(f"mirror add {SECOND}", "fill")
    copies = box.ciphertexts(1)
    box.refuses("mirror use 1", errno.EBUSY, "still filling")
    box.refuses("mirror drop 0", errno.EBUSY, "only complete copy")
    box.message("mirror drop 1")
    box.reload()
    box.wait_for_jobs()
    assert copies and box.remnants(copies) == 0
    assert box.crypts() == holding(FIRST)


@pytest.mark.parametrize("spares", [1, 20])
def test_dropped_space_is_used_again(new_volume, spares):
    box = Box(new_volume, "--spares", spares).put()
    rng = random.Random(spares)
    extents = [extent(box, 0)]
    for turn, crypt in enumerate([SECOND, THIRD, FIRST, SECOND], 1):
        box.order(f"mirror add {crypt}")
        for first in rng.sample(range(FLAKES), 12):
            box.put(range(first, first + 1)).flush()
        box.order(f"mirror drop {1 - turn % 2}")
        assert box.crypts() == holding(crypt)
        assert box.status()["spares"] == spares
        extents.append(extent(box, turn % 2))
    assert extents[2:] == extents[:-2]


def test_any_volume_can_move_to_freestyle_and_back(new_volume):
    box = Box(new_volume).put(range(6, 10))
    box.order("mirror add freestyle-min", "mirror drop 0")
    box.reopen()
    assert box.crypts() == holding("freestyle-min", range(6, 10))
    box.order(f"mirror add {FIRST}", "mirror drop 1")
    assert box.crypts() == holding(FIRST, range(6, 10))


def test_a_mirror_takes_the_space_that_a_drive_has_gained(new_volume):
    box = Box(new_volume, size=3 * MIB).put()
    box.refuses(f"mirror add {SECOND}", errno.ENOSPC, "no room for a mirror")
    os.truncate(box.drive.file, 8 * MIB)
    run("losetup", "--set-capacity", box.device)
    box.order(f"mirror add {SECOND}")
    assert box.crypts(1) == holding(SECOND)


def test_refusals_change_nothing(box):
    box.refuses("mirror drop 0", errno.EPERM, "only complete copy")
    box.refuses("mirror use 1", errno.ENOENT, "no side 1")
    box.refuses("mirror use 2", errno.EINVAL, "sides are 0 and 1")
    box.order(f"mirror add {SECOND}")
    box.refuses(f"mirror add {THIRD}", errno.EEXIST, "a mirror already")


def test_repeating_a_message_is_harmless(box):
    for message in (f"mirror add {SECOND}", "mirror use 1", "mirror drop 0"):
        box.message(message)
        box.order(message, message)
    assert box.crypts() == holding(SECOND)


def test_an_erasure_that_fails_is_reported_and_holds_up_no_other_job(
    new_volume, new_drive, cleanup
):
    layer = Layer(new_drive(8 * MIB), cleanup)
    box = Box(new_volume, device=layer.path).put()
    box.order(f"mirror add {SECOND}")
    copies, (start, end) = box.ciphertexts(1), extent(box, 1)
    layer.set("error", end - BLOCK, end)
    result = run("strongbox", "mirror", "drop", box.name, 1, "--wait", check=False)
    assert result.returncode == 4 and "keeps failing" in result.stderr

    box.message(f"crypt {THIRD}")
    box.message("converge start")
    wait_until(lambda: box.flakes() == {THIRD: FLAKES}, "the sweep")
    assert box.status()["job"] == "drop" and box.status()["job_errors"] >= 3
    layer.set()
    box.wait_for_jobs()
    assert box.remnants(copies) == 0
    assert direct_read(box.device, start, end - start) == bytes(end - start)
