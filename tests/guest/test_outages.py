# SPDX-License-Identifier: GPL-2.0
"""A seeded sweep: outages and garbled reads start at any request and end, and nothing is lost."""

from functools import partial

import pytest
from faults.ext4 import Ext4History, Ext4Stage
from faults.formats import across_formats
from faults.history import History, Stage
from faults.outage import sweep

from lab import SCALE

# Under the checkers the whole sweep takes too long, so they get a sample of their own.
pytestmark = pytest.mark.guests("uml")

JOBS = {
    "plain": ("none", "pin", "fill", "converge", "erase", "forward", "scrub"),
    "mirror": ("none", "pin", "drop", "converge", "heal", "forward"),
    "wide": ("none", "fill", "converge"),
}
CASES = [(layout, job) for layout, jobs in JOBS.items() for job in jobs]
EXT4_CASES = [("plain", "none"), ("plain", "pin"), ("plain", "fill"), ("plain", "converge"),
              ("mirror", "none"), ("mirror", "drop")]  # fmt: skip


def sweep_raw(new_drive, cleanup, layout, job, histories, form="v2"):
    stage = Stage(new_drive, cleanup, layout, form)
    sweep(f"{layout} {job}", histories, partial(History, stage, job))


@pytest.mark.parametrize(("layout", "job", "form"), across_formats(CASES))
def test_a_raw_volume_outlives_an_outage(new_drive, cleanup, layout, job, form):
    histories = 10 * SCALE * (3 if job == "none" else 1)
    sweep_raw(new_drive, cleanup, layout, job, histories, form)


@pytest.mark.parametrize(
    ("layout", "form"), [("plain", "v2"), ("mirror", "v2-far"), ("wide", "v2")]
)
def test_a_rekey_outlives_an_outage(new_drive, cleanup, layout, form):
    sweep_raw(new_drive, cleanup, layout, "rekey", 10 * SCALE, form)


@pytest.mark.parametrize(("layout", "job", "form"), across_formats(EXT4_CASES))
def test_ext4_outlives_an_outage(new_drive, cleanup, layout, job, form):
    stage = Ext4Stage(new_drive, cleanup, layout, form)
    sweep(f"ext4 {layout} {job}", 5 * SCALE, partial(Ext4History, stage, job))


@pytest.mark.guests("uml-debug")
@pytest.mark.parametrize(
    ("layout", "job"), [("plain", "fill"), ("mirror", "converge"), ("wide", "rekey")]
)
def test_recovery_satisfies_the_checkers(new_drive, cleanup, layout, job):
    sweep_raw(new_drive, cleanup, layout, job, 5 * SCALE)


@pytest.mark.slow
@pytest.mark.guests("debian")
@pytest.mark.parametrize(("layout", "job"), [*CASES, ("plain", "rekey"), ("mirror", "rekey")])
def test_recovery_on_two_cpus(new_drive, cleanup, layout, job):
    sweep_raw(new_drive, cleanup, layout, job, SCALE)
