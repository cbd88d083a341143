# SPDX-License-Identifier: GPL-2.0
"""What the tool says while the drive beneath a volume fails writes."""

import os
from pathlib import Path

import pytest
from tool import KEYSLOTS, MIB, dump, make_volume, peek, poke, refused, run, sparse, strongbox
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


@pytest.fixture(params=[Failing, Thin])
def store(rig: Rig, request: pytest.FixtureRequest):
    store = request.param(rig)
    strongbox("open", make_volume(store.drive, "--size", "8M"), NAME, *OPTIONS)
    poke(MAPPED, 0, DATA)
    yield store
    for name in (NAME, "thin", "filler"):
        run("dmsetup", "remove", name, status=None)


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
def test_a_full_filesystem_under_an_image_is_named(rig: Rig, verb: str) -> None:
    """Commits find blocks that the image has already, so nothing that was taken is lost."""
    point = rig.mount(Path("tmpfs"), "-t", "tmpfs", "-o", "size=12M")
    image = make_volume(sparse(point / "image", 32 * MIB))
    strongbox("open", image, NAME, *OPTIONS)
    with pytest.raises(OSError, match=r"No space|Input/output"):
        for offset in range(0, 16 * MIB, MIB):
            direct_write(MAPPED, offset, DATA)
    cause = f"the filesystem that holds {image} is full"
    assert status()["fault_cause"] == cause
    assert f"have failed: {cause}" in strongbox(verb, NAME).stderr


@pytest.fixture
def holed(rig: Rig):
    """An open volume, and a way to make one range of its drive's sectors fail."""
    loop, size = rig.loop(32 * MIB), 32 * MIB // 512
    drive = rig.stack("holed", f"0 {size} linear {loop} 0")
    strongbox("open", make_volume(drive, "--size", "4M"), NAME, *OPTIONS)

    def fail(side: int) -> None:
        region = dump(drive, "--unlock")["state"]["regions"][side]
        first, end = ((KEYSLOTS + region[name] * BLOCK) // 512 for name in ("body", "end"))
        table = f"0 {first} linear {loop} 0\n{first} {end - first} error\n"
        run("dmsetup", "reload", "holed", stdin=f"{table}{end} {size - end} linear {loop} {end}")
        run("dmsetup", "resume", "holed")

    return fail


@pytest.mark.parametrize("verb", ["close", "suspend"])
def test_a_refused_write_is_not_taken_for_a_failed_commit(holed, verb: str) -> None:
    holed(0)
    # It is more than the substitutes can take.
    with pytest.raises(OSError, match="Input/output"):
        direct_write(MAPPED, 0, DATA)
    assert status()["fault"] == "io"
    assert "could not" not in strongbox(verb, NAME).stderr


def test_mirror_drop_says_why_it_keeps_the_only_readable_copy(holed) -> None:
    poke(MAPPED, 0, DATA)
    strongbox("mirror", "add", NAME, "chacha8", "--wait")
    holed(1)
    refused(8, "the side that stays lacks data", "mirror", "drop", NAME, 0)
    assert peek(MAPPED, 0, len(DATA)) == DATA


@pytest.mark.slow
def test_a_job_that_runs_out_of_space_says_so(rig: Rig) -> None:
    point = rig.mount(Path("tmpfs"), "-t", "tmpfs", "-o", "size=16M")
    image = make_volume(sparse(point / "image", 64 * MIB), "--size", "10M")
    strongbox("open", image, NAME, *OPTIONS)
    poke(MAPPED, 0, 10 * DATA)
    refused(4, f"as the filesystem that holds {image} is full",
            "mirror", "add", NAME, "chacha8", "--wait")  # fmt: skip
    run("mount", "-o", "remount,size=64M", point)
    eventually(lambda: status()["job"] == "none")
    assert status()["fault"] is None
