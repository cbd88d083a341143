# SPDX-License-Identifier: GPL-2.0
"""The lab itself: a guest that goes wrong must never look like a pass."""

from pathlib import Path

import pytest

import lab
from lab import kunit


def test_status_and_output_come_back() -> None:
    result = lab.boot("uml", "echo out; echo err >/dev/stderr; sleep 100 & exit 3")
    assert (result.status, result.output) == (3, "out\nerr\n")


def test_only_scratch_reaches_the_host(tmp_path: Path) -> None:
    result = lab.boot("uml", 'touch "$SCRATCH/new"; test -w Makefile', scratch=tmp_path)
    assert result.status == 1
    assert (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("script", "fault"),
    [
        ("echo 'WARNING: CPU: 0 PID: 1 at test' >/dev/kmsg", "WARNING: CPU"),
        ("busybox poweroff -f", "died before its script ended"),
    ],
)
def test_a_fault_is_raised(script: str, fault: str) -> None:
    with pytest.raises(lab.LabError, match=fault):
        lab.boot("uml", script)


def test_a_hang_is_raised() -> None:
    with pytest.raises(lab.LabError, match="hung"):
        lab.boot("uml", "sleep 100", timeout=2)


def test_a_drive_outlives_a_power_cut(tmp_path: Path) -> None:
    drive = tmp_path / "drive"
    drive.write_bytes(bytes(1 << 20))
    script = "echo kept | dd of=/dev/drive0 conv=fsync; echo written; sleep 100"
    with lab.Machine("uml", script, drives=[drive]) as machine:
        machine.wait_for("written")
        assert machine.cut_power().status is None
    assert drive.read_bytes().startswith(b"kept\n")


def test_kunit_counts_cases_and_suites_that_never_start() -> None:
    log = """
[    0.1]     # Subtest: first
[    0.1]     ok 1 good
[    0.1]         # Subtest: table
[    0.1]         ok 1 row
[    0.1]         not ok 2 row
[    0.1]     not ok 2 table
[    0.1]     ok 3 absent # SKIP no vectors
[    0.1] not ok 1 first
[    0.1]     # Subtest: second
[    0.1] not ok 2 second
"""
    assert [(outcome.name, outcome.verdict) for outcome in kunit.parse(log, "uml")] == [
        ("kunit uml first.good", "passed"),
        ("kunit uml first.table", "failed"),
        ("kunit uml first.absent", "skipped"),
        ("kunit uml second", "failed"),
    ]
