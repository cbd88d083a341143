# SPDX-License-Identifier: GPL-2.0
"""Debian's own kernel, with the compiler that built it."""

import shutil
from pathlib import Path

from . import packages, sysroot
from .cache import CACHE, LAB, cached
from .commands import Command, run
from .kernel import Kernel

_BOOT_MODULES = ("virtio_pci", "virtio_blk", "9pnet_virtio", "9p")
# What the lab's own kernels have built in, and nothing would load on demand.
_COMMON_MODULES = ("dm_mod", "loop", "configfs")


def _release(root: Path) -> str:
    return next((root / "usr/lib/modules").iterdir()).name


def _finish(root: Path) -> None:
    (root / "usr/bin/awk").symlink_to("mawk")
    run(["depmod", "--basedir", root, _release(root)])


def _pack_initramfs(root: Path, directory: Path) -> None:
    tree = directory / "tree"
    (tree / "modules").mkdir(parents=True)
    (tree / "root").mkdir()
    shutil.copy(root / "usr/bin/busybox", tree)
    shutil.copy(LAB / "initramfs", tree / "init")
    query: Command = ["modprobe", "-d", root, "-S", _release(root), "--show-depends", "-a"]
    lines = run([*query, *_BOOT_MODULES, *_COMMON_MODULES]).splitlines()
    paths = dict.fromkeys(line.split()[1] for line in lines if line.startswith("insmod"))
    for number, path in enumerate(paths):
        target = tree / "modules" / f"{number:02}.ko.xz"
        shutil.copy(path, target)
        run(["xz", "--decompress", target])
    run(["sh", "-c", "find . | cpio --quiet -o -H newc >../initramfs"], cwd=tree)


def kernel() -> Kernel:
    packages.install(packages.GUEST, packages.KERNEL_BUILD)
    names = f"{packages.DEBIAN_KERNEL} {packages.DEBIAN_BUILD}"
    root = sysroot.unpack("debian", names, finish=_finish)
    recipe = f"{root}{(LAB / 'initramfs').read_text()}{_BOOT_MODULES}{_COMMON_MODULES}"
    boot = cached("initramfs", recipe, lambda directory: _pack_initramfs(root, directory))

    make: list[str | Path] = ["bwrap", "--ro-bind", root / "usr", "/usr"]
    for merged in ("bin", "sbin", "lib", "lib64"):
        make += ["--symlink", f"usr/{merged}", f"/{merged}"]
    make += ["--dev", "/dev", "--tmpfs", "/tmp", "--bind", CACHE, CACHE]
    make += ["--clearenv", "--setenv", "PATH", "/usr/bin"]
    make += ["make", "-s", "-C", f"/usr/src/linux-headers-{_release(root)}"]
    # BTF needs the kernel's own debug image.
    make += ["CONFIG_DEBUG_INFO_BTF_MODULES="]
    image = root / f"boot/vmlinuz-{_release(root)}"
    return Kernel(image, make, module_root=root, initramfs=boot / "initramfs")
