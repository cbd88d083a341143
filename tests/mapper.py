# SPDX-License-Identifier: GPL-2.0
"""Device-mapper by its ioctls: far faster than starting dmsetup, and a refusal keeps its errno."""

import ctypes
import functools
import os
import stat
import struct
from pathlib import Path

CREATE, REMOVE, SUSPEND, INFO, LOAD, CLEAR, STATUS, MESSAGE = 3, 4, 6, 7, 9, 10, 12, 14
READ_ONLY, SUSPENDED, TABLE, FULL, NO_FREEZE, NO_FLUSH = (1 << n for n in (0, 1, 4, 8, 10, 11))
INACTIVE, REPLIED = 1 << 12, 1 << 16

HEADER = struct.Struct("=3I3IiI2IQ128s136x")
TARGET = struct.Struct("=QQiI16s")

_LIBC = ctypes.CDLL(None, use_errno=True)


def _encode(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode()


@functools.cache
def _control() -> int:
    return os.open("/dev/mapper/control", os.O_RDWR)


class Device:
    """The mapped device of this name, which has one target."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = f"/dev/mapper/{name}"

    def ioctl(self, request: int, buffer: bytearray) -> None:
        """fcntl.ioctl() would stop all other threads, and one of them may be the drive."""
        start = ctypes.byref(ctypes.c_char.from_buffer(buffer))
        if _LIBC.ioctl(_control(), ctypes.c_ulong(request), start):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def call(
        self, command: int, flags: int = 0, payload: bytes = b"", targets: int = 0, room: int = 2048
    ) -> bytearray:
        size = HEADER.size + len(payload) + room
        header = HEADER.pack(4, 0, 0, size, HEADER.size, targets, 0, flags, 0, 0, 0,
                             self.name.encode())  # fmt: skip
        buffer = bytearray(header + payload + bytes(room))
        self.ioctl(3 << 30 | HEADER.size << 16 | 0xFD << 8 | command, buffer)
        if HEADER.unpack_from(buffer)[7] & FULL:
            return self.call(command, flags, payload, targets, 8 * room)
        return buffer

    def create(self) -> "Device":
        """With no table yet."""
        number = HEADER.unpack_from(self.call(CREATE))[10]
        os.mknod(self.path, stat.S_IFBLK | 0o600, number)
        return self

    def load(
        self, sectors: int, target: str, arguments: str | bytes = "", read_only: bool = False
    ) -> None:
        payload = TARGET.pack(0, sectors, 0, 0, target.encode()) + _encode(arguments) + b"\0"
        self.call(LOAD, READ_ONLY if read_only else 0, payload, 1)

    def clear(self) -> None:
        self.call(CLEAR)

    def suspend(self, flags: int = 0) -> None:
        self.call(SUSPEND, SUSPENDED | flags)

    def resume(self, flags: int = 0) -> None:
        self.call(SUSPEND, flags)

    def map(self, size: int, target: str, *arguments: object) -> None:
        """Replaces the table, and freezes no filesystem. `size` is in bytes."""
        self.load(size // 512, target, " ".join(map(str, arguments)))
        self.resume(NO_FREEZE)

    def message(self, text: str | bytes) -> str:
        reply = self.call(MESSAGE, 0, bytes(8) + _encode(text) + b"\0")
        header = HEADER.unpack_from(reply)
        return reply[header[4] :].partition(b"\0")[0].decode() if header[7] & REPLIED else ""

    def status(self, flags: int = 0) -> str:
        reply = self.call(STATUS, flags | NO_FLUSH)
        start = HEADER.unpack_from(reply)[4] + TARGET.size
        return reply[start:].partition(b"\0")[0].decode("latin-1")

    def remove(self) -> None:
        self.call(REMOVE)
        # One that dmsetup created has no node.
        Path(self.path).unlink(missing_ok=True)
