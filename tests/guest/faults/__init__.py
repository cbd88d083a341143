# SPDX-License-Identifier: GPL-2.0
"""What the tests of failing drives, damage, pressure and parsers share."""

import contextlib
import os

import pytest

pytest.register_assert_rewrite(
    *(f"faults.{name}" for name in ("ext4", "history", "ledger", "memory", "rig", "workloads"))
)

LONG = bool(os.environ.get("STRONGBOX_LONG"))
SEED = int(os.environ.get("STRONGBOX_SEED", "1"))


def spread(count, most):
    """All of range(count) in a long run, and otherwise `most` of them at even steps."""
    if LONG or count <= most:
        return range(count)
    return [(step * count + SEED % count) // most for step in range(most)]


def tally(**counts):
    """Says what was tried; pytest shows it with -rP."""
    print("tried:", *(f"{name}={count}" for name, count in counts.items()))


@contextlib.contextmanager
def noting(case):
    """Names the case in any failure."""
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        error.add_note(f"seed {SEED}: {case}")
        raise
