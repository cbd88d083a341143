# SPDX-License-Identifier: GPL-2.0
"""Firmware for QEMU's arm64 machine, from Debian's sources: Trusted Firmware-A and OP-TEE."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import packages, sysroot
from .cache import CHECKOUT, cached
from .commands import CORES, progress, run
from .guests import ARM64

# Where the firmware expects Linux, and where Linux is told to find its initramfs.
KERNEL_ADDRESS = 0x6000_0000
INITRAMFS_ADDRESS = 0x6800_0000
_FIP_OFFSET = 256 << 10

_PATCH = CHECKOUT / "rpmb/tee/optee-os.patch"
_CROSS = f"CROSS_COMPILE={ARM64.triplet}- CROSS_COMPILE64={ARM64.triplet}-"
# QEMU's chip forgets its key at each start, so OP-TEE programs a well-known one.
_OS = """O=out PLATFORM=vexpress-qemu_armv8a CFG_USER_TA_TARGETS=ta_arm64 CFG_EARLY_TA=y
    CFG_RPMB_FS=y CFG_RPMB_WRITE_KEY=y CFG_RPMB_TESTKEY=y CFG_CORE_ASYNC_NOTIF=n CFG_DEBUG_INFO=n
    CFG_ENABLE_EMBEDDED_TESTS=n CFG_DT_DRIVER_EMBEDDED_TEST=n CFG_BUILD_IN_TREE_TA=n"""
_LOADER = f"""PLAT=qemu SPD=opteed BL32_RAM_LOCATION=tdram ARM_LINUX_KERNEL_AS_BL33=1
    PRELOADED_BL33_BASE={KERNEL_ADDRESS:#x} bl1 bl2 bl31 fiptool"""
# Debian's own build keeps a make-believe RPMB in memory.
_SUPPLICANT = "RPMB_EMU=0 CFG_TEE_SUPP_PLUGINS=n CFG_GP_SOCKETS=n WITH_TEEACL=0 CFG_WERROR=n"


@dataclass(frozen=True)
class Firmware:
    # With the trusted application built in, and without it.
    flash: Path
    bare_flash: Path
    # Linked statically.
    supplicant: Path
    supplicant_source: Path


def _make(directory: Path, words: str) -> None:
    command = ["make", "-s", f"-j{CORES}", *_CROSS.split(), *words.split()]
    # Its scripts need Debian's own Python.
    run(command, cwd=directory, env={"PATH": os.defpath})


def _pack(base: Path, core: Path, flash: Path) -> None:
    loader = base / "arm-trusted-firmware/build/qemu/release"
    images = {
        "tb-fw": loader / "bl2.bin",
        "soc-fw": loader / "bl31.bin",
        "tos-fw": core / "tee-header_v2.bin",
        "tos-fw-extra1": core / "tee-pager_v2.bin",
        "tos-fw-extra2": core / "tee-pageable_v2.bin",
    }
    options = [f"--{name}={path}" for name, path in images.items()]
    run([base / "arm-trusted-firmware/tools/fiptool/fiptool", "create", *options, flash])
    rom = (loader / "bl1.bin").read_bytes()
    flash.write_bytes(rom.ljust(_FIP_OFFSET, b"\0") + flash.read_bytes())


def _build_base(base: Path) -> None:
    with progress("Building OP-TEE and its firmware (once)"):
        sysroot.fetch_sources(base, packages.OPTEE_SOURCES)
        run(["patch", "-p1", "-i", _PATCH], cwd=base / "optee-os")
        _make(base / "optee-os", _OS)
        _make(base / "arm-trusted-firmware", _LOADER)
        _pack(base, base / "optee-os/out/core", base / "flash.bin")
        _make(base / "optee-client", f"{_SUPPLICANT} build-libteec")
        (base / "optee-client/out/libteec/libteec.so").unlink()
        static = f"{_SUPPLICANT} CC={ARM64.triplet}-gcc LDFLAGS=-static"
        _make(base / "optee-client/tee-supplicant", static)


def _base() -> Path:
    packages.install(packages.OPTEE_BUILD, packages.CROSS_COMPILER.format(triplet=ARM64.triplet))
    key = f"{packages.RELEASE} {_OS} {_LOADER} {_SUPPLICANT} {_PATCH.read_text()}"
    return cached("optee", key, _build_base)


def _compile(copy: Path) -> Path:
    """Takes a copy of rpmb/tee, and gives the signed file."""
    _make(copy / "ta", f"TA_DEV_KIT_DIR={_base()}/optee-os/out/export-ta_arm64 CFG_WERROR=y")
    return next(copy.glob("ta/*.ta"))


def wrapped_application(wrapper: Path, directory: Path) -> Path:
    """A signed file, for bare_flash. The wrapper includes the real entry.c as honest.c."""
    shutil.copytree(CHECKOUT / "rpmb/tee", directory)
    (directory / "ta/entry.c").rename(directory / "ta/honest.c")
    shutil.copy(wrapper, directory / "ta/entry.c")
    return _compile(directory)


def wrapped_supplicant(wrapper: Path, program: Path) -> None:
    """One whose ioctls go through the wrapper's __wrap_ioctl()."""
    built = _base() / "optee-client/out"
    parts = [wrapper, *built.glob("tee-supplicant/*.o"), built / "libteec/libteec.a"]
    run([f"{ARM64.triplet}-gcc", "-static", "-Wl,--wrap=ioctl", "-o", program, *parts])


def _build_in(directory: Path) -> None:
    with progress("Building the trusted application into OP-TEE"):
        signed = _compile(shutil.copytree(CHECKOUT / "rpmb/tee", directory / "tee"))
        shutil.copytree(_base() / "optee-os", directory / "os", symlinks=True)
        _make(directory / "os", f"{_OS} EARLY_TA_PATHS={signed.with_suffix('.stripped.elf')}")
        _pack(_base(), directory / "os/out/core", directory / "flash.bin")
        shutil.rmtree(directory / "os")


def firmware() -> Firmware:
    base = _base()
    sources = [CHECKOUT / "rpmb/tee/message.h", *sorted(CHECKOUT.glob("rpmb/tee/ta/*"))]
    built = cached("optee-built-in", f"{base}{[p.read_bytes() for p in sources]}", _build_in)
    client = base / "optee-client"
    supplicant = client / "out/tee-supplicant/tee-supplicant"
    return Firmware(built / "flash.bin", base / "flash.bin", supplicant, client / "tee-supplicant")
