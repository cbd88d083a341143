# SPDX-License-Identifier: GPL-2.0
"""NH, with Adiantum's four passes."""

import struct

from . import dance
from .words import MASK, unpack

KEY_SIZE = 1072
MESSAGE_SIZE = 1024


def digest(key: bytes, message: bytes) -> bytes:
    keys, words, sums = unpack(key), unpack(message), []
    for start in (0, 4, 8, 12):
        x = [(word + k) & MASK for word, k in zip(words, keys[start:], strict=False)]
        products = (x[i] * x[i + 2] + x[i + 1] * x[i + 3] for i in range(0, len(x), 4))
        sums.append(sum(products) % 2**64)
    return struct.pack("<4Q", *sums)


def digests(seed: bytes, data: bytes) -> bytes:
    key = dance.chacha(seed, bytes(8), KEY_SIZE, 20)
    starts = range(0, len(data), MESSAGE_SIZE)
    return b"".join(digest(key, data[at : at + MESSAGE_SIZE]) for at in starts)
