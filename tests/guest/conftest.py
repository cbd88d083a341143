# SPDX-License-Identifier: GPL-2.0
"""Fixtures that make drives and volumes, and take them down in reverse order."""

import contextlib

import pytest
from tool.old import Old
from tool.rig import Rig
from volumes import MIB, Drive, Volume


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.clear()


@pytest.fixture
def new_drive(tmp_path, cleanup):
    def make(size=64 * MIB, sector_size=512):
        drive = Drive(tmp_path, size, sector_size)
        cleanup.callback(drive.detach)
        return drive

    return make


@pytest.fixture
def new_volume(tmp_path, cleanup, new_drive):
    """Formats `device`, or else a new drive of `size` that becomes `volume.drive`."""

    def make(*format_options, size=64 * MIB, device=None, counter="none", version=2):
        drive = None if device else new_drive(size)
        path = device or drive.path
        volume = Volume(tmp_path, path, *format_options, counter=counter, version=version)
        volume.drive = drive
        cleanup.callback(lambda: volume.is_open() and volume.close())
        return volume

    return make


@pytest.fixture
def new_old(rig, tmp_path):
    def make(kind, *options, drive=None, size=24 * MIB, content=6 * MIB, counter="none"):
        if kind == "luks2" and "--offset" not in options:
            options += ("--offset", 8192)
        return Old(kind, drive or rig.loop(size), tmp_path, content, options, counter)

    return make
