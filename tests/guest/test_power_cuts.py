# SPDX-License-Identifier: GPL-2.0
"""A power cut needs no operator, and never leads to a pad being used twice."""

import os

import pytest
from explorer.explore import Explorer

# Crash states in make test, and in make test-all.
STATES = {
    "everything": (126, 1920),
    "forward": (105, 1680),
    "converge": (126, 2520),
    "pin": (105, 1680),
    "mirror": (126, 1920),
    "grow": (105, 1200),
    "ext4": (120, 1200),
    "f2fs": (60, 720),
    "raw": (252, 7200),
}


@pytest.mark.guests("uml")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("workload", STATES)
def test_every_state_opens_and_reads(workload):
    states = STATES[workload][bool(os.environ.get("STRONGBOX_LONG"))]
    tally = Explorer(workload).run(states)
    print(f"{workload}: {dict(tally)}")
    assert tally["states"] >= states


@pytest.mark.slow
@pytest.mark.guests("uml-debug", "smp")
def test_under_the_kernels_checkers():
    assert Explorer("everything").run(210)["states"] >= 210
