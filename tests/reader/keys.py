# SPDX-License-Identifier: GPL-2.0
"""From the master key to a flake's secret."""

import hashlib
import hmac
import struct
from dataclasses import dataclass

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.poly1305 import Poly1305

from .ciphers import dance, nh


class Keys:
    def __init__(self, master: bytes, salt: bytes, parity: int = 0, old: bytes = b"") -> None:
        self._master = master
        self._salt = salt
        self.parity = parity
        self.old = old

    def under(self, parity: int) -> "Keys":
        """A master key that is gone stands as one under which nothing verifies."""
        return self if parity == self.parity else Keys(self.old, self._salt, parity)

    def derive(self, purpose: str, context: bytes = b"", length: int = 32) -> bytes:
        info = f"strongbox {purpose}\0".encode() + context
        return HKDF(SHA256(), length, self._salt, info).derive(self._master)

    def mac(self, purpose: str, data: bytes) -> bytes:
        return hmac.digest(self.derive(purpose), data, "sha256")


class BlockNames:
    """What a parent holds of a block: its SHA-256 in version 1, and later a nonce and a tag."""

    def __init__(self, keys: Keys, version: int) -> None:
        seeds = [keys.under(parity).derive("blocks", length=64) for parity in (0, 1)]
        self._seeds = seeds if version >= 2 else None

    def name(self, block: bytes, address: int, like: bytes) -> bytes:
        """With the nonce of the name `like`."""
        position, nonce = struct.pack("<Q", address), like[:16]
        if not self._seeds:
            return hashlib.sha256(block + position).digest()
        seed = self._seeds[nonce[15] >> 7]
        one_time = dance.chacha20_block(seed[:32], nonce)[:32]
        message = nh.digests(seed[32:], block) + position
        return nonce + bytes(Poly1305.generate_tag(one_time, message))


class RegionKeys:
    def __init__(self, keys: Keys, salt: bytes) -> None:
        self._keys = keys
        self._salt = salt
        self.key = keys.derive("region", salt)

    def engine(self, crypt: int, length: int) -> bytes:
        return self._keys.derive("engine", self._salt + struct.pack("<H", crypt), length)


@dataclass(frozen=True)
class FlakeKeys:
    region: RegionKeys
    keycount: bytes
    crypt: int
    nugget: int
    flake: int

    def nonce(self) -> bytes:
        return self.keycount + struct.pack("<HQQ", self.crypt, self.nugget, self.flake)

    def secret(self) -> bytes:
        return dance.xchacha20_block(self.region.key, self.nonce()[:24], self.flake)

    def engine(self, length: int) -> bytes:
        return self.region.engine(self.crypt, length)
