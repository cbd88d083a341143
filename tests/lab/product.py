# SPDX-License-Identifier: GPL-2.0
"""Building the module, the tool and the tests' own programs, outside the checkout."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import debian, kernel, packages, qemu
from .cache import CHECKOUT, LAB, TESTS, digest, workspace
from .commands import CORES, Command, LabError, note, progress, run
from .guests import Guest
from .kernel import Kernel

MODULE_DIRECTORIES = (
    *("switch", "metadata", "crypts", "rpmb"),
    *("tests/kunit", "tests/modules", "tests/vectors"),
)
KUNIT = "CONFIG_DM_STRONGBOX_KUNIT_TEST=y"
# Notes the commands that have built a copy of the sources as it is. Kbuild takes seconds to find
# that nothing has changed, and every boot would ask it.
_STAMPS = "stamps"
# Notes that some object may have been compiled with a warning.
_WARNED = "warned"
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
    # A command, such as sparse's, that checks each of the modules' sources. Needs strict.
    checker: str = ""


def kernel_of(guest: Guest) -> Kernel:
    return kernel.build(guest) if guest.configs else debian.kernel(guest)


def _is_same(source: Path, copy: Path) -> bool:
    return copy.exists() and copy.read_bytes() == source.read_bytes()


def copy_sources(copy: Path) -> None:
    """Writes only what differs, so that Kbuild rebuilds no more than it must."""
    paths = [CHECKOUT / "Kbuild", CHECKOUT / "dkms.conf", *CHECKOUT.glob("*.[ch]")]
    paths += [path for name in MODULE_DIRECTORIES for path in (CHECKOUT / name).rglob("*")]
    built = (".o", ".ko", ".cmd", ".mod", ".mod.c", ".order", ".symvers")
    names = {
        str(path.relative_to(CHECKOUT))
        for path in paths
        if path.is_file() and not path.name.endswith(built)
    }
    manifest = copy / "manifest"
    gone = set(manifest.read_text().splitlines()) - names if manifest.exists() else set()
    stale = [name for name in names if not _is_same(CHECKOUT / name, copy / name)]
    if gone or stale:
        shutil.rmtree(copy / _STAMPS, ignore_errors=True)
    for name in gone:
        (copy / name).unlink(missing_ok=True)
    for name in stale:
        target = copy / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes((CHECKOUT / name).read_bytes())
        target.chmod((CHECKOUT / name).stat().st_mode | 0o200)
    manifest.write_text("\n".join(names))


def _compile(what: str, command: Command, directory: Path, options: Options) -> bool:
    def in_checkout(text: str) -> str:
        return text.replace(f"{directory}/", "").rstrip()

    try:
        with progress(f"Building {what}"):
            warnings = run([*command, f"-j{CORES}"])
    except LabError as error:
        if not options.checker:
            (directory / _WARNED).touch()
        if not options.keep_going:
            raise LabError(f"cannot build {what}: {in_checkout(str(error))}") from None
        note(f"Cannot build {what}; going on with the last good build, if any.")
        return False
    if warnings and not options.checker:
        (directory / _WARNED).touch()
    if warnings and options.strict:
        raise LabError(in_checkout(warnings))
    if warnings:
        note(in_checkout(warnings))
    return True


def _forget_warned_build(directory: Path, options: Options) -> None:
    """A warning shows only when its file is compiled, so a strict build must do that again."""
    if options.strict and (directory / _WARNED).exists():
        for path in [*directory.rglob("*.o"), directory / _WARNED]:
            path.unlink()
        shutil.rmtree(directory / _STAMPS, ignore_errors=True)


def _shelve(built: list[Path], shelf: Path) -> None:
    for path in built:
        shutil.copy(path, shelf)


def _deliver(shelf: Path, destination: Path | None) -> None:
    """Copies while the workspace is held, so that a later build cannot change a running guest."""
    if destination:
        shutil.copytree(shelf, destination, dirs_exist_ok=True)


def _listed_modules(directory: Path) -> list[Path]:
    order = (directory / "modules.order").read_text().splitlines()
    return [(directory / line).with_suffix(".ko") for line in order]


def modules(guest: Guest, options: Options, destination: Path | None = None) -> None:
    """All of a guest's builds share their objects, since those take minutes to compile."""
    make = [*kernel_of(guest).make, "W=1", *["SBX_FEW_SYMBOLS=y"] * guest.few_symbols]
    make += ["SBX_MMC=y"] * guest.mmc_way
    checking = ["-k", "C=2", f"CHECK={options.checker}"] if options.checker else []
    with workspace(guest.name) as copy:
        copy_sources(copy)
        _forget_warned_build(copy, options)
        stamps = copy / _STAMPS / digest(make)
        if not stamps.exists():
            shutil.rmtree(stamps.parent, ignore_errors=True)
            stamps.mkdir(parents=True)
        shelf = copy / ("good-kunit" if options.kunit else "good")
        shelf.mkdir(exist_ok=True)
        jobs = [(f"the module for {guest.name}", copy, [KUNIT] if options.kunit else [])]
        if options.extras and (copy / "tests/modules/Kbuild").exists():
            jobs.append((f"the test modules for {guest.name}", copy / "tests/modules", []))
        for what, directory, flags in jobs:
            command = [*make, *checking, f"M={directory}", *flags, "modules"]
            stamp = stamps / digest([*command, shelf])
            if not stamp.exists() and _compile(what, command, copy, options):
                _shelve(_listed_modules(directory), shelf)
                stamp.touch()
        _deliver(shelf, destination)


def _userspace(
    name: str, compiler: str, arguments: Command, options: Options, destination: Path | None
) -> None:
    packages.install(packages.TOOL_BUILD)
    make = ["make", "-s", *arguments, f"CC={compiler}{' -Werror' * options.strict}"]
    with workspace(name + "-strict" * options.strict) as directory:
        shelf = directory / "good"
        shelf.mkdir(exist_ok=True)
        if _compile(f"the {name}", [*make, f"O={directory}"], directory, options):
            built = [p for p in directory.iterdir() if p.is_file() and os.access(p, os.X_OK)]
            _shelve(built, shelf)
        _deliver(shelf, destination)


def programs(options: Options, destination: Path | None = None) -> None:
    extra: Command = ("-f", "Makefile", "-f", LAB / "rekey-slots.mk") if options.extras else ()
    _userspace("tool", "cc", (*_TOOL, *extra), options, destination)
    if options.extras:
        packages.install(packages.SMALL)
        _userspace("small-tool", "musl-gcc", (*_TOOL, "min"), options, destination)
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
