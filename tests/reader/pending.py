# SPDX-License-Identifier: GPL-2.0
"""The pending list: changes that the tree may not hold yet."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from .drive import Damaged, Drive, integer, slot_numbers
from .ring import CHUNK, Commit
from .state import STATE_SIZE
from .superblock import Superblock

RECORD = 32
_PATCH = struct.Struct("<BxHI")
_CHANGE = struct.Struct("<BBBBIIBBH24s16s")
_SLOTS = struct.Struct("<?4s3x")


class Patch(NamedTuple):
    offset: int
    data: bytes


class Change(NamedTuple):
    region: int
    nugget: int
    home: int
    crypt: int
    written: int
    spare: int | None
    spare_entry: bytes
    # By flake: the record and the expansion bytes.
    records: dict[int, tuple[bytes, bytes]]
    kind: int
    shuffled: bool
    free_slots: tuple[int, ...]


def stream(drive: Drive, superblock: Superblock, commit: Commit) -> bytes:
    first, last = commit.list_start // CHUNK, commit.list_end // CHUNK
    if commit.list_start > commit.list_end or last - first > superblock.spill_slots:
        raise Damaged("the pending list's bounds are wrong")
    chunks = [commit.chunk]
    digest = commit.spill_hash
    for chunk in reversed(range(first, last)):
        block = drive.fetch("spill", superblock.spill_addresses(chunk), digest)
        digest = block[:32]
        chunks.append(block[512:])
    base = first * CHUNK
    return b"".join(reversed(chunks))[commit.list_start - base : commit.list_end - base]


def entries(data: bytes) -> Iterator[Patch | Change]:
    position = 0

    def take(size: int) -> bytes:
        nonlocal position
        position += size
        if position > len(data):
            raise Damaged("the pending list ends inside an entry")
        return data[position - size : position]

    while position < len(data):
        if data[position] == 1:
            _, length, offset = _PATCH.unpack(take(_PATCH.size))
            if length % 8 or offset % 8 or offset + length > STATE_SIZE:
                raise Damaged("a patch is out of range")
            yield Patch(offset, take(length))
        elif data[position] in (2, 3):
            kind, region, first, count, nugget, home, crypt, words, spare, entry, mask = (
                _CHANGE.unpack(take(_CHANGE.size))
            )
            shuffled, free = _SLOTS.unpack(take(_SLOTS.size)) if kind == 3 else (False, b"")
            records = [take(RECORD) for _ in range(count)]
            by_flake = {first + i: (record, take(8 * words)) for i, record in enumerate(records)}
            replaced = spare - 1 if spare else None
            yield Change(
                region, nugget, home, crypt, integer(mask), replaced, entry, by_flake,
                kind, shuffled, slot_numbers(free),
            )  # fmt: skip
        else:
            raise Damaged(f"the pending list has an entry of kind {data[position]}")
