# SPDX-License-Identifier: GPL-2.0
"""Advice works as printed, with awkward names and with keys that come from files."""

import os
import shutil
from pathlib import Path

import pytest
from tool import CHEAP, MIB, make_key, make_volume, peek, poke, refused, run, sparse, strongbox
from tool.advice import follow
from tool.rig import MAPPED, NAME, Rig, mappings, status

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

NONE = ("--counter", "none")
AWKWARD = "-it's $a b"
OLD, NEW = b"old " * 1024, b"new " * 1024


class Box:
    """No command gets its key from anywhere but the advice: their input is empty."""

    def __init__(self, rig: Rig) -> None:
        self.image, self.trusted = sparse(rig.directory / f"{AWKWARD}.img", 8 * MIB), rig.loop(MIB)
        self.key = make_key(rig.directory / f"{AWKWARD}.key")
        self.spec = f"dev:0:{self.trusted}"
        make_volume(self.image, "--key-file", self.key, counter=self.spec)
        self.write(OLD)
        self.old_image, self.old_counter = self.image.read_bytes(), self.trusted.read_bytes()
        self.write(NEW)

    def open(self, code: int = 0) -> str:
        options = ("--counter", self.spec, "--key-file", self.key)
        return strongbox("open", *options, "--", self.image, AWKWARD, status=code).stderr

    def node(self) -> Path:
        (node,) = Path("/dev/mapper").glob("-it*")
        return node

    def write(self, data: bytes) -> None:
        self.open()
        poke(self.node(), 0, data)
        strongbox("close", self.node())

    def read_and_close(self) -> bytes:
        data = peek(self.node(), 0, len(NEW))
        strongbox("close", self.node())
        return data


@pytest.fixture
def box(rig: Rig) -> Box:
    return Box(rig)


def test_after_a_rollback(box: Box) -> None:
    poke(box.image, 0, box.old_image)
    said = box.open(6)
    follow(said, "To read it as it is", stdin="")
    assert box.read_and_close() == OLD
    follow(said, "To accept the old state", stdin="")
    box.open()
    assert box.read_and_close() == OLD


@pytest.mark.parametrize("fate", ["cleared", "restored", "taken"])
def test_after_the_counter_is_lost(rig: Rig, box: Box, fate: str) -> None:
    poke(box.trusted, 0, box.old_counter if fate == "restored" else bytes(MIB))
    other = make_volume(rig.loop(), counter=box.spec) if fate == "taken" else None
    done = follow(box.open(7), "To bind the volume anew", stdin="")
    if other:
        strongbox("open", other, NAME, "--counter", box.spec)
    box.spec = done.stdout.split()[-1]
    box.open()
    assert box.read_and_close() == NEW


@pytest.mark.parametrize("fate", ["rolled back", "rebound"])
def test_for_an_entry_of_the_strongboxtab(rig: Rig, box: Box, fate: str) -> None:
    tab = rig.directory / "tab"
    name = AWKWARD.replace(" ", "\\040")
    tab.write_text(f'{name} "{box.image}" "{box.key}" counter={box.spec},headless\n')
    listed = os.environ | {"STRONGBOXTAB": str(tab)}
    if fate == "rolled back":
        poke(box.image, 0, box.old_image)
        said = refused(6, "rolled back", "tab", "open", env=listed)
        follow(said, "To accept the old state", stdin="", env=listed)
    else:
        strongbox("counter", "release", box.spec)
        rebind = ("--rebind", f"dev:16:{box.trusted}", "--key-file", box.key)
        strongbox("recover", box.image, *rebind)
        said = refused(7, "is bound to", "tab", "open", env=listed)
        follow(said, "To bind the volume anew", stdin="", env=listed)
    strongbox("tab", "open", env=listed)
    assert box.read_and_close() == (OLD if fate == "rolled back" else NEW)


def test_for_a_suspended_volume(rig: Rig) -> None:
    drive, stale = make_volume(rig.loop(), counter=f"dev:0:{rig.loop(MIB)}"), rig.loop()
    poke(stale, 0, drive.read_bytes())
    strongbox("open", drive, NAME)
    strongbox("suspend", NAME)
    follow(refused(5, "is suspended", "switch", NAME, "chacha8"), "To let it run again")
    poke(MAPPED, 0, NEW)

    table = run("dmsetup", "table", NAME).stdout.split()
    table[4] = str(stale)
    run("dmsetup", "reload", NAME, "--table", " ".join(table))
    run("dmsetup", "resume", NAME, status=1)
    run("dmsetup", "message", NAME, 0, "key wipe")
    said = refused(6, "rolled back", "resume", NAME)
    follow(said, "To close it first", status=None)
    follow(said, "To accept the old state")
    strongbox("open", stale, NAME)
    assert not any(peek(MAPPED, 0, len(NEW)))


def test_for_an_open_that_was_cut_short(rig: Rig) -> None:
    run("dmsetup", "create", "--notable", "--uuid", "STRONGBOX-0", "--", AWKWARD)
    follow(refused(5, "cut short", "close", "--", AWKWARD), "To remove what is left")
    strongbox("open", *NONE, "--", make_volume(rig.loop()), AWKWARD)
    strongbox("close", "--", AWKWARD)


def test_for_a_place_that_is_taken(rig: Rig) -> None:
    spec = f"dev:0:{rig.loop(MIB)}"
    make_volume(rig.loop(), counter=spec)
    words = ("format", rig.loop(), "--counter", spec, *CHEAP)
    follow(refused(5, "holds a counter", *words), "To free it, if no volume needs it")
    strongbox(*words)


def test_for_a_table_over_a_file(rig: Rig) -> None:
    image = make_volume(sparse(rig.directory / AWKWARD))
    done = follow(refused(1, "is a file", "table", image, *NONE), "To attach it to one")
    rig.loops.append(Path(done.stdout.strip()))
    assert f" {rig.loops[-1]} " in strongbox("table", image, *NONE).stdout
    run("keyctl", "purge", "-p", "logon", "strongbox:volume:")


@pytest.mark.parametrize("is_open", [False, True])
def test_after_a_key_is_removed(rig: Rig, is_open: bool) -> None:
    image, leaked = make_volume(sparse(rig.directory / AWKWARD)), make_key(rig.directory / "key")
    strongbox("key", "add", image, "--new-keyfile", leaked, *CHEAP)
    if is_open:
        strongbox("open", image, NAME)
    said = strongbox("key", "remove", image, "--key-file", leaked).stderr
    if not is_open:
        follow(said, "To open it for that")
    follow(said, "To change the master key")
    assert status(NAME if is_open else "rekeying")["rekeys"] == 1


def test_for_crypts_damage_and_journalled_files(rig: Rig) -> None:
    drive = make_volume(rig.loop(), "--size", "4M")
    strongbox("open", drive, NAME)
    run("mkfs.ext4", "-q", "-j", "-b", 1024, MAPPED)
    file = rig.mount(MAPPED) / AWKWARD
    file.touch()
    run("chattr", "+j", file)
    file.write_bytes(NEW)
    pin = ("pin", NAME, "chacha8", "--file", file)
    follow(refused(1, "its journal", *pin), "To clear the file's flag")
    strongbox(*pin)
    run("umount", file.parent)
    strongbox("close", NAME)

    drive = make_volume(rig.loop(), "--size", "4M")
    strongbox("open", drive, NAME)
    before = peek(drive, 0, 16 * MIB)
    poke(MAPPED, 0, os.urandom(4 * MIB))
    strongbox("close", NAME)
    after = peek(drive, 0, 16 * MIB)
    changed = [at for at in range(0, 16 * MIB, 4096) if before[at : at + 64] != after[at : at + 64]]
    poke(drive, changed[len(changed) // 2], NEW)
    strongbox("open", drive, NAME)
    said = strongbox("switch", NAME, "chacha8", "--converge", "--wait").stderr
    assert follow(said, "To list them", status=8).stdout.endswith(" 8\n")
    poke(MAPPED, 0, bytes(4 * MIB))

    said = refused(1, "expansion bytes", "switch", NAME, "freestyle-min")
    follow(said, "To copy it to a mirror, if half the drive is free")
    assert "freestyle-min" in str(status()["sides"])


def test_for_modules_that_are_not_loaded(rig: Rig) -> None:
    drive, root = make_volume(rig.loop()), rig.directory / "root"
    module = Path(os.environ["STRONGBOX_MODULES"]) / "dm-strongbox.ko"
    installed = root / "lib/modules" / os.uname().release
    installed.mkdir(parents=True)
    shutil.copy(module, installed)
    (installed / "modules.builtin").write_text("kernel/drivers/md/dm-mod.ko\n")
    run("depmod", "-b", root)
    plain = os.environ | {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "MODPROBE_OPTIONS": f"-d {root}"}
    assert not mappings()
    run("rmmod", "dm_strongbox")
    try:
        follow(refused(1, "not loaded", "open", drive, NAME), "To load the module", env=plain)
        strongbox("open", drive, NAME)
    finally:
        run("insmod", module, status=None)

    # Device-mapper is built in here, so a node that no driver has stands in for its absence.
    script = """mount -t tmpfs none /dev/mapper; mknod /dev/mapper/control c 10 254
        mount -o remount,ro /dev/mapper; strongbox status box"""
    said = run("unshare", "--mount", "sh", "-ec", script, status=1).stderr
    follow(said, "To load device-mapper", env=plain)
