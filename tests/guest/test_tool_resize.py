# SPDX-License-Identifier: GPL-2.0
"""`strongbox resize`."""

import itertools
import os
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest
from tool import MIB, dump, make_volume, on_terminal, peek, poke, refused, run, sparse, strongbox
from tool.advice import follow
from tool.rig import MAPPED, NAME, Rig, status
from volumes import wait_until

DATA = random.Random(0).randbytes(MIB)


@pytest.fixture
def image(rig: Rig) -> Path:
    image = make_volume(sparse(rig.directory / "image", 32 * MIB), "--size", "8M")
    strongbox("open", image, NAME, "--cache", "1M", "--allow-discards")
    return image


def size() -> int:
    return int(run("blockdev", "--getsize64", MAPPED).stdout)


def content(number: int) -> bytes:
    return random.Random(number).randbytes(40_000)


def test_a_mounted_busy_filesystem_outlasts_resizing(rig: Rig, image: Path) -> None:
    run("mkfs.ext4", "-q", MAPPED)
    point, stop, done = rig.mount(MAPPED), threading.Event(), []

    def work() -> None:
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            with (point / str(number % 16)).open("w+b", buffering=0) as file:
                file.write(content(number))
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                assert os.pread(file.fileno(), MIB, 0) == content(number)
            done.append(number)

    def let_it_work() -> None:
        goal = len(done) + 16
        wait_until(lambda: len(done) > goal or worker.done(), "the workload")

    with ThreadPoolExecutor() as pool:
        worker = pool.submit(work)
        try:
            let_it_work()
            strongbox("resize", NAME, "--size", "20M")
            assert size() == 20 * MIB
            let_it_work()
            strongbox("resize", NAME, "--size", "8M")
            assert size() == 8 * MIB
            let_it_work()
            os.truncate(image, 96 * MIB)
            strongbox("resize", NAME)
            assert 64 * MIB < size() < 96 * MIB
            run("resize2fs", MAPPED)
            (point / "large").write_bytes(DATA * 24)
            let_it_work()
        finally:
            stop.set()
        worker.result()

    grown = size()
    run("umount", point)
    strongbox("close", NAME)
    strongbox("open", image, NAME)
    assert size() == grown
    run("e2fsck", "-fn", MAPPED)
    point = rig.mount(MAPPED)
    same = (point / "large").read_bytes() == DATA * 24
    assert same
    assert all((point / str(number % 16)).read_bytes() == content(number) for number in done[-16:])


def test_the_table_keeps_its_options_and_no_key_is_asked_for(image: Path) -> None:
    line = run("dmsetup", "table", NAME).stdout.split()
    assert strongbox("resize", NAME, "--size", "9M", stdin="").stderr == ""
    assert run("dmsetup", "table", NAME).stdout.split() == ["0", str(9 * 2048), *line[2:]]
    strongbox("suspend", NAME)
    refused(5, "is suspended", "resize", NAME)
    strongbox("resume", NAME)
    strongbox("resize", NAME, "--size", "10M")
    assert size() == 10 * MIB


def test_a_second_run_finishes_the_first_and_a_third_does_nothing(image: Path) -> None:
    run("dmsetup", "message", NAME, 0, "grow")
    assert size() == 8 * MIB
    strongbox("resize", NAME)
    assert size() == status()["sectors"] * 512 > 16 * MIB
    state = dump(image, "--unlock")["state"]
    assert "no room to grow" in strongbox("resize", NAME).stderr
    strongbox("resize", NAME, "--size", size())
    assert dump(image, "--unlock")["state"] == state


def test_refusals_change_nothing(image: Path) -> None:
    refused(1, "add --force", "resize", NAME, "--size", "4M")
    for bad in 0, 4 * MIB + 512:
        refused(1, "whole flakes", "resize", NAME, "--size", bad, "--force")
    shrink = ("resize", NAME, "--size", "4M", "--force")
    assert on_terminal(shrink, [("destroys all", "no")])[0] == 1
    assert size() == 8 * MIB
    refused(1, "whole flakes", "resize", NAME, "--size", 9 * MIB + 1)
    refused(1, "whole flakes", "resize", NAME, "--size", 9 * MIB + 512)
    refused(4, "no room", "resize", NAME, "--size", "1P")
    refused(4, "not open", "resize", "absent")
    assert on_terminal(("resize", NAME), [("YES", "no")])[0] == 1
    strongbox("close", NAME)
    strongbox("open", image, NAME, "--readonly")
    refused(1, "read-only", "resize", NAME)
    assert size() == dump(image)["sectors"] * 512 == 8 * MIB


@pytest.mark.parametrize("mirrored", [False, True])
def test_it_grows_more_often_than_it_has_regions(rig: Rig, mirrored: bool) -> None:
    image = make_volume(sparse(rig.directory / "image", 256 * MIB), "--size", "1M")
    strongbox("open", image, NAME)
    if mirrored:
        strongbox("mirror", "add", NAME, "chacha8", "--wait")
    for mib in range(2, 36):
        strongbox("resize", NAME, "--size", mib * MIB)
    assert size() == 35 * MIB


def test_a_table_with_a_hex_key_grows_too(new_volume: Any) -> None:
    volume = new_volume("--size", "4M").open()
    strongbox("resize", volume.name, "--size", "8M")
    assert volume.status()["sectors"] * 512 == 8 * MIB == len(Path(volume.path).read_bytes())


def test_export_reads_every_region_of_a_grown_mirror(rig: Rig, image: Path) -> None:
    os.truncate(image, 64 * MIB)
    strongbox("mirror", "add", NAME, "chacha8", "--wait")
    for end in (8, 10):
        strongbox("resize", NAME, "--size", f"{end + 2}M")
        poke(MAPPED, end * MIB - MIB // 2, DATA)
    strongbox("mirror", "use", NAME, 1)
    expected = peek(MAPPED, 0, 12 * MIB)
    strongbox("close", NAME)
    regions = dump(image, "--unlock")["state"]["regions"]
    assert len(regions) >= 4
    body = next(r["body"] for r in regions if r["side"] == 1 and r["first_nugget"] == 16)
    poke(image, 2 * MIB + body * 4096, bytes(8192))
    assert "8 KiB came from its mirror" in strongbox("export", image, rig.directory / "out").stderr
    same = (rig.directory / "out").read_bytes() == expected
    assert same


def needed_and_free(said: str) -> list[int]:
    return [int(number) for number in re.findall(r"(\d+) bytes", said)]


def test_a_filesystem_its_volume_and_its_drive_shrink_in_turn(rig: Rig) -> None:
    image = make_volume(sparse(rig.directory / "image", 96 * MIB))
    strongbox("open", image, NAME)
    whole = size()
    for _ in range(2):
        poke(MAPPED, 0, DATA * (whole // MIB))
    run("mkfs.ext4", "-q", MAPPED)
    point = rig.mount(MAPPED)
    (point / "large").write_bytes(DATA * 8)
    run("umount", point)

    said = refused(1, f"takes {whole} bytes", "resize", NAME, "--size", "32M", "--force")
    assert size() == status()["sectors"] * 512 == whole
    follow(said, "To check it first")
    follow(said, "To shrink it")
    said = strongbox("resize", NAME, "--size", "32M").stdout
    needed, free = needed_and_free(said)
    assert needed + free == 96 * MIB and free > whole - 32 * MIB
    assert strongbox("resize", NAME, "--size", "32M").stdout == said
    expected = peek(MAPPED, 0, whole)
    strongbox("close", NAME)

    last = peek(image, needed - 512, 512)
    os.truncate(image, needed - 512)
    refused(8, f"bytes of the volume's {needed}", "open", image, NAME)
    poke(image, needed - 512, last)
    assert "truncated" not in strongbox("export", image, rig.directory / "out").stderr
    same = (rig.directory / "out").read_bytes() == expected
    assert same and len(expected) == 32 * MIB
    strongbox("header", "backup", image, rig.directory / "header")
    poke(image, 0, bytes(32768))
    strongbox("header", "restore", image, rig.directory / "header")
    strongbox("open", image, NAME)
    run("e2fsck", "-fn", MAPPED)
    same = (rig.mount(MAPPED) / "large").read_bytes() == DATA * 8
    assert same


def test_other_content_is_not_cut_unasked(image: Path) -> None:
    shrink = ("resize", NAME, "--size", "4M")
    run("mkswap", MAPPED)
    refused(1, f"The swap on {MAPPED} takes {8 * MIB} bytes", *shrink, "-q")
    poke(MAPPED, 0, bytes(MIB))
    partition = bytes([0, 0, 0, 0, 0x83, 0, 0, 0, 8, 0, 0, 0, 0, 7, 0, 0])
    poke(MAPPED, 0, (bytes(446) + partition).ljust(510, b"\0") + b"\x55\xaa" + bytes(3584))
    refused(1, "its content (dos) needs", *shrink, "-q")
    run("cryptsetup", "luksFormat", "-q", "--type", "luks1", "--pbkdf-force-iterations", 1000,
        MAPPED, stdin="inner")  # fmt: skip
    refused(1, "its content (crypto_LUKS) needs", *shrink, "-q")
    assert size() == 8 * MIB
    strongbox(*shrink, "--force")
    assert size() == 4 * MIB


def test_a_second_run_finishes_a_shrink_and_a_mirror_is_remarked_on(image: Path) -> None:
    strongbox("mirror", "add", NAME, "chacha8", "--wait")
    poke(MAPPED, 0, DATA * 8)
    line = run("dmsetup", "table", NAME).stdout.split()
    run("dmsetup", "reload", NAME, "--table", " ".join(["0", "4096", *line[2:]]))
    run("dmsetup", "resume", NAME)
    assert "mirror" in strongbox("resize", NAME, "--size", "3M", "--force").stdout
    same = peek(MAPPED, 0, 8 * MIB) == DATA * 3
    assert same


def test_format_1_cannot_shrink(new_volume: Any) -> None:
    volume = new_volume("--size", "4M", version=1).open()
    refused(1, "strongbox convert", "resize", volume.name, "--size", "2M", "--force")
    assert len(Path(volume.path).read_bytes()) == 4 * MIB
