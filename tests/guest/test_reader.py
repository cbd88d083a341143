# SPDX-License-Identifier: GPL-2.0
"""The independent reader and the module agree on what an image holds."""

import random
import sys

import pytest
import reader
from reader import audit, census, crypts
from volumes import BLOCK, KIB, MIB, run

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

WIDE = ("--allow-crypts", "freestyle-fast")


def geometry(flake_size, nugget_flakes, spares=4):
    return "--flake-size", flake_size, "--nugget-flakes", nugget_flakes, "--spares", spares


def scribble(volume, model, flake_size, writes, seed=0):
    rng = random.Random(seed)
    for _ in range(writes):
        offset = rng.randrange(len(model) // flake_size) * flake_size
        data = rng.randbytes(min(rng.randint(1, 6) * flake_size, len(model) - offset))
        volume.write(offset, data)
        model[offset : offset + len(data)] = data


def snapshot(volume):
    volume.close()
    return reader.Image(volume.drive.file, volume.key)


@pytest.mark.parametrize("fold", [pytest.param(False, marks=pytest.mark.slow), True])
@pytest.mark.parametrize(
    ("flake_size", "nugget_flakes", "options", "version", "drive_mib"),
    [(4096, 128, (), 2, 128), (512, 1, (), 2, 128), (1024, 16, ("--free-slots", 3), 2, 64),
     (2048, 64, WIDE, 1, 64), (512, 128, WIDE, 2, 64), (4096, 32, (), 1, 128)],
)  # fmt: skip
def test_reads_what_the_module_wrote(
    new_volume, flake_size, nugget_flakes, options, version, drive_mib, fold
):
    volume = new_volume(*geometry(flake_size, nugget_flakes), *options, "--size", "3M",
                        size=drive_mib * MIB, version=version)  # fmt: skip
    volume.open("allow_discards")
    model = bytearray(random.Random(1).randbytes(MIB)).ljust(volume.size, b"\0")
    volume.write(0, model[:MIB])
    volume.flush()
    scribble(volume, model, flake_size, 200)
    volume.flush()
    scribble(volume, model, flake_size, 200)
    volume.discard(64 * KIB, 40 * KIB)
    model[64 * KIB : 104 * KIB] = bytes(40 * KIB)
    if fold:
        volume.message("fold")
        scribble(volume, model, flake_size, 20, seed=2)
    assert volume.status()["merges"]
    counts = volume.flakes()

    with snapshot(volume) as image:
        assert image.read() == model
        assert audit.problems(image) == []
        assert image.superblock.version == version
        assert bool(image.superblock.far) == (version == 2 and drive_mib > 64)
        assert image.sector_size == (512 if version == 2 else flake_size)
        shuffled = census.count(image)["shuffled nuggets"]
        assert bool(shuffled) == bool(image.regions[0].entry.free_slots)
        assert {"chacha20": len(list(image.flakes()))} == counts
        assert image.commit.name == volume.dump()["commit"]["name"]
        if fold:
            tree = {"root", "state", "top", "spare table", "node", "leaf"}
            assert tree <= {block.kind for block in image.blocks()}


@pytest.mark.parametrize("flake_size", [512, 4096])
def test_every_crypt(new_volume, flake_size):
    volume = new_volume(*geometry(flake_size, 128), *WIDE, "--size", "2M").open()
    volume.message("forward", "off")
    names = crypts.NAMES[1:]
    data = random.Random(3).randbytes(2 * len(names) * flake_size)
    # The first of each crypt ends in the tree, and the second in the pending list.
    for index, name in enumerate(names * 2):
        if index == len(names):
            volume.message("fold")
        volume.message("crypt", name)
        volume.write(index * flake_size, data[index * flake_size :][:flake_size])
    assert set(volume.flakes()) == set(names)

    with snapshot(volume) as image:
        assert tuple(flake.crypt for flake in image.flakes()) == names * 2
        assert image.read(0, len(data)) == data
        assert audit.problems(image) == []
        assert {"index", "expansion"} <= {block.kind for block in image.blocks()}


def test_policy_and_both_sides(new_volume):
    volume = new_volume(*geometry(4096, 16), "--size", "1M").open()
    data = random.Random(4).randbytes(256 * KIB)
    volume.write(0, data)
    for message in ("forward reread", "pin 64 32 aes256-xts", "mirror add salsa8"):
        volume.message(*message.split())
    volume.wait_for_jobs()
    volume.message("mirror", "use", 1)

    with snapshot(volume) as image:
        state = image.state
        assert (state.sides, state.read_side, state.forward) == (["live", "live"], 1, "reread")
        assert state.pins == [(64, 32, "aes256-xts")]
        for side, crypt in enumerate(("chacha20", "salsa8")):
            assert image.read(0, len(data), side) == data
            held = [flake.crypt for flake in image.flakes(side)]
            assert held == [crypt] * 8 + ["aes256-xts"] * 4 + [crypt] * 52
        assert audit.problems(image) == []


def test_finds_damage_in_every_block(new_volume):
    volume = new_volume(*geometry(512, 8), *WIDE, "--crypt", "freestyle-min", "--size", "1M").open()
    for _ in range(2):
        volume.write(0, bytes(8 * KIB))
        volume.flush()
    volume.message("fold")
    volume.write(64 * KIB, bytes(32 * KIB))
    with snapshot(volume) as image:
        blocks = [block for block in image.blocks() if block.kind != "commit"]
        offsets = [address * BLOCK for block in blocks for address in block.addresses]
        offsets.append(image.flake(3).offset)
    assert len({block.kind for block in blocks}) == 10

    for offset in offsets:
        good = volume.drive.read(offset + 100, 1)
        volume.drive.write(offset + 100, bytes([good[0] ^ 1]))
        with reader.Image(volume.drive.file, volume.key) as image:
            assert audit.problems(image), offset
        volume.drive.write(offset + 100, good)


def test_refuses_a_wrong_key(new_volume):
    with pytest.raises(reader.Refused, match="wrong key"):
        reader.Image(new_volume().drive.file, bytes(32))


def test_command_line(new_volume, monkeypatch):
    volume = new_volume("--size", "1M").open()
    text = "plain text\n".ljust(BLOCK)
    volume.write(BLOCK, text.encode())
    volume.close()
    monkeypatch.setenv("PYTHONPATH", "tests")

    def output(verb):
        return run(sys.executable, "-m", "reader", verb, volume.device, volume.key_file).stdout

    assert output("verify") == "intact\n"
    assert output("flakes").split()[:2] == ["1", "chacha20"]
    assert output("decrypt") == ("\0" * BLOCK + text).ljust(MIB, "\0")
