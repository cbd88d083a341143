# SPDX-License-Identifier: GPL-2.0
"""`strongbox rekey`."""

import itertools
import os
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import format1
import pytest
import reader
from faults.drive import FOREVER, FaultyDrive
from tool import (
    CHEAP,
    KEYSLOTS,
    MIB,
    PASSPHRASE,
    flip,
    make_key,
    make_volume,
    peek,
    poke,
    refused,
    run,
    sparse,
    strongbox,
)
from tool.advice import follow
from tool.rig import MAPPED, NAME, leftovers, status
from volumes import direct_write

DATA = random.Random(0).randbytes(MIB)
NONE = ("--counter", "none")
RING = [range(KEYSLOTS + at * 4096, KEYSLOTS + (at + 64) * 4096) for at in (16, 2192)]


@pytest.fixture
def image(rig):
    image = make_volume(sparse(rig.directory / "image", 32 * MIB))
    strongbox("open", image, NAME, *NONE)
    poke(MAPPED, 0, DATA)
    return image


@pytest.fixture
def faulty(new_drive, cleanup):
    drive = new_drive(72 * MIB)
    faulty = FaultyDrive(drive)
    faulty.image = drive.image
    cleanup.callback(faulty.remove)
    return faulty


def master_of(drive):
    return strongbox("key", "export", drive).stdout.strip()


def test_a_leaked_passphrase_and_old_slots_read_nothing(rig, image, tmp_path):
    slots, backup, old_key = peek(image, 0, KEYSLOTS), tmp_path / "backup", tmp_path / "old"
    strongbox("header", "backup", image, backup)
    strongbox("key", "export", image, old_key)
    said = strongbox("key", "change", image, *CHEAP, stdin=f"{PASSPHRASE}\nnew\n").stderr
    assert "strongbox rekey" in said

    said = strongbox("rekey", NAME, "--wait", stdin="new\n").stderr

    assert "Replace its header backups" in said
    assert (status()["rekeys"], status()["rekey"]) == (1, None)
    strongbox("close", NAME)
    assert not leftovers()[3]
    refused(2, "not the master key", "export", image, "-", *NONE, "--volume-key-file", old_key)
    refused(1, "from before a rekey", "header", "restore", image, backup, "-q")
    stolen = shutil.copy(image, tmp_path / "stolen")
    poke(stolen, 0, slots)
    refused(8, "from before a rekey", "export", stolen, "-", *NONE)
    for address in (0, 15):
        poke(stolen, KEYSLOTS + address * 4096, peek(backup, KEYSLOTS, 4096))
    refused(8, "no valid commit", "export", stolen, "-", "--ignore-counter")

    strongbox("open", image, NAME, *NONE, stdin="new\n")
    assert peek(MAPPED, 0, MIB) == DATA


def test_under_a_busy_filesystem_with_a_counter(rig):
    counter = f"dev:0:{rig.loop(MIB)}"
    drive = make_volume(rig.loop(48 * MIB), counter=counter)
    key_file = make_key(rig.directory / "key")
    strongbox("key", "add", drive, key_file, *CHEAP)
    strongbox("open", drive, NAME, "--counter", counter)
    run("mkfs.ext4", "-q", MAPPED)
    point, stop = rig.mount(MAPPED), threading.Event()

    def work():
        files = {}
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            path = point / str(number % 50)
            with path.open("a+b") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                assert path.read_bytes() == files.get(path, b"")
                files[path] = os.urandom(40_000)
                file.truncate(0)
                file.write(files[path])
                file.flush()
                os.fsync(file.fileno())
        return files

    keys = {master_of(drive)}
    with ThreadPoolExecutor() as pool:
        worker = pool.submit(work)
        try:
            for _ in range(2):
                strongbox("rekey", NAME, key_file, "--wait")
                keys.add(master_of(drive))
        finally:
            stop.set()
        files = worker.result()
    assert len(keys) == 3 and files

    strongbox("suspend", NAME)
    strongbox("resume", NAME, "--key-file", key_file)
    run("dmsetup", "reload", NAME, "--table", run("dmsetup", "table", NAME).stdout.strip())
    run("dmsetup", "resume", NAME)
    run("umount", point)
    strongbox("close", NAME)
    strongbox("export", drive, rig.directory / "plain", "--counter", counter)
    strongbox("recover", drive, "-q", "--rebind", counter.replace(":0:", ":16:"))
    strongbox("open", drive, NAME, "--counter", counter.replace(":0:", ":16:"))
    run("mount", MAPPED, point)
    assert {path: path.read_bytes() for path in files} == files


def test_a_header_backup_from_during_the_rekey_serves_afterwards(rig, tmp_path):
    image = make_volume(sparse(rig.directory / "image", 16 * MIB))
    strongbox("open", image, NAME, *NONE, "--background-rate", "1K")
    poke(MAPPED, 0, DATA)
    strongbox("rekey", NAME)
    assert status()["rekey"] == "sweeping"
    key = master_of(image)
    strongbox("close", NAME)
    strongbox("header", "backup", image, tmp_path / "backup")

    strongbox("open", image, NAME, *NONE, "--background-rate", "256K")
    assert "chooses no new key" in strongbox("rekey", NAME, "--wait", stdin="").stderr
    strongbox("close", NAME)
    poke(image, 0, bytes(KEYSLOTS + 16 * 4096))
    strongbox("header", "restore", image, tmp_path / "backup", "-q")
    strongbox("open", image, NAME, *NONE)
    assert peek(MAPPED, 0, MIB) == DATA
    assert master_of(image) == key


def test_damage_is_reported_and_rewriting_it_ends_the_rekey(image):
    with reader.Image(image, bytes.fromhex(master_of(image)), KEYSLOTS // 512) as view:
        flip(image, view.flake(3).offset)
    said = refused(8, "keeps the old key", "rekey", NAME, "--wait")
    assert follow(said, "To list those sectors", status=8).stdout == "24 8\n"

    direct_write(MAPPED, 3 * 4096, DATA[3 * 4096 : 4 * 4096])
    strongbox("rekey", NAME, "--wait")
    assert (status()["rekeys"], status()["rekey"]) == (1, None)


def test_a_switch_that_the_drive_fails_can_be_finished(rig, faulty):
    """Only the ring fails, so the key slots can be written."""
    old = master_of(make_volume(faulty.path))
    strongbox("open", faulty.path, NAME, *NONE)
    poke(MAPPED, 0, DATA)
    run("dmsetup", "message", NAME, 0, "seal")
    faulty.fail("w", 0, FOREVER, where=RING)

    said = refused(1, "passphrases still work", "rekey", NAME)
    assert master_of(faulty.path) == old

    faulty.end_outage()
    follow(said, "To go on with the rekey")
    assert master_of(faulty.path) != old
    strongbox("header", "backup", faulty.path, rig.directory / "backup")
    assert peek(MAPPED, 0, MIB) == DATA
    strongbox("close", NAME)


def test_while_a_switch_is_owed_its_key_is_safe_and_resumes(rig, faulty):
    backup = rig.directory / "backup"
    strongbox("header", "backup", make_volume(faulty.path), backup)
    strongbox("open", faulty.path, NAME, *NONE)
    poke(MAPPED, 0, DATA)
    run("dmsetup", "message", NAME, 0, "seal")
    faulty.fail("w", 0, FOREVER, where=RING)
    refused(1, "passphrases still work", "rekey", NAME)

    refused(5, "unfinished rekey", "header", "restore", faulty.path, backup, "-q")
    strongbox("suspend", NAME, status=None)
    faulty.end_outage()
    strongbox("resume", NAME)
    strongbox("close", NAME)
    strongbox("open", faulty.path, NAME, *NONE)
    assert peek(MAPPED, 0, MIB) == DATA
    strongbox("close", NAME)


def test_a_superblock_that_misses_the_switch_brings_nothing_back(rig, faulty):
    old, backup = rig.directory / "old", rig.directory / "backup"
    strongbox("header", "backup", make_volume(faulty.path), backup)
    strongbox("key", "export", faulty.path, old)
    strongbox("open", faulty.path, NAME, *NONE)
    poke(MAPPED, 0, DATA)
    faulty.make_unwritable(KEYSLOTS)
    strongbox("rekey", NAME, "--wait")
    strongbox("close", NAME)

    refused(2, "not the master key", "open", faulty.path, NAME, *NONE, "--volume-key-file", old)
    table = f"0 8 strongbox {old.read_bytes().hex()} {faulty.path} 4096 none"
    assert "rejected" in run("dmsetup", "create", NAME, "--table", table, status=1).stderr
    refused(1, "from before a rekey", "header", "restore", faulty.path, backup, "-q")
    strongbox("header", "backup", faulty.path, rig.directory / "new")
    strongbox("open", faulty.path, NAME, *NONE)
    assert peek(MAPPED, 0, MIB) == DATA
    strongbox("close", NAME)


def test_a_new_key_file_is_made_durable_and_not_on_the_volume(rig, faulty):
    image, old = sparse(rig.directory / "image"), make_key(rig.directory / "old")
    strongbox("format", image, *NONE, "--no-keyslots", "--volume-key-file", old)
    strongbox("open", image, NAME, *NONE, "--volume-key-file", old)
    for device in (MAPPED, faulty.path):
        run("mkfs.ext4", "-q", device)
    inside, outside = (make_key(rig.mount(device) / "key") for device in (MAPPED, faulty.path))
    refused(1, "itself", "rekey", NAME, "--new-volume-key-file", inside)

    key = outside.read_bytes()
    assert key not in faulty.image()
    strongbox("rekey", NAME, "--new-volume-key-file", outside)
    assert key in faulty.image()
    run("umount", outside.parent)


def test_a_refusal_leaves_the_old_key(image):
    old = master_of(image)
    run("dmsetup", "reload", NAME, "--table", run("dmsetup", "table", NAME).stdout.strip())
    refused(5, "loaded a table", "rekey", NAME)
    run("dmsetup", "clear", NAME)
    refused(2, "No key slot takes", "rekey", NAME, stdin="wrong\n")
    refused(1, "has key slots", "rekey", NAME, "--new-volume-key-file", image)
    assert (master_of(image), status()["rekeys"]) == (old, 0)
    strongbox("header", "backup", image, image.with_name("backup"))


@pytest.mark.parametrize("version", [1, 2])
def test_with_no_key_slots(rig, version):
    image = sparse(rig.directory / "image")
    old, new = make_key(rig.directory / "old"), make_key(rig.directory / "new")
    strongbox("format", image, *NONE, "--no-keyslots", "--volume-key-file", old)
    if version == 1:
        format1.rewrite(image, old.read_bytes())
    strongbox("open", image, NAME, *NONE, "--volume-key-file", old)
    poke(MAPPED, 0, DATA)
    if version == 1:
        refused(1, "format 1", "rekey", NAME, "--new-volume-key-file", new)
        return

    refused(1, "--new-volume-key-file", "rekey", NAME)
    refused(1, "master key already", "rekey", NAME, "--new-volume-key-file", old)
    strongbox("rekey", NAME, "--new-volume-key-file", new, "--wait")
    strongbox("close", NAME)
    refused(2, "not the master key", "open", image, NAME, *NONE, "--volume-key-file", old)
    strongbox("open", image, NAME, *NONE, "--volume-key-file", new)
    assert peek(MAPPED, 0, MIB) == DATA
