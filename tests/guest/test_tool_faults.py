# SPDX-License-Identifier: GPL-2.0
"""What the tool says while the drive beneath a volume fails writes."""

import contextlib
import os
from pathlib import Path

import pytest
from tool import MIB, make_volume, peek, poke, refused, run, sparse, strongbox
from tool.rig import MAPPED, NAME, Rig, eventually, status
from volumes import BLOCK, direct_write

DATA = os.urandom(MIB)
OPTIONS = ("--counter", "none", "--seal", 3600)


# Each is a drive that fails writes from `spoil` until `mend`.
class Failing:
    fault, cause = "io", "its drive fails writes"

    def __init__(self, rig: Rig) -> None:
        self.table = f"0 {32 * MIB // 512} linear {rig.loop(32 * MIB)} 0"
        self.drive = rig.stack("failing", self.table)

    def spoil(self) -> None:
        run("dmsetup", "wipe_table", "--force", "failing")

    def mend(self) -> None:
        run("dmsetup", "reload", "failing", "--table", self.table)
        run("dmsetup", "resume", "failing")


class Image:
    fault = "io"

    def __init__(self, rig: Rig) -> None:
        self.point = rig.mount(Path("tmpfs"), "-t", "tmpfs", "-o", "size=16M")
        self.drive = sparse(self.point / "image", 32 * MIB)
        self.cause = f"the filesystem that holds {self.drive} is full"

    def spoil(self) -> None:
        # Its commits, too, must need new blocks.
        run("fallocate", "--dig-holes", self.drive)
        run("dd", "if=/dev/zero", f"of={self.point}/filler", "bs=64K", status=1)

    def mend(self) -> None:
        (self.point / "filler").unlink()


class Thin:
    fault, cause = "no_space", "its drive has no space left"

    def __init__(self, rig: Rig) -> None:
        self.arguments = f"{rig.loop(4 * MIB)} {rig.loop(64 * MIB)} 128 0 1 error_if_no_space"
        pool = rig.stack("pool", f"0 {16 * MIB // 512} thin-pool {self.arguments}")
        for number in range(2):
            run("dmsetup", "message", "pool", 0, "create_thin", number)
        self.drive = rig.stack("thin", f"0 {32 * MIB // 512} thin {pool} 0")
        self.filler = rig.stack("filler", f"0 {32 * MIB // 512} thin {pool} 1")

    def spoil(self) -> None:
        # Blocks that a snapshot shares cannot be overwritten either.
        run("dmsetup", "suspend", "--nolockfs", "thin")
        run("dmsetup", "message", "pool", 0, "create_snap", 2, 0)
        run("dmsetup", "resume", "thin")
        run("dd", "if=/dev/zero", f"of={self.filler}", "bs=64K", "oflag=direct", status=1)

    def mend(self) -> None:
        table = f"0 {64 * MIB // 512} thin-pool {self.arguments}"
        run("dmsetup", "reload", "pool", "--table", table)
        run("dmsetup", "resume", "pool")


@pytest.fixture(params=[Failing, Image, Thin])
def store(rig: Rig, request: pytest.FixtureRequest):
    store = request.param(rig)
    strongbox("open", make_volume(store.drive, "--size", "8M"), NAME, *OPTIONS)
    poke(MAPPED, 0, DATA)
    yield store
    for name in (NAME, "thin", "filler"):
        run("dmsetup", "remove", name, status=None)
    eventually(lambda: not run("losetup", "--associated", store.drive).stdout)


@pytest.mark.parametrize("verb", ["close", "suspend"])
def test_a_commit_that_fails_is_told_with_its_cause(store, verb: str) -> None:
    assert (status()["fault"], status()["fault_cause"], status()["lost_flakes"]) == (None, None, 0)
    direct_write(MAPPED, 0, DATA[:BLOCK])
    store.spoil()
    said = refused(1, f"could not be committed: {store.cause}", verb, NAME)
    assert "since the last flush" in said and "sealed" not in said
    assert not MAPPED.exists() if verb == "close" else status()["state"] == "locked"

    store.mend()
    strongbox(*(("open", store.drive, NAME, *OPTIONS) if verb == "close" else ("resume", NAME)))
    assert peek(MAPPED, 0, len(DATA)) == DATA
    strongbox(verb, NAME)


def test_the_status_and_a_refusal_name_the_cause(store) -> None:
    store.spoil()
    refused(1, f"could not be committed, as {store.cause}", "switch", NAME, "chacha12")
    assert (status()["state"], status()["fault"]) == ("rw", store.fault)
    assert store.cause in status()["fault_cause"] in strongbox("status", NAME).stdout

    store.mend()
    eventually(lambda: not strongbox("switch", NAME, "chacha12", status=None).returncode)
    assert (status()["fault"], status()["fault_cause"]) == (None, None)


@pytest.mark.parametrize("verb", ["close", "suspend"])
def test_a_refused_write_is_not_taken_for_a_failed_commit(rig: Rig, verb: str) -> None:
    loop, half = rig.loop(32 * MIB), 16 * MIB // 512
    drive = rig.stack("holed", f"0 {2 * half} linear {loop} 0")
    strongbox("open", make_volume(drive), NAME, *OPTIONS)
    table = f"0 {half} linear {loop} 0\n{half} 4096 error\n"
    table += f"{half + 4096} {half - 4096} linear {loop} {half + 4096}\n"
    run("dmsetup", "reload", "holed", stdin=table)
    run("dmsetup", "resume", "holed")
    with contextlib.suppress(OSError):
        for offset in range(0, 20 * MIB, MIB):
            direct_write(MAPPED, offset, DATA, os.O_DSYNC)
    assert status()["fault"] == "io"
    assert "could not" not in strongbox(verb, NAME).stderr
