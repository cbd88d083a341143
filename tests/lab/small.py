# SPDX-License-Identifier: GPL-2.0
"""Builds of strongbox-min for each architecture and C library."""

import shutil
from pathlib import Path

from . import packages, sysroot
from .cache import CHECKOUT, workspace
from .commands import CORES, progress, run
from .guests import ARM64, ARMHF

TRIPLETS = {"amd64": "x86_64-linux-gnu", "arm64": ARM64.triplet, "armhf": ARMHF.triplet}


def root(architecture: str) -> Path:
    """It has Debian 13's musl."""
    return sysroot.unpack(f"musl-{architecture}", packages.MUSL, architecture)


def _musl(architecture: str, directory: Path) -> list[str]:
    """What Debian's wrapper does, but for a musl that is not installed."""
    usr, triplet = root(architecture) / "usr", TRIPLETS[architecture]
    specs = next(usr.glob("lib/*/musl-gcc.specs")).read_text()
    (directory / "specs").write_text(specs.replace("/usr/", f"{usr}/"))
    headers = [f"-idirafter{usr}/include/{triplet}", f"-idirafter{usr}/include"]
    return [f"-specs={directory}/specs", *headers]


def compiler(architecture: str, libc: str, directory: Path) -> list[str]:
    triplet = TRIPLETS[architecture]
    if architecture == "amd64":
        options = []
    else:
        packages.install(packages.CROSS_COMPILER.format(triplet=triplet))
        options = ["-D_TIME_BITS=64"]
    if libc == "musl":
        options = _musl(architecture, directory)
    elif architecture != "amd64":
        packages.install(f"libc6-dev-{architecture}-cross")
    return [f"{triplet}-gcc", *options]


def build(architecture: str, libc: str, destination: Path) -> Path:
    """With musl or glibc. A warning of the compiler's is an error."""
    with workspace(f"small-{architecture}-{libc}") as directory:
        command = " ".join([*compiler(architecture, libc, directory), "-Werror"])
        make = ["make", "-s", f"-j{CORES}", "tool-min", f"O={directory}", f"CC={command}"]
        with progress(f"Building strongbox-min for {architecture} with {libc}"):
            run(make, cwd=CHECKOUT)
        return Path(shutil.copy(directory / "strongbox-min", destination))
