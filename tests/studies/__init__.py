# SPDX-License-Identifier: GPL-2.0
"""The case studies: shell scripts that run in a guest, check their data and print a table."""

import os
import shutil
import tempfile
from pathlib import Path

import lab
from lab import commands, packages, product

# Each with the guest that its figures are meant for.
STUDIES = {
    "battery": "armhf",
    "upgrade": "armhf",
    "regions": "armhf",
    "worn": "armhf",
    "panic": "uml",
    "forward": "armhf",
}

_DRIVE_KIB = 192 << 10
_HEAD = 1 << 20
_FORMATS = {
    "chacha8": ["--crypt", "chacha8"],
    "chacha8-wide": ["--crypt", "chacha8", "--allow-crypts", "freestyle-strong"],
    "chacha12": ["--crypt", "chacha12"],
    "chacha20": ["--crypt", "chacha20"],
    "freestyle-balanced": ["--crypt", "freestyle-balanced"],
    "freestyle-strong": ["--crypt", "freestyle-strong"],
}


def _format(scratch: Path, build: product.Options) -> None:
    """The ARM guests have no strongbox command, so they get the start of each new volume."""
    product.programs(build, scratch)
    key = os.urandom(32)
    (scratch / "key").write_bytes(key)
    (scratch / "key.hex").write_text(key.hex())
    for name, options in _FORMATS.items():
        image = scratch / f"{name}.head"
        image.touch()
        os.truncate(image, _DRIVE_KIB << 10)
        words = ["--size", "64M", "--counter", "none", "--no-keyslots", *options]
        commands.run(
            [scratch / "strongbox", "format", image, "--volume-key-file", scratch / "key", *words]
        )
        os.truncate(image, _HEAD)


def run(name: str, guest: str | None = None, small: bool = False) -> str:
    """Gives the study's table in Markdown. Raises LabError if one of its checks fails."""
    packages.install(packages.TESTS)
    build = product.Options(extras=False)
    guest = guest or STUDIES[name]
    with tempfile.TemporaryDirectory(prefix="strongbox-study-") as directory:
        scratch = Path(directory)
        _format(scratch, build)
        for script in ("common.sh", f"{name}.sh"):
            shutil.copy(Path(__file__).with_name(script), scratch)
        with commands.progress(f"Running the {name} study in {guest}"):
            result = lab.boot(
                guest,
                f'sh -eu "$SCRATCH/{name}.sh" >"$SCRATCH/table"',
                scratch=scratch,
                env={"SMALL": "true" if small else "false"},
                kernel_arguments=["brd.rd_nr=2", f"brd.rd_size={_DRIVE_KIB}"],
                timeout=3600,
                build=build,
            )
        if result.status:
            raise lab.LabError(f"the {name} study failed:\n{result.output}\n{result.explain()}")
        return (scratch / "table").read_text()
