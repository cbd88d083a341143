# SPDX-License-Identifier: GPL-2.0
"""An arm64 Debian with DKMS and a compiler, on a disk. All but its use is done at native speed."""

import shutil
from pathlib import Path

from . import debian, guests, packages, sysroot
from .machine import Machine
from .system import make_filesystem

_GUEST = guests.find("debian-arm64")
_ENTER = """
    set -e
    mount -t ext4 /dev/drive0 /mnt
    for directory in dev proc run sys; do mount -o rbind /$directory /mnt/$directory; done
    status=0
    PATH=/usr/sbin:/usr/bin chroot /mnt sh -exc "cd $SCRATCH; $JOB" || status=$?
    mount -o remount,ro /mnt
    exit $status
"""


def _finish(root: Path) -> None:
    """Does what matters of the packages' scripts, which the host cannot run."""
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    debian.finish(root)


def _root() -> Path:
    names = f"{packages.DEBIAN_KERNEL.format(flavour=_GUEST.flavour)} {packages.BOARD}"
    return sysroot.unpack("board", names, _GUEST.arch.debian, _finish, registered=True)


def make_disk(image: Path) -> Path:
    """With only the modules that it boots with, since DKMS's depmod would unpack them all."""
    root, tree = _root(), image.with_suffix(".tree")
    kept = {path.name for path in debian.boot_modules(_GUEST, root)}

    def spare(_: str, names: list[str]) -> set[str]:
        return {name for name in names if name.endswith(".ko.xz")} - kept

    shutil.copytree(root, tree, symlinks=True, ignore=spare)
    make_filesystem(tree, image, 2 << 30)
    shutil.rmtree(tree)
    return image


def machine(job: str, drives: list[Path], scratch: Path, timeout: float) -> Machine:
    """Boots that system's kernel on a small board, and runs the job in the first drive."""
    return Machine(
        _GUEST.name,
        _ENTER,
        drives=drives,
        scratch=scratch,
        env={"JOB": job},
        kernel=debian.bootable(_GUEST, _root()),
        memory=512,
        cpus=2,
        timeout=timeout,
    )
