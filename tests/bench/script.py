# SPDX-License-Identifier: GPL-2.0
"""A guest's whole run, planned on the host, since the ARM guests have no Python."""

import itertools
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import lab
from lab import product
from lab.commands import progress, run, tail

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30

# A RAM disk takes memory only where it is written, so every target gets a wide slot of it.
RAM_DISK = "/dev/ram0"
SLOT = 70 * GIB
_SLOTS = 12


class Capture:
    """A command's output, which can be read once the script has run."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def text(self) -> str:
        return self.path.read_text()

    def field(self, name: str) -> int:
        """From a status line."""
        return int(dict(word.split("=") for word in self.text.split() if "=" in word)[name])


class Fio(Capture):
    """Figures of fio's first job."""

    @property
    def _side(self) -> Any:
        job = json.loads(self.text[self.text.index("{") :])["jobs"][0]
        for side in job["read"], job["write"]:
            if side["io_bytes"]:
                return side
        raise lab.LabError(f"fio moved no data with {job['job options']}")

    @property
    def mib_per_second(self) -> float:
        """Over the whole job, its final flush included."""
        return float(self._side["bw_bytes"] / MIB)

    @property
    def mean_ms(self) -> float:
        return float(self._side["lat_ns"]["mean"] / 1e6)

    @property
    def p99_ms(self) -> float:
        return float(self._side["lat_ns"]["percentile"]["99.000000"] / 1e6)


class Script:
    def __init__(
        self,
        guest: str,
        memory_mib: int = 2048,
        cpus: int | None = None,
        test_modules: bool = False,
        arguments: Sequence[str] = (),
    ) -> None:
        self.guest = guest
        self.counts_instructions = guest.startswith("arm")
        self._arguments = ["brd.rd_nr=1", f"brd.rd_size={_SLOTS * SLOT // KIB}", *arguments]
        self._test_modules = test_modules
        self._memory_mib = memory_mib
        self._cpus = cpus
        self._temporary = tempfile.TemporaryDirectory(prefix="strongbox-bench-")
        self.scratch = Path(self._temporary.name)
        self._lines = ["set -e", "cd /tmp"]
        self._numbers = itertools.count()
        self._outputs: list[Path] = []
        self._slots = iter(range(_SLOTS))

    def new_name(self, prefix: str) -> str:
        return f"{prefix}{next(self._numbers)}"

    def new_slot(self) -> int:
        """Its first sector on the RAM disk."""
        return next(self._slots) * SLOT // 512

    def do(self, *commands: str) -> None:
        self._lines += commands

    def capture(self, command: str) -> Capture:
        name = self.new_name("output")
        self.do(f"{command} >$SCRATCH/{name}")
        self._outputs.append(self.scratch / name)
        return Capture(self.scratch / name)

    def timed(self, command: str) -> Capture:
        """Captures its duration in nanoseconds."""
        now = "$(date +%s%N)"
        return self.capture(f"(start={now}; {command} >/dev/null; echo $(({now} - start)))")

    def fio(self, path: str, *others: dict[str, object], **options: object) -> Fio:
        """Runs one job, and any others beside it until that one ends."""

        def words(job: dict[str, object]) -> str:
            return " ".join(f"--{name}={value}" for name, value in job.items())

        common = f"--filename={path} --thread --lat_percentiles=1"
        jobs = " ".join(f"--name=job {words(job)}" for job in (options, *others))
        ending = "--exitall" if others else ""
        return Fio(self.capture(f"fio --output-format=json {ending} {common} {jobs}").path)

    def strongbox(self, *arguments: str | Path) -> str:
        """Runs the command on the host."""
        directory = self.scratch / "bin"
        if not directory.exists():
            product.programs(product.Options(extras=False), directory)
        return run([directory / "strongbox", *arguments])

    def run(self, title: str) -> None:
        def done() -> str:
            return f"step {sum(path.exists() for path in self._outputs)} of {len(self._outputs)}"

        machine = lab.Machine(
            self.guest,
            "\n".join(self._lines),
            scratch=self.scratch,
            memory=self._memory_mib,
            cpus=self._cpus,
            kernel_arguments=self._arguments,
            # Ample, yet a hang does not hold up the other benchmarks for long.
            timeout=600 + 5 * len(self._outputs),
            build=product.Options(extras=self._test_modules),
        )
        with machine, progress(f"Measuring {title} in {self.guest}", done):
            result = machine.wait().check()
        if result.status:
            raise lab.LabError(f"{title} failed:\n{tail(result.output, 20)}\n{result.explain()}")
