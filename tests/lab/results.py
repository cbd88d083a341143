# SPDX-License-Identifier: GPL-2.0
"""The outcomes of tests, and the lines that sum them up."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"


@dataclass(frozen=True)
class Outcome:
    name: str
    verdict: str
    # Why it failed or was skipped.
    reason: str = ""
    # pytest has the reason in its own output.
    shown: bool = False


def totals(outcomes: Sequence[Outcome]) -> str:
    counts = Counter(outcome.verdict for outcome in outcomes)
    return ", ".join(f"{counts[verdict]} {verdict}" for verdict in (PASSED, FAILED, SKIPPED))


def failures(outcomes: Sequence[Outcome]) -> str:
    return "".join(
        f"\n=== {outcome.name}\n{outcome.reason}\n"
        for outcome in outcomes
        if outcome.verdict == FAILED and outcome.reason
    )


def conclude(outcomes: Sequence[Outcome]) -> int:
    """Prints the summary and returns the exit status. Running nothing is no success."""
    skips = Counter(outcome.reason for outcome in outcomes if outcome.verdict == SKIPPED)
    failed = [outcome.name for outcome in outcomes if outcome.verdict == FAILED]
    for reason, count in skips.items():
        print(f"skipped {count}: {reason}")
    for name in failed:
        print(f"FAILED {name}")
    print(totals(outcomes), flush=True)
    return 1 if failed or not outcomes else 0
