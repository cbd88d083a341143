# SPDX-License-Identifier: GPL-2.0
"""Running the KUnit suites, which report in the kernel's log as the module loads."""

import re

from . import console
from .machine import Machine
from .product import Options
from .results import FAILED, PASSED, SKIPPED, Outcome

_RESULT = re.compile(r"( *)(ok|not ok) \d+ (.*?)(?: # SKIP ?(.*))?")
_SUITE = re.compile(r"    # Subtest: (.*)")


def parse(log: str, guest: str) -> list[Outcome]:
    """One outcome for each case, however many parameters it has."""
    outcomes: list[Outcome] = []
    suite, lines, case_failed = "", [], False
    for line in console.plain(log).splitlines():
        lines.append(line)
        if start := _SUITE.fullmatch(line):
            suite, lines, case_failed = start[1], [], False
        elif result := _RESULT.fullmatch(line):
            indent, status, case, skip = result.groups()
            name = f"kunit {guest} {suite}" + f".{case}" * bool(indent)
            failed = status != "ok"
            # A suite's own line counts only when no case explains it.
            if len(indent) > 4 or not (indent or (failed and not case_failed)):
                continue
            if failed:
                outcomes.append(Outcome(name, FAILED, "\n".join(lines[-60:])))
            else:
                outcomes.append(Outcome(name, PASSED if skip is None else SKIPPED, skip or ""))
            lines, case_failed = [], case_failed or failed
    return outcomes


def run(
    guest: str, *, strict: bool = False, glob: str = "", verbose: bool = False
) -> list[Outcome]:
    build = Options(kunit=True, strict=strict, extras=False)
    arguments = [f"kunit.filter_glob={glob}"] if glob else []
    with Machine(guest, "true", build=build, kernel_arguments=arguments) as machine:
        result = machine.wait()
    if verbose:
        print(console.since_boot(result.console))
    outcomes = parse(result.console, guest)
    if result.faults:
        outcomes.append(Outcome(f"kunit {guest}", FAILED, result.explain()))
    return outcomes or [Outcome(f"kunit {guest}", FAILED, "no suite ran")]
