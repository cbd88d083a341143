# SPDX-License-Identifier: GPL-2.0
"""Backups and snapshots are read, and never lock out the live drive unless that is asked for."""

import os
import shutil
from pathlib import Path

import pytest
from tool import CHEAP, MIB, digest, dump, make_volume, peek, poke, refused, run, sparse, strongbox
from tool.advice import follow
from tool.rig import MAPPED, NAME, Rig, load, mappings, status, store

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

OLD, NEW = b"old " * 1024, b"new " * 1024


class Live:
    """A volume that holds OLD, on a loop device."""

    def __init__(self, rig: Rig) -> None:
        self.rig, self.drive, self.trusted = rig, rig.loop(8 * MIB), rig.loop(MIB)
        self.spec = f"dev:0:{self.trusted}"
        make_volume(self.drive, "--label", "data", counter=self.spec)
        store(self.drive, OLD)

    def copy(self, kind: str = "file") -> Path:
        if kind == "snapshot":
            origin = self.rig.stack("origin", f"0 16384 linear {self.drive} 0")
            return self.rig.stack("snap", f"0 16384 snapshot {origin} {self.rig.loop()} N 8")
        path = self.rig.loop(8 * MIB) if kind == "drive" else sparse(self.rig.directory / kind, 0)
        poke(path, 0, self.drive.read_bytes())
        return path

    def remove_snapshot(self) -> None:
        run("dmsetup", "remove", "snap", "origin", status=None)


@pytest.fixture
def tab(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.setenv("STRONGBOXTAB", str(tmp_path / "tab"))
    return tmp_path / "tab"


@pytest.fixture
def live(rig: Rig, tab: Path) -> Live:
    return Live(rig)


@pytest.mark.parametrize(
    ("kind", "machine"),
    [
        ("file", "knows"),
        ("drive", "knows"),
        ("snapshot", "knows"),
        ("file", "new"),
        ("snapshot", "new"),
        ("drive", "has an entry"),
    ],
)
def test_a_copy_opens_read_only_and_leaves_the_counter_alone(
    live: Live, machine_state: Path, tab: Path, kind: str, machine: str
) -> None:
    copy, before = live.copy(kind), digest(live.trusted)
    if machine != "knows":
        shutil.rmtree(machine_state)
    if machine == "has an entry":
        tab.write_text(f"data {live.drive} none counter={live.spec}")
    assert "is a copy" in strongbox("open", copy, NAME, "--counter", live.spec).stderr
    assert (status()["state"], status()["counter"], peek(MAPPED, 0, 4096)) == ("ro", "dev", OLD)
    strongbox("close", NAME)
    if kind != "file":
        refused(5, "is a copy", "table", copy, "--counter", live.spec)
    assert digest(live.trusted) == before
    live.remove_snapshot()
    store(live.drive, NEW, "--counter", live.spec)


def test_an_old_copy_opens_only_beside_its_origin_or_with_the_counter_ignored(live: Live) -> None:
    copy = live.copy()
    strongbox("open", copy, "first")
    store(live.drive, NEW)
    strongbox("close", "first")
    said = refused(6, "would lock that drive out", "open", copy, "copy")
    follow(said, "To read it as it is")
    strongbox("open", live.drive, NAME)
    strongbox("close", "copy")

    assert "may be an old state" in strongbox("open", copy, "copy").stderr
    assert (peek(Path("/dev/mapper/copy"), 0, 4096), peek(MAPPED, 0, 4096)) == (OLD, NEW)
    assert status("copy")["state"] == "ro"
    strongbox("close", "copy")
    for step in ("--make-live", "--accept-rollback"):
        refused(5, "Close that first", "recover", copy, step)
    strongbox("close", NAME)


def test_a_copy_becomes_the_live_drive_only_by_recover(live: Live) -> None:
    fresh = live.copy("drive")
    said = strongbox("open", fresh, NAME).stderr
    strongbox("close", NAME)
    follow(said, "To make it the live one")
    store(fresh, NEW)
    refused(6, "is a copy", "open", live.drive, NAME)

    said = refused(6, "holds an old state", "recover", live.drive, "--make-live")
    assert "will no longer open" in follow(said, "To accept the old state").stderr
    store(live.drive, NEW[:4])
    assert load(live.drive, 8) == NEW[:4] + OLD[:4]
    refused(6, "is a copy", "open", fresh, NAME)


def test_a_copy_that_is_bound_elsewhere_leaves_the_live_drive_its_counter(live: Live) -> None:
    copy = live.copy()
    strongbox("recover", copy, "--rebind", f"dev:16:{live.trusted}")
    store(copy, NEW)
    assert (load(live.drive, 4096), load(copy, 4096)) == (OLD, NEW)


def test_a_clone_in_the_other_bay_of_a_dock_is_a_copy(rig: Rig, tab: Path) -> None:
    drive, clone, trusted = rig.loop(8 * MIB), rig.loop(8 * MIB), rig.loop(MIB)
    for bay in (drive, clone):
        real, shown = Path("/sys/block", bay.name).resolve(), rig.directory / bay.name
        shown.mkdir()
        facts = {name: (real / name).read_text() for name in ("dev", "size", "uevent")}
        for name, text in (facts | {"serial": "dock\n", "removable": "1\n"}).items():
            (shown / name).write_text(text)
        run("mount", "--bind", shown, real)
        rig.mounts.append(real)
    make_volume(drive, counter=f"dev:0:{trusted}")
    store(drive, OLD)
    image = drive.read_bytes()
    poke(clone, 0, image)
    assert "is a copy" in strongbox("open", clone, NAME).stderr
    strongbox("close", NAME)
    assert "only a copy" in strongbox("erase", clone).stderr

    # The drive itself may go into the other bay.
    poke(clone, 0, image)
    poke(drive, 0, bytes(len(image)))
    store(clone, NEW)


def test_the_live_drive_stays_so_under_any_name(rig: Rig, tab: Path) -> None:
    image, trusted = sparse(rig.directory / "image"), rig.loop(MIB)
    make_volume(image, counter=f"dev:0:{trusted}")
    renamed = image.rename(rig.directory / "renamed")
    store(renamed, OLD)
    rig.loops.append(Path(run("losetup", "--find", "--show", renamed).stdout.strip()))
    store(rig.loops[-1], OLD)
    store(rig.stack("upper", f"0 32768 delay {rig.loops[-1]} 0 0"), OLD)
    run("dmsetup", "remove", "upper")
    run("losetup", "--detach", rig.loops.pop())
    # A file that is restored under its name is a new inode.
    Path(shutil.copy(renamed, image)).rename(renamed)
    store(renamed, NEW)


def test_a_volume_on_another_is_live_wherever_that_is_attached(rig: Rig, tab: Path) -> None:
    image, trusted = sparse(rig.directory / "image"), rig.loop(MIB)
    strongbox("open", make_volume(image, counter=f"dev:0:{trusted}"), "lower")
    make_volume(Path("/dev/mapper/lower"), counter=f"dev:16:{trusted}")
    strongbox("close", "lower")
    rig.loop(MIB)
    strongbox("open", image, "again")
    store(Path("/dev/mapper/again"), NEW)


def test_an_entry_never_opens_a_copy_in_place_of_its_drive(live: Live, tab: Path) -> None:
    copy = live.copy("drive")
    tab.write_text(f"{NAME} {copy} none counter={live.spec}")
    said = refused(5, "is a copy", "tab", "open")
    follow(said, "To make it the live one")
    strongbox("tab", "open")
    assert status()["state"] == "rw"


def test_a_volume_that_the_initramfs_opened_is_noted_later(
    live: Live, tab: Path, machine_state: Path
) -> None:
    tab.write_text(f"{NAME} {live.drive} none counter={live.spec},initramfs")
    strongbox("tab", "open", env=os.environ | {"STRONGBOX_STATE": "/absent/strongbox"})
    shutil.rmtree(machine_state)
    strongbox("tab", "open", stdin="")
    strongbox("close", NAME)
    tab.unlink()
    assert load(live.drive, 4096) == OLD


@pytest.mark.parametrize("kind", ["drive", pytest.param("snapshot", marks=pytest.mark.slow)])
def test_a_tag_that_two_drives_have_is_refused_by_every_verb(
    live: Live, tab: Path, kind: str
) -> None:
    copy, scratch = live.copy(kind), live.rig.directory / "scratch"
    origin = "/dev/mapper/origin" if kind == "snapshot" else live.drive
    before, tag = digest(live.drive), f"UUID={dump(live.drive)['uuid'].upper()}"
    tab.write_text(f"{NAME} LABEL=data none counter={live.spec},wait=0")
    for words in (
        ("open", tag, NAME),
        ("open", 'LABEL="data"', NAME),
        ("tab", "open"),
        ("table", tag),
        ("dump", tag),
        ("format", tag, *CHEAP, "--counter", "none"),
        ("erase", tag),
        ("key", "test", tag),
        ("header", "backup", tag, scratch),
        ("recover", tag, "--accept-rollback"),
        ("export", tag, scratch),
    ):
        said = refused(4, "More than one drive has", *words)
        assert {f"  {origin}", f"  {copy}"} == {x for x in said.splitlines() if x[0] == " "}
    assert digest(live.drive) == before and NAME not in mappings()


def test_one_drive_that_shows_twice_is_no_second_drive(live: Live) -> None:
    upper = live.rig.stack("upper", f"0 16384 linear {live.drive} 0")
    strongbox("open", "LABEL=data", NAME)
    assert (status()["state"], Path(status()["device"]).stat().st_rdev) == (
        "rw",
        upper.stat().st_rdev,
    )
    run("mkfs.ext4", "-q", "-L", "data", MAPPED)
    strongbox("key", "test", "LABEL=data")
    strongbox("suspend", NAME)
    strongbox("key", "test", "LABEL=data", timeout=60)
    strongbox("resume", NAME)
