# SPDX-License-Identifier: GPL-2.0
"""Reloads and resumes that go wrong."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from faults import SEED, noting
from faults.drive import FaultyDrive
from faults.ext4 import load, save
from faults.rig import Rig, succeeds
from faults.workloads import used_rig
from volumes import BLOCK, MIB, error_of, run, wait_until

from lab import SCALE

DATA = os.urandom(BLOCK)


@pytest.fixture
def failing(new_drive, new_volume, cleanup):
    """A volume with a write that no commit holds, on a drive whose flushes fail."""
    drive = FaultyDrive(new_drive())
    cleanup.callback(drive.remove)
    volume = new_volume(device=drive.path).open("seal:3600")
    drive.fail("f")
    volume.write(0, DATA)
    return drive, volume


def test_a_table_whose_flush_failed_can_be_replaced(failing):
    drive, volume = failing
    assert error_of(volume.flush) == errno.EIO
    drive.heal()
    volume.reload()
    assert volume.status()["state"] == "rw" and volume.read(0, BLOCK) == DATA
    volume.flush()
    volume.reopen()
    assert volume.read(0, BLOCK) == DATA


@pytest.mark.parametrize("kinds", ["f", "w", "r", "rwf"])
def test_a_reload_on_a_failing_drive_keeps_what_is_not_committed(new_drive, cleanup, kinds):
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True).open()
    assert rig.write(0, 3)
    rig.load("cache_kib:16")
    rig.faulty.fail(kinds)
    rig.mapped.resume()
    assert rig.status()["state"] == "rw"
    rig.faulty.heal()
    assert rig.unreadable() == set() and rig.flush()
    assert rig.status()["lost_flakes"] == 0
    rig.reopen()
    rig.check_healthy()


def test_writes_that_are_lost_during_a_reload_are_not_hidden(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, counter=True).open()
    rig.faulty.cache_writes()
    assert rig.write(0, 3)
    rig.load()
    rig.faulty.fail("f")
    rig.mapped.resume()
    rig.faulty.end_outage()
    assert rig.faulty.counts().undone
    assert not rig.flush() and rig.flush()
    rig.ledger.now[:3] = [frozenset([0])] * 3
    rig.check_healthy()


@pytest.mark.parametrize("how", ["reload", "key"])
def test_a_flake_goes_back_to_a_crypt_that_no_other_has(new_drive, new_volume, cleanup, how):
    drive = FaultyDrive(new_drive())
    cleanup.callback(drive.remove)
    volume = new_volume(device=drive.path).open("seal:3600")
    volume.write(0, DATA)
    volume.message("crypt", "chacha12")
    drive.cache_writes()
    volume.write(0, os.urandom(BLOCK))
    if how == "reload":
        run("dmsetup", "reload", volume.name, stdin=volume.table("seal:3600"))
    drive.fail("f")
    run("dmsetup", "suspend", "--nolockfs", volume.name)
    if how == "key":
        volume.message("key", "wipe")
        volume.message("key", "set", volume.key.hex())
    run("dmsetup", "resume", volume.name)
    drive.end_outage()
    assert volume.read(0, BLOCK) == DATA and volume.flakes() == {"chacha20": 1}


def test_a_read_only_table_does_not_claim_what_the_last_could_not_commit(failing):
    drive, volume = failing
    run("dmsetup", "reload", "--readonly", volume.name, stdin=volume.table())
    run("dmsetup", "resume", "--nolockfs", volume.name)
    drive.heal()
    assert volume.read(0, BLOCK) == DATA
    assert os.strerror(errno.EIO) in run("sync", volume.path, check=False).stderr
    volume.reload()
    volume.reopen()
    assert volume.read(0, BLOCK) == DATA


def test_a_writable_table_after_a_read_only_one_waits_for_the_counter(
    new_drive, new_volume, cleanup
):
    counter = FaultyDrive(new_drive(16 * BLOCK))
    cleanup.callback(counter.remove)
    volume = new_volume(counter=f"dev:0:{counter.path}").open()
    volume.write(0, DATA)
    run("dmsetup", "reload", "--readonly", volume.name, stdin=volume.table())
    run("dmsetup", "resume", volume.name)
    counter.fail("rwf")
    volume.reload()
    assert volume.status()["reason"] == "unsealed" and volume.read(0, BLOCK) == DATA
    assert error_of(volume.write, BLOCK, DATA) == errno.EIO
    counter.heal()
    wait_until(lambda: volume.status()["state"] == "rw", "the two seals")
    volume.write(BLOCK, DATA)


def test_a_drive_that_was_refused_is_refused_again(new_drive, new_volume):
    other, volume = new_drive(), new_volume().open()
    volume.write(0, DATA)
    other.write(0, volume.drive.read(0, 2 * BLOCK) + os.urandom(MIB))
    for _ in range(2):
        table = volume.table().replace(volume.device, other.path)
        run("dmsetup", "reload", volume.name, stdin=table)
        assert error_of(volume.mapped.resume) == errno.EIO
    volume.reload()
    assert volume.read(0, BLOCK) == DATA


def test_a_reload_needs_no_counter(new_drive, new_volume, cleanup):
    counter = FaultyDrive(new_drive(16 * BLOCK))
    cleanup.callback(counter.remove)
    volume = new_volume(counter=f"dev:0:{counter.path}").open("seal:3600")
    volume.write(0, DATA)
    counter.fail("rwf")
    volume.reload("seal:3600")
    assert "ACTIVE" in run("dmsetup", "info", volume.name).stdout
    volume.write(BLOCK, DATA)
    volume.flush()
    assert volume.read(0, 2 * BLOCK) == 2 * DATA
    assert volume.denial("seal") == errno.EIO
    counter.heal()
    volume.message("seal")
    assert volume.status()["unsealed"] == 0
    volume.reopen()
    assert volume.read(0, 2 * BLOCK) == 2 * DATA


@pytest.mark.parametrize("count", [1, 1000], ids=["one-flush", "all-flushes"])
def test_a_flush_that_fails_in_a_resize_strands_no_filesystem(
    new_drive, new_volume, cleanup, tmp_path, count
):
    drive, root = FaultyDrive(new_drive()), tmp_path / "mount"
    cleanup.callback(drive.remove)
    root.mkdir()
    volume = new_volume("--size", 8 * MIB, device=drive.path)
    key = ("--volume-key-file", volume.key_file)
    run("strongbox", "open", drive.path, volume.name, *key, "--counter", "none")
    run("mkfs.ext4", "-q", volume.path)
    kept, size, met = os.urandom(MIB), 8 * MIB, 0

    def keep_busy(until):
        errors = (errno.EIO, errno.EROFS)
        while not until() and succeeds(save, root / "busy", 16 * DATA, errors=errors):
            pass

    for skip in range(min(6 * SCALE, 12)):
        size += MIB
        with noting(f"flush {skip}"), volume.mounted(root), ThreadPoolExecutor(2) as threads:
            save(root / "kept", kept)
            drive.fail("f", skip, count)
            command = ("strongbox", "resize", "-q", volume.name, "--size", size)
            resize = threads.submit(run, *command, check=False)
            if skip % 2:
                threads.submit(keep_busy, resize.done)
            resize.result()
            met += bool(drive.counts().failed)
            drive.heal()
            if "ACTIVE" not in run("dmsetup", "info", volume.name).stdout:
                run("dmsetup", "wipe_table", "--noflush", "--nolockfs", volume.name)
                pytest.fail("the volume is left suspended")
        # The page cache has an error to report, and so may the volume.
        assert any(succeeds(volume.flush) for _ in range(3))
        with volume.mounted(root):
            assert load(root / "kept") == kept
        run(*command)
        assert volume.status()["state"] == "rw" and volume.status()["sectors"] * 512 == size
    assert met
    run("strongbox", "verify", volume.name)


@pytest.mark.guests("uml", "uml-debug")
def test_nothing_runs_if_another_target_refuses_to_resume(new_volume):
    volume, other = new_volume().open("background_kibps:1"), new_volume()
    volume.write(0, os.urandom(4 * MIB))
    volume.message("crypt", "chacha12")
    volume.message("converge", "start")
    volume.close()

    sectors = volume.size // 512
    too_long = f"{sectors} {other.size // 512 + 8} {other.table().split(maxsplit=2)[2]}"
    volume.mapped.create()
    run("dmsetup", "load", volume.name, stdin=f"{volume.table()}\n{too_long}")
    assert error_of(volume.mapped.resume) == errno.EINVAL
    before = volume.drive.image()
    time.sleep(0.5)
    assert volume.drive.image() == before
    volume.close()
    assert "chacha20" in volume.open("background_kibps:1").flakes()
