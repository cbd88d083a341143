# SPDX-License-Identifier: GPL-2.0
"""Everything that format.md promises about an undamaged image."""

import itertools
from collections import Counter
from collections.abc import Iterator

from .image import Image
from .region import Flake, Nugget, Region
from .state import SPREAD_FEATURE


def _places(region: Region) -> Iterator[str]:
    homes = {number: region.nugget(number).home for number in region.touched()}
    places = [home for home in homes.values() if home is not None]
    places += (spare.place for spare in region.spares)
    # Untouched nuggets keep their own places, so the rest must share out what is left.
    first = region.layout.capacity
    left = {*homes, *range(first, first + region.entry.spares)}
    if len(places) != len(set(places)) or not left.issuperset(places):
        yield "homes and spares do not own one place each"
    borrowers = [spare.nugget for spare in region.spares if spare.nugget is not None]
    if len(borrowers) != len(set(borrowers)):
        yield "a nugget has two spares"


def _slots(image: Image, region: Region, nugget: Nugget, flakes: list[Flake]) -> Iterator[str]:
    taken: set[int] = set()
    # A flake that has lost its record has no slot.
    for flake in (flake for flake in flakes if flake.crypt_id):
        displaced = flake.slot != flake.index % image.superblock.nugget_flakes
        if flake.in_spare:
            if displaced:
                yield f"flake {flake.index} is in a spare, but not in its own slot"
            continue
        if displaced and not nugget.shuffled:
            yield f"flake {flake.index} is displaced, but its nugget is not shuffled"
        if flake.slot >= region.layout.slots:
            yield f"flake {flake.index} lies beyond its place"
        if flake.slot in taken:
            yield f"flake {flake.index} shares its slot"
        if flake.slot in nugget.free_slots:
            yield f"flake {flake.index} is in a slot that is called free"
        taken.add(flake.slot)
    free = nugget.free_slots
    if len(free) != len(set(free)) or any(slot >= region.layout.slots for slot in free):
        yield f"the nugget at flake {flakes[0].index} calls slots {free} free"


def _flakes(image: Image, region: Region) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for number in region.touched():
        nugget, flakes = region.nugget(number), region.flakes(number)
        yield from _slots(image, region, nugget, flakes)
        for flake in flakes:
            if not flake.written:
                continue
            counts[flake.crypt] += 1
            if not image.intact(flake):
                yield f"flake {flake.index} fails verification"
            elif nugget.crypt_id not in (0, flake.crypt_id):
                yield f"flake {flake.index} is not in its nugget's crypt"
            elif flake.crypt not in image.state.crypts_used:
                yield f"flake {flake.index} is in a crypt that the state does not list"
    if counts != region.entry.flakes:
        yield f"the state counts {region.entry.flakes}, but there are {dict(counts)}"


def _extents(image: Image) -> Iterator[str]:
    by_start = sorted(image.regions, key=lambda region: region.entry.start)
    if any(left.end > right.entry.start for left, right in itertools.pairwise(by_start)):
        yield "regions overlap"
    if by_start and by_start[0].entry.start < image.superblock.head_end:
        yield "a region overlaps the head"
    may_spread = image.superblock.version > 1 or image.state.features[2] & SPREAD_FEATURE
    if not may_spread and any(region.layout.spread for region in image.regions):
        yield "a volume of version 1 has a spread region, but not the feature"
    for side in {region.entry.side for region in image.regions}:
        covered = 0
        for region in image.regions_of(side):
            if region.entry.first_nugget != covered:
                yield f"side {side} has a gap or an overlap at nugget {covered}"
            covered += region.entry.nuggets
        if covered * image.superblock.nugget_size < image.size:
            yield f"side {side} is shorter than the volume"
    if image.state.sides[image.state.read_side] != "live":
        yield "the side to read is not live"
    if image.commit.sectors != image.state.sectors:
        yield "the commit and the state differ on the size"
    if any(a.sector + a.sectors > b.sector for a, b in itertools.pairwise(image.state.pins)):
        yield "pins overlap or are out of order"


def problems(image: Image) -> list[str]:
    found = list(_extents(image))
    for block in image.blocks():
        found += (f"the {block.kind} block at {address} is bad" for address in block.bad)
    for region in image.regions:
        lines = itertools.chain(_places(region), _flakes(image, region))
        found += (f"region {region.entry.number}: {line}" for line in lines)
    return found
