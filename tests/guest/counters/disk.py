# SPDX-License-Identifier: GPL-2.0
"""A drive with a volatile cache, served over NBD, and the same as a counter's trusted device."""

import contextlib
import errno
import fcntl
import itertools
import os
import signal
import socket
import struct
import threading
from pathlib import Path

from hardware import Counters, Fault, Hardware
from volumes import BLOCK, MIB, run, wait_until

_SET_SOCK, _SET_BLKSIZE, _SET_SIZE, _DO_IT, _CLEAR_SOCK = range(0xAB00, 0xAB05)
_DISCONNECT, _SET_FLAGS = 0xAB08, 0xAB0A
_WITH_FLUSH_AND_FUA = 0b1101
_READ, _WRITE, _GOODBYE, _FLUSH = range(4)
_FUA = 1
_REQUEST = struct.Struct(">IHHQQI")
_REPLY, _REPLY_MAGIC = struct.Struct(">IIQ"), 0x67446698

# The blocks that were ever written, by number.
Image = dict[int, bytes]


def _free_device() -> Path:
    if not Path("/sys/block/nbd0").exists():
        run("modprobe", "nbd")
    return next(p for p in sorted(Path("/sys/block").glob("nbd*")) if not (p / "pid").exists())


def _blocks(offset: int, size: int) -> range:
    return range(offset // BLOCK, (offset + size - 1) // BLOCK + 1)


class Disk(Hardware):
    def __init__(self, size: int = 4 * MIB) -> None:
        super().__init__()
        self.medium: Image = {}
        self.unreadable: set[int] = set()
        self.fail_flushes = False
        self.tears = True
        self._cache: Image = {}
        entry = _free_device()
        self.path = f"/dev/{entry.name}"
        self._node = os.open(self.path, os.O_RDWR)
        self._socket, theirs = socket.socketpair()
        with theirs:
            fcntl.ioctl(self._node, _SET_BLKSIZE, 512)
            fcntl.ioctl(self._node, _SET_SIZE, size)
            fcntl.ioctl(self._node, _SET_FLAGS, _WITH_FLUSH_AND_FUA)
            fcntl.ioctl(self._node, _SET_SOCK, theirs.fileno())
        self._start(self._serve, self._socket.close)
        self._client = threading.Thread(target=self._connect, daemon=True)
        self._client.start()
        wait_until(lambda: int((entry / "size").read_text()), self.path)

    def close(self) -> None:
        fcntl.ioctl(self._node, _DISCONNECT)
        self._join()
        self._socket.close()
        self._client.join()
        fcntl.ioctl(self._node, _CLEAR_SOCK)
        os.close(self._node)

    def save(self) -> Image:
        return dict(self.medium)

    def restore(self, state: Image) -> None:
        self.medium, self._cache = dict(state), {}

    def flip(self, block: int, offset: int = 100) -> None:
        data = bytearray(self.medium[block])
        data[offset] ^= 1
        self.medium[block] = bytes(data)

    def _connect(self) -> None:
        # Any signal here disconnects the drive, even the SIGCHLD of another thread's command.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        with contextlib.suppress(OSError):
            fcntl.ioctl(self._node, _DO_IT)

    def _block(self, number: int) -> bytes:
        return self._cache.get(number) or self.medium.get(number, bytes(BLOCK))

    def _read(self, offset: int, size: int) -> bytes:
        return b"".join(map(self._block, _blocks(offset, size)))[offset % BLOCK :][:size]

    def _persist(self, numbers: list[int]) -> None:
        for number in numbers:
            data = self._cache.pop(number)
            if self.tears:
                self.witness(self.medium | {number: data[:128] + b"torn" * (BLOCK // 4 - 32)})
            self.medium[number] = data
            self.witness(self.save())

    def _write(self, offset: int, data: bytes, flags: int) -> int:
        fault = self._begin_write()
        if fault is Fault.LOST:
            return errno.EIO
        numbers = _blocks(offset, len(data))
        span = bytearray().join(map(self._block, numbers))
        span[offset % BLOCK : offset % BLOCK + len(data)] = data
        for index, number in enumerate(numbers):
            self._cache[number] = bytes(span[index * BLOCK : (index + 1) * BLOCK])
            self.unreadable.discard(number)
        # It is then readable, but no further than the cache.
        if fault is Fault.APPLIED:
            return errno.EIO
        if flags & _FUA:
            self._persist(list(numbers))
        return 0

    def _serve(self) -> None:
        with self._socket.makefile("rb") as stream:
            while header := stream.read(_REQUEST.size):
                _, flags, kind, cookie, offset, size = _REQUEST.unpack(header)
                error, data = 0, b""
                if kind == _GOODBYE:
                    return
                if kind == _WRITE:
                    error = self._write(offset, stream.read(size), flags)
                elif kind == _FLUSH and not self.fail_flushes:
                    self._persist(list(self._cache))
                elif kind == _READ and self.unreadable.isdisjoint(_blocks(offset, size)):
                    data = self.noise(self._read(offset, size)) or b""
                    error = 0 if data else errno.EIO
                else:
                    error = errno.EIO
                self._socket.sendall(_REPLY.pack(_REPLY_MAGIC, error, cookie) + data)


class TrustedDisk(Disk, Counters):
    def __init__(self) -> None:
        super().__init__(MIB)
        self._sectors = itertools.count(0, 16)

    def place(self) -> str:
        return f"dev:{next(self._sectors)}:{self.path}"

    def clear(self) -> None:
        self.restore({})

    def denial(self, reply: bytes) -> bytes:
        return bytes(len(reply))
