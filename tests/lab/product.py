# SPDX-License-Identifier: GPL-2.0
"""Building the module, the tool and the tests' own programs, outside the checkout."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import debian, kernel, packages, qemu
from .cache import CHECKOUT, LAB, TESTS, workspace
from .commands import CORES, Command, LabError, note, progress, run
from .guests import Guest
from .kernel import Kernel

MODULE_DIRECTORIES = (
    *("switch", "metadata", "crypts", "rpmb"),
    *("tests/kunit", "tests/modules", "tests/vectors"),
)
KUNIT = "CONFIG_DM_STRONGBOX_KUNIT_TEST=y"
_TOOL: Command = ("-C", CHECKOUT / "tools")


@dataclass(frozen=True)
class Options:
    # Links the KUnit suites into the module.
    kunit: bool = False
    # Makes the compiler's warnings errors.
    strict: bool = False
    # Builds tests/modules and tests/programs.
    extras: bool = True
    # Uses the last good build of whatever fails to compile, or goes without it.
    keep_going: bool = False


def kernel_of(guest: Guest) -> Kernel:
    return kernel.build(guest) if guest.configs else debian.kernel(guest)


def copy_sources(copy: Path) -> None:
    """Touches only what differs, so that Kbuild rebuilds no more than it must."""
    paths = [CHECKOUT / "Kbuild", CHECKOUT / "dkms.conf", *CHECKOUT.glob("*.[ch]")]
    paths += [path for name in MODULE_DIRECTORIES for path in (CHECKOUT / name).rglob("*")]
    built = (".o", ".ko", ".cmd", ".mod", ".mod.c", ".order", ".symvers")
    names = {
        str(path.relative_to(CHECKOUT))
        for path in paths
        if path.is_file() and not path.name.endswith(built)
    }
    manifest = copy / "manifest"
    if manifest.exists():
        for gone in set(manifest.read_text().splitlines()) - names:
            (copy / gone).unlink(missing_ok=True)
    for name in names:
        target, content = copy / name, (CHECKOUT / name).read_bytes()
        if not target.exists() or target.read_bytes() != content:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)
            target.chmod((CHECKOUT / name).stat().st_mode | 0o200)
    manifest.write_text("\n".join(names))


def _compile(what: str, command: Command, directory: Path, options: Options) -> bool:
    def in_checkout(text: str) -> str:
        return text.replace(f"{directory}/", "").rstrip()

    try:
        with progress(f"Building {what}"):
            warnings = run([*command, f"-j{CORES}"])
    except LabError as error:
        if not options.keep_going:
            raise LabError(f"cannot build {what}: {in_checkout(str(error))}") from None
        note(f"Cannot build {what}; going on with the last good build, if any.")
        return False
    if warnings:
        note(in_checkout(warnings))
    return True


def _deliver(built: list[Path], shelf: Path, destination: Path | None) -> None:
    """Copies while the workspace is held, so that a later build cannot change a running guest."""
    shelf.mkdir(exist_ok=True)
    for path in built:
        shutil.copy(path, shelf)
    if destination:
        shutil.copytree(shelf, destination, dirs_exist_ok=True)


def _listed_modules(directory: Path) -> list[Path]:
    order = (directory / "modules.order").read_text().splitlines()
    return [(directory / line).with_suffix(".ko") for line in order]


def modules(guest: Guest, options: Options, destination: Path | None = None) -> None:
    make = [*kernel_of(guest).make, "W=1", *(["KCFLAGS=-Werror"] if options.strict else [])]
    name = guest.name + "-kunit" * options.kunit + "-strict" * options.strict
    with workspace(name) as copy:
        copy_sources(copy)
        jobs = [(f"the module for {guest.name}", copy, [KUNIT] if options.kunit else [])]
        if options.extras and (copy / "tests/modules/Kbuild").exists():
            jobs.append((f"the test modules for {guest.name}", copy / "tests/modules", []))
        built: list[Path] = []
        for what, directory, flags in jobs:
            if _compile(what, [*make, f"M={directory}", *flags, "modules"], copy, options):
                built += _listed_modules(directory)
        _deliver(built, copy / "good", destination)


def _userspace(
    name: str, compiler: str, arguments: Command, options: Options, destination: Path | None
) -> None:
    packages.install(packages.TOOL_BUILD)
    make = ["make", "-s", *arguments, f"CC={compiler}{' -Werror' * options.strict}"]
    with workspace(name + "-strict" * options.strict) as directory:
        built: list[Path] = []
        if _compile(f"the {name}", [*make, f"O={directory}"], directory, options):
            built = [p for p in directory.iterdir() if p.is_file() and os.access(p, os.X_OK)]
        _deliver(built, directory / "good", destination)


def programs(options: Options, destination: Path | None = None) -> None:
    _userspace("tool", "cc", _TOOL, options, destination)
    if options.extras:
        _userspace("programs", "cc", ("-C", TESTS, "-f", LAB / "programs.mk"), options, destination)


def cross_tool(guest: Guest, options: Options, destination: Path | None = None) -> None:
    """Builds the tool against the libraries in an ARM guest's root."""
    triplet, root = guest.arch.triplet, qemu.root_of(guest)
    packages.install(packages.CROSS_COMPILER.format(triplet=triplet))
    # Debian 13's libraries have a 64-bit time_t, which Debian 12's compiler does not assume.
    compiler = f"{triplet}-gcc --sysroot={root} -D_TIME_BITS=64"
    search = f"PKG_CONFIG_LIBDIR={root}/usr/lib/{triplet}/pkgconfig:{root}/usr/share/pkgconfig"
    arguments = (*_TOOL, f"PKG_CONFIG=env PKG_CONFIG_SYSROOT_DIR={root} {search} pkg-config")
    _userspace(f"{guest.arch.debian}-tool", compiler, arguments, options, destination)
