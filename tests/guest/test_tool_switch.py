# SPDX-License-Identifier: GPL-2.0
"""The tool's verbs for Forward, Selective and Mirrored switching."""

import ctypes
import os
from pathlib import Path

import pytest
from tool import MIB, make_volume, on_terminal, peek, poke, refused, run, strongbox
from tool.advice import follow
from tool.rig import MAPPED, NAME, Rig, status

DATA = bytes(range(256)) * 4096 * 2
FLAKES = len(DATA) // 4096
COLLAPSE_RANGE = 8


@pytest.fixture
def drive(rig: Rig) -> Path:
    """Open, with DATA, room for a mirror, and jobs too slow to end before a command does."""
    drive = make_volume(rig.loop(), "--size", "4M")
    strongbox("open", drive, NAME, "--background-rate", "8M")
    poke(MAPPED, 0, DATA)
    return drive


def pins() -> list[list[str]]:
    return [line.split() for line in run("dmsetup", "message", NAME, 0, "pins").stdout.splitlines()]


def sides() -> list[tuple[int, str, str]]:
    return [tuple(side.values()) for side in status()["sides"]]


def mounted(rig: Rig, filesystem: str, *options: str) -> Path:
    strongbox("open", make_volume(rig.loop(192 * MIB)), NAME)
    run(f"mkfs.{filesystem}", "-q", *(["-b", "4096"] if filesystem == "ext4" else []), MAPPED)
    return rig.mount(MAPPED, *options)


@pytest.mark.usefixtures("drive")
def test_switch_takes_new_writes_and_converge_the_rest() -> None:
    strongbox("switch", NAME, "chacha12", "--forward", "off")
    poke(MAPPED, 0, DATA[:4096])
    facts = status()
    assert (facts["crypt"], facts["forward"]) == ("chacha12", "off")
    assert facts["flakes"] == {"chacha20": FLAKES - 1, "chacha12": 1}
    code, screen = on_terminal(("switch", NAME, "chacha12", "--converge", "--wait"), [])
    assert (code, status()["job"], status()["flakes"]) == (0, "none", {"chacha12": FLAKES})
    assert "converge: " in screen
    assert peek(MAPPED, 0, len(DATA)) == DATA


def test_no_converge_stops_the_sweep_before_the_crypt_changes(drive: Path) -> None:
    strongbox("close", NAME)
    strongbox("open", drive, NAME, "--background-rate", "16K")
    strongbox("switch", NAME, "chacha12", "--converge")
    strongbox("switch", NAME, "chacha12", "--forward", "write")
    follow(refused(5, "is converging", "switch", NAME, "salsa20"), "To have it do so")
    assert (status()["crypt"], status()["job"]) == ("salsa20", "converge")
    follow(refused(5, "is converging", "switch", NAME, "chacha8"), "To stop it first")
    strongbox("close", NAME)
    strongbox("open", drive, NAME)
    facts = status()
    assert (facts["crypt"], facts["job"]) == ("chacha8", "none")
    assert "chacha20" in facts["flakes"]
    assert "chacha8" not in facts["flakes"]


def test_a_refused_switch_changes_nothing(drive: Path) -> None:
    refused(1, "Unknown crypt", "switch", NAME, "rot13")
    refused(1, "--forward takes", "switch", NAME, "chacha12", "--forward", "always")
    refused(1, "nothing to --wait for", "switch", NAME, "chacha12", "--wait")
    refused(1, "exclude each other", "switch", NAME, "chacha12", "--converge", "--no-converge")
    refused(1, "--allow-crypts", "switch", NAME, "freestyle-fast", "--forward", "off")
    assert (status()["crypt"], status()["forward"]) == ("chacha20", "write")
    strongbox("close", NAME)
    strongbox("open", drive, NAME, "--readonly")
    refused(1, "is read-only", "switch", NAME, "chacha12")


@pytest.mark.usefixtures("drive")
def test_pin_and_unpin_a_range() -> None:
    strongbox("pin", NAME, "chacha12", "--offset", "8s", "--size", "1536K", "--wait")
    assert pins() == [["8", "3072", "chacha12"]]
    assert status()["flakes"] == {"chacha20": FLAKES - 384, "chacha12": 384}
    refused(1, "whole flakes", "pin", NAME, "chacha12", "--offset", 0, "--size", "1s")
    refused(1, "whole flakes", "pin", NAME, "chacha12", "--offset", 8, "--size", "4K")
    refused(1, "beyond the volume", "pin", NAME, "chacha12", "--offset", "4M", "--size", "4K")
    refused(1, "either --file", "pin", NAME, "chacha12", "--size", "4K")
    strongbox("unpin", NAME, "--offset", 0, "--size", "1M")
    assert pins() == [["2048", "1032", "chacha12"]]


@pytest.mark.parametrize("filesystem", ["ext4", "f2fs"])
def test_a_pinned_file_keeps_its_crypt_when_rewritten(rig: Rig, filesystem: str) -> None:
    file = mounted(rig, filesystem) / "secret"
    file.touch()
    if filesystem == "f2fs":
        run("f2fs_io", "pinfile", "set", file)
    run("fallocate", "-l", len(DATA), file)
    assert "in place" in strongbox("pin", NAME, "chacha12", "--file", file, "--wait").stdout
    for content in (DATA, DATA[::-1]):
        poke(file, 0, content)
        assert status()["flakes"]["chacha12"] == FLAKES
        run("blockdev", "--flushbufs", MAPPED)
        assert b"".join(peek(MAPPED, int(at) * 512, int(n) * 512) for at, n, _ in pins()) == content
    strongbox("unpin", NAME, "chacha12", "--file", file)
    assert pins() == []


def test_a_file_of_small_blocks_is_pinned_in_whole_flakes(rig: Rig) -> None:
    strongbox("open", make_volume(rig.loop()), NAME)
    run("mkfs.ext4", "-qF", "-b", 1024, MAPPED)
    file = rig.mount(MAPPED) / "secret"
    file.write_bytes(DATA[: 21 * 1024])
    strongbox("pin", NAME, "chacha12", "--file", file, "--wait")
    strongbox("pin", NAME, "chacha12", "--file", file, "--check")
    assert status()["flakes"]["chacha12"] >= 6
    assert sum(int(sectors) for _, sectors, _ in pins()) == 6 * 8
    assert "shares with others" in strongbox("unpin", NAME, "--file", file).stderr
    assert {sectors for _, sectors, _ in pins()} == {"8"}


def test_every_piece_of_a_scattered_file_is_pinned(rig: Rig) -> None:
    file = mounted(rig, "ext4") / "scattered"
    # More pieces than one query of the filesystem returns: allocate twice as much, drop half.
    with file.open("wb") as handle:
        os.posix_fallocate(handle.fileno(), 0, 600 * 4096)
        for block in range(300):
            arguments = (ctypes.c_long(block * 4096), ctypes.c_long(4096))
            assert ctypes.CDLL(None).fallocate(handle.fileno(), COLLAPSE_RANGE, *arguments) == 0
    strongbox("pin", NAME, "chacha12", "--file", file)
    assert len(pins()) > 256
    assert sum(int(sectors) for _, sectors, _ in pins()) * 512 == file.stat().st_size


@pytest.mark.parametrize(
    ("filesystem", "options", "message"),
    [
        ("f2fs", (), "f2fs_io pinfile set"),
        ("ext4", ("-o", "data=journal"), "into its journal"),
        ("nilfs2", ("-i",), "may move the blocks"),
    ],
)
def test_a_file_that_may_move_is_refused(
    rig: Rig, filesystem: str, options: tuple[str, ...], message: str
) -> None:
    file = mounted(rig, filesystem, *options) / "file"
    file.write_bytes(DATA)
    refused(1, message, "pin", NAME, "chacha12", "--file", file)
    assert pins() == []


def test_holes_and_other_filesystems_are_refused(rig: Rig) -> None:
    point = mounted(rig, "ext4")
    file, elsewhere = point / "file", rig.directory / "elsewhere"
    pin = ("pin", NAME, "chacha12", "--file")
    file.touch()
    refused(1, "fallocate", *pin, file)
    for offset in (0, 8192):
        poke(file, offset, b"x")
    refused(1, "has holes", *pin, file)
    refused(1, "not a regular file", *pin, point)
    elsewhere.write_bytes(DATA)
    refused(1, "directly on", *pin, elsewhere)
    assert pins() == []


@pytest.mark.usefixtures("drive")
def test_a_mirror_is_added_used_and_dropped() -> None:
    refused(1, "only copy", "mirror", "drop", NAME, 0)
    refused(1, "no such side", "mirror", "use", NAME, 1)
    strongbox("mirror", "add", NAME, "chacha12", "--wait")
    assert sides() == [(0, "chacha20", "live"), (1, "chacha12", "live")]
    refused(5, "a mirror already", "mirror", "add", NAME, "chacha8")
    refused(1, "SIDE is", "mirror", "use", NAME, "chacha8")
    strongbox("mirror", "use", NAME, "chacha12")
    assert status()["read_side"] == 1
    assert on_terminal(("mirror", "drop", NAME, 0), [("YES", "no")])[0] == 1
    assert len(sides()) == 2
    strongbox("mirror", "drop", NAME, "chacha20", "--wait")
    assert (sides(), status()["flakes"]) == ([(1, "chacha12", "live")], {"chacha12": FLAKES})
    assert peek(MAPPED, 0, len(DATA)) == DATA


def test_a_full_drive_has_no_room_for_a_mirror(rig: Rig) -> None:
    strongbox("open", make_volume(rig.loop()), NAME)
    refused(4, "with --size", "mirror", "add", NAME, "chacha12")
