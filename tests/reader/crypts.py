# SPDX-License-Identifier: GPL-2.0
"""The crypts by id, and how each turns a flake's secret into its cipher's arguments."""

from collections.abc import Callable

from cryptography.hazmat.primitives.poly1305 import Poly1305

from .ciphers import aegis, aes, dance, freestyle, hc, nh, rabbit, sosemanuk
from .drive import Refused
from .keys import FlakeKeys

NAMES = (
    "-", "chacha20", "chacha12", "chacha8", "salsa20", "salsa12", "salsa8",
    "aes128-ctr", "aes256-ctr", "aes256-xts", "rabbit", "sosemanuk", "hc128", "hc256",
    "freestyle-min", "freestyle-fast", "freestyle-balanced", "freestyle-strong",
    "aegis256x2", "chacha12-nh",
)  # fmt: skip

EngineKey = Callable[[int], bytes]

_STREAMS: dict[str, Callable[[bytes, EngineKey, int], bytes]] = {
    "chacha20": lambda key, _, size: dance.chacha(key, bytes(8), size, 20),
    "chacha12": lambda key, _, size: dance.chacha(key, bytes(8), size, 12),
    "chacha12-nh": lambda key, _, size: dance.chacha(key, bytes(8), size, 12),
    "chacha8": lambda key, _, size: dance.chacha(key, bytes(8), size, 8),
    "salsa20": lambda key, _, size: dance.salsa(key, bytes(8), size, 20),
    "salsa12": lambda key, _, size: dance.salsa(key, bytes(8), size, 12),
    "salsa8": lambda key, _, size: dance.salsa(key, bytes(8), size, 8),
    "aes128-ctr": lambda key, engine, size: aes.ctr(engine(16), key[:15] + b"\0", size),
    "aes256-ctr": lambda key, engine, size: aes.ctr(engine(32), key[:15] + b"\0", size),
    "rabbit": lambda key, _, size: rabbit.stream(key[:16], key[16:24], size),
    "sosemanuk": lambda key, _, size: sosemanuk.stream(key, bytes(16), size),
    "hc128": lambda key, _, size: hc.hc128(key[:16], key[16:], size),
    "hc256": lambda key, _, size: hc.hc256(key, bytes(32), size),
}
_FREESTYLE = {
    "freestyle-min": freestyle.Parameters(8, 8, 1, 8),
    "freestyle-fast": freestyle.Parameters(8, 20, 4, 8),
    "freestyle-balanced": freestyle.Parameters(12, 28, 2, 10),
    "freestyle-strong": freestyle.Parameters(20, 36, 1, 12),
}


def name(crypt: int) -> str:
    return NAMES[crypt] if crypt < len(NAMES) else f"crypt{crypt}"


def expansion(crypt: int, flake_size: int) -> int:
    return 56 + flake_size // 32 if name(crypt) in _FREESTYLE else 0


def xor(left: bytes, right: bytes) -> bytes:
    return (int.from_bytes(left) ^ int.from_bytes(right)).to_bytes(len(left))


def tag(keys: FlakeKeys, data: bytes, extra: bytes) -> bytes:
    if name(keys.crypt) == "aegis256x2":
        return aegis.decrypt(keys.engine(32), keys.nonce(), data)[1]
    if name(keys.crypt) == "chacha12-nh":
        data = nh.digests(keys.engine(32), data)
    return bytes(Poly1305.generate_tag(keys.secret()[:32], data + extra))


def decrypt(keys: FlakeKeys, data: bytes, extra: bytes) -> bytes:
    called = name(keys.crypt)
    if called == "aegis256x2":
        return aegis.decrypt(keys.engine(32), keys.nonce(), data)[0]
    key = keys.secret()[32:]
    if called in _STREAMS:
        return xor(data, _STREAMS[called](key, keys.engine, len(data)))
    if called in _FREESTYLE:
        return xor(data, freestyle.stream(key, bytes(12), len(data), _FREESTYLE[called], extra))
    if called == "aes256-xts":
        return aes.xts_decrypt(keys.engine(64), key[:16], data)
    raise Refused(f"{called} is unknown")
