# SPDX-License-Identifier: GPL-2.0
"""Outages drawn from a seed, and a sweep that lives through many."""

import os
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain, product
from random import Random

import pytest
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


def _joined(starts, size):
    """Ranges of that many bytes, in order, with neighbours made one."""
    ranges = []
    for start in sorted(starts):
        first = ranges.pop().start if ranges and ranges[-1].stop == start else start
        ranges.append(range(first, start + size))
    return ranges


def _blocks(addresses):
    return _joined((address * BLOCK for address in addresses), BLOCK)


def _all_copies(area):
    sites = (area.addresses(index, slot) for index in range(area.blocks) for slot in (0, 1))
    return _blocks(chain.from_iterable(sites))


def _parts_of(region):
    layout, nuggets = region.layout, range(region.entry.nuggets)
    spares = range(layout.capacity, layout.capacity + region.entry.spares)
    leaves = product(nuggets, range(layout.leaf_blocks), (0, 1))
    return {
        "nodes": _all_copies(region.node_area),
        "leaves": _blocks(layout.leaf_address(*leaf) for leaf in leaves),
        "region": range(region.entry.start * BLOCK, region.end * BLOCK),
        "homes": _joined(map(region.place_offset, nuggets), layout.place_size),
        "spares": _joined(map(region.place_offset, spares), layout.place_size),
    }


def areas(rig):
    """The parts of a closed rig's drive by name, each in a list with an item for each region.

    An item is a list of ranges of bytes, but for "region" and "beyond", which are in one piece.
    """
    with rig.reader() as image:
        head, regions = image.superblock, [_parts_of(region) for region in image.regions]
    spill = chain.from_iterable(map(head.spill_addresses, range(head.spill_slots)))
    return {
        "ring": [_blocks(head.ring)],
        "state": [_all_copies(head.state_area)],
        "spill": [_blocks(spill)],
        **{name: [parts[name] for parts in regions] for name in regions[0]},
        "beyond": [range(max(parts["region"].stop for parts in regions), rig.drive.size)],
    }


@dataclass
class Outage:
    kinds: str
    how: str
    area: str
    where: range | list[range] | None = field(repr=False)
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
