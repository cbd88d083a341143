# SPDX-License-Identifier: GPL-2.0
"""Building the guests' kernels from Debian's source package."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from . import packages, sysroot
from .cache import LAB, cached
from .commands import CORES, Command, LabError, progress, run
from .guests import DEFCONFIG, UM, Guest


@dataclass(frozen=True)
class Kernel:
    image: Path
    # Runs Kbuild for an external module, given M= and the rest. Empty if the module is built in.
    make: Command
    # Loaded at boot, in this order.
    preload: tuple[Path, ...] = ()
    # The root under which modprobe finds lib/modules.
    module_root: Path | None = None
    initramfs: Path | None = None
    # The device with an installed system, which starts by itself and has the module already.
    own_root: str = ""
    # The root of a system whose shim and GRUB start this kernel, under Secure Boot.
    loaders: Path | None = None


def _unpack(archive: Path, key: str) -> Path:
    def unpack(directory: Path) -> None:
        unused = "--exclude=*/drivers/gpu/drm/amd/include"
        with progress("Unpacking the kernel source"):
            run(["tar", "-xf", archive, "-Ixz -T0", "--strip-components=1", unused], cwd=directory)
        # With W=1, Linux 5.10 would miss it for every file.
        (directory / "arch/um/include/uapi").mkdir(exist_ok=True)

    return cached("linux", key, unpack)


def source(suite: str = packages.RELEASE) -> Path:
    packages.install(packages.KERNEL_SOURCE, packages.KERNEL_BUILD)
    if suite == packages.RELEASE:
        archive = Path(f"/usr/src/{packages.KERNEL_SOURCE}.tar.xz")
        return _unpack(archive, packages.version(packages.KERNEL_SOURCE))
    root = sysroot.unpack(f"source-{suite}", packages.DEBIAN_SOURCE, release=suite)
    return _unpack(next(root.glob("usr/src/linux-source-*.tar.xz")), root.name)


def _options(guest: Guest) -> list[str]:
    """Those to set, or for a defconfig the patterns of those to remove."""
    if guest.configs == DEFCONFIG:
        rows = (LAB / "configs/defconfig.removed").read_text().splitlines()
        return sorted(word for row in rows for word in row.partition("#")[0].split())
    text = "".join((LAB / "configs" / f"{name}.config").read_text() for name in guest.configs)
    unset = re.findall(r"^# (CONFIG_\w+) is not set$", text, re.MULTILINE)
    lines = {line for line in text.splitlines() if line.startswith("CONFIG_")}
    return sorted(line for line in lines if line.partition("=")[0] not in unset)


def _make(guest: Guest, directory: Path) -> Command:
    cross = [f"CROSS_COMPILE={guest.arch.triplet}-"] if guest.arch.triplet else []
    places: Command = ["-C", source(guest.suite), f"O={directory}"]
    return ["make", "-s", *places, f"ARCH={guest.arch.kbuild}", *cross]


def settings(config: Path) -> dict[str, str]:
    """The options that a kernel's configuration sets, without their prefix."""
    lines = (line for line in config.read_text().splitlines() if line.startswith("CONFIG_"))
    return dict(line.removeprefix("CONFIG_").split("=", 1) for line in lines)


def _trim_defconfig(guest: Guest, directory: Path) -> None:
    """Leaves the whole one beside it, as whole.config."""
    config, patterns = directory / ".config", _options(guest)
    run([*_make(guest, directory), "defconfig"])
    shutil.copy(config, directory / "whole.config")
    removed = [name for name in settings(config) if any(fnmatchcase(name, p) for p in patterns)]
    with config.open("a") as file:
        file.writelines(f"# CONFIG_{name} is not set\n" for name in removed)
    run([*_make(guest, directory), "olddefconfig"])


def _configure(guest: Guest, directory: Path) -> None:
    if guest.configs == DEFCONFIG:
        _trim_defconfig(guest, directory)
        return
    options = _options(guest)
    wanted = directory / "wanted.config"
    # Linux 5.10's allnoconfig turns this on, and with it turns off what every kernel has.
    wanted.write_text("\n".join([*options, "# CONFIG_EMBEDDED is not set\n"]))
    run([*_make(guest, directory), f"KCONFIG_ALLCONFIG={wanted}", "allnoconfig"])
    if dropped := set(options) - set((directory / ".config").read_text().splitlines()):
        raise LabError(f"Kconfig dropped {', '.join(sorted(dropped))} from {guest.name}")


def _compile(guest: Guest, directory: Path) -> None:
    def objects() -> str:
        # Unlike rglob(), this does not mind Kbuild's temporary directories vanishing.
        names = (name for _, _, files in os.walk(directory) for name in files)
        return f"{sum(name.endswith('.o') for name in names)} files"

    make = _make(guest, directory)
    with progress(f"Building the {guest.name} kernel (once, 1,000 to 1,600 files)", objects):
        _configure(guest, directory)
        run(["nice", *make, f"-j{CORES}", guest.arch.target, "modules"])
        run([*make, f"INSTALL_MOD_PATH={directory / 'installed'}", "modules_install"])


def _with_simd(kernel: Kernel) -> Kernel:
    """Adds the x86 SIMD ciphers to a UML kernel, and points the library calls at them."""

    def compile_ciphers(directory: Path) -> None:
        shutil.copytree(LAB / "simd", directory, dirs_exist_ok=True)
        for path in [*(source() / "arch/x86/crypto").iterdir(), source() / "crypto/simd.c"]:
            if path.suffix in (".c", ".h", ".S", ".pl"):
                (directory / path.name).symlink_to(path)
        with progress("Building the SIMD ciphers (once)"):
            run([*kernel.make, f"-j{CORES}", f"M={directory}"])

    recipe = [path.read_text() for path in sorted((LAB / "simd").rglob("*")) if path.is_file()]
    simd = cached("simd", f"{kernel.image}{recipe}", compile_ciphers)
    make = [
        *kernel.make,
        "KCPPFLAGS=-DCONFIG_CRYPTO_ARCH_HAVE_LIB_CHACHA=1 -DCONFIG_CRYPTO_ARCH_HAVE_LIB_POLY1305=1",
        f"KBUILD_EXTRA_SYMBOLS={simd / 'Module.symvers'}",
    ]
    order = (simd / "modules.order").read_text().splitlines()
    preload = tuple(simd / Path(line).with_suffix(".ko").name for line in order)
    return Kernel(kernel.image, make, preload, kernel.module_root)


def _with_clang(guest: Guest, kernel: Kernel, built: Path) -> Kernel:
    """Kbuild's flags depend on the compiler, so Clang needs headers prepared for it."""

    def prepare(directory: Path) -> None:
        shutil.copy(built / ".config", directory)
        with progress(f"Preparing the headers of {guest.name} (once)"):
            for target in ("olddefconfig", "modules_prepare"):
                run([*_make(guest, directory), "LLVM=1", f"-j{CORES}", target])
        shutil.copy(built / "Module.symvers", directory)

    packages.install(packages.CLANG)
    directory = cached(guest.name, f"{built}{packages.version('clang')}", prepare)
    # User-Mode Linux's own asm/io.h draws this warning.
    quiet = ["CFLAGS_MODULE=-Wno-null-pointer-arithmetic"] if guest.arch == UM else []
    return replace(kernel, make=[*_make(guest, directory), "LLVM=1", *quiet])


def build(guest: Guest) -> Kernel:
    if guest.arch.triplet:
        packages.install(packages.CROSS_COMPILER.format(triplet=guest.arch.triplet))
    directory = cached(
        f"kernel-{guest.arch.kbuild}",
        f"{source(guest.suite).name}{_options(guest)}",
        lambda directory: _compile(guest, directory),
        resume=True,
    )
    image = directory / guest.arch.image
    kernel = Kernel(image, _make(guest, directory), module_root=directory / "installed")
    if guest.configs == DEFCONFIG:
        return replace(kernel, preload=(directory / "drivers/md/dm-mod.ko",))
    if guest.clang:
        return _with_clang(guest, kernel, directory)
    return _with_simd(kernel) if guest.uml_simd else kernel
