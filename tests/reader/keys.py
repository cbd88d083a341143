# SPDX-License-Identifier: GPL-2.0
"""From the master key to a flake's secret."""

import hmac
import struct
from dataclasses import dataclass

from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .ciphers import dance


class Keys:
    def __init__(self, master: bytes, salt: bytes) -> None:
        self._master = master
        self._salt = salt

    def derive(self, purpose: str, context: bytes = b"", length: int = 32) -> bytes:
        info = f"strongbox {purpose}\0".encode() + context
        return HKDF(SHA256(), length, self._salt, info).derive(self._master)

    def mac(self, purpose: str, data: bytes) -> bytes:
        return hmac.digest(self.derive(purpose), data, "sha256")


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
