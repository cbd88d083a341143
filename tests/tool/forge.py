# SPDX-License-Identifier: GPL-2.0
"""Rewriting a volume's head and key slot header with valid hashes and MACs."""

import hashlib
import hmac
import json
import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

from reader.keys import BlockNames, Keys

from . import peek, poke

BLOCK = 4096
CHUNK = 3584
RING = 16
STATE_AREA = RING + 64
SPILL = STATE_AREA + 68
STATE_SIZE = 65536
REGIONS = 4096
PINS = 24576

# Changes a block in place before it is hashed. The first argument says which kind it is.
Edit = Callable[[str, bytearray], None]


def _unchanged(kind: str, block: bytearray) -> None:
    del kind, block


def patch(offset: int, data: bytes) -> bytes:
    return struct.pack("<BxHI", 1, len(data), offset) + data


def change(records: int, expansion: int = 0) -> bytes:
    header = struct.pack("<BBBB9xB50x", 3, 0, 0, records, expansion // 8)
    return header + b"\xaa" * records * (32 + expansion)


def sign_commit(block: bytes | bytearray, key: bytes) -> bytearray:
    """Makes the block valid, whatever its fields say."""
    body_end = 512 + struct.unpack_from("<Q", block, 136)[0] % CHUNK
    signed = bytearray(block[:body_end].ljust(BLOCK, b"\0"))
    signed[192:224] = hashlib.sha256(signed[256:body_end]).digest()
    signed[224:256] = hmac.digest(key, signed[:224], "sha256")
    return signed


class Head:
    """The head of a freshly formatted volume that has no key slots."""

    def __init__(self, image: Path, key: Path) -> None:
        self.image = image
        self.master = key.read_bytes()
        self.super = bytearray(peek(image, 0, BLOCK))
        self.commit = bytearray(peek(image, RING * BLOCK, BLOCK))
        self.spill_slots = struct.unpack_from("<I", self.super, 16)[0]
        self.state = bytearray(STATE_SIZE)
        stream = self.commit[512 : 512 + struct.unpack_from("<Q", self.commit, 136)[0]]
        while stream:
            _, length, offset = struct.unpack_from("<BxHI", stream)
            self.state[offset : offset + length] = stream[8 : 8 + length]
            stream = stream[8 + length :]

    def key(self, label: str) -> bytes:
        extracted = hmac.digest(bytes(self.super[48:80]), self.master, "sha256")
        return hmac.digest(extracted, b"strongbox " + label.encode() + b"\0\1", "sha256")

    def _put(self, address: int, block: bytes | bytearray) -> None:
        with self.image.open("r+b") as file:
            file.seek(address * BLOCK)
            file.write(block)

    def put_hashed(self, address: int, stride: int, block: bytes | bytearray) -> bytes:
        self._put(address, block)
        self._put(address + stride, block)
        names = BlockNames(Keys(self.master, bytes(self.super[48:80])), self.super[8])
        return names.name(bytes(block), address, os.urandom(15) + bytes(1))

    def write_super(self, *, mac: bool = True, copies: tuple[int, ...] = (0, 15)) -> None:
        if mac:
            self.super[4032:4064] = hmac.digest(self.key("superblock"), self.super[:4032], "sha256")
        self.super[4064:] = hashlib.sha256(self.super[:4064]).digest()
        for address in copies:
            self._put(address, self.super)

    def write_commit(self, slots: tuple[int, ...] = (0, 1), *, mac: bool = True) -> None:
        self.commit[56:88] = self.super[4064:]
        signed = sign_commit(self.commit, self.key("commit"))
        if not mac:
            signed[224:256] = self.commit[224:256]
        self.commit[:] = signed
        for slot in slots:
            self._put(RING + slot, self.commit)

    def fold(self, edit: Edit = _unchanged) -> None:
        """Stores the state under a root, with slot 1 for odd blocks, and empties the list."""
        root = bytearray(BLOCK)
        for index in range(16):
            block = self.state[index * BLOCK : (index + 1) * BLOCK]
            if any(block):
                address = STATE_AREA + 17 * (index % 2) + 1 + index
                root[64 * index : 64 * index + 32] = self.put_hashed(address, 34, block)
                root[64 * index + 53] = index % 2
        edit("root", root)
        self.commit[88:120] = self.put_hashed(STATE_AREA + 17, 34, root)
        self.commit[120] = 1
        self.commit[128:144] = bytes(16)

    def set_list(self, entries: bytes, start: int = 0, edit: Edit = _unchanged) -> None:
        stream = bytes(start % CHUNK) + entries
        chunk, previous = start // CHUNK, bytes(32)
        while len(stream) >= CHUNK:
            block = bytearray(previous + bytes(480) + stream[:CHUNK])
            edit("spill", block)
            previous = self.put_hashed(SPILL + chunk % self.spill_slots, self.spill_slots, block)
            chunk, stream = chunk + 1, stream[CHUNK:]
        self.commit[128:176] = struct.pack("<QQ", start, start + len(entries)) + previous
        self.commit[512:] = stream.ljust(CHUNK, b"\0")


def edit_luks(image: Path, edit: Callable[[Any], object]) -> None:
    """Edits the JSON of both LUKS2 header copies, which have a checksum but no MAC."""
    size = 16384
    metadata = json.loads(peek(image, 4096, size - 4096).rstrip(b"\0"))
    edit(metadata)
    for offset in (0, size):
        header = bytearray(peek(image, offset, 4096))
        header += json.dumps(metadata).encode()[: size - 4097].ljust(size - 4096, b"\0")
        header[448:512] = bytes(64)
        header[448:480] = hashlib.sha256(header).digest()
        poke(image, offset, bytes(header))
