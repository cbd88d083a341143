# SPDX-License-Identifier: GPL-2.0
"""No pad is used twice by copies of one volume. test_power_cuts.py checks that after crashes."""

import pytest
from explorer import clones
from reader import crypts


@pytest.mark.parametrize("flake_size", [512, 4096])
def test_clones_and_restored_backups(flake_size):
    pads = clones.diverge(flake_size)
    written = clones.LIVES * clones.FLAKES * (len(crypts.NAMES) - 1)
    assert len(pads.records) == len(pads.ciphertexts) == written
