# SPDX-License-Identifier: GPL-2.0
"""Running pytest in a guest or on the host, and reading back the journal that plugin.py writes."""

import json
import shlex
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import guests, packages, product
from .cache import CHECKOUT, TESTS
from .commands import environment, run, tail
from .hardware import SCRATCH
from .machine import Machine
from .results import FAILED, Outcome

_PYTEST = ["/usr/bin/python3", "-B", "-m", "pytest", "-c", str(TESTS / "pyproject.toml")]
_TESTS_FAILED, _NO_TESTS = 1, 5
# How long a guest may stay silent between tests, or past a test's own limit.
_GRACE_SECONDS = 60
# Booting and collecting the tests take the longest on a busy host.
_START_GRACES = 10


class _Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.records: list[dict[str, Any]] = []
        self._offset = 0
        self._changed = time.monotonic()
        path.touch()

    def refresh(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self._offset)
            while (line := file.readline()).endswith(b"\n"):
                self.records.append(json.loads(line))
                self._offset += len(line)
                self._changed = time.monotonic()

    def unfinished(self) -> dict[str, Any]:
        steps = (record for record in reversed(self.records) if "test" not in record)
        last: dict[str, Any] = next(steps, {})
        return last if "started" in last else {}

    def overdue(self, grace: float) -> bool:
        self.refresh()
        limit: float = self.unfinished().get("seconds", grace)
        if not self.records:
            limit *= _START_GRACES
        return time.monotonic() - self._changed > limit + grace

    def outcomes(self, place: str, status: int | None, output: str, fault: str) -> list[Outcome]:
        self.refresh()
        shown = status is not None
        # A failure in teardown replaces a pass, but nothing replaces a failure.
        tests: dict[str, Outcome] = {}
        for record in self.records:
            name = f"{place} {record.get('test')}"
            if "test" in record and (name not in tests or tests[name].verdict != FAILED):
                tests[name] = Outcome(name, record["verdict"], record["reason"], shown)

        failed = [outcome for outcome in tests.values() if outcome.verdict == FAILED]
        explained = status in (0, _NO_TESTS) or (status == _TESTS_FAILED and failed)
        if fault or not explained:
            name = f"{place} {self.unfinished().get('started', 'run')}"
            ending = "" if explained else f"\n--- pytest's status is {status}\n{tail(output, 40)}"
            tests[name] = Outcome(name, FAILED, fault + ending)
        return list(tests.values())


def collect(directory: Path, arguments: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each test's file, and the guests that its marker names."""
    packages.install(packages.TESTS)
    if not any(directory.rglob("test_*.py")):
        return []
    with tempfile.TemporaryDirectory() as temporary:
        journal = _Journal(Path(temporary) / "journal")
        listing = ["--collect-only", "-qq", f"--lab-journal={journal.path}"]
        run([*_PYTEST, *listing, *arguments, directory], cwd=CHECKOUT)
        journal.refresh()
    return [(record["file"], record["guests"]) for record in journal.records]


def in_guest(
    guest: str, arguments: Sequence[str], build: product.Options, *, echo: bool = False
) -> list[Outcome]:
    packages.install(packages.TESTS, packages.TPM)
    script = shlex.join([*_PYTEST, f"--lab-journal={SCRATCH}/journal", *arguments])
    # The journal sets the time limits, test by test.
    unlimited, extra = float("inf"), [guests.PREEMPT]
    with Machine(guest, script, timeout=unlimited, build=build, kernel_arguments=extra) as machine:
        journal = _Journal(machine.scratch / "journal")
        grace = _GRACE_SECONDS * machine.guest.slowness
        result = machine.wait(echo=echo, overdue=lambda: journal.overdue(grace))
        fault = result.explain() if result.faults else ""
        return journal.outcomes(guest, result.status, result.output, fault)


def on_host(
    arguments: Sequence[str], build: product.Options, *, echo: bool = False
) -> list[Outcome]:
    packages.install(packages.GUEST, packages.TESTS)
    with tempfile.TemporaryDirectory(prefix="strongbox-") as temporary:
        scratch = Path(temporary)
        product.programs(build, scratch / "bin")
        journal = _Journal(scratch / "journal")
        env = environment({"STRONGBOX_KEEP_GOING": "1"} if build.keep_going else {})
        env["PATH"] = f"{scratch / 'bin'}:{env['PATH']}"
        done = subprocess.run(
            [*_PYTEST, f"--lab-journal={journal.path}", f"--basetemp={scratch}/tmp", *arguments],
            cwd=CHECKOUT,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=None if echo else subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            check=False,
        )
        return journal.outcomes("host", done.returncode, done.stdout or "", "")
