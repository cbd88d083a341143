# SPDX-License-Identifier: GPL-2.0
"""Device-mapper's ioctls. Starting dmsetup would cost more than all the rest of a crash state."""

import fcntl
import os
import struct

_HEADER = struct.Struct("<6Ii3IQ128s136x")
_TARGET = struct.Struct("<QQiI16s")
_CREATE, _REMOVE, _RESUME, _LOAD, _STATUS, _MESSAGE = 3, 4, 6, 9, 12, 14
_SKIP_LOCKFS, _DATA_OUT = 1 << 10, 1 << 16
_SIZE = 4096


class Device:
    """A mapped device with one target."""

    def __init__(self, name: str) -> None:
        self._name = name.encode()
        self._control = os.open("/dev/mapper/control", os.O_RDWR)
        self._call(_CREATE)
        self.path = f"/dev/dm-{os.minor(self._number)}"

    def _call(self, command: int, data: bytes = b"") -> bytes:
        targets = command == _LOAD
        header = _HEADER.pack(
            4, 0, 0, _SIZE, _HEADER.size, targets, 0, _SKIP_LOCKFS, 0, 0, 0, self._name
        )
        buffer = bytearray(header + data).ljust(_SIZE, b"\0")
        fcntl.ioctl(self._control, 0xC000FD00 | _HEADER.size << 16 | command, buffer)
        *_, start, _, _, flags, _, _, self._number, _ = _HEADER.unpack_from(buffer)
        return bytes(buffer[start:]) if command == _STATUS or flags & _DATA_OUT else b""

    def map(self, size: int, target: str, *arguments: object) -> None:
        """Replaces the table. `size` is in bytes."""
        text = " ".join(map(str, arguments)).encode()
        self._call(_LOAD, _TARGET.pack(0, size // 512, 0, 0, target.encode()) + text)
        self._call(_RESUME)

    def message(self, text: str) -> str:
        return self._call(_MESSAGE, bytes(8) + text.encode()).partition(b"\0")[0].decode()

    def status(self) -> str:
        return self._call(_STATUS)[_TARGET.size :].partition(b"\0")[0].decode()

    def remove(self) -> None:
        self._call(_REMOVE)
        os.close(self._control)
