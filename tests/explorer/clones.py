# SPDX-License-Identifier: GPL-2.0
"""Lets one image live several times, making the same requests with other data each time.

Each life starts with a new module. tests/host/test_clones.py copies a running machine.
"""

import contextlib
import os
from pathlib import Path

from guest import volumes
from reader import crypts

from . import checks, workloads
from .pads import Pads
from .rig import Rig, Shape, recorder_module
from .timeline import DRIVE

LIVES = 5
# For each crypt.
FLAKES = 4


def _reload_module() -> None:
    """As on another machine, or after a reboot: no state in memory can keep pads apart."""
    volumes.run("rmmod", "dm_strongbox")
    volumes.run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "dm-strongbox.ko")


def _live(rig: Rig, pads: Pads, *options: str) -> int:
    """Gives the counter's value at the end."""
    rig.open(*options)
    rig.message("forward off")
    size = FLAKES * rig.shape.flake_size
    for number, crypt in enumerate(crypts.NAMES[1:]):
        assert rig.message(f"crypt {crypt}")
        workloads.write(rig, number * size, size)
        rig.queue.submit()
        rig.queue.wait()
    pads.add_writes(rig.close(), rig.shape.flake_size)
    with checks.audited(rig) as image:
        pads.add_records(image)
        return image.commit.version


def diverge(flake_size: int) -> Pads:
    pads = Pads()
    shape = Shape(flake_size, 16, 5, 2, wide=True, counter=True)
    with recorder_module(), contextlib.ExitStack() as stack:
        rig = Rig(stack, shape, os.urandom(32))
        _live(rig, pads)
        backup = {channel: medium.survey() for channel, medium in rig.media.items()}
        with checks.audited(rig) as image:
            name = image.commit.name

        # A copy of both devices has the same counter as the original.
        for _ in range(2):
            _reload_module()
            rig.load(backup)
            counter = _live(rig, pads)
        # A restored backup meets a counter that has moved on.
        for _ in range(2):
            _reload_module()
            rig.media[DRIVE].load(backup[DRIVE])
            counter = _live(rig, pads, f"accept_rollback:{name}:{counter}")
    return pads
