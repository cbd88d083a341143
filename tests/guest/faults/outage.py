# SPDX-License-Identifier: GPL-2.0
"""Outages drawn from a seed, and a sweep that lives through many."""

import os
from collections import Counter
from dataclasses import dataclass
from random import Random

import pytest
from reader.superblock import RING
from volumes import BLOCK

from . import SEED, tally
from .drive import FOREVER

# The kinds of bio that fail, and how.
FAULTS = (
    ("r", "lost"), ("r", "lost"), ("r", "flipped"), ("r", "zeroed"),
    ("w", "lost"), ("w", "torn"), ("w", "landed"),
    ("f", "lost"), ("f", "lost"), ("wf", "torn"), ("wf", "landed"), ("rw", "lost"), ("rf", "lost"),
    ("rwf", "lost"), ("rwf", "lost"), ("rwf", "torn"), ("rf", "flipped"), ("rwf", "zeroed"),
)  # fmt: skip


def areas(rig):
    """The parts of a closed rig's drive by name, each as a list of ranges of bytes."""
    with rig.reader() as image:
        head = image.superblock
        spill = head.state_area.end
        blocks = [
            ("ring", RING, RING + head.ring_slots),
            ("state", head.state_area.start, spill),
            ("spill", spill, spill + 2 * head.spill_slots),
        ]
        found = []
        for region in image.regions:
            blocks += [
                ("nodes", region.node_area.start, region.node_area.end),
                ("leaves", region.leaf_area.start, region.leaf_area.end),
                ("region", region.entry.start, region.end),
            ]
            spares = region.place_offset(region.entry.nuggets)
            found += [
                ("homes", range(region.body * BLOCK, spares)),
                ("spares", range(spares, region.end * BLOCK)),
            ]
        blocks.append(("beyond", max(r.end for r in image.regions), rig.drive.size // BLOCK))
    found += [(name, range(start * BLOCK, end * BLOCK)) for name, start, end in blocks]
    return {name: [extent for other, extent in found if other == name] for name, _ in found}


@dataclass
class Outage:
    kinds: str
    how: str
    area: str
    where: range | None
    skip: int
    count: int
    percent: int
    error: str
    # The share of cached blocks that a failed flush drops, and that a power cut does.
    drops: int
    cut_drops: int
    # When the power goes: never, "during" the outage or "after" it.
    cut: str | None
    delay_us: int

    @classmethod
    def draw(cls, random, parts, requests=64, cuts=True):
        """`requests` is roughly how many the drive may see before the outage begins."""
        kinds, how = random.choice(FAULTS)
        area, where = "drive", None
        if kinds != "f" and random.random() < 0.6:
            area = random.choice(["random", *parts])
            if area == "random":
                whole = random.choice(parts["region"])
                start = random.randrange(whole.start, whole.stop, 512)
                where = range(start, start + random.randrange(512, len(whole), 512))
            else:
                where = random.choice(parts[area])
        # Flushes, and requests to one part, are the fewer.
        most = requests // 8 if where or kinds == "f" else requests
        return cls(
            kinds, how, area, where,
            skip=random.randrange(random.choice((most // 4, most)) + 1),
            count=random.choice((1, 2, 3, 9, 40, FOREVER, FOREVER, FOREVER)),
            percent=random.choice((100, 100, 100, 50, 15)),
            error=random.choice(("io", "io", "io", "nospace")) if "r" not in kinds else "io",
            drops=random.choice((0, 10, 50, 100)),
            cut_drops=random.choice((0, 10, 50, 90, 100)),
            cut=random.choice((None, None, None, None, "during", "after")) if cuts else None,
            delay_us=random.choice((0, 0, 0, 100)),
        )  # fmt: skip

    @property
    def garbles(self):
        return self.how in ("flipped", "zeroed")

    @property
    def may_lose_writes(self):
        """Those that no flush has covered. Even a write that is lost may be so only in part."""
        return "w" in self.kinds or ("f" in self.kinds and bool(self.drops or self.garbles))

    def prepare(self, faulty, random):
        faulty.seed(random.getrandbits(32))
        faulty.slow_down(self.delay_us)
        if self.cut or (self.drops and self.kinds != "r"):
            faulty.cache_writes(self.drops, self.cut_drops)

    def begin(self, faulty):
        faulty.fail(self.kinds, self.skip, self.count, self.how, self.percent, self.where,
                    self.error)  # fmt: skip


def sweep(name, histories, make):
    """Lives every history that `make(random)` gives, and then fails if any did.

    STRONGBOX_HISTORIES replaces their number, and STRONGBOX_HISTORY picks one.
    """
    numbers = range(int(os.environ.get("STRONGBOX_HISTORIES", histories)))
    if chosen := os.environ.get("STRONGBOX_HISTORY"):
        numbers = [int(chosen)]
    counts, failures = Counter(), []
    for number in numbers:
        history = make(Random(f"{SEED} {name} {number}"))
        try:
            history.live()
        except (AssertionError, OSError, *history.ERRORS) as error:
            error.add_note(f"STRONGBOX_SEED={SEED} STRONGBOX_HISTORY={number}: {history}")
            error.add_note(history.abandon())
            failures.append(error)
        counts.update(history.counts, histories=1)
    tally(failed=len(failures), **counts)
    for error in failures[1:]:
        print("also:", str(error).partition("\n")[0], *error.__notes__, sep="\n  ")
    if failures:
        failures[0].add_note(f"{len(failures)} of {len(numbers)} histories failed")
        raise failures[0]
    if len(numbers) >= 10 and counts["met_the_outage"] < len(numbers) // 4:
        pytest.fail("too few histories met their outage to show anything")
