# SPDX-License-Identifier: GPL-2.0
"""Debian's own kernels, each with the compiler that built it."""

import shutil
from dataclasses import replace
from pathlib import Path

from . import packages, sysroot
from .cache import CACHE, LAB, cached
from .commands import Command, run
from .guests import Guest
from .kernel import Kernel

_BOOT_MODULES = ("virtio_pci", "virtio_blk", "9pnet_virtio", "9p")
# What the lab's own kernels have built in, and nothing would load on demand.
_COMMON_MODULES = ("dm_mod", "loop", "configfs")
# An ARM guest's root has no modules to load on demand.
_ARM_MODULES = (
    *("virtio_mmio", "ext4", "crc32c", "chacha_neon", "poly1305_neon", "libchacha", "libpoly1305"),
    *("ecb", "ctr", "xts", "aes_ce_blk", "optee", "sdhci_pci"),
)


def release(root: Path) -> str:
    return next((root / "usr/lib/modules").iterdir()).name


def _link_awk(root: Path) -> None:
    (root / "usr/bin/awk").symlink_to("mawk")


def finish(root: Path) -> None:
    _link_awk(root)
    run(["depmod", "--basedir", root, release(root)])


def boot_modules(guest: Guest, root: Path) -> list[Path]:
    """The files that the guest loads before it has a root, in order."""
    modules = (*_BOOT_MODULES, *_COMMON_MODULES, *(() if guest.has_host_root else _ARM_MODULES))
    query: Command = ["modprobe", "-d", root, "-S", release(root), "--show-depends", "-a"]
    lines = run([*query, *modules]).splitlines()
    return list(dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod")))


def _pack_initramfs(root: Path, paths: list[Path], directory: Path) -> None:
    tree = directory / "tree"
    (tree / "modules").mkdir(parents=True)
    (tree / "root").mkdir()
    shutil.copy(root / "usr/bin/busybox", tree)
    shutil.copy(LAB / "initramfs", tree / "init")
    for number, path in enumerate(paths):
        target = tree / "modules" / f"{number:02}{''.join(path.suffixes)}"
        shutil.copy(path, target)
        if target.suffix == ".xz":
            run(["xz", "--decompress", target])
    run(["sh", "-c", "find . | cpio --quiet -o -H newc >../initramfs"], cwd=tree)


def _unpack(guest: Guest) -> Path:
    base, backports, _ = guest.suite.partition("-backports")
    flavour = f"{guest.flavour}/{guest.suite}" if backports else guest.flavour
    names = f"{packages.DEBIAN_KERNEL.format(flavour=flavour)} {packages.DEBIAN_BUILD}"
    return sysroot.unpack(guest.name, names, guest.arch.debian or "amd64", finish, base)


def _compilers(guest: Guest, root: Path) -> Path:
    """A root in which the host can run the compiler and Kbuild's own programs."""
    if guest.has_host_root:
        return root
    kbuild = next(root.glob("usr/lib/linux-kbuild-*")).name
    compiler = packages.CROSS_COMPILER.format(triplet=guest.arch.triplet)
    names = f"{kbuild} {compiler} {packages.DEBIAN_BUILD}"
    return sysroot.unpack(f"cross-{guest.name}", names, finish=_link_awk)


def bootable(guest: Guest, root: Path) -> Kernel:
    """The kernel that is unpacked in this root, with no way to build modules for it."""
    modules = boot_modules(guest, root)
    recipe = f"{root}{(LAB / 'initramfs').read_text()}{modules}"
    boot = cached("initramfs", recipe, lambda directory: _pack_initramfs(root, modules, directory))
    image = root / f"boot/vmlinuz-{release(root)}"
    # Newer packages leave it to their scripts to fill /boot.
    if not image.exists():
        image = root / "usr/lib/modules" / release(root) / "vmlinuz"
    return Kernel(image, (), module_root=root, initramfs=boot / "initramfs")


def kernel(guest: Guest) -> Kernel:
    packages.install(packages.GUEST, packages.KERNEL_BUILD)
    root = _unpack(guest)
    make: list[str | Path] = ["bwrap", "--ro-bind", _compilers(guest, root) / "usr", "/usr"]
    make += ["--ro-bind", root / "usr/src", "/usr/src"]
    for merged in ("bin", "sbin", "lib", "lib64"):
        make += ["--symlink", f"usr/{merged}", f"/{merged}"]
    make += ["--dev", "/dev", "--ro-bind", "/proc", "/proc"]
    make += ["--tmpfs", "/tmp", "--bind", CACHE, CACHE]
    make += ["--clearenv", "--setenv", "PATH", "/usr/bin"]
    make += ["make", "-s", "-C", f"/usr/src/linux-headers-{release(root)}"]
    # BTF needs the kernel's own debug image.
    make += ["CONFIG_DEBUG_INFO_BTF_MODULES="]
    return replace(bootable(guest, root), make=make)
