# SPDX-License-Identifier: GPL-2.0
"""The live blocks of a closed rig, what each may cost under P6, and ways to harm them."""

from collections import Counter
from typing import NamedTuple

from volumes import BLOCK

TWICE_STORED = ("super", "commit", "spill", "root", "state", "top", "spare table", "node")
DATA = ("data at home", "data in a spare")
HARMS = ("flip", "zero", "swap", "replay", "medium error", "I/O error")


class Target(NamedTuple):
    kind: str
    # Stays the same when the block is rewritten, wherever it then lies.
    identity: tuple
    copies: tuple[int, ...]
    size: int
    # The flakes that may be lost with one copy.
    stake: frozenset[int]


def survey(rig):
    """Every live block. Their copies are given in bytes from the start of the drive."""
    targets, seen = [], Counter()
    with rig.reader() as image:
        sides = {region.entry.side for region in image.regions}

        def stake(flakes):
            return frozenset(flakes if len(sides) == 1 else ())

        for block in image.blocks():
            owner = (block.kind, block.region, block.nugget)
            seen[owner] += 1
            copies = tuple(address * BLOCK for address in block.addresses)
            flakes = () if block.nugget is None else rig.nugget(block.nugget)
            targets.append(Target(block.kind, (*owner, seen[owner]), copies, BLOCK, stake(flakes)))
        for side in sorted(sides):
            targets += (
                Target(DATA[flake.in_spare], (side, flake.index), (flake.offset,), rig.flake_size,
                       stake([flake.index]))
                for flake in image.flakes(side)
            )  # fmt: skip
    return targets


def bad_blocks(rig):
    with rig.reader() as image:
        return [block for block in image.blocks() if block.bad]


class Vandal:
    """Remembers each block as it is now, to replay it after the rig has moved on."""

    def __init__(self, rig, random):
        self.rig, self.random = rig, random
        self.targets = survey(rig)
        self.earlier = {target.identity: self._content(target) for target in self.targets}

    def look_again(self):
        self.targets = survey(self.rig)

    def of_kind(self, kind):
        return [target for target in self.targets if target.kind == kind]

    def _content(self, target):
        return self.rig.drive.read(target.copies[0], target.size)

    def _partner(self, target):
        others = [t for t in self.targets if t.size == target.size and t != target]
        return self.random.choice([t for t in others if t.kind == target.kind] or others)

    def harm(self, target, offset, how):
        """Gives the flakes now at stake, or None if the block has no such harm."""
        drive, stake = self.rig.drive, target.stake
        data = drive.read(offset, target.size)
        if how.endswith("error"):
            # One sector is enough to fail the whole block.
            sector = offset + self.random.randrange(0, target.size, 512)
            self.rig.faulty.make_unreadable(sector, 512, "medium" if "medium" in how else "io")
            return stake
        if how == "flip":
            bit = 1 << self.random.randrange(8 * target.size)
            new = (int.from_bytes(data) ^ bit).to_bytes(target.size)
        elif how == "zero":
            new = bytes(target.size)
        elif how == "replay":
            new = self.earlier.get(target.identity, data)
        else:
            partner = self._partner(target)
            if not stake and len(target.copies) == 1:
                # In a mirror, the partner could be the other side's copy of the same flakes.
                new = self._content(partner)
            else:
                other = self.random.choice(partner.copies)
                new = drive.read(other, target.size)
                drive.write(other, data)
                stake |= partner.stake
        drive.write(offset, new)
        return None if new == data else stake
