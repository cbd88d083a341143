# SPDX-License-Identifier: GPL-2.0
"""The commit ring."""

import hashlib
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from .drive import Block, Damaged, Drive, Refused
from .keys import Keys
from .superblock import Superblock

MAGIC = b"SBXCOMIT"
CHUNK = 3584
COUNTERS = ("none", "rpmb", "tpm", "dev", "tee")


class Binding(NamedTuple):
    kind: str
    where: int
    id: bytes


@dataclass(frozen=True)
class Commit:
    address: int
    name: str
    sequence: int
    version: int
    binding: Binding
    root_hash: bytes
    root_slot: int
    # Whether it promises that the next commit is stored twice.
    next_twice: bool
    list_start: int
    list_end: int
    spill_hash: bytes
    sectors: int
    counter: str
    chunk: bytes = field(repr=False)


def parse(data: bytes, address: int, superblock: Superblock, keys: Keys) -> Commit | None:
    """None unless the block is a valid commit."""
    if data[:8] != MAGIC or data[56:88] != superblock.name:
        return None
    if keys.mac("commit", data[:224]) != data[224:256]:
        return None
    sequence, version, kind, where, identity = struct.unpack_from("<QQI4xQ16s", data, 8)
    root, slot, twice, start, end, spill, sectors = struct.unpack_from("<32sB?6xQQ32sQ", data, 88)
    body_end = 512 + end % CHUNK
    if hashlib.sha256(data[256:body_end]).digest() != data[192:224] or any(data[body_end:]):
        return None
    return Commit(
        address, hashlib.sha256(data).hexdigest(), sequence, version,
        Binding(COUNTERS[kind] if kind < len(COUNTERS) else str(kind), where, identity),
        root, slot, twice, start, end, spill, sectors,
        data[256:512].rstrip(b"\0").decode(errors="replace"), data[512:],
    )  # fmt: skip


def load(drive: Drive, superblock: Superblock, keys: Keys) -> list[Commit]:
    slots = (parse(drive.block(address), address, superblock, keys) for address in superblock.ring)
    return [commit for commit in slots if commit]


def current(drive: Drive, commits: list[Commit], binding_id: bytes | None) -> Commit:
    if not commits:
        raise Damaged("no valid commit")
    if binding_id is None:
        newest = max(commits, key=lambda commit: commit.sequence)
    elif bound := [commit for commit in commits if commit.binding.id == binding_id]:
        newest = max(bound, key=lambda commit: (commit.version, commit.sequence))
    else:
        raise Refused("no commit has that binding")
    copies = tuple(commit.address for commit in commits if commit.name == newest.name)
    drive.fetched[copies[0]] = Block("commit", copies)
    return newest
