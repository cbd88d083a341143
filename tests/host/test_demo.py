# SPDX-License-Identifier: GPL-2.0
"""The demonstration checks its own claims, so it has only to reach its end."""

import pytest

import lab


@pytest.mark.timeout(900)
def test_the_demo_runs():
    result = lab.boot("uml", "bash tests/demo/demo.sh", timeout=600)
    assert result.status == 0, result.output
    assert "The read is refused" in result.output and "has been rolled back" in result.output
    assert result.output.endswith("Both copies are equal to the original.\n")
