# SPDX-License-Identifier: GPL-2.0
"""The layouts on the drive that each sweep meets, as arguments for a rig."""

import pytest

# A rig's nuggets are small, and would get no free slot by default.
FORMATS = {
    "v2": {"free_slots": 1},
    "v1": {"version": 1},
    "v2-far": {"free_slots": 2, "far": True},
}


def across_formats(cases, turns=("v2", "v1", "v2", "v1", "v2-far")):
    """Parameters that add `form` to each case. Quick runs give the cases the formats in turn."""
    slow = (pytest.mark.slow, pytest.mark.guests("uml"))
    return [
        pytest.param(*(case if isinstance(case, tuple) else (case,)), form,
                     marks=() if form == turns[number % len(turns)] else slow)
        for number, case in enumerate(cases)
        for form in FORMATS
    ]  # fmt: skip
