# SPDX-License-Identifier: GPL-2.0
"""The drive that fails on cue: see tests/modules/sbx-faulty.c."""

import os
from collections import namedtuple
from pathlib import Path

from volumes import BLOCK, run

from .mapped import Mapped

FOREVER = 2**32 - 1

Counts = namedtuple("Counts", "reads writes flushes failed")


class FaultyDrive(Mapped):
    def __init__(self, drive):
        if not Path("/sys/module/sbx_faulty").exists():
            run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "sbx-faulty.ko")
        super().__init__(f"faulty-{drive.file.name}")
        self.load(drive.size // 512, "faulty", drive.path)
        self.resume()

    def fail(self, kinds, skip=0, count=FOREVER, how="lost", percent=100):
        self.message(f"fail {kinds} {skip} {count} {percent} {how}")

    def make_unreadable(self, offset, size=BLOCK, error="medium"):
        self.message(f"bad {offset // 512} {size // 512} {error}")

    def slow_down(self, microseconds=200):
        """Keeps requests in flight and out of order, even on one CPU."""
        self.message(f"slow {microseconds}")

    def heal(self):
        self.message("heal")

    def counts(self):
        return Counts(*map(int, self.status().split()))
