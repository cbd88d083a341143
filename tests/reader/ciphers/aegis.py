# SPDX-License-Identifier: GPL-2.0
"""AEGIS-256X2 with a 128-bit tag. The state is one integer: six blocks, each of two lanes."""

import struct
from functools import reduce
from operator import itemgetter, xor

_RATE = 32
_BITS = 8 * _RATE
_BLOCK = (1 << _BITS) - 1
_SIZE = 6 * _RATE


def _double(byte: int) -> int:
    return byte << 1 ^ 0x11B * (byte >> 7)


def _s_box() -> bytes:
    powers = [1]
    while len(powers) < 255:
        powers.append(powers[-1] ^ _double(powers[-1]))
    inverses = {0: 0} | {power: powers[-n] for n, power in enumerate(powers)}
    spread = (reduce(xor, (inverses[byte] << n for n in range(5))) for byte in range(256))
    return bytes((word ^ word >> 8 ^ 0x63) & 0xFF for word in spread)


def _fibonacci() -> bytes:
    numbers = [0, 1]
    while len(numbers) < 32:
        numbers.append((numbers[-2] + numbers[-1]) % 256)
    return bytes(numbers)


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


_S_BOX = _s_box()
_DOUBLED = bytes(map(_double, range(256)))
# ShiftRows, taken from the block before.
_SHIFTED = itemgetter(*((i - i % 16 + 5 * i % 16 - _RATE) % _SIZE for i in range(_SIZE)))
_LAST_ROWS = _number(b"\0\0\0\xff" * (_SIZE // 4))
_CONTEXT = _number(b"\0\1".ljust(16, b"\0") + b"\1\1")
_C0, _C1 = _number(_fibonacci()[:16] * 2), _number(_fibonacci()[16:] * 2)


def _next_row(columns: int) -> int:
    return columns >> 8 & ~_LAST_ROWS | columns << 24 & _LAST_ROWS


def _update(state: int, text: int) -> int:
    boxed = bytes(_SHIFTED(state.to_bytes(_SIZE, "little"))).translate(_S_BOX)
    once, twice = _number(boxed), _number(boxed.translate(_DOUBLED))
    mixed = twice ^ _next_row(twice ^ once ^ _next_row(once ^ _next_row(once)))
    return state ^ mixed ^ text


def _start(key: bytes, nonce: bytes) -> int:
    k0, k1, n0, n1 = (_number(2 * half) for half in (key[:16], key[16:], nonce[:16], nonce[16:]))
    blocks = (k0 ^ n0, k1 ^ n1, _C1, _C0, k0 ^ _C0, k1 ^ _C1)
    state = sum(block << _BITS * n for n, block in enumerate(blocks))
    for text in (k0, k1, k0 ^ n0, k1 ^ n1) * 4:
        state = _update(state ^ _CONTEXT << 3 * _BITS ^ _CONTEXT << 5 * _BITS, text)
    return state


def decrypt(key: bytes, nonce: bytes, data: bytes, associated: bytes = b"") -> tuple[bytes, bytes]:
    """The plaintext, and the tag that must come with it."""
    state, pieces = _start(key, nonce), []
    for at in range(0, len(associated), _RATE):
        state = _update(state, _number(associated[at : at + _RATE]))
    for at in range(0, len(data), _RATE):
        s1, s2, s3, s4, s5 = (state >> _BITS * n for n in range(1, 6))
        piece = data[at : at + _RATE]
        text = (_number(piece) ^ s1 ^ s4 ^ s5 ^ s2 & s3) % (1 << 8 * len(piece))
        pieces.append(text.to_bytes(len(piece), "little"))
        state = _update(state, text)

    lengths = _number(2 * struct.pack("<QQ", 8 * len(associated), 8 * len(data)))
    text = state >> 3 * _BITS & _BLOCK ^ lengths
    for _ in range(7):
        state = _update(state, text)
    tag = reduce(xor, (state >> 128 * n for n in range(12))) % (1 << 128)
    return b"".join(pieces), tag.to_bytes(16, "little")
