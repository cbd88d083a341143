# SPDX-License-Identifier: GPL-2.0
"""Little-endian words of 32 bits."""

import struct
from collections.abc import Sequence

MASK = 0xFFFFFFFF


def unpack(data: bytes) -> list[int]:
    return list(struct.unpack(f"<{len(data) // 4}I", data))


def pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def rotl(word: int, bits: int) -> int:
    return (word << bits | word >> (32 - bits)) & MASK


def rotr(word: int, bits: int) -> int:
    return rotl(word, 32 - bits)
