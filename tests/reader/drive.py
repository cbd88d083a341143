# SPDX-License-Identifier: GPL-2.0
"""The drive's blocks, and the areas and pointers that name them."""

import os
import struct
from dataclasses import dataclass, replace
from typing import NamedTuple

from .keys import BlockNames

SECTOR = 512
BLOCK = 4096
FANOUT = 64
ZERO_BLOCK = bytes(BLOCK)
ZERO_HASH = bytes(32)
GIVEN_UP = b"\xff" * 32
NO_HOME = 0xFFFFFFFF


class Refused(Exception):
    """There is no volume here that this key and this reader can open."""


class Damaged(Exception):
    """Something on the drive fails verification."""


def integer(data: bytes) -> int:
    return int.from_bytes(data, "little")


def ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


@dataclass(frozen=True)
class Block:
    """A live metadata block."""

    # super, commit, spill, root, state, top, spare table, node, leaf, index or expansion
    kind: str
    # Of each copy, in blocks from the table's offset.
    addresses: tuple[int, ...]
    # Those of them that fail verification.
    bad: tuple[int, ...] = ()
    region: int | None = None
    # Within the region.
    nugget: int | None = None
    # As its parent has it.
    hash: bytes = b""
    in_refuge: bool = False


def slot_numbers(field: bytes) -> tuple[int, ...]:
    return tuple(byte - 1 for byte in field if byte)


class Pointer(NamedTuple):
    hash: bytes
    written: int
    # As stored.
    home: int
    crypt: int
    slot: int
    changed: bool
    shuffled: bool = False
    free_slots: tuple[int, ...] = ()

    @classmethod
    def of(cls, node: bytes, index: int) -> "Pointer":
        digest, mask, home, crypt, slot, changed, shuffled, free = struct.unpack_from(
            "<32s16sIBB??4s", node, 64 * index
        )
        return cls(digest, integer(mask), home, crypt, slot, changed, shuffled, slot_numbers(free))

    def orphan(self, index: int) -> "Pointer":
        """That pointer of the node that this one names, if the node was given up."""
        return Pointer(GIVEN_UP, (self.written >> index & 1) * (2**128 - 1), NO_HOME, 0, 0, True)


class Area(NamedTuple):
    """Blocks in a row, each with two slots and two copies."""

    start: int
    blocks: int
    apart: int

    def addresses(self, index: int, slot: int) -> tuple[int, ...]:
        first = self.start + slot * self.blocks + index
        return first, first + self.apart

    @property
    def end(self) -> int:
        """Of the second copies. Other things may lie before those."""
        return self.start + self.apart + 2 * self.blocks


class Drive:
    """Reads a file or a device, and lists the metadata blocks that were fetched from it."""

    # Set once the superblock is known.
    names: BlockNames
    refuges: list[tuple[int, ...]]

    def __init__(self, path: str | os.PathLike[str], offset: int) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        # The module writes past a device's page cache.
        os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        self.base = offset * SECTOR
        # From the offset of a slot or a block to that of its substitute, once the state is known.
        self.substitutes: dict[int, int] = {}
        self.fetched: dict[int, Block] = {}

    def close(self) -> None:
        os.close(self._descriptor)

    def read(self, offset: int, size: int) -> bytes:
        """What cannot be read comes back as zeros, which no check accepts."""
        try:
            return os.pread(self._descriptor, size, offset).ljust(size, b"\0")
        except OSError:
            return bytes(size)

    def block(self, address: int) -> bytes:
        return self.read(self.base + address * BLOCK, BLOCK)

    def _address_now(self, address: int) -> int:
        offset = self.base + address * BLOCK
        return (self.substitutes.get(offset, offset) - self.base) // BLOCK

    def _good_copies(self, addresses: tuple[int, ...], own: int, digest: bytes) -> dict[int, bytes]:
        copies = {address: self.block(address) for address in addresses}
        names = {data: self.names.name(data, own, digest) for data in {*copies.values()}}
        return {address: data for address, data in copies.items() if names[data] == digest}

    def fetch(
        self,
        kind: str,
        addresses: tuple[int, ...],
        digest: bytes,
        region: int | None = None,
        nugget: int | None = None,
    ) -> bytes:
        if digest == ZERO_HASH:
            return ZERO_BLOCK
        own = addresses[0]
        addresses = tuple(self._address_now(address) for address in addresses)
        lost = Block(kind, addresses, addresses, region, nugget, digest)
        refuges = self.refuges if kind in ("spill", "root", "state") else []
        for site in (addresses, *refuges):
            if good := self._good_copies(site, own, digest):
                bad = tuple(address for address in site if address not in good)
                found = replace(lost, addresses=site, bad=bad, in_refuge=site != addresses)
                self.fetched[site[0]] = found
                return good.popitem()[1]
        self.fetched[own] = lost
        raise Damaged(f"no good copy of the {kind} block at {own}")
