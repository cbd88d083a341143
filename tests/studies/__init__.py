# SPDX-License-Identifier: GPL-2.0
"""The case studies: shell scripts that run in a guest, check their data and print a table."""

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


def run(name: str, guest: str | None = None, small: bool = False) -> str:
    """Gives the study's table in Markdown. Raises LabError if one of its checks fails."""
    packages.install(packages.TESTS)
    guest = guest or STUDIES[name]
    with tempfile.TemporaryDirectory(prefix="strongbox-study-") as directory:
        scratch = Path(directory)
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
                build=product.Options(extras=False),
            )
        if result.status:
            raise lab.LabError(f"the {name} study failed:\n{result.output}\n{result.explain()}")
        return (scratch / "table").read_text()
