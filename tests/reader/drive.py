# SPDX-License-Identifier: GPL-2.0
"""The drive's blocks, and the areas and pointers that name them."""

import os
import struct
from dataclasses import dataclass
from typing import NamedTuple

from .keys import BlockNames

SECTOR = 512
BLOCK = 4096
FANOUT = 64
ZERO_BLOCK = bytes(BLOCK)
ZERO_HASH = bytes(32)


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


class Pointer(NamedTuple):
    hash: bytes
    written: int
    home: int
    crypt: int
    slot: int
    changed: bool

    @classmethod
    def of(cls, node: bytes, index: int) -> "Pointer":
        digest, mask, home, crypt, slot, changed = struct.unpack_from(
            "<32s16sIBB?", node, 64 * index
        )
        return cls(digest, integer(mask), home, crypt, slot, changed)


class Area(NamedTuple):
    start: int
    blocks: int
    copies: int

    def addresses(self, index: int, slot: int) -> tuple[int, ...]:
        return tuple(
            self.start + (2 * copy + slot) * self.blocks + index for copy in range(self.copies)
        )

    @property
    def end(self) -> int:
        return self.start + 2 * self.copies * self.blocks


class Drive:
    """Reads a file or a device, and lists the metadata blocks that were fetched from it."""

    # Set once the superblock is known.
    names: BlockNames

    def __init__(self, path: str | os.PathLike[str], offset: int) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        # The module writes past a device's page cache.
        os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        self.base = offset * SECTOR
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
        copies = {address: self.block(address) for address in addresses}
        names = {data: self.names.name(data, addresses[0], digest) for data in {*copies.values()}}
        bad = tuple(address for address in addresses if names[copies[address]] != digest)
        self.fetched[addresses[0]] = Block(kind, addresses, bad, region, nugget, digest)
        for address in addresses:
            if address not in bad:
                return copies[address]
        raise Damaged(f"no good copy of the {kind} block at {addresses[0]}")
