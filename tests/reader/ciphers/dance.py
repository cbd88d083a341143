# SPDX-License-Identifier: GPL-2.0
"""ChaCha, XChaCha20 and Salsa20.

All the blocks of a keystream are computed at once: each of the sixteen words is one long
integer, with a lane of 64 bits for each block.
"""

import struct
from collections.abc import Callable

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from .words import MASK, pack, unpack

SIGMA = unpack(b"expand 32-byte k")
# For even and for odd rounds, counting from 0.
CHACHA_GROUPS = (
    ((0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15)),
    ((0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)),
)
_SALSA_GROUPS = (
    ((0, 4, 8, 12), (5, 9, 13, 1), (10, 14, 2, 6), (15, 3, 7, 11)),
    ((0, 1, 2, 3), (5, 6, 7, 4), (10, 11, 8, 9), (15, 12, 13, 14)),
)

Round = Callable[[list[int], int, int], None]


def chacha_round(x: list[int], number: int, mask: int = MASK) -> None:
    for a, b, c, d in CHACHA_GROUPS[number & 1]:
        for p, q, m, bits in ((a, d, b, 16), (c, b, d, 12), (a, d, b, 8), (c, b, d, 7)):
            x[p] = (x[p] + x[m]) & mask
            mixed = x[q] ^ x[p]
            x[q] = (mixed << bits | mixed >> (32 - bits)) & mask


def _salsa_round(x: list[int], number: int, mask: int) -> None:
    for a, b, c, d in _SALSA_GROUPS[number & 1]:
        for p, q, m, bits in ((b, a, d, 7), (c, b, a, 9), (d, c, b, 13), (a, d, c, 18)):
            total = (x[q] + x[m]) & mask
            x[p] ^= (total << bits | total >> (32 - bits)) & mask


def _stream(words: list[int], counter: int, step: Round, rounds: int, size: int) -> bytes:
    blocks = -(-size // 64)
    lanes = struct.Struct(f"<{blocks}Q")
    ones = int.from_bytes(lanes.pack(*[1] * blocks), "little")
    mask = MASK * ones
    start = [word * ones for word in words]
    start[counter] = int.from_bytes(lanes.pack(*range(blocks)), "little")
    x = start.copy()
    for number in range(rounds):
        step(x, number, mask)
    output = [0] * (16 * blocks)
    for k in range(16):
        output[k::16] = lanes.unpack(((x[k] + start[k]) & mask).to_bytes(lanes.size, "little"))
    return pack(output)[:size]


def _chacha20(key: bytes, counter_and_iv: bytes, size: int) -> bytes:
    cipher = Cipher(algorithms.ChaCha20(key, counter_and_iv), None)
    return bytes(cipher.encryptor().update(bytes(size)))


def chacha(key: bytes, iv: bytes, size: int, rounds: int) -> bytes:
    if rounds == 20:
        return _chacha20(key, bytes(8) + iv, size)
    return _stream([*SIGMA, *unpack(key), 0, 0, *unpack(iv)], 12, chacha_round, rounds, size)


def salsa(key: bytes, iv: bytes, size: int, rounds: int) -> bytes:
    k = unpack(key)
    words = [SIGMA[0], *k[:4], SIGMA[1], *unpack(iv), 0, 0, SIGMA[2], *k[4:], SIGMA[3]]
    return _stream(words, 8, _salsa_round, rounds, size)


def chacha20_block(key: bytes, last_words: bytes) -> bytes:
    return _chacha20(key, last_words, 64)


def xchacha20_block(key: bytes, nonce: bytes, block: int) -> bytes:
    # HChaCha20 is a ChaCha20 block without its last addition, so take that off again.
    output = unpack(chacha20_block(key, nonce[:16]))
    pairs = zip(output[:4] + output[12:], SIGMA + unpack(nonce[:16]), strict=True)
    subkey = pack([(word - added) & MASK for word, added in pairs])
    return _chacha20(subkey, struct.pack("<Q", block) + nonce[16:], 64)
