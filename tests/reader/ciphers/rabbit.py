# SPDX-License-Identifier: GPL-2.0
"""Rabbit, from tests/vectors/rabbit.md."""

import struct

from .words import MASK, pack, rotl

_STEPS = (0x4D34D34D, 0xD34D34D3, 0x34D34D34) * 3


def _iterate(x: list[int], c: list[int], carry: int) -> int:
    g = []
    for j in range(8):
        carry, c[j] = divmod(c[j] + _STEPS[j] + carry, 1 << 32)
        square = ((x[j] + c[j]) & MASK) ** 2
        g.append((square ^ square >> 32) & MASK)
    for j in range(0, 8, 2):
        x[j] = (g[j] + rotl(g[j - 1], 16) + rotl(g[j - 2], 16)) & MASK
        x[j + 1] = (g[j + 1] + rotl(g[j], 8) + g[j - 1]) & MASK
    return carry


def stream(key: bytes, iv: bytes, size: int) -> bytes:
    k = struct.unpack("<8H", key) * 2
    x, c = [], []
    for j in range(8):
        x.append(k[j + 5] << 16 | k[j + 4] if j & 1 else k[j + 1] << 16 | k[j])
        c.append(k[j] << 16 | k[j + 1] if j & 1 else k[j + 4] << 16 | k[j + 5])
    carry = 0
    for _ in range(4):
        carry = _iterate(x, c, carry)

    v = struct.unpack("<4H", iv)
    for j, (high, low) in enumerate(((1, 0), (3, 1), (3, 2), (2, 0)) * 2):
        c[j] ^= x[j - 4] ^ (v[high] << 16 | v[low])
    for _ in range(4):
        carry = _iterate(x, c, carry)

    words: list[int] = []
    while 4 * len(words) < size:
        carry = _iterate(x, c, carry)
        words += ((x[j] ^ x[j - 3] >> 16 ^ x[j - 5] << 16) & MASK for j in range(0, 8, 2))
    return pack(words)[:size]
