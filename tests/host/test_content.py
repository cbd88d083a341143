# SPDX-License-Identifier: GPL-2.0
"""The size of what a drive holds, and the commands that shrink it, as `convert` gives them."""

import re
import shlex
from pathlib import Path

import pytest
from tool import CHEAP, MIB, poke, refused, run, sparse, strongbox
from tool.advice import advised, follow

import lab
from lab import packages, sysroot

SIZE = 320 * MIB
MAKERS = {
    "ext2": "mkfs.ext2 -q",
    "ext4": "mkfs.ext4 -q -O 64bit -b 4096",
    "f2fs": "mkfs.f2fs -q",
    "nilfs2": "mkfs.nilfs2 -q",
    "swap": "mkswap",
    "xfs": "mkfs.xfs -q",
    "btrfs": "mkfs.btrfs -q",
    "vfat": "mkfs.fat -a",
    "exfat": "mkfs.exfat",
    "ntfs": "mkntfs -qFQ",
}


@pytest.fixture(scope="module")
def programs() -> str:
    """Shell functions for those that are unpacked, since installing them changes the initramfs."""
    root = sysroot.unpack("filesystems", packages.FILESYSTEMS)
    names = ("mkfs.xfs", "mkfs.btrfs", "mkfs.fat", "mkfs.exfat", "mkntfs", "ntfsresize", "lvm")
    commands = {name: sysroot.program(root, f"../sbin/{name}") for name in names}
    commands["btrfs"] = sysroot.program(root, "btrfs")
    lines = [f'{name}() {{ {shlex.join(words)} "$@"; }}' for name, words in commands.items()]
    return "\n".join([*lines, 'pvresize() { lvm pvresize -y "$@"; }', ""])


def too_large(drive: Path, kind: str, size: int = SIZE) -> str:
    return refused(1, f"The {kind} on {drive} takes {size} bytes", "convert", drive, *CHEAP,
                   "--counter", "none")  # fmt: skip


@pytest.mark.parametrize("kind", MAKERS)
def test_each_filesystem_says_its_size(tmp_path: Path, programs: str, kind: str) -> None:
    drive = sparse(tmp_path / "drive", SIZE)
    run("bash", "-c", f'{programs}{MAKERS[kind]} "$0"', drive)
    with drive.open("r+b") as file:
        file.truncate(SIZE + MIB)
    too_large(drive, kind)


def test_a_growth_that_is_only_in_the_journal_is_not_missed(tmp_path: Path, programs: str) -> None:
    drive = sparse(tmp_path / "drive", SIZE)
    run("bash", "-c", f'{programs}mkfs.xfs -q "$0"', drive)
    poke(drive, 8, (SIZE // 4096 - 1000).to_bytes(8, "big"))
    too_large(drive, "xfs")

    run("mkfs.ext4", "-qF", sparse(drive, SIZE), "64M")
    run("debugfs", "-wR", "feature needs_recovery", drive)
    command = ("convert", drive, *CHEAP, "--counter", "none")
    follow(refused(1, "was not unmounted", *command), "To check it first")
    strongbox(*command)


def follow_with(message: str, purpose: str, programs: str) -> None:
    run("bash", "-c", programs + advised(message, purpose), stdin="y\n")


@pytest.mark.parametrize("kind", ["f2fs", "ntfs"])
def test_the_advice_makes_it_fit(tmp_path: Path, programs: str, kind: str) -> None:
    drive = sparse(tmp_path / "drive", 128 * MIB)
    run("bash", "-c", f'{programs}{MAKERS[kind]} "$0"', drive)
    said = too_large(drive, kind, 128 * MIB)
    if kind == "f2fs":
        follow(said, "To shrink F2FS")
    else:
        follow_with(said, "To shrink NTFS", programs)
    strongbox("convert", drive, *CHEAP, "--counter", "none")
    strongbox("export", drive, tmp_path / "plain")
    assert run("blkid", "-po", "value", "-s", "TYPE", tmp_path / "plain").stdout.strip() == kind
    if kind == "f2fs":
        run("fsck.f2fs", "--dry-run", tmp_path / "plain")


SHRINK = r"""
set -e
export LVM_SYSTEM_DIR=/tmp/lvm
mkdir /tmp/lvm
echo 'activation { udev_sync = 0 udev_rules = 0 }' >/tmp/lvm/lvm.conf
truncate -s 320M /tmp/image
drive=$(losetup --find --show /tmp/image)
echo -n secret >/tmp/key
head -c 1M /dev/urandom >/tmp/data
convert() { strongbox convert $drive --counter none -d /tmp/key --pbkdf pbkdf2 -i 1; }
follow() { eval "$(convert 2>&1 | sed -n "s|^  $1: *||p")"; }
"""


def follow_in_guest(programs: str, purpose: str, before: str, after: str, guest: str) -> None:
    script = f"{programs}{SHRINK}{before.format(follow=f'follow {shlex.quote(purpose)}')}"
    script += f"\nconvert\nstrongbox open $drive box -d /tmp/key\n{after}\nstrongbox close box"
    result = lab.boot(guest, f"bash -c {shlex.quote(script)}")
    assert result.status == 0, result.output
    assert not re.search("WARNING: Device .* has size", result.output)


def test_a_physical_volume_is_shrunk_and_converted(programs: str) -> None:
    before = """
        lvm vgcreate group $drive
        lvm lvcreate -l 2 -n data -Zn group
        dd if=/tmp/data of=/dev/mapper/group-data conv=fsync
        lvm vgchange -an group
        {follow}
    """
    after = """
        lvm vgchange -ay group
        lvm lvextend -l +100%FREE group/data
        cmp -n 1M /tmp/data /dev/mapper/group-data
        lvm vgchange -an group
    """
    follow_in_guest(programs, "To shrink the PV", before, after, "uml")


def test_a_physical_volume_is_never_taken_for_smaller_than_it_is(programs: str) -> None:
    """Its label keeps the size that it had before it grew."""
    script = """
        truncate -s 320M /tmp/other
        other=$(losetup --find --show /tmp/other)
        for areas in "--pvmetadatacopies 1" "--pvmetadatacopies 0" "--metadataignore y"; do
            lvm pvcreate -y $areas --setphysicalvolumesize 64M $drive
            lvm vgcreate group $other $drive
            pvresize $drive
            convert 2>&1 | head -n 1
            lvm vgremove group
        done 2>&1 | grep LVM2_member
    """
    result = lab.boot("uml", f"bash -c {shlex.quote(programs + SHRINK + script)}")
    first, *others = result.output.splitlines()
    assert f"takes {317 * MIB} bytes" in first
    assert [line.endswith("is not known.") for line in others] == [True, True]


@pytest.mark.slow
def test_btrfs_is_shrunk_and_converted(programs: str) -> None:
    before = """
        mkfs.btrfs -q $drive
        modprobe btrfs
        said=$(convert 2>&1 || true)
        mount $drive /mnt
        cp /tmp/data /mnt
        (convert() {{ echo "$said"; }}; {follow})
        umount /mnt
    """
    after = "mount /dev/mapper/box /mnt\ncmp /tmp/data /mnt/data\numount /mnt"
    follow_in_guest(programs, "To shrink it, mounted on /mnt", before, after, "debian")
