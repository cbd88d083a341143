# SPDX-License-Identifier: GPL-2.0
"""A seeded sweep: outages and garbled reads start at any request and end, and nothing is lost."""

from functools import partial

import pytest
from faults import LONG
from faults.history import History, Stage
from faults.outage import sweep

JOBS = {
    "plain": ("none", "pin", "fill", "converge", "erase", "forward", "scrub"),
    "mirror": ("none", "pin", "drop", "converge", "heal", "forward"),
    "wide": ("none", "fill", "converge"),
}
CASES = [(layout, job) for layout, jobs in JOBS.items() for job in jobs]


def sweep_raw(new_drive, cleanup, layout, job, histories):
    stage = Stage(new_drive, cleanup, layout)
    sweep(f"{layout} {job}", histories, partial(History, stage, job))


@pytest.mark.parametrize(("layout", "job"), CASES)
def test_a_raw_volume_outlives_an_outage(new_drive, cleanup, layout, job):
    histories = (120 if LONG else 12) * (3 if job == "none" else 1)
    sweep_raw(new_drive, cleanup, layout, job, histories)
