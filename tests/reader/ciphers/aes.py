# SPDX-License-Identifier: GPL-2.0
"""AES in CTR and XTS modes."""

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


def ctr(key: bytes, iv: bytes, size: int) -> bytes:
    return bytes(Cipher(algorithms.AES(key), modes.CTR(iv)).encryptor().update(bytes(size)))


def xts_decrypt(key: bytes, tweak: bytes, data: bytes) -> bytes:
    return bytes(Cipher(algorithms.AES(key), modes.XTS(tweak)).decryptor().update(data))
