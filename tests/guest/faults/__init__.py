# SPDX-License-Identifier: GPL-2.0
"""What the tests of failing drives, damage, pressure and parsers share."""

import contextlib
import os

import pytest

from lab import SCALE

pytest.register_assert_rewrite(
    *(f"faults.{name}" for name in ("ext4", "history", "ledger", "memory", "rig", "workloads"))
)

SEED = int(os.environ.get("STRONGBOX_SEED", "1"))


def spread(count, most):
    """`most` of range(count) at even steps, and more in a longer run."""
    most *= SCALE
    if count <= most:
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
