# SPDX-License-Identifier: GPL-2.0
"""Selective switching: pins, write hints and pinned files."""

import errno
import mmap
import os
import random

import pytest
import reader
from switching import FLAKES, SECTORS, Box, holding, nugget
from volumes import BLOCK, MIB, direct_write, kernel_is_before, run

USUAL, PINNED, OTHER = "chacha20", "aes256-ctr", "aes128-ctr"
MAX_PINS = 1536
SHORT, LONG = 2, 4


@pytest.fixture
def box(new_volume):
    return Box(new_volume).put()


def test_a_pin_reciphers_exactly_its_flakes_and_takes_new_writes(box):
    box.trim(range(20, 23))
    box.pin(range(5, 27), PINNED)
    box.wait_for_jobs()
    expected = holding(USUAL) | holding(PINNED, range(5, 27))
    assert box.crypts() == {i: crypt for i, crypt in expected.items() if i not in range(20, 23)}
    box.reopen()
    box.put(range(40))
    box.wait_for_jobs()
    assert box.crypts() == expected


def test_pins_split_join_and_replace_one_another(box):
    rng = random.Random(1)
    pinned, held = {}, holding(USUAL)
    for _ in range(40):
        first = rng.randrange(FLAKES)
        flakes = range(first, rng.randint(first + 1, min(first + 60, FLAKES)))
        crypt = rng.choice([PINNED, PINNED, OTHER, None])
        box.pin(flakes, crypt)
        box.wait_for_jobs()
        pinned |= holding(crypt, flakes)
        held |= holding(crypt, flakes if crypt else [])
        pins = box.pins()
        listed = {flake: crypt for flakes, crypt in pins for flake in flakes}
        assert listed == {flake: crypt for flake, crypt in pinned.items() if crypt}
        assert all(listed.get(flakes.stop) != crypt for flakes, crypt in pins)
    box.reopen()
    assert (box.pins(), box.status()["pins"]) == (pins, len(pins))
    assert box.crypts() == held


def test_a_pin_behind_the_job_is_not_missed(box):
    box.stop_midway(f"pin {100 * SECTORS} {100 * SECTORS} {PINNED}", "pin")
    box.pin(range(3, 9), OTHER)
    box.pin(range(250, 256), OTHER)
    box.close()
    box.open()
    box.wait_for_jobs()
    others = holding(OTHER, [*range(3, 9), *range(250, 256)])
    assert box.crypts() == holding(USUAL) | holding(PINNED, range(100, 200)) | others


def test_forward_and_converge_leave_pins_alone_until_they_go(box):
    box.pin(range(6, 11), PINNED)
    box.order("forward read", f"crypt {OTHER}")
    box.get(range(16))
    box.wait_for_jobs()
    pinned = holding(PINNED, range(6, 11))
    assert box.crypts() == holding(USUAL) | holding(OTHER, range(16)) | pinned
    box.order("converge start")
    assert box.crypts() == holding(OTHER) | pinned

    box.pin(range(6, 11))
    assert box.crypts() == holding(OTHER) | pinned
    box.get(nugget(0))
    box.wait_for_jobs()
    assert box.crypts() == holding(OTHER) | holding(PINNED, range(8, 11))


def test_unpinning_behind_a_sweep_starts_it_again(box):
    box.order(f"pin 0 {2 * SECTORS} {PINNED}", f"crypt {OTHER}")
    box.stop_midway("converge start", "converge")
    box.pin(range(2))
    box.reload()
    box.wait_for_jobs()
    assert box.crypts() == holding(OTHER)


def test_a_volume_holds_1536_pins_and_refuses_the_next(new_volume):
    flakes = 2 * MAX_PINS + 8
    box = Box(new_volume, "--crypt", OTHER, flakes=flakes, size=20 * MIB).put(range(flakes))
    pins = [(range(i, i + 1), PINNED) for i in range(0, 2 * MAX_PINS - 2, 2)]
    pins.append((range(flakes - 4, flakes), PINNED))
    # The first few go last, and shift all the others along.
    for flake_range, crypt in pins[3:] + pins[:3]:
        box.pin(flake_range, crypt)
    box.wait_for_jobs()
    box.refuses(f"pin {(flakes - 6) * SECTORS} 8 {PINNED}", errno.EMLINK, "at most 1536 pins")
    box.refuses(f"unpin {(flakes - 3) * SECTORS} 8", errno.EMLINK, "at most 1536 pins")
    box.reopen()
    assert box.pins() == pins
    pinned = [flake for flake_range, _ in pins for flake in flake_range]
    assert box.crypts() == holding(OTHER, range(flakes)) | holding(PINNED, pinned)
    box.pin(range(flakes))
    assert box.pins() == []


def test_refused_pins_and_hints_change_nothing(box):
    end = FLAKES * SECTORS
    for where in ("0 0", f"{end} 8", f"{end - 8} 16", f"8 {2**64 - 8}"):
        box.refuses(f"pin {where} {PINNED}", errno.ERANGE, "beyond the volume")
    box.refuses(f"unpin {end} 8", errno.ERANGE, "beyond the volume")
    box.refuses(f"pin 1 8 {PINNED}", errno.EINVAL, "whole flakes")
    box.refuses(f"pin 0 9 {PINNED}", errno.EINVAL, "whole flakes")
    box.refuses("pin 0 8 freestyle-min", errno.EMSGSIZE, "no room for the expansion")
    box.refuses("hint 2 freestyle-min", errno.EMSGSIZE, "no room for the expansion")
    for hint in (0, 6):
        box.refuses(f"hint {hint} {PINNED}", errno.EINVAL, "from 1 to 5")


def test_pins_hold_on_every_side_of_a_mirror(box):
    box.pin(range(3, 12), PINNED)
    box.wait_for_jobs()
    box.stop_midway(f"mirror add {OTHER}", "fill")
    # One part of this is filled already, and the rest is not.
    box.pin(range(2), PINNED)
    box.pin(range(200, 210), PINNED)
    box.reload()
    box.wait_for_jobs()
    box.pin(range(100, 103), PINNED)
    box.put(range(8, 16))
    box.wait_for_jobs()
    pinned = holding(PINNED, [0, 1, *range(3, 12), *range(100, 103), *range(200, 210)])
    assert box.crypts(0) == holding(USUAL) | pinned
    assert box.crypts(1) == holding(OTHER) | pinned


def test_a_mirror_makes_room_for_the_crypts_of_pins_and_hints(new_volume):
    for message, hint in (("pin 0 8 freestyle-min", 0), (f"hint {LONG} freestyle-min", LONG)):
        box = Box(new_volume, "--allow-crypts", "freestyle-min")
        box.order(message)
        box.put(range(1), hint).put(range(1, 2))
        box.order(f"mirror add {OTHER}", "mirror drop 0")
        assert box.crypts() == {0: "freestyle-min", 1: OTHER}


def test_a_pin_that_one_side_cannot_keep_is_refused(new_volume):
    box = Box(new_volume, "--allow-crypts", "freestyle-min")
    box.order(f"mirror add {OTHER}")
    box.refuses("pin 0 8 freestyle-min", errno.EMSGSIZE, "side 1 has no room")


def test_a_write_hint_picks_a_crypt_only_on_request(box):
    box.put(range(1), LONG)
    box.order("forward off", f"hint {LONG} {PINNED}")
    box.reopen()
    box.put(range(1, 2), LONG).put(range(2, 3), SHORT).put(range(3, 4))
    box.order(f"hint {LONG} off")
    box.put(range(4, 5), LONG)
    assert box.crypts() == holding(USUAL) | {1: PINNED}


def test_a_pin_wins_over_a_hint(box):
    box.order(f"hint {LONG} {OTHER}", f"pin 8 8 {PINNED}")
    box.put(range(4), LONG)
    box.order(f"pin 24 8 {PINNED}")
    assert box.crypts() == holding(USUAL) | {0: OTHER, 1: PINNED, 2: OTHER, 3: PINNED}


def test_hinted_flakes_keep_their_crypt_while_a_hint_names_it(box):
    box.order(f"hint {LONG} {PINNED}")
    box.put(range(2), LONG)
    box.order(f"mirror add {OTHER}", "crypt chacha8", "converge start")
    assert box.crypts(0) == holding("chacha8") | holding(PINNED, range(2))
    assert box.crypts(1) == holding(OTHER) | holding(PINNED, range(2))

    box.order(f"crypt {USUAL}")
    box.stop_midway("converge start", "converge")
    box.message(f"hint {LONG} off")
    box.reload()
    box.wait_for_jobs()
    assert (box.crypts(0), box.crypts(1)) == (holding(USUAL), holding(OTHER))


@pytest.fixture
def filesystem(new_volume, tmp_path):
    def make(kind, *options):
        volume = new_volume("--crypt", OTHER, size=96 * MIB)
        volume.with_discards().open()
        run(f"mkfs.{kind}", "-q", *options, volume.path)
        (tmp_path / "mount").mkdir()
        return volume, tmp_path / "mount"

    return make


def pin_file(volume, file, *more, check=True):
    return run("strongbox", "pin", volume.name, PINNED, "--file", file, *more, check=check)


def crypts_of_marked_flakes(volume, mark):
    """Wherever the filesystem has put a block that starts with `mark`, now or in the past."""
    volume.wait_for_jobs()
    volume.close()
    with reader.Image(volume.drive.file, volume.key) as image:
        found = [f.crypt for f in image.flakes() if image.plaintext(f).startswith(mark)]
    volume.open()
    return found


@pytest.mark.parametrize(
    ("kind", "options"),
    [("ext4", "data=ordered"), ("ext4", "data=writeback"), ("f2fs", "rw"), ("f2fs", "mode=lfs")],
)
def test_no_way_of_rewriting_a_pinned_file_leaves_its_crypt(filesystem, kind, options):
    if options == "mode=lfs" and kernel_is_before(5, 11):
        pytest.skip("with that option, this kernel's F2FS moves even a pinned file")
    volume, point = filesystem(kind)
    mark, blocks, file = os.urandom(16), 25, point / "secret"

    def content():
        return b"".join(mark + os.urandom(BLOCK - len(mark)) for _ in range(blocks))

    with volume.mounted(point):
        file.touch()
        if kind == "f2fs":
            run("f2fs_io", "pinfile", "set", file)
        run("fallocate", "-l", blocks * BLOCK, file)
        pin_file(volume, file, "--wait")

    with volume.mounted(point, "-o", options):
        direct_write(file, 0, content())
        with file.open("r+b", buffering=0) as handle:
            handle.write(content())
            os.fsync(handle.fileno())
            for _ in range(6):
                (point / "churn").write_bytes(bytes(4 * MIB))
                os.sync()
            if kind == "f2fs":
                run("f2fs_io", "gc", 1, point, check=False)
            run("strongbox", "switch", volume.name, "aes256-xts", "--converge", "--wait")
            last = content()
            with mmap.mmap(handle.fileno(), 0) as mapped:
                mapped[:] = last
        file = file.rename(point / "renamed")
        run("fstrim", point)

    with volume.mounted(point):
        assert file.read_bytes() == last
        pin_file(volume, file, "--check")
    assert crypts_of_marked_flakes(volume, mark) == [PINNED] * blocks


def grow(file):
    with file.open("ab") as handle:
        handle.write(bytes(BLOCK))


def save_by_renaming(file):
    file.with_suffix(".new").write_bytes(file.read_bytes())
    file.with_suffix(".new").rename(file)


def journal_data(file):
    run("chattr", "+j", file)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [(grow, "4 KiB of"), (save_by_renaming, "is not pinned"), (journal_data, "its journal")],
)
def test_a_file_that_leaves_its_pins_is_reported(filesystem, change, complaint):
    volume, point = filesystem("ext4", "-b", BLOCK)
    with volume.mounted(point):
        file = point / "secret"
        file.write_bytes(os.urandom(8 * BLOCK))
        assert "is not pinned" in pin_file(volume, file, "--check", check=False).stderr
        assert volume.status()["pins"] == 0
        assert "pin it again" in pin_file(volume, file, "--wait", "-q").stdout
        assert volume.flakes()[PINNED] == 8
        pin_file(volume, file, "--check")

        change(file)
        result = pin_file(volume, file, "--check", check=False)
        assert result.returncode == 1 and complaint in result.stderr


def test_a_file_in_blocks_smaller_than_flakes_is_pinned_in_whole_flakes(filesystem):
    volume, point = filesystem("ext4", "-b", 1024)
    with volume.mounted(point):
        file = point / "secret"
        file.write_bytes(os.urandom(8 * BLOCK + 1024))
        pin_file(volume, file, "--wait", "-q")
        assert volume.flakes()[PINNED] == 9
        pin_file(volume, file, "--check")


def test_check_takes_a_range_and_minds_the_crypt(box):
    box.pin(range(4, 8), PINNED)
    box.pin(range(8, 12), OTHER)

    def check(first, count):
        where = ("--offset", first * BLOCK, "--size", count * BLOCK)
        return run("strongbox", "pin", box.name, PINNED, "--check", *where, check=False).returncode

    assert [check(4, 4), check(5, 1), check(3, 2), check(7, 2), check(20, 1)] == [0, 0, 1, 1, 1]
