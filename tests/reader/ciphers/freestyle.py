# SPDX-License-Identifier: GPL-2.0
"""Freestyle's receiver, from tests/vectors/freestyle.md."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from ..drive import Damaged
from .dance import SIGMA, chacha_round
from .words import MASK, pack, rotl, unpack

INIT_HASHES = 28


class Parameters(NamedTuple):
    least: int
    most: int
    interval: int
    pepper_bits: int


def _mix(u: int, v: int, words: Sequence[int]) -> int:
    """The value of u after mixing in the words, in turn into (u, v) and (v, u)."""
    for word, bits in zip(words, (16, 12, 8, 7) * 2, strict=False):
        u = (u + word) & MASK
        u, v = rotl(v ^ u, bits), u
    return u


def _walk(x: list[int], least: int, most: int, interval: int, label: int) -> int | None:
    """Takes x to the stop with that label, and gives its round count."""
    h = 0
    seen = set()
    for r in range(1, most + 1):
        chacha_round(x, r - 1)
        if r < least or r % interval:
            continue
        u = _mix(r, h, x[3:13:3])
        h = (u ^ u >> 16) & 0xFFFF
        while h in seen:
            h = (h + 1) & 0xFFFF
        if h == label:
            return r
        seen.add(h)
    return None


def _init_rounds(state: list[int], labels: Sequence[int]) -> list[int] | None:
    counts = []
    for i, label in enumerate(labels):
        count = _walk([*state[:12], i, *state[13:]], 12, 36, 1, label)
        if not count:
            return None
        counts.append(count)
    return counts


def stream(key: bytes, nonce: bytes, size: int, parameters: Parameters, hashes: bytes) -> bytes:
    """`hashes` has the init hashes, then the block hashes."""
    least, most, interval, pepper_bits = parameters
    labels = struct.unpack(f"<{INIT_HASHES + -(-size // 64)}H", hashes)
    state = [*SIGMA, *unpack(key), 0, *unpack(nonce)]
    state[3] ^= least % 512 << 23 | most % 512 << 14 | interval % 512 << 5 | pepper_bits % 32
    for _ in range(1 << pepper_bits):
        if counts := _init_rounds(state, labels[:INIT_HASHES]):
            break
        state[3] = (state[3] + 1) & MASK
    else:
        raise Damaged("no pepper fits the init hashes")

    w = [_mix(0, 0, [*counts[j : j + 7], counts[j]]) for j in range(0, INIT_HASHES, 7)]
    for j in range(3):
        state[j] ^= w[j]
    words: list[int] = []
    for n, label in enumerate(labels[INIT_HASHES:]):
        state[12] = n
        x = [*state[:12], n ^ w[3], *state[13:]]
        if not _walk(x, least, most, interval, label):
            raise Damaged(f"no stop fits the hash of block {n}")
        words += ((a + b) & MASK for a, b in zip(x, state, strict=True))
    return pack(words)[:size]
