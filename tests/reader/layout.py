# SPDX-License-Identifier: GPL-2.0
"""Where a region's nodes, leaves and places lie. Addresses are in blocks."""

from .drive import BLOCK, FANOUT, Area, ceil
from .state import RegionEntry
from .superblock import Superblock

SPARES_PER_BLOCK = 170


class Layout:
    def __init__(self, superblock: Superblock, entry: RegionEntry) -> None:
        self._entry = entry
        self.spread = bool(entry.capacity)
        # Also the number of the first spare's own place.
        self.capacity = entry.capacity or entry.nuggets
        self.slots = superblock.nugget_flakes + entry.free_slots
        self.place_size = self.slots * superblock.flake_size

        self.table_blocks = ceil(entry.spares, SPARES_PER_BLOCK)
        self.levels = [ceil(self.capacity, FANOUT)]
        while self.levels[-1] > 1:
            self.levels.append(ceil(self.levels[-1], FANOUT))
        nodes = 1 + self.table_blocks + sum(self.levels)
        # Flakes whose expansion bytes share a block.
        self.per_block = BLOCK // entry.expansion if entry.expansion else 0
        self.leaf_blocks = (
            2 + ceil(superblock.nugget_flakes, self.per_block) if entry.expansion else 1
        )

        self._place_blocks = ceil(self.place_size, BLOCK)
        self._stride = self._place_blocks + 2 * self.leaf_blocks
        self._split = max(ceil(superblock.far - 2 * nodes, self._stride), 0) if self.spread else 0
        self.node_area = Area(entry.start, nodes, 2 * nodes + self._split * self._stride)
        places = entry.nuggets + entry.spares
        if self.spread:
            self.body = self._cell(0)
            self.end = entry.start + 4 * nodes + max(places, self._split) * self._stride
        else:
            self.body = ceil(self.node_area.end + 2 * entry.nuggets * self.leaf_blocks, 128) * 128
            self.end = self.body + ceil(places * self.place_size, BLOCK)

    def _cell(self, cell: int) -> int:
        copies = 1 if cell < self._split else 2
        return self._entry.start + 2 * copies * self.node_area.blocks + cell * self._stride

    def cell_of(self, nugget: int) -> range:
        """In a spread region: the blocks of the place with that number, and of its leaf."""
        first = self.place_offset(nugget) // BLOCK
        return range(first, first + self._stride)

    def node_index(self, level: int, index: int) -> int:
        """Within the node area."""
        return 1 + self.table_blocks + sum(self.levels[: level - 1]) + index

    def leaf_address(self, nugget: int, block: int, slot: int) -> int:
        if self.spread:
            cell = self._cell(self._entry.spares + nugget)
            return cell + self._place_blocks + slot * self.leaf_blocks + block
        return self.node_area.end + (slot * self._entry.nuggets + nugget) * self.leaf_blocks + block

    def place_offset(self, place: int) -> int:
        """In bytes from the table's offset."""
        if not self.spread:
            return self.body * BLOCK + place * self.place_size
        cell = place - self.capacity if place >= self.capacity else self._entry.spares + place
        return self._cell(cell) * BLOCK
