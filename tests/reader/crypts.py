# SPDX-License-Identifier: GPL-2.0
"""The crypts by id, and how each turns a flake's secret into its cipher's arguments."""

from collections.abc import Callable

from .ciphers import aes, dance
from .drive import Refused

NAMES = (
    "-", "chacha20", "chacha12", "chacha8", "salsa20", "salsa12", "salsa8",
    "aes128-ctr", "aes256-ctr", "aes256-xts", "rabbit", "sosemanuk", "hc128", "hc256",
    "freestyle-min", "freestyle-fast", "freestyle-balanced", "freestyle-strong",
)  # fmt: skip

EngineKey = Callable[[int], bytes]

_STREAMS: dict[str, Callable[[bytes, EngineKey, int], bytes]] = {
    "chacha20": lambda key, _, size: dance.chacha(key, bytes(8), size, 20),
    "chacha12": lambda key, _, size: dance.chacha(key, bytes(8), size, 12),
    "chacha8": lambda key, _, size: dance.chacha(key, bytes(8), size, 8),
    "salsa20": lambda key, _, size: dance.salsa(key, bytes(8), size, 20),
    "salsa12": lambda key, _, size: dance.salsa(key, bytes(8), size, 12),
    "salsa8": lambda key, _, size: dance.salsa(key, bytes(8), size, 8),
    "aes128-ctr": lambda key, engine, size: aes.ctr(engine(16), key[:15] + b"\0", size),
    "aes256-ctr": lambda key, engine, size: aes.ctr(engine(32), key[:15] + b"\0", size),
}


def name(crypt: int) -> str:
    return NAMES[crypt] if crypt < len(NAMES) else f"crypt{crypt}"


def expansion(crypt: int, flake_size: int) -> int:
    return 56 + flake_size // 32 if name(crypt).startswith("freestyle") else 0


def xor(left: bytes, right: bytes) -> bytes:
    return (int.from_bytes(left) ^ int.from_bytes(right)).to_bytes(len(left))


def decrypt(crypt: int, key: bytes, engine: EngineKey, data: bytes, extra: bytes) -> bytes:
    called = name(crypt)
    if called in _STREAMS:
        return xor(data, _STREAMS[called](key, engine, len(data)))
    if called == "aes256-xts":
        return aes.xts_decrypt(engine(64), key[:16], data)
    raise Refused(f"{called} is unknown")
