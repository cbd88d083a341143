# SPDX-License-Identifier: GPL-2.0
"""A power cut needs no operator, and never leads to a pad being used twice."""

import pytest
from explorer.explore import Explorer

from lab import SCALE

# Under the checkers the whole sweep takes too long, so they get a sample of their own.
pytestmark = pytest.mark.guests("uml")

STATES = {"everything": 126, "forward": 105, "converge": 126, "pin": 105, "mirror": 126,
          "grow": 105, "shrink": 105, "rekey": 126, "ext4": 120, "f2fs": 60,
          "raw": 252}  # fmt: skip


@pytest.mark.guests("uml")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("workload", STATES)
def test_every_state_opens_and_reads(workload):
    states = STATES[workload] * SCALE
    tally = Explorer(workload).run(states)
    print(f"{workload}: {dict(tally)}")
    assert tally["states"] >= states


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("workload", ["raw", "everything", "ext4", "f2fs"])
def test_every_shape_in_each_format(workload, version):
    tally = Explorer(workload, version).run(STATES[workload], first_seed=100)
    print(f"{workload}: {dict(tally)}")
    assert tally[f"format {version}"] >= STATES[workload]


@pytest.mark.slow
@pytest.mark.timeout(1200)
@pytest.mark.guests("uml-debug", "debian")
def test_under_the_kernels_checkers_and_on_two_cpus():
    assert Explorer("everything").run(210)["states"] >= 210
