# SPDX-License-Identifier: GPL-2.0
"""The models behind the design of free slots."""

import pytest
from model import crash, load


@pytest.mark.slow
def test_the_crash_rule_holds_in_every_state():
    assert crash.explore(crash.Rules()) > 100_000


def test_the_crash_rule_holds_in_the_nearest_states():
    assert crash.explore(crash.Rules(), 20_000) >= 20_000


@pytest.mark.parametrize("rule", crash.Rules._fields)
def test_the_model_notices_a_missing_rule(rule):
    with pytest.raises(crash.Broken):
        crash.explore(crash.Rules(**{rule: False}))


def test_free_slots_make_scattered_overwrites_cheap():
    without, with_two = (load.simulate(131072, slots, 640, 1024, 60_000) for slots in (0, 2))
    assert with_two.blocks_per_write < 2.5 < without.blocks_per_write
    assert with_two.writes_per_commit > 1000 > without.writes_per_commit
