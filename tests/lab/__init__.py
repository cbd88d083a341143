# SPDX-License-Identifier: GPL-2.0
"""Guests in which the module runs without risk to the host. See Documentation/testing.md."""

import os
from typing import Any

from .commands import LabError
from .hardware import Emmc
from .machine import Machine, Result
from .system import System

__all__ = ["SCALE", "Emmc", "LabError", "Machine", "Result", "System", "boot"]

# Multiplies the length of the tests' sweeps, and their time limits.
SCALE = int(os.environ.get("STRONGBOX_SCALE", "1"))


def boot(guest: str, script: str, **options: Any) -> Result:
    """Runs a shell script in a guest, with Machine's options. Raises LabError on any fault."""
    with Machine(guest, script, **options) as machine:
        return machine.wait().check()
