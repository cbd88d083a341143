# SPDX-License-Identifier: GPL-2.0
"""The AES crypts on an asynchronous engine: tests/modules/sbx-engine.c."""

import errno
import json
import mmap
import os
import random
from collections.abc import Iterator
from pathlib import Path

import pytest
from tool import MIB, make_volume, refused, run, strongbox
from tool.advice import follow
from tool.rig import MAPPED, NAME, Rig, load, status, store

ENGINE = Path("/sys/module/sbx_engine/parameters")
XTS_REQUESTS = Path("/sys/module/dm_strongbox/parameters/xts_requests")
# The engine's queue, beyond which requests go to its backlog.
QUEUE_LENGTH = 16
DATA = random.Random(0).randbytes(MIB // 2)


@pytest.fixture
def rig(tmp_path: Path) -> Iterator[Rig]:
    rig = Rig(tmp_path)
    yield rig
    rig.clear()
    XTS_REQUESTS.write_text("auto")
    if ENGINE.exists():
        run("rmmod", "sbx_engine")


def plug(modes: str, *parameters: str) -> None:
    module = Path(os.environ["STRONGBOX_MODULES"]) / "sbx-engine.ko"
    run("insmod", module, f"modes={modes}", *parameters)


def direct(data: bytes | None = None, size: int = len(DATA)) -> bytes:
    """One write of `data` or one read, past the page cache, at the volume's start."""
    fd = os.open(MAPPED, os.O_RDWR | os.O_DIRECT)
    try:
        with mmap.mmap(-1, len(data) if data else size) as buffer:
            if data:
                buffer.write(data)
            assert (os.pwritev if data else os.preadv)(fd, [buffer], 0) == len(buffer)
            return buffer[:]
    finally:
        os.close(fd)


def requests_for(data: bytes | None) -> int:
    (ENGINE / "requests").write_text("0")
    assert direct(data) == DATA
    return int((ENGINE / "requests").read_text())


def xts_driver() -> str:
    report = json.loads(strongbox("benchmark", "--crypt", "aes256-xts", "--json").stdout)
    return str(report["crypts"][0]["driver"])


@pytest.mark.parametrize("crypt", ["aes128-ctr", "aes256-ctr", "aes256-xts"])
def test_one_write_keeps_many_requests_in_flight(rig: Rig, crypt: str) -> None:
    drive = make_volume(rig.loop(), "--crypt", crypt)
    plug("ctr,xts", "request_ns=2000000")
    strongbox("open", drive, NAME)
    assert requests_for(DATA) == len(DATA) // 4096
    assert int((ENGINE / "most_queued").read_text()) > QUEUE_LENGTH
    (ENGINE / "request_ns").write_text("0")
    assert requests_for(None) == len(DATA) // 4096
    strongbox("close", NAME)
    run("rmmod", "sbx_engine")
    assert load(drive, len(DATA)) == DATA


def test_extended_requests_are_at_least_eight_times_fewer(rig: Rig) -> None:
    drive = make_volume(rig.loop(), "--crypt", "aes256-xts", "--flake-size", 512)
    plug("ecb,xts")
    counts = {}
    for mode in ("standard", "extended"):
        XTS_REQUESTS.write_text(mode)
        strongbox("open", drive, NAME)
        counts[mode] = requests_for(DATA), requests_for(None)
        strongbox("close", NAME)
    assert counts["standard"] == (len(DATA) // 512,) * 2
    assert all(0 < count <= len(DATA) // 512 // 8 for count in counts["extended"])


@pytest.mark.parametrize("flake_size", [512, 4096])
@pytest.mark.parametrize(("writer", "reader"), [("standard", "extended"), ("extended", "standard")])
def test_either_mode_reads_the_other(rig: Rig, flake_size: int, writer: str, reader: str) -> None:
    drive = make_volume(rig.loop(), "--crypt", "aes256-xts", "--flake-size", flake_size)
    plug("ecb")
    XTS_REQUESTS.write_text(writer)
    store(drive, DATA)
    XTS_REQUESTS.write_text(reader)
    assert load(drive, len(DATA)) == DATA


@pytest.mark.parametrize(
    ("modes", "driver"), [("ecb", "extended:ecb-aes-sbx-engine"), ("ecb,xts", "xts-aes-sbx-engine")]
)
def test_an_engine_without_xts_gets_extended_requests(rig: Rig, modes: str, driver: str) -> None:
    assert not xts_driver().startswith("extended:")
    plug(modes)
    assert xts_driver() == driver


@pytest.mark.parametrize(
    ("crypt", "modes"), [("aes256-ctr", "ctr"), ("aes256-xts", "xts"), ("aes256-xts", "ecb")]
)
def test_a_failing_engine_fails_that_io_alone(rig: Rig, crypt: str, modes: str) -> None:
    plug(modes)
    strongbox("open", make_volume(rig.loop(), "--crypt", crypt), NAME)
    direct(DATA[:65536])
    run("dmsetup", "message", NAME, 0, "seal")
    for data in (None, DATA[65536:131072]):
        (ENGINE / "failures").write_text("1")
        with pytest.raises(OSError) as failure:
            direct(data, 65536)
        assert failure.value.errno == errno.EIO
        assert direct(size=65536) == DATA[:65536]
    assert status()["state"] == "rw"
    assert status()["integrity_errors"] == 0


def test_a_crypt_that_the_kernel_lacks_is_refused_by_name(rig: Rig) -> None:
    needy = make_volume(rig.loop(), "--crypt", "aes256-ctr")
    plug("ctr", "absent=1")
    said = refused(1, "lacks the cipher for aes256-ctr,", "open", needy, NAME)
    follow(said, "To copy the data out", cwd=rig.directory)
    assert (rig.directory / "rescued.img").stat().st_size > MIB
    assert "crypt aes256-ctr" in run("busybox", "dmesg").stdout[-600:]

    strongbox("open", make_volume(rig.loop()), NAME)
    assert "aes128-ctr" in refused(1, "lacks", "switch", NAME, "aes128-ctr")
    assert status()["crypt"] == "chacha20"
    assert "not in this kernel" in strongbox("benchmark", "--crypt", "aes128-ctr").stdout
