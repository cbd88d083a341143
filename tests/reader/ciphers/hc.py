# SPDX-License-Identifier: GPL-2.0
"""HC-128 and HC-256, from tests/vectors/hc.md."""

from .words import MASK, pack, rotl, rotr, unpack


def _tables(w: list[int], skip: int, n: int) -> tuple[list[int], list[int]]:
    for i in range(16, skip + 2 * n):
        a, b = w[i - 15], w[i - 2]
        e1 = rotr(a, 7) ^ rotr(a, 18) ^ a >> 3
        e2 = rotr(b, 17) ^ rotr(b, 19) ^ b >> 10
        w.append((e2 + w[i - 7] + e1 + w[i - 16] + i) & MASK)
    return w[skip : skip + n], w[skip + n :]


def hc128(key: bytes, iv: bytes, size: int) -> bytes:
    p, q = _tables(unpack(key * 2 + iv * 2), 256, 512)
    words = []
    for t in range(-1024, -(-size // 4)):
        u, v, rot = (q, p, rotl) if t & 512 else (p, q, rotr)
        j = t % 512
        u[j] = (u[j] + (rot(u[j - 3], 10) ^ rot(u[j - 511], 23)) + rot(u[j - 10], 8)) & MASK
        z = u[j - 12]
        word = (v[z & 255] + v[256 + (z >> 16 & 255)]) & MASK ^ u[j]
        if t < 0:
            u[j] = word
        else:
            words.append(word)
    return pack(words)[:size]


def hc256(key: bytes, iv: bytes, size: int) -> bytes:
    p, q = _tables(unpack(key + iv), 512, 1024)
    words = []
    for t in range(-4096, -(-size // 4)):
        u, v = (q, p) if t & 1024 else (p, q)
        j = t % 1024
        x, y = u[j - 3], u[j - 1023]
        u[j] = (u[j] + u[j - 10] + (rotr(x, 10) ^ rotr(y, 23)) + v[(x ^ y) % 1024]) & MASK
        if t >= 0:
            z = u[j - 12].to_bytes(4, "little")
            words.append(sum(v[256 * k + z[k]] for k in range(4)) & MASK ^ u[j])
    return pack(words)[:size]
