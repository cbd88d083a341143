# SPDX-License-Identifier: GPL-2.0
"""Reloads and resumes that go wrong."""

import errno
import os
import time

import pytest
from faults.drive import FaultyDrive
from volumes import BLOCK, MIB, run

DATA = os.urandom(BLOCK)


@pytest.fixture
def failing(new_drive, new_volume, cleanup):
    """A volume with a write that no commit holds, on a drive whose next flush fails."""
    drive = FaultyDrive(new_drive())
    cleanup.callback(drive.remove)
    volume = new_volume(device=drive.path).open("seal:3600")
    drive.fail("f")
    volume.write(0, DATA)
    return drive, volume


def test_a_failed_table_cannot_be_replaced(failing):
    drive, volume = failing
    with pytest.raises(OSError):
        volume.flush()
    drive.heal()
    result = run("dmsetup", "reload", volume.name, stdin=volume.table(), check=False)
    assert os.strerror(errno.EIO) in result.stderr
    assert volume.read(0, BLOCK) == DATA
    volume.reopen()
    assert volume.status()["state"] == "rw"


def test_a_commit_that_fails_during_a_reload_is_not_hidden(failing):
    drive, volume = failing
    run("dmsetup", "reload", volume.name, stdin=volume.table(), check=False)
    run("dmsetup", "suspend", "--nolockfs", volume.name)
    drive.heal()
    run("dmsetup", "resume", volume.name, check=False)
    assert volume.status()["state"] == "ro"


@pytest.mark.guests("uml", "uml-debug")
def test_nothing_runs_if_another_target_refuses_to_resume(new_volume):
    volume, other = new_volume().open("background_kibps:1"), new_volume()
    volume.write(0, os.urandom(4 * MIB))
    volume.message("crypt", "chacha12")
    volume.message("converge", "start")
    volume.close()

    sectors = volume.size // 512
    too_long = f"{sectors} {other.size // 512 + 8} {other.table().split(maxsplit=2)[2]}"
    run("dmsetup", "create", volume.name, "--notable")
    run("dmsetup", "load", volume.name, stdin=f"{volume.table()}\n{too_long}")
    assert run("dmsetup", "resume", volume.name, check=False).returncode
    before = volume.drive.image()
    time.sleep(0.5)
    assert volume.drive.image() == before
    volume.close()
    assert "chacha20" in volume.open("background_kibps:1").flakes()
