# SPDX-License-Identifier: GPL-2.0
"""One region: its tree, its spare table and its nuggets, with the pending changes applied."""

import contextlib
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from . import crypts
from .drive import (
    FANOUT,
    GIVEN_UP,
    NO_HOME,
    ZERO_BLOCK,
    ZERO_HASH,
    Damaged,
    Drive,
    Pointer,
    ceil,
    integer,
)
from .keys import Keys, RegionKeys
from .layout import SPARES_PER_BLOCK, Layout
from .pending import RECORD, Change
from .state import RegionEntry
from .superblock import Superblock

# The offset of a flake whose nugget has no home.
NOWHERE = -1
_SPARE = struct.Struct("<II16s")
_HINTED = 1 << 15


class Spare(NamedTuple):
    place: int
    # The nugget that has borrowed it, and the mask of its flakes that live there.
    nugget: int | None
    flakes: int


class Nugget(NamedTuple):
    written: int
    # None since a node above it was given up.
    home: int | None
    # Of all its written flakes, or 0 if they may differ.
    crypt_id: int
    spare: Spare | None
    shuffled: bool
    # Of its home, as its pointer or its last change lists them.
    free_slots: tuple[int, ...]


@dataclass(frozen=True)
class Flake:
    # Within the volume.
    index: int
    region: "Region" = field(repr=False, compare=False)
    written: bool
    # Of its ciphertext, in bytes from the start of the drive.
    offset: int
    in_spare: bool
    # Within its place.
    slot: int
    # Zero if it is not written, or was lost with its leaf.
    crypt_id: int = 0
    keycount: bytes = b""
    tag: bytes = b""
    hinted: bool = False
    # None if the block that held it is lost.
    expansion: bytes | None = b""
    # Of its master key.
    parity: int = 0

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
        self.keys = [RegionKeys(keys.under(parity), entry.salt) for parity in (0, 1)]
        self._drive = drive
        self._super = superblock
        self._top_pointer = top
        self._nodes: dict[tuple[int, int], bytes] = {}

        self.layout = layout = Layout(superblock, entry)
        self.node_area, self.body, self.end = layout.node_area, layout.body, layout.end

        self._changes: dict[int, list[Change]] = {}
        self._new_spares: dict[int, bytes] = {}
        for change in changes:
            if change.nugget >= entry.nuggets or (change.spare or 0) >= entry.spares:
                raise Damaged(f"a change lies outside region {entry.number}")
            if change.kind != (3 if entry.free_slots else 2):
                raise Damaged(f"a change is of the wrong kind for region {entry.number}")
            self._changes.setdefault(change.nugget, []).append(change)
            if change.spare is not None:
                self._new_spares[change.spare] = change.spare_entry

    def _fetch(
        self,
        kind: str,
        site: Callable[[int], tuple[int, ...]],
        pointer: Pointer,
        nugget: int | None = None,
    ) -> bytes:
        """`site` gives the addresses of each of the block's own slots."""
        addresses = site(pointer.slot)
        return self._drive.fetch(kind, addresses, pointer.hash, self.entry.number, nugget)

    def _fetch_node(self, kind: str, index: int, pointer: Pointer) -> bytes:
        return self._fetch(kind, partial(self.node_area.addresses, index), pointer)

    @cached_property
    def _top(self) -> bytes:
        return self._fetch_node("top", 0, self._top_pointer)

    def pointer(self, level: int, index: int) -> Pointer:
        """To a node of that level, or in level 0 to a nugget, as the tree has it."""
        if level == len(self.layout.levels):
            return Pointer.of(self._top, 0)
        above, parent = level + 1, index // FANOUT
        if (above, parent) not in self._nodes:
            pointer = self.pointer(above, parent)
            if pointer.hash == GIVEN_UP:
                return pointer.orphan(index % FANOUT)
            position = self.layout.node_index(above, parent)
            self._nodes[above, parent] = self._fetch_node("node", position, pointer)
        return Pointer.of(self._nodes[above, parent], index % FANOUT)

    @cached_property
    def spares(self) -> list[Spare]:
        blocks = [
            self._fetch_node("spare table", 1 + i, Pointer.of(self._top, 1 + i))
            for i in range(self.layout.table_blocks)
        ]
        table = []
        for number in range(self.entry.spares):
            block, index = divmod(number, SPARES_PER_BLOCK)
            stored = blocks[block][index * _SPARE.size :][: _SPARE.size]
            place, nugget, mask = _SPARE.unpack(self._new_spares.get(number, stored))
            place = place - 1 if place else self.layout.capacity + number
            table.append(Spare(place, nugget - 1 if nugget else None, integer(mask)))
        return table

    @cached_property
    def _borrowed(self) -> dict[int, Spare]:
        return {spare.nugget: spare for spare in self.spares if spare.nugget is not None}

    def nugget(self, number: int) -> Nugget:
        changes = self._changes.get(number)
        last = changes[-1] if changes else self.pointer(0, number)
        home = None if last.home == NO_HOME else last.home - 1 if last.home else number
        spare = self._borrowed.get(number)
        return Nugget(last.written, home, last.crypt, spare, last.shuffled, last.free_slots)

    def _stored(self, level: int, index: int) -> Iterator[int]:
        pointer = self.pointer(level, index)
        if not level:
            if pointer.hash != ZERO_HASH or pointer.written or pointer.home or pointer.changed:
                yield index
        elif pointer.hash != ZERO_HASH:
            below = ceil(self.entry.nuggets, FANOUT ** (level - 1))
            for child in range(index * FANOUT, min((index + 1) * FANOUT, below)):
                yield from self._stored(level - 1, child)

    def touched(self) -> list[int]:
        """The nuggets that were ever changed."""
        return sorted({*self._stored(len(self.layout.levels), 0), *self._changes})

    def _leaf(self, kind: str, nugget: int, block: int, pointer: Pointer) -> bytes:
        if pointer.hash == GIVEN_UP:
            return ZERO_BLOCK
        return self._fetch(
            kind, lambda slot: (self.layout.leaf_address(nugget, block, slot),), pointer, nugget
        )

    def _leaves(self, nugget: int) -> dict[int, bytes]:
        """The records' block as 0, then the expansion blocks. Lost ones are left out."""
        pointer = self.pointer(0, nugget)
        blocks = {}
        with contextlib.suppress(Damaged):
            if not self.entry.expansion:
                return {0: self._leaf("leaf", nugget, 0, pointer)}
            index = self._leaf("index", nugget, 0, pointer)
            for k in range(self.layout.leaf_blocks - 1):
                with contextlib.suppress(Damaged):
                    kind = "expansion" if k else "leaf"
                    blocks[k] = self._leaf(kind, nugget, 1 + k, Pointer.of(index, k))
        return blocks

    def _stored_record(self, leaves: dict[int, bytes], i: int) -> tuple[bytes, bytes | None]:
        record = leaves[0][i * RECORD : (i + 1) * RECORD] if 0 in leaves else bytes(RECORD)
        size = self.entry.expansion
        if not size:
            return record, b""
        block, index = divmod(i, self.layout.per_block)
        held = leaves.get(1 + block)
        return record, held and held[index * size : (index + 1) * size]

    def place_offset(self, place: int) -> int:
        return self._drive.base + self.layout.place_offset(place)

    def _slot_offset(self, place: int | None, slot: int) -> int:
        if place is None:
            return NOWHERE
        offset = self.place_offset(place) + slot * self._super.flake_size
        return self._drive.substitutes.get(offset, offset)

    def flakes(self, number: int) -> list[Flake]:
        """Every flake of one nugget."""
        written, home, _, spare, *_ = self.nugget(number)
        leaves = self._leaves(number)
        newer: dict[int, tuple[bytes, bytes | None]] = {}
        for change in self._changes.get(number, ()):
            newer.update(change.records)

        flakes = []
        for i in range(self._super.nugget_flakes):
            index = (self.entry.first_nugget + number) * self._super.nugget_flakes + i
            if not written >> i & 1:
                flakes.append(Flake(index, self, False, self._slot_offset(home, i), False, i))
                continue
            record, expansion = newer.get(i) or self._stored_record(leaves, i)
            tag, keycount, bits = struct.unpack("<16s14sH", record)
            crypt, moved = bits & 63, bits >> 6 & 255
            slot = moved - 1 if moved else i
            in_spare = bool(spare and spare.flakes >> i & 1)
            offset = self._slot_offset(spare.place if spare and in_spare else home, slot)
            needed = crypts.expansion(crypt, self._super.flake_size)
            if not needed:
                expansion = b""
            flakes.append(
                Flake(
                    index, self, True, offset, in_spare, slot, crypt, keycount, tag,
                    bool(bits & _HINTED), expansion and expansion[:needed], bits >> 14 & 1,
                )
            )  # fmt: skip
        return flakes
