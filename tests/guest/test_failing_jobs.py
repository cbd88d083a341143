# SPDX-License-Identifier: GPL-2.0
"""Reads that fail for a while must not make a background job give up on sound data."""

from random import Random

import pytest
from faults import SEED, noting, spread, tally
from faults.drive import FOREVER
from faults.rig import FAILURES, Rig, succeeds
from faults.workloads import WIDE, scatter
from volumes import MIB

# Each job's messages, and the flakes by crypt that it must end with.
JOBS = {
    "converge": (["crypt chacha12", "converge start"], "chacha12:12"),
    "pin": (["pin 0 12 chacha8"], "chacha8:12"),
    "fill": (["mirror add chacha12"], "chacha20:12,chacha12:12"),
    "fill-from-wide": (["mirror add chacha12"], "chacha12:12,freestyle-min:12"),
    "scrub": (["scrub start"], "chacha20:12"),
}


@pytest.mark.parametrize("count", [1, 2, FOREVER], ids=["one-read", "two-reads", "all-reads"])
@pytest.mark.parametrize("job", JOBS)
def test_a_job_loses_nothing_to_reads_that_fail_for_a_while(new_drive, cleanup, job, count):
    messages, flakes = JOBS[job]
    options = (*WIDE, "--crypt", "freestyle-min") if "wide" in job else ()
    rig = Rig(new_drive, cleanup, *options, nuggets=3, flake_size=512, drive_size=3 * MIB).open()
    rig.fill()
    assert rig.flush()
    scatter(rig, Random(SEED), 2)
    assert rig.order("fold")
    rig.close()
    start = rig.snapshot()

    def run_job(point, reopen=False):
        rig.restore(start)
        rig.open()
        rig.faulty.heal()
        rig.faulty.fail("r", point, count)
        sent = all(succeeds(rig.message, message, errors=FAILURES) for message in messages)
        # A job that meets an error rests, so it is not waited for.
        rig.wait_for_jobs(give_up=lambda: rig.faulty.counts().failed)
        reads = rig.faulty.counts().reads
        rig.faulty.heal()
        if reopen:
            rig.reopen()
        for message in () if sent else messages:
            rig.message(message)
        rig.finish_jobs()
        assert rig.scrub() == rig.unreadable() == set()
        assert set(rig.status()["flakes"].split(",")) == set(flakes.split(","))
        rig.reopen()
        assert rig.scrub() == set() and rig.status()["integrity_errors"] == 0
        rig.close()
        return reads

    points = spread(run_job(FOREVER), 8)
    for point in points:
        with noting(f"the fault began at read {point}"):
            run_job(point)
            run_job(point, reopen=True)
    tally(points=len(points))
    assert points
