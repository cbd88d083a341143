# SPDX-License-Identifier: GPL-2.0
"""Forward switching and converge. The independent reader says which crypt holds each flake."""

import errno
import os
import random

import pytest
from switching import CRAWL, FLAKES, NUGGETS, PER_NUGGET, SECTORS, Box, holding, nugget
from volumes import BLOCK, run, wait_until

OLD, NEW = "chacha20", "aes256-ctr"


@pytest.fixture
def box(new_volume):
    return Box(new_volume).put()


@pytest.mark.parametrize(
    ("mode", "reciphered"),
    [("off", []), ("write", [1]), ("reread", [1, 3]), ("read", [1, 2, 3, 4])],
)
def test_each_variant_reciphers_the_nuggets_that_it_should(box, mode, reciphered):
    box.order(f"forward {mode}", f"crypt {NEW}")
    assert box.crypts() == holding(OLD)
    box.put(nugget(1)[2:3])
    box.get(nugget(2)[:1])
    box.get(nugget(3)[:2])
    box.get(nugget(3)[1:2])
    # Reading on through a nugget is not reading it again.
    box.get(nugget(4)[:4])
    box.get(nugget(4)[4:])
    box.wait_for_jobs()

    expected = holding(OLD) | holding(NEW, nugget(1)[2:3])
    for number in reciphered:
        expected |= holding(NEW, nugget(number))
    assert box.crypts() == expected


def test_reciphering_leaves_holes_and_current_flakes_alone(new_volume):
    box = Box(new_volume).put(range(3))
    box.order("forward off", f"crypt {NEW}")
    box.put(range(5, 6))
    with box.image() as image:
        keycount = image.flake(5).keycount
    box.order("forward read")
    box.get(nugget(0))
    box.wait_for_jobs()
    assert box.crypts() == holding(NEW, [0, 1, 2, 5])
    with box.image() as image:
        assert image.flake(5).keycount == keycount


def test_switching_back_reciphers_a_nugget_again(box):
    for crypt in (NEW, OLD, NEW):
        box.order(f"crypt {crypt}")
        box.put(range(1))
        box.wait_for_jobs()
        assert box.crypts() == holding(OLD) | holding(crypt, nugget(0))


def test_forward_off_cancels_what_is_queued(box):
    box.reload(CRAWL)
    box.order("forward read", f"crypt {NEW}")
    box.get()
    box.message("forward off")
    assert box.status()["job"] == "none" and box.flakes()[OLD] > FLAKES // 2


def test_a_read_only_table_reciphers_nothing(box):
    box.order("forward read", f"crypt {NEW}")
    box.stop_midway("converge start", "converge")
    box.close()
    before = box.drive.image()
    box.open(read_only=True)
    box.get()
    assert box.status()["job"] == "none"
    box.refuses(f"crypt {OLD}", errno.EROFS, "read-only")
    assert box.drive.image() == before


def test_refused_messages_change_nothing(box):
    box.refuses("crypt rot13", errno.EINVAL, "Unknown crypt")
    box.refuses("crypt freestyle-fast", errno.EMSGSIZE, "no room for the expansion")
    box.refuses("forward always", errno.EINVAL, "off, write, read or reread")
    box.refuses("converge", errno.EINVAL, "Unknown message")


def test_repeating_a_message_costs_no_commit(box):
    messages = (f"crypt {NEW}", "forward reread", "converge stop", "pin 0 8 chacha8", "hint 2 off")
    box.order(*messages)
    before = box.status()
    box.order(*messages)
    assert box.status() == before


def test_converge_passes_through_every_crypt(new_volume):
    box = Box(new_volume, "--allow-crypts", "freestyle-min", flakes=2 * PER_NUGGET)
    written = range(PER_NUGGET - 1, PER_NUGGET + 1)
    box.put(written)
    crypts = [line.split()[0] for line in box.message("crypts").splitlines() if line]
    assert len(crypts) >= 17
    for crypt in crypts:
        box.order(f"crypt {crypt}", "converge start")
        box.get(written)
        with box.image() as image:
            assert {flake.index: flake.crypt for flake in image.flakes()} == holding(crypt, written)
        assert box.flakes() == {crypt: len(written)}


@pytest.mark.parametrize(("flake_size", "nugget_flakes"), [(512, 128), (1024, 1), (4096, 128)])
def test_converge_in_a_volume_that_ends_inside_a_nugget(new_volume, flake_size, nugget_flakes):
    size = 131 * flake_size
    geometry = ("--flake-size", flake_size, "--nugget-flakes", nugget_flakes, "--size", size)
    box = Box(new_volume, *geometry)
    box.data[:] = os.urandom(size)
    box.write(0, box.data)
    box.order(f"crypt {NEW}", "converge start")
    assert box.crypts() == holding(NEW, range(131))


def scatter(box, rng, count):
    for _ in range(count):
        first = rng.randrange(FLAKES)
        box.put(range(first, min(first + rng.randint(1, 5), FLAKES)))
        if not rng.randrange(4):
            box.flush()


def test_converge_erases_every_old_ciphertext(new_volume):
    # With this many spares, some are free, and some stay borrowed to the end.
    box = Box(new_volume, "--spares", 16).put()
    rng = random.Random(1)
    old = box.ciphertexts()
    for _ in range(3):
        scatter(box, rng, 30)
        old |= box.ciphertexts()
    box.trim(nugget(5))
    box.trim(nugget(6)[3:5])
    box.order("fold", "forward off", f"crypt {NEW}")
    assert box.remnants(old) > FLAKES

    box.order("converge start")
    assert box.remnants(old) == 0
    assert set(box.crypts().values()) == {NEW}


def erase_the_spares(box):
    """Leaves a converge resting at the point where its erasure turns to the nuggets."""
    box.reload(CRAWL)
    box.message("converge start")
    while box.progress()[:2] < ("erase", box.status()["spares"] * PER_NUGGET * SECTORS):
        # A new table forgets the rest that the old one owed.
        box.reload(CRAWL)
    assert box.progress()[0] == "erase"


def in_spare(box, flake):
    with box.image() as image:
        return image.flake(flake).in_spare


def test_a_borrowed_spare_is_erased_in_its_turn(new_volume):
    box = Box(new_volume, "--spares", 8).put()
    old = box.ciphertexts()
    # Pins erase nothing, so this leaves old homes among the spares.
    box.order(f"crypt {NEW}", f"pin 0 {box.size // 512} {NEW}")
    box.put(nugget(20)[:1]).flush()
    erase_the_spares(box)
    with box.image() as image:
        flake = image.flake(nugget(20)[0])
        assert flake.in_spare
        rest = [box.drive.read(flake.offset + i * BLOCK, BLOCK) for i in range(1, PER_NUGGET)]
    assert not old.intersection(rest)


def test_a_merge_hands_no_old_ciphertext_to_a_spare_that_the_erasure_has_passed(new_volume):
    box = Box(new_volume, "--spares", 8).put()
    old = box.ciphertexts()
    box.trim(nugget(20)[1:])
    box.order(f"crypt {NEW}", f"pin 0 {box.size // 512} {NEW}")
    erase_the_spares(box)
    # Its only flake moves to a spare, so the merge gives up the home that the old data is in.
    box.put(nugget(20)[:1]).flush()
    assert in_spare(box, nugget(20)[0])
    others = iter(range(20))
    while in_spare(box, nugget(20)[0]):
        box.put(nugget(next(others))[:1]).flush()
    box.reload()
    box.wait_for_jobs()
    assert box.remnants(old) == 0
    assert set(box.crypts().values()) == {NEW}


def test_converge_stops_and_resumes_across_a_reopen(box):
    box.order(f"crypt {NEW}")
    box.stop_midway("converge start", "converge")
    box.message("converge stop")
    swept = box.flakes()[NEW]
    box.reopen()
    assert box.status()["job"] == "none"
    assert box.crypts() == holding(OLD) | holding(NEW, range(swept))

    box.message("converge start")
    assert box.progress()[1] * 512 >= swept * BLOCK
    box.close()
    box.open()
    box.wait_for_jobs()
    assert box.crypts() == holding(NEW)


def test_a_stopped_erasure_is_finished_by_the_next_converge(box):
    old = box.ciphertexts()
    box.order(f"crypt {NEW}", f"pin 0 {box.size // 512} {NEW}")
    box.reload(CRAWL)
    box.message("converge start")
    wait_until(lambda: box.status()["job"] == "erase", "the erasure")
    box.message("converge stop")
    assert box.remnants(old) > 0
    box.reload()
    box.order("converge start")
    assert box.remnants(old) == 0


@pytest.mark.parametrize("stopped", [False, True])
def test_another_crypt_starts_the_sweep_again(box, stopped):
    box.order(f"crypt {NEW}")
    box.stop_midway("converge start", "converge")
    box.message("converge stop" if stopped else "converge start")
    box.message("crypt chacha8")
    box.message("converge start")
    box.reload()
    box.wait_for_jobs()
    assert box.crypts() == holding("chacha8")


def test_converge_goes_past_a_damaged_flake_and_does_not_bless_it(box):
    box.damage([10])
    warning = run("strongbox", "switch", box.name, NEW, "--converge", "--wait").stderr
    assert "keep their old crypt" in warning
    assert box.flakes() == {OLD: 1, NEW: FLAKES - 1}
    box.get(range(10))
    box.get(range(11, FLAKES))
    with pytest.raises(OSError, match=os.strerror(errno.EILSEQ)):
        box.get(range(10, 11))


@pytest.mark.parametrize(
    ("verb", "options", "fate"),
    [
        ("pin", ("--offset", "0", "--size", "1M"), "keep their old crypt"),
        ("mirror add", (), "have no second copy"),
    ],
)
def test_the_other_sweeps_warn_of_a_damaged_flake_too(box, verb, options, fate):
    box.damage([10])
    assert fate in run("strongbox", *verb.split(), box.name, NEW, *options, "--wait").stderr


def test_converge_skips_what_was_never_written(new_volume):
    volume = new_volume("--spares", 2, size=1 << 40).open()
    data = os.urandom(BLOCK)
    offsets = [volume.size // NUGGETS // BLOCK * BLOCK * number for number in (0, 7, 31)]
    for offset in offsets:
        volume.write(offset, data)
    volume.message("fold")
    before = volume.status()["drive_blocks"]
    run("strongbox", "switch", volume.name, NEW, "--converge", "--wait")
    assert volume.flakes() == {NEW: 3}
    assert volume.status()["drive_blocks"] - before < 2048
    assert [volume.read(offset, BLOCK) for offset in offsets] == [data] * 3
