# SPDX-License-Identifier: GPL-2.0
"""One region: its tree, its spare table and its nuggets, with the pending changes applied."""

import contextlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from . import crypts
from .drive import BLOCK, FANOUT, ZERO_HASH, Area, Damaged, Drive, Pointer, ceil, integer
from .keys import Keys, RegionKeys
from .pending import RECORD, Change
from .state import RegionEntry
from .superblock import Superblock

_SPARES_PER_BLOCK = 170
_SPARE = struct.Struct("<II16s")
_HINTED = 1 << 15


class Spare(NamedTuple):
    place: int
    # The nugget that has borrowed it, and the mask of its flakes that live there.
    nugget: int | None
    flakes: int


class Nugget(NamedTuple):
    written: int
    home: int
    # Of all its written flakes, or 0 if they may differ.
    crypt_id: int
    spare: Spare | None


@dataclass(frozen=True)
class Flake:
    # Within the volume.
    index: int
    region: "Region" = field(repr=False, compare=False)
    written: bool
    # Of its ciphertext, in bytes from the start of the drive.
    offset: int
    in_spare: bool
    # Zero if it is not written, or was lost with its leaf.
    crypt_id: int = 0
    keycount: bytes = b""
    tag: bytes = b""
    hinted: bool = False
    # None if the block that held it is lost.
    expansion: bytes | None = b""

    @property
    def crypt(self) -> str:
        return crypts.name(self.crypt_id)


class Region:
    def __init__(
        self,
        drive: Drive,
        superblock: Superblock,
        keys: Keys,
        entry: RegionEntry,
        top: Pointer,
        changes: list[Change],
    ) -> None:
        self.entry = entry
        self.keys = RegionKeys(keys, entry.salt)
        self._drive = drive
        self._super = superblock
        self._top_pointer = top
        self._nodes: dict[tuple[int, int], bytes] = {}

        self._table_blocks = ceil(entry.spares, _SPARES_PER_BLOCK)
        self._levels = [ceil(entry.nuggets, FANOUT)]
        while self._levels[-1] > 1:
            self._levels.append(ceil(self._levels[-1], FANOUT))
        self._per_block = BLOCK // entry.expansion if entry.expansion else 0
        self._leaf_blocks = (
            2 + ceil(superblock.nugget_flakes, self._per_block) if entry.expansion else 1
        )
        self.node_area = Area(entry.start, 1 + self._table_blocks + sum(self._levels), 2)
        self.leaf_area = Area(self.node_area.end, entry.nuggets * self._leaf_blocks, 1)
        self.body = ceil(self.leaf_area.end, 128) * 128
        self.end = self.body + ceil((entry.nuggets + entry.spares) * superblock.nugget_size, BLOCK)

        self._changes: dict[int, list[Change]] = {}
        self._new_spares: dict[int, bytes] = {}
        for change in changes:
            if change.nugget >= entry.nuggets or (change.spare or 0) >= entry.spares:
                raise Damaged(f"a change lies outside region {entry.number}")
            self._changes.setdefault(change.nugget, []).append(change)
            if change.spare is not None:
                self._new_spares[change.spare] = change.spare_entry

    def _fetch_node(self, kind: str, index: int, pointer: Pointer) -> bytes:
        addresses = self.node_area.addresses(index, pointer.slot)
        return self._drive.fetch(kind, addresses, pointer.hash, self.entry.number)

    @cached_property
    def _top(self) -> bytes:
        return self._fetch_node("top", 0, self._top_pointer)

    def _pointer(self, level: int, index: int) -> Pointer:
        """To a node of that level, or in level 0 to a nugget."""
        if level == len(self._levels):
            return Pointer.of(self._top, 0)
        above, parent = level + 1, index // FANOUT
        if (above, parent) not in self._nodes:
            position = 1 + self._table_blocks + sum(self._levels[:level]) + parent
            pointer = self._pointer(above, parent)
            self._nodes[above, parent] = self._fetch_node("node", position, pointer)
        return Pointer.of(self._nodes[above, parent], index % FANOUT)

    @cached_property
    def spares(self) -> list[Spare]:
        blocks = [
            self._fetch_node("spare table", 1 + i, Pointer.of(self._top, 1 + i))
            for i in range(self._table_blocks)
        ]
        table = []
        for number in range(self.entry.spares):
            block, index = divmod(number, _SPARES_PER_BLOCK)
            stored = blocks[block][index * _SPARE.size :][: _SPARE.size]
            place, nugget, mask = _SPARE.unpack(self._new_spares.get(number, stored))
            place = place - 1 if place else self.entry.nuggets + number
            table.append(Spare(place, nugget - 1 if nugget else None, integer(mask)))
        return table

    @cached_property
    def _borrowed(self) -> dict[int, Spare]:
        return {spare.nugget: spare for spare in self.spares if spare.nugget is not None}

    def nugget(self, number: int) -> Nugget:
        changes = self._changes.get(number)
        last = changes[-1] if changes else self._pointer(0, number)
        home = last.home - 1 if last.home else number
        return Nugget(last.written, home, last.crypt, self._borrowed.get(number))

    def _stored(self, level: int, index: int) -> Iterator[int]:
        pointer = self._pointer(level, index)
        if not level:
            if pointer.hash != ZERO_HASH or pointer.written or pointer.home or pointer.changed:
                yield index
        elif pointer.hash != ZERO_HASH:
            below = self._levels[level - 2] if level > 1 else self.entry.nuggets
            for child in range(index * FANOUT, min((index + 1) * FANOUT, below)):
                yield from self._stored(level - 1, child)

    def touched(self) -> list[int]:
        """The nuggets that were ever changed."""
        return sorted({*self._stored(len(self._levels), 0), *self._changes})

    def _leaf(self, kind: str, nugget: int, block: int, pointer: Pointer) -> bytes:
        addresses = self.leaf_area.addresses(nugget * self._leaf_blocks + block, pointer.slot)
        return self._drive.fetch(kind, addresses, pointer.hash, self.entry.number, nugget)

    def _leaves(self, nugget: int) -> dict[int, bytes]:
        """The records' block as 0, then the expansion blocks. Lost ones are left out."""
        pointer = self._pointer(0, nugget)
        blocks = {}
        with contextlib.suppress(Damaged):
            if not self.entry.expansion:
                return {0: self._leaf("leaf", nugget, 0, pointer)}
            index = self._leaf("index", nugget, 0, pointer)
            for k in range(self._leaf_blocks - 1):
                with contextlib.suppress(Damaged):
                    kind = "expansion" if k else "leaf"
                    blocks[k] = self._leaf(kind, nugget, 1 + k, Pointer.of(index, k))
        return blocks

    def _stored_record(self, leaves: dict[int, bytes], i: int) -> tuple[bytes, bytes | None]:
        record = leaves[0][i * RECORD : (i + 1) * RECORD] if 0 in leaves else bytes(RECORD)
        size = self.entry.expansion
        if not size:
            return record, b""
        block, index = divmod(i, self._per_block)
        held = leaves.get(1 + block)
        return record, held and held[index * size : (index + 1) * size]

    def place_offset(self, place: int) -> int:
        return self._drive.base + self.body * BLOCK + place * self._super.nugget_size

    def flakes(self, number: int) -> list[Flake]:
        """Every flake of one nugget."""
        written, home, _, spare = self.nugget(number)
        leaves = self._leaves(number)
        newer: dict[int, tuple[bytes, bytes | None]] = {}
        for change in self._changes.get(number, ()):
            newer.update(change.records)

        flakes = []
        size = self._super.flake_size
        for i in range(self._super.nugget_flakes):
            index = (self.entry.first_nugget + number) * self._super.nugget_flakes + i
            if not written >> i & 1:
                flakes.append(Flake(index, self, False, self.place_offset(home) + i * size, False))
                continue
            in_spare = bool(spare and spare.flakes >> i & 1)
            offset = self.place_offset(spare.place if spare and in_spare else home) + i * size
            record, expansion = newer.get(i) or self._stored_record(leaves, i)
            tag, keycount, bits = struct.unpack("<16s14sH", record)
            crypt = bits & 63
            needed = crypts.expansion(crypt, size)
            if not needed:
                expansion = b""
            flakes.append(
                Flake(
                    index, self, True, offset, in_spare, crypt, keycount, tag,
                    bool(bits & _HINTED), expansion and expansion[:needed],
                )
            )  # fmt: skip
        return flakes
