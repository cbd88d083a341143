# SPDX-License-Identifier: GPL-2.0
"""The Debian packages on an emulated arm64 board, whose own compiler builds the module."""

import shutil
from pathlib import Path

import pytest
from tool import sparse

import lab
from lab import board, packages

HOURS = 3600

INSTALL = """
    dpkg -i strongbox_*_arm64.deb strongbox-dkms_*_all.deb
    dkms status
    cat /var/lib/dkms/dm-strongbox/*/*/*/log/make.log
"""

USE = """
    modprobe dm-strongbox
    modinfo -n dm-strongbox
    modinfo -F signer dm-strongbox
    printf secret >/run/key
    options="--counter dev:0:/dev/drive2 --key-file /run/key"
    strongbox format /dev/drive1 $options --pbkdf pbkdf2 --pbkdf-force-iterations 1000
    strongbox open /dev/drive1 box $options
    mkfs.ext4 -q /dev/mapper/box
    strongbox close box
    cp /dev/drive1 /old

    strongbox open /dev/drive1 box $options
    mount -t ext4 /dev/mapper/box /mnt
    cp /usr/bin/bash /mnt
    umount /mnt
    strongbox close box
    strongbox open /dev/drive1 box $options
    mount -t ext4 /dev/mapper/box /mnt
    cmp /usr/bin/bash /mnt/bash
    umount /mnt
    strongbox close box

    cp /old /dev/drive1
    strongbox open /dev/drive1 box $options || echo "refused with $?"
    modprobe -r dm-strongbox
"""


def run_job(job: str, directory: Path) -> str:
    drives = [directory / name for name in ("system", "volume", "counter")]
    with board.machine(job, drives, directory / "shared", HOURS) as machine:
        result = machine.wait().check()
    assert result.status == 0, result.output
    return result.output


@pytest.mark.slow
@pytest.mark.timeout(4 * HOURS)
def test_dkms_builds_a_module_that_works(tmp_path: Path) -> None:
    builder = lab.System.of_packages(tmp_path / "builder", packages.CROSS_SYSTEM)
    builder.run("make deb DEB_ARCH=arm64 DEBS=/root/debs")
    shutil.copytree(builder.root / "root/debs", tmp_path / "shared")
    board.make_disk(tmp_path / "system")
    for name in ("volume", "counter"):
        sparse(tmp_path / name)

    installed = run_job(INSTALL, tmp_path)
    assert "aarch64: installed" in installed
    assert "LD [M]" in installed
    assert "warning" not in installed

    used = run_job(USE, tmp_path)
    assert "/updates/dkms/dm-strongbox.ko" in used
    assert "DKMS module signing key" in used
    assert "refused with 6" in used
