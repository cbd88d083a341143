# SPDX-License-Identifier: GPL-2.0
"""Many requests in flight from one thread, with Linux's native asynchronous I/O."""

import ctypes
import mmap
import os
import struct

READ, WRITE, FLUSH = 0, 1, 3
DEPTH = 64

# System calls, on x86-64.
_SETUP, _DESTROY, _GET_EVENTS, _SUBMIT = 206, 207, 208, 209
_IOCB = struct.Struct("<QIIHhIQQq16x")
_EVENT = struct.Struct("<QQqq")

_libc = ctypes.CDLL(None, use_errno=True)


def _call(*words: int) -> int:
    result: int = _libc.syscall(*map(ctypes.c_long, words))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _address(memory: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


class Queue:
    """Requests name their data by its position in `buffer`."""

    def __init__(self, buffer_size: int) -> None:
        self.buffer = mmap.mmap(-1, buffer_size)
        self.in_flight = 0
        self._data = _address(self.buffer)
        self._batch: list[bytes] = []
        self._scratch = mmap.mmap(-1, DEPTH * (_IOCB.size + 8))
        self._base = _address(self._scratch)
        context = ctypes.c_ulong()
        _call(_SETUP, 2 * DEPTH, ctypes.addressof(context))
        self._context = context.value

    def close(self) -> None:
        _call(_DESTROY, self._context)

    def add(
        self, file: int, operation: int, offset: int = 0, size: int = 0, at: int = 0, flags: int = 0
    ) -> None:
        address = self._data + at if size else 0
        self._batch.append(_IOCB.pack(size, 0, flags, operation, 0, file, address, size, offset))

    def submit(self) -> None:
        count = len(self._batch)
        if not count:
            return
        pointers = (self._base + 8 * count + i * _IOCB.size for i in range(count))
        block = struct.pack(f"<{count}Q", *pointers) + b"".join(self._batch)
        self._scratch[: len(block)] = block
        self._batch.clear()
        if _call(_SUBMIT, self._context, count, self._base) != count:
            raise OSError("a request was not accepted")
        self.in_flight += count

    def wait(self, leave: int = 0) -> None:
        """Until at most that many are in flight."""
        while self.in_flight > leave:
            least = min(self.in_flight - leave, DEPTH)
            count = _call(_GET_EVENTS, self._context, least, DEPTH, self._base, 0)
            self.in_flight -= count
            for size, _, result, _ in _EVENT.iter_unpack(self._scratch[: count * _EVENT.size]):
                if result != size:
                    raise OSError(-result, f"a request failed: {os.strerror(-result)}")
