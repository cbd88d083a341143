# SPDX-License-Identifier: GPL-2.0
"""A mapped device driven by ioctls: far faster than dmsetup, and a refusal keeps its errno."""

import fcntl
import os
import stat
import struct
from pathlib import Path

CREATE, REMOVE, SUSPEND, LOAD, CLEAR, STATUS, MESSAGE = 3, 4, 6, 9, 10, 12, 14
READ_ONLY, SUSPENDED, TABLE, FULL, NO_FREEZE, NO_FLUSH = (1 << n for n in (0, 1, 4, 8, 10, 11))
INACTIVE, REPLIED = 1 << 12, 1 << 16

HEADER = struct.Struct("=3I3IiI2IQ128s136x")
TARGET = struct.Struct("=QQiI16s")


def _encode(text):
    return text if isinstance(text, bytes) else text.encode()


class Mapped:
    def __init__(self, name):
        if not Path("/dev/mapper/control").exists():
            raise FileNotFoundError("device-mapper has no control node")
        self.name = name
        self.path = f"/dev/mapper/{name}"
        self.control = os.open("/dev/mapper/control", os.O_RDWR)
        number = HEADER.unpack_from(self.call(CREATE))[10]
        os.mknod(self.path, stat.S_IFBLK | 0o600, number)

    def ioctl(self, request, buffer):
        fcntl.ioctl(self.control, request, buffer)

    def call(self, command, flags=0, payload=b"", targets=0, room=2048):
        size = HEADER.size + len(payload) + room
        header = HEADER.pack(4, 0, 0, size, HEADER.size, targets, 0, flags, 0, 0, 0,
                             self.name.encode())  # fmt: skip
        buffer = bytearray(header + payload + bytes(room))
        self.ioctl(3 << 30 | HEADER.size << 16 | 0xFD << 8 | command, buffer)
        if HEADER.unpack_from(buffer)[7] & FULL:
            return self.call(command, flags, payload, targets, 8 * room)
        return buffer

    def load(self, sectors, target, arguments="", read_only=False):
        payload = TARGET.pack(0, sectors, 0, 0, target.encode()) + _encode(arguments) + b"\0"
        self.call(LOAD, READ_ONLY if read_only else 0, payload, 1)

    def clear(self):
        self.call(CLEAR)

    def suspend(self, flags=0):
        self.call(SUSPEND, SUSPENDED | flags)

    def resume(self):
        self.call(SUSPEND)

    def message(self, text):
        reply = self.call(MESSAGE, 0, bytes(8) + _encode(text) + b"\0")
        header = HEADER.unpack_from(reply)
        return reply[header[4] :].partition(b"\0")[0].decode() if header[7] & REPLIED else ""

    def status(self, flags=0):
        reply = self.call(STATUS, flags | NO_FLUSH)
        start = HEADER.unpack_from(reply)[4] + TARGET.size
        return reply[start:].partition(b"\0")[0].decode("latin-1")

    def remove(self):
        self.call(REMOVE)
        os.close(self.control)
        os.unlink(self.path)
