# SPDX-License-Identifier: GPL-2.0
"""Every crypt under a real volume, and the benchmark."""

import errno
import json
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest
from tool import CRYPTS, MIB, make_volume, peek, poke, refused, run, sparse, strongbox
from tool.rig import MAPPED, NAME, Rig, load, status, store

PARAMETERS = Path("/sys/module/dm_strongbox/parameters")
MARKER = b"plaintext that must not reach the drive"


@pytest.fixture
def rig(tmp_path: Path) -> Iterator[Rig]:
    rig = Rig(tmp_path)
    yield rig
    rig.clear()
    (PARAMETERS / "vector").write_text("Y")


def noise(size: int, seed: int = 0) -> bytes:
    return random.Random(seed).randbytes(size)


# One for each way that flakes go through a crypt.
KINDS = ("chacha20", "chacha12-nh", "aegis256x2", "aes256-xts", "freestyle-min")


@pytest.mark.parametrize(
    "crypt", [c if c in KINDS else pytest.param(c, marks=pytest.mark.slow) for c in CRYPTS]
)
def test_a_filesystem_survives_close_and_reopen(rig: Rig, crypt: str) -> None:
    drive = make_volume(rig.loop(12 * MIB), "--crypt", crypt)
    files = {f"file{size}": MARKER + noise(size, size) for size in (0, 4097, 70_000, 700_000)}
    strongbox("open", drive, NAME)
    run("mkfs.ext4", "-q", "-E", "lazy_journal_init=1", MAPPED)
    point = rig.mount(MAPPED)
    for name, content in files.items():
        (point / name).write_bytes(content)
    run("umount", point)
    strongbox("close", NAME)
    assert MARKER not in drive.read_bytes()

    strongbox("open", drive, NAME)
    run("e2fsck", "-fn", MAPPED)
    point = rig.mount(MAPPED)
    assert {path.name: path.read_bytes() for path in point.glob("file*")} == files
    assert list(status()["flakes"]) == [crypt]
    assert status()["integrity_errors"] == 0


@pytest.mark.parametrize("crypt", ["chacha8", "salsa12", "aegis256x2", "chacha12-nh"])
@pytest.mark.parametrize(("writer", "reader"), [("Y", "N"), ("N", "Y")])
def test_vector_and_portable_code_read_each_other(
    rig: Rig, crypt: str, writer: str, reader: str
) -> None:
    drive, data = make_volume(rig.loop(), "--crypt", crypt), noise(MIB)
    (PARAMETERS / "vector").write_text(writer)
    store(drive, data)
    (PARAMETERS / "vector").write_text(reader)
    assert load(drive, MIB) == data


@pytest.mark.parametrize("flake_size", [512, 1024, 2048, 4096])
@pytest.mark.parametrize("folded", [False, True])
def test_flushed_expansion_bytes_need_no_clean_close(
    rig: Rig, flake_size: int, folded: bool
) -> None:
    image = sparse(rig.directory / "image")
    make_volume(image, "--crypt", "freestyle-fast", "--flake-size", flake_size)
    strongbox("open", image, NAME)
    poke(MAPPED, 0, noise(128 * 1024, 1))
    if folded:
        run("dmsetup", "message", NAME, 0, "fold")
    poke(MAPPED, 8192, noise(32 * 1024, 2))
    expected = noise(128 * 1024, 1)[:8192] + noise(32 * 1024, 2) + noise(128 * 1024, 1)[40960:]
    at_the_cut = Path(shutil.copy(image, rig.directory / "copy"))
    strongbox("close", NAME)
    assert load(at_the_cut, len(expected)) == expected


def test_only_volumes_that_allow_freestyle_pay_for_it(rig: Rig) -> None:
    plain = make_volume(rig.loop(64 * MIB))
    roomy = make_volume(rig.loop(64 * MIB), "--allow-crypts", "freestyle-min")
    strongbox("open", plain, NAME)
    refused(1, "--allow-crypts", "switch", NAME, "freestyle-min")
    sectors = status()["sectors"]
    strongbox("close", NAME)

    strongbox("open", roomy, NAME)
    assert status()["sectors"] < sectors
    strongbox("switch", NAME, "freestyle-min")
    poke(MAPPED, 0, noise(8192))
    assert status()["flakes"] == {"freestyle-min": 2}
    assert peek(MAPPED, 0, 8192) == noise(8192)


def test_the_module_and_the_tool_have_one_table(rig: Rig) -> None:
    strongbox("open", make_volume(rig.loop()), NAME)
    lines = run("dmsetup", "message", NAME, 0, "crypts").stdout.strip().splitlines()
    listed = json.loads(strongbox("crypts", "--json").stdout)["crypts"]
    assert [line.split()[0] for line in lines] == [crypt["name"] for crypt in listed] == CRYPTS
    for line, crypt in zip(lines, listed, strict=True):
        fields = dict(field.split("=") for field in line.split()[1:])
        assert fields.pop("driver") != "missing"
        assert len(fields) == 5
        assert all(float(value) == crypt[name] for name, value in fields.items())


@pytest.mark.parametrize("least", ["0", "1.5"])
def test_benchmark_recommends_the_fastest_that_scores_enough(least: str) -> None:
    report = json.loads(strongbox("benchmark", least, "--json", "--flake-size", 1024).stdout)
    assert [crypt["name"] for crypt in report["crypts"]] == CRYPTS
    seconds = {
        crypt["name"]: 1 / crypt["encrypt_bytes_per_second"] + 1 / crypt["decrypt_bytes_per_second"]
        for crypt in report["crypts"]
        if crypt["trade"] >= float(least)
    }
    assert report["recommended"] == min(seconds, key=seconds.__getitem__)


def test_benchmark_says_when_nothing_scores_enough() -> None:
    assert "No crypt here has a trade score of 3.01" in strongbox("benchmark", "3.01").stdout


def test_benchmark_names_the_code_that_ran(rig: Rig) -> None:
    (PARAMETERS / "vector").write_text("N")
    report = json.loads(strongbox("benchmark", "--crypt", "chacha8", "--json").stdout)
    assert [crypt["driver"] for crypt in report["crypts"]] == ["portable"]


@pytest.mark.parametrize(
    ("parameter", "text", "error"),
    [
        ("benchmark", "chacha20", errno.EINVAL),
        ("benchmark", "chacha20 0", errno.EINVAL),
        ("benchmark", "chacha20 256", errno.EINVAL),
        ("benchmark", "chacha20 1536", errno.EINVAL),
        ("benchmark", "chacha20 8192", errno.EINVAL),
        ("benchmark", "chacha20 4096 more", errno.EINVAL),
        ("benchmark", "x" * 200 + " 4096", errno.EINVAL),
        ("benchmark", "rot13 4096", errno.EPROTONOSUPPORT),
        ("xts_requests", "fast", errno.EINVAL),
    ],
)
def test_bad_parameters_are_refused(parameter: str, text: str, error: int) -> None:
    with pytest.raises(OSError) as refusal:
        (PARAMETERS / parameter).write_text(text)
    assert refusal.value.errno == error
