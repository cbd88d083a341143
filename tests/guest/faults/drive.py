# SPDX-License-Identifier: GPL-2.0
"""The drive that fails on cue: see tests/modules/sbx-faulty.c."""

import itertools
import os
from collections import namedtuple
from pathlib import Path

from mapper import Device
from volumes import BLOCK, run

from . import SEED

FOREVER = 2**32 - 1

Counts = namedtuple(
    "Counts", "reads writes flushes failed undone sectors_read sectors_written erases cuts"
)


class FaultyDrive(Device):
    def __init__(self, drive, erases=False):
        if not Path("/sys/module/sbx_faulty").exists():
            run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "sbx-faulty.ko")
        super().__init__(f"faulty-{drive.file.name}")
        self.create()
        self.load(drive.size // 512, "faulty", drive.path + " erases" * erases)
        self.resume()
        self.seed(SEED)

    def fail(self, kinds, skip=0, count=FOREVER, how="lost", percent=100, where=None, error="io"):
        """`where` is a range of bytes, or a list of them in order."""
        ranges = [where] if isinstance(where, range) else where or [range(512 * FOREVER)]
        self.message("immune 0 0")
        for left, right in itertools.pairwise(ranges):
            if left.stop < right.start:
                self.message(f"immune {left.stop // 512} {(right.start - left.stop) // 512}")
        extent = f"{ranges[0].start // 512} {(ranges[-1].stop - ranges[0].start) // 512}"
        self.message(f"fail {kinds} {skip} {count} {percent} {how} {extent} {error}")

    def seed(self, number):
        self.message(f"seed {number}")

    def cache_writes(self, lost_at_failure=100, lost_at_cut=100):
        self.message(f"cache {lost_at_failure} {lost_at_cut}")

    def cut_power(self, skip=0):
        self.message(f"cut {skip}")

    def end_outage(self):
        """Unlike heal(), keeps the counts, the cache and the bad sectors."""
        self.message("end")

    def make_unreadable(self, offset, size=BLOCK, error="medium"):
        self.message(f"bad {offset // 512} {size // 512} {error}")

    def make_unwritable(self, offset, size=BLOCK, error="io"):
        """Any number of ranges, until heal(). They still read."""
        self.message(f"unwritable {offset // 512} {size // 512} {error}")

    def slow_down(self, microseconds=200):
        """Keeps requests in flight and out of order, even on one CPU."""
        self.message(f"slow {microseconds}")

    def refuse_discards(self):
        """Linux 5.10 passes them on to a drive beneath that has stopped taking them."""
        name = f"dm-{os.minor(Path(self.path).stat().st_rdev)}"
        Path("/sys/block", name, "queue/discard_max_bytes").write_text("0")

    def heal(self):
        self.message("heal")

    def counts(self):
        return Counts(*map(int, self.status().split()))
