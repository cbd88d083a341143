# SPDX-License-Identifier: GPL-2.0
"""Makes volumes of format 1, which the module still serves but the tool no longer makes."""

import hashlib
import os
import struct
from dataclasses import replace

from reader import BLOCK, Image, Superblock
from reader.drive import ceil
from reader.layout import Layout
from reader.pending import Patch
from reader.state import STATE_SIZE
from tool.forge import patch, sign_commit


def _pack_regions(image: Image, head: Superblock, state: bytearray) -> int:
    """Gives the block after the last region."""
    end = head.head_end
    for spread in image.state.regions:
        entry = replace(spread, start=ceil(end, 128) * 128, free_slots=0, capacity=0)
        at = 4096 + 640 * entry.number
        struct.pack_into("<Q", state, at, entry.start)
        state[at + 30] = 0
        state[at + 64 : at + 70] = bytes(6)
        end = Layout(head, entry).end
    return end


def _list(image: Image, head: Superblock) -> tuple[bytes, int]:
    """The first state as patches, and the blocks that it has in use."""
    patches = [entry for entry in image.pending if isinstance(entry, Patch)]
    assert patches == image.pending and not any(image.commit.root_hash), "the volume is not fresh"
    state = bytearray(STATE_SIZE)
    for at, data in patches:
        state[at : at + len(data)] = data
    state[16:24] = bytes(8)
    blocks = _pack_regions(image, head, state)
    return b"".join(patch(at, bytes(state[at : at + len(data)])) for at, data in patches), blocks


def rewrite(path: str | os.PathLike[str], key: bytes) -> None:
    """Of a freshly formatted volume with no key slots. It keeps its nuggets and spares."""
    with Image(path, key) as image, open(path, "r+b", buffering=0) as file:
        head = replace(image.superblock, version=1, far=0)
        entries, blocks = _list(image, head)
        assert blocks * BLOCK <= file.seek(0, os.SEEK_END), "the drive is too short for format 1"

        superblock = bytearray(os.pread(file.fileno(), 4032, 0))
        struct.pack_into("<I", superblock, 8, 1)
        struct.pack_into("<4xQ", superblock, 20, blocks)
        superblock += image.keys.mac("superblock", bytes(superblock))
        superblock += hashlib.sha256(superblock).digest()

        commit = bytearray(os.pread(file.fileno(), 512, image.commit.address * BLOCK) + entries)
        commit[56:88] = superblock[4064:]
        commit[121] = 0
        commit = sign_commit(commit, image.keys.derive("commit"))

        stale = (*image.superblock.addresses, *(old.address for old in image.commits))
        content = dict.fromkeys(stale, bytearray(BLOCK))
        content |= dict.fromkeys(head.addresses, superblock) | dict.fromkeys(head.ring[:2], commit)
        for address, block in content.items():
            os.pwrite(file.fileno(), block, address * BLOCK)
        os.fsync(file.fileno())
