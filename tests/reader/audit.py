# SPDX-License-Identifier: GPL-2.0
"""Everything that format.md promises about an undamaged image."""

import itertools
from collections import Counter
from collections.abc import Iterator

from .image import Image
from .region import Region


def _places(region: Region) -> Iterator[str]:
    homes = {number: region.nugget(number).home for number in region.touched()}
    places = [*homes.values(), *(spare.place for spare in region.spares)]
    # Untouched nuggets keep their own places, so the rest must share out what is left.
    nuggets = region.entry.nuggets
    if sorted(places) != [*homes, *range(nuggets, nuggets + region.entry.spares)]:
        yield "homes and spares do not own one place each"
    borrowers = [spare.nugget for spare in region.spares if spare.nugget is not None]
    if len(borrowers) != len(set(borrowers)):
        yield "a nugget has two spares"


def _flakes(image: Image, region: Region) -> Iterator[str]:
    counts: Counter[str] = Counter()
    for number in region.touched():
        common = region.nugget(number).crypt_id
        for flake in region.flakes(number):
            if not flake.written:
                continue
            counts[flake.crypt] += 1
            if not image.intact(flake):
                yield f"flake {flake.index} fails verification"
            elif common not in (0, flake.crypt_id):
                yield f"flake {flake.index} is not in its nugget's crypt"
            elif flake.crypt not in image.state.crypts_used:
                yield f"flake {flake.index} is in a crypt that the state does not list"
    if counts != region.entry.flakes:
        yield f"the state counts {region.entry.flakes}, but there are {dict(counts)}"


def _extents(image: Image) -> Iterator[str]:
    by_start = sorted(image.regions, key=lambda region: region.entry.start)
    if any(left.end > right.entry.start for left, right in itertools.pairwise(by_start)):
        yield "regions overlap"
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
