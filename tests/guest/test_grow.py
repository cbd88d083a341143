# SPDX-License-Identifier: GPL-2.0
"""The grow message."""

import errno
import os

import pytest
import reader
from reader import audit
from volumes import BLOCK, MIB, NUGGET

DATA = os.urandom(2 * NUGGET)


def grow(volume, size=None):
    volume.message("grow", *([size // 512] if size else []))
    volume.size = volume.status()["sectors"] * 512
    volume.reload(*volume.options)


def refused(volume, code, *arguments):
    before = volume.dump()["state"]
    assert volume.denial("grow", *arguments) == code
    assert volume.dump()["state"] == before


@pytest.mark.guests("uml", "uml-debug")
@pytest.mark.parametrize(
    ("crypt", "version"),
    [("chacha20", 1), ("chacha20", 2), ("aes256-xts", 2), ("freestyle-min", 2)],
)
def test_data_spans_the_old_end(new_volume, crypt, version):
    old = 2 * MIB + BLOCK
    volume = new_volume("--size", old, "--crypt", crypt, size=8 * MIB, version=version).open()
    volume.write(old - NUGGET, DATA[:NUGGET])
    volume.drive.resize(64 * MIB)
    grow(volume)
    # A new region has the spares for twice its size, which is much on so small a drive.
    assert 40 * MIB < volume.size < 64 * MIB
    assert volume.read(old - NUGGET, 3 * NUGGET) == DATA[:NUGGET] + bytes(2 * NUGGET)

    for offset in old - BLOCK, volume.size - len(DATA):
        volume.write(offset, DATA)
        volume.reopen()
        assert volume.read(offset, len(DATA)) == DATA
    assert set(volume.flakes()) == {crypt}


def test_growing_is_idempotent_and_durable(new_volume):
    volume = new_volume("--size", "4M").open()
    for arguments in [16 * MIB // 512], []:
        volume.message("grow", *arguments)
        state = volume.dump()["state"]
        assert volume.dump()["sectors"] == volume.status()["sectors"] >= 16 * MIB // 512
        volume.message("grow", *arguments)
        assert volume.dump()["state"] == state


def test_growing_within_the_last_nugget_needs_no_region(new_volume):
    volume = new_volume("--size", BLOCK).open()
    grow(volume, NUGGET)
    volume.write(0, DATA[:NUGGET])
    assert len(volume.dump()["state"]["regions"]) == 1


def test_a_mirror_grows_on_both_sides_and_pins_reach_the_new_part(new_volume):
    # With larger nuggets, a new region's spares alone would fill the gaps of so small a drive.
    volume = new_volume("--size", "4M", "--nugget-flakes", 32).open()
    volume.message("mirror", "add", "chacha8")
    volume.message("hint", 2, "salsa12")
    grow(volume, 12 * MIB)
    volume.message("pin", 8 * MIB // 512, NUGGET // 512, "aes128-ctr")
    volume.write(8 * MIB, DATA)
    volume.wait_for_jobs()
    assert volume.flakes() == {"chacha20": 128, "chacha8": 128, "aes128-ctr": 256}
    dropped = [region for region in volume.dump()["state"]["regions"] if region["side"] == 0][-1]
    volume.message("mirror", "drop", 0)
    volume.wait_for_jobs()

    # The dropped side's space comes back too.
    grow(volume)
    volume.reopen()
    regions = volume.dump()["state"]["regions"]
    assert any(dropped["start"] <= region["start"] < dropped["end"] for region in regions)
    assert volume.size > 36 * MIB
    assert volume.read(8 * MIB, len(DATA)) == DATA


def test_refusals_change_nothing(new_volume):
    volume = new_volume("--size", "4M", "--nugget-flakes", 8).open()
    refused(volume, errno.ERANGE, 8)
    refused(volume, errno.ERANGE, 0)
    refused(volume, errno.EINVAL, 4 * MIB // 512 + 1)
    refused(volume, errno.ENOSPC, 64 * MIB // 512)
    refused(volume, errno.ENOSPC, 2**64 - 8)


@pytest.mark.parametrize("version", [1, 2])
def test_many_small_steps_do_not_use_up_the_regions(new_volume, version):
    volume = new_volume("--size", "1M", "--nugget-flakes", 8, version=version).open()
    step = 2 * 8 * BLOCK
    for number in range(64):
        grow(volume, volume.size + step)
        volume.write(volume.size - step, DATA[number:][:step])
    volume.reopen()
    assert volume.read(MIB, 64 * step) == b"".join(DATA[number:][:step] for number in range(64))
    volume.close()
    with reader.Image(volume.drive.file, volume.key) as image:
        assert audit.problems(image) == []
        # Older modules can open format 1 for as long as it has no spread region.
        packed = 16 if version == 1 else 0
        assert sum(not region.layout.spread for region in image.regions) == packed
        assert 1 <= len(image.regions) - packed <= 2
