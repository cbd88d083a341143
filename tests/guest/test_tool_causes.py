# SPDX-License-Identifier: GPL-2.0
"""Messages name the true cause: read errors, full drives, holders, and the paths of nodes."""

import contextlib
import fcntl
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from tool import CHEAP, KEYSLOTS, MIB, Word, make_key, make_volume, refused, run, sparse, strongbox
from tool.rig import MAPPED, NAME, Rig, eventually, mappings
from volumes import kernel_is_before

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

NONE = ("--counter", "none")
SECTORS, VOLUME = 16 * MIB // 512, KEYSLOTS // 512
UNREADABLE = "Input/output error"


def failing(rig: Rig, below: Path, start: int, end: int) -> Path:
    pieces = [(0, start, f"linear {below} 0"), (start, end, "error")]
    pieces.append((end, SECTORS, f"linear {below} {end}"))
    table = "".join(f"{at} {to - at} {target}\n" for at, to, target in pieces if to > at)
    run("dmsetup", "create", "failing", stdin=table)
    return Path("/dev/mapper/failing")


@contextlib.contextmanager
def running(*words: Word, **options: object) -> Iterator[int]:
    with subprocess.Popen([str(word) for word in words], **options) as process:  # type: ignore[call-overload]
        try:
            yield process.pid
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("start", "end"),
    [(0, SECTORS), (0, VOLUME), (64, VOLUME), (VOLUME, SECTORS), (VOLUME + 16, SECTORS)],
    ids=["all", "header", "slots", "volume", "commits"],
)
def test_a_read_error_is_neither_damage_nor_absence(rig: Rig, start: int, end: int) -> None:
    drive = failing(rig, make_volume(rig.loop()), start, end)
    for verb, *more in (
        ("open", NAME, *NONE),
        ("dump", "--unlock"),
        ("export", rig.directory / "out", *NONE),
        ("recover", "--accept-rollback", *NONE),
    ):
        said = refused(1, UNREADABLE, verb, drive, *more)
        assert "damaged" not in said and "not a StrongBox" not in said


def test_no_verb_calls_an_unreadable_drive_foreign(rig: Rig) -> None:
    below, backup = make_volume(rig.loop()), rig.directory / "backup"
    strongbox("header", "backup", below, backup)
    drive = failing(rig, below, 0, SECTORS)
    for words in (
        *(("dump", drive), ("table", drive), ("erase", drive)),
        *(("key", verb, drive) for verb in ("test", "add", "change", "remove")),
        ("header", "backup", drive, rig.directory / "other"),
        ("header", "restore", drive, backup),
    ):
        refused(1, UNREADABLE, *words)


def test_the_master_key_needs_no_readable_slots(rig: Rig) -> None:
    key = ("--volume-key-file", make_key(rig.directory / "key"))
    strongbox("open", failing(rig, make_volume(rig.loop(), *key), 0, VOLUME), NAME, *NONE, *key)
    assert MAPPED.exists()


def test_only_a_drive_that_reads_as_blank_gives_4(rig: Rig) -> None:
    drive = rig.loop()
    refused(4, "not a StrongBox volume", "open", drive, NAME)
    run("losetup", "--detach", drive)
    refused(1, "no medium or server", "open", drive, NAME)


@pytest.mark.skipif(kernel_is_before(5, 11), reason="its loop devices cannot read a full tmpfs")
def test_a_full_filesystem_is_not_damage(rig: Rig) -> None:
    point = rig.mount(Path("none"), "-t", "tmpfs", "-o", "size=8M")
    counter = ("--counter", f"dev:0:{rig.loop(MIB)}")
    image = sparse(point / "image")
    strongbox("format", image, *counter, *CHEAP)
    run("fallocate", "--dig-holes", image)
    run("dd", "if=/dev/zero", f"of={point}/filler", status=1)
    refused(1, "no space left", "open", image, NAME, *counter)
    strongbox("open", image, NAME, *counter, "--readonly")
    strongbox("close", NAME)


def test_in_use_names_the_holder(rig: Rig) -> None:
    drive = make_volume(rig.loop())
    strongbox("open", drive, NAME, *NONE)
    refused(5, f"{MAPPED} lies on it", "format", drive, *NONE)
    with MAPPED.open("rb") as file, running("sleep", 60, stdin=file) as pid:
        file.close()
        refused(5, f"process {pid} (sleep) has it open", "close", NAME)

    run("mkfs.ext4", "-q", MAPPED)
    point = rig.mount(MAPPED)
    refused(5, f"it is mounted on {point}.", "close", NAME)
    with running("unshare", "--mount", "sleep", 60) as pid:
        eventually(lambda: Path(f"/proc/{pid}/comm").read_text() == "sleep\n")
        run("umount", point)
        refused(5, f"mounted on {point}, as seen by process {pid} (sleep)", "close", NAME)

    upper = rig.stack("upper", f"0 8 linear {MAPPED} 0")
    refused(5, f"{upper} lies on it", "close", NAME)


def test_in_use_names_swap_loops_locks_and_clones(rig: Rig) -> None:
    drive = rig.loop()
    run("mkswap", drive)
    run("swapon", drive)
    try:
        refused(5, "it is swap space", "format", drive, *NONE)
    finally:
        run("swapoff", drive)

    image = make_volume(sparse(rig.directory / "image"))
    with image.open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        refused(5, f"process {os.getpid()} (", "open", image, NAME, *NONE)
    strongbox("open", image, NAME, *NONE)
    refused(5, f", beneath {MAPPED}.", "format", image, *NONE)


@pytest.mark.parametrize("name", ["my data", "Größe", "it's $HOME;*"])
def test_the_printed_path_exists_and_names_the_volume(rig: Rig, name: str) -> None:
    drive = make_volume(rig.loop())
    said = strongbox("-v", "open", drive, name, *NONE).stdout
    path = Path(said.splitlines()[-1].removesuffix(" is open."))
    assert path.is_block_device()
    kernels = f"/dev/dm-{os.minor(path.stat().st_rdev)}"
    for spelling in (name, path, path.name, kernels):
        assert f" {name}\n" in strongbox("status", spelling).stdout
    refused(1, "is a drive", "close", drive)
    strongbox("close", path)
    assert not path.exists()


def test_a_name_that_is_too_long_as_a_node_is_refused_at_once(rig: Rig) -> None:
    drive, before = make_volume(rig.loop()), mappings()
    refused(1, "its node would have 128 bytes", "open", drive, "é" * 16, stdin="")
    assert mappings() == before
    strongbox("open", drive, "é" * 15 + "x" * 7, *NONE)
    strongbox("close", "é" * 15 + "x" * 7)
