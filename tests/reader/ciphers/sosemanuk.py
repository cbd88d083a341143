# SPDX-License-Identifier: GPL-2.0
"""Sosemanuk, from tests/vectors/sosemanuk.md."""

import functools
from collections.abc import Sequence

from .words import MASK, pack, rotl, unpack

_BOXES = [
    [int(digit, 16) for digit in box]
    for box in (
        "38f1a65bed42709c", "fc27905a1be86d34", "86793cafd1e40b52", "0fb8c963d124a75e",
        "1f83c0b6254a9e7d", "f52b4a9c03e8d671", "72c5846be91fd3a0", "1df0e82b74ca9356",
    )
]  # fmt: skip


def _substitute(box: int, words: Sequence[int]) -> list[int]:
    # where[value] marks the bit positions whose input is that value.
    where = [MASK]
    for word in words:
        where = [marks & ~word for marks in where] + [marks & word for marks in where]
    pairs = list(zip(where, _BOXES[box % 8], strict=True))
    return [sum(marks for marks, entry in pairs if entry >> bit & 1) for bit in range(4)]


def _xor(left: Sequence[int], right: Sequence[int]) -> list[int]:
    return [a ^ b for a, b in zip(left, right, strict=True)]


def _subkeys(key: bytes) -> list[list[int]]:
    w = unpack((key + b"\1").ljust(32, b"\0")[:32])
    for i in range(100):
        w.append(rotl(w[-8] ^ w[-5] ^ w[-3] ^ w[-1] ^ 0x9E3779B9 ^ i, 11))
    return [_substitute(3 - j, w[8 + 4 * j : 12 + 4 * j]) for j in range(25)]


def _linear(a: int, b: int, c: int, d: int) -> list[int]:
    a, c = rotl(a, 13), rotl(c, 3)
    b, d = rotl(b ^ a ^ c, 1), rotl(d ^ c ^ a << 3 & MASK, 7)
    return [rotl(a ^ b ^ d, 5), b, rotl(c ^ d ^ b << 7 & MASK, 22), d]


def _product(x: int, y: int) -> int:
    total = 0
    for bit in range(8):
        total ^= x * (y >> bit & 1)
        x = x << 1 ^ 0x1A9 * (x >> 7)
    return total


@functools.cache
def _table(factors: bytes) -> list[int]:
    return [int.from_bytes(bytes(_product(x, y) for y in factors)) for x in range(256)]


def stream(key: bytes, iv: bytes, size: int) -> bytes:
    subkeys = _subkeys(key)
    after = [unpack(iv)]
    for j in range(24):
        after.append(_linear(*_substitute(j, _xor(after[-1], subkeys[j]))))
    r1, s4, r2, s5 = after[18]
    s = [*reversed(_xor(after[24], subkeys[24])), s4, s5, *reversed(after[12])]

    times, over = _table(b"\xe1\x9f\xcf\x13"), _table(b"\x18\x0f\x40\xcd")
    f = []
    for t in range(-(-size // 16) * 4):
        m = s[t + 1] ^ s[t + 8] * (r1 & 1)
        r1, r2 = (r2 + m) & MASK, rotl(r1 * 0x54655307 & MASK, 7)
        f.append((s[t + 9] + r1) & MASK ^ r2)
        divided = s[t + 3] >> 8 ^ over[s[t + 3] & 255]
        s.append(s[t + 9] ^ divided ^ s[t] << 8 & MASK ^ times[s[t] >> 24])
    groups = (_xor(_substitute(2, f[t : t + 4]), s[t : t + 4]) for t in range(0, len(f), 4))
    return b"".join(map(pack, groups))[:size]
