# SPDX-License-Identifier: GPL-2.0
"""What tests/modules/sbx-recorder.c has seen: when each request was issued, and when it ended."""

import mmap
import os
import struct
from dataclasses import dataclass

# The policy has no device: a message that changes it counts as a FUA write of the new one.
CHANNELS = VOLUME, DRIVE, COUNTER, POLICY = range(4)
_COMPLETED, FLUSH, FUA, DISCARD, META, _FAILED, _MARK = (1 << bit for bit in range(7))

_HEADER = struct.Struct("<QQIHH")


@dataclass(eq=False, slots=True)
class Request:
    channel: int
    flags: int
    offset: int = 0
    size: int = 0
    data: bytes = b""
    # Positions on the timeline.
    issued: int = -1
    completed: int = -1

    def __str__(self) -> str:
        device = ("volume", "drive", "counter", "policy")[self.channel]
        names = {FLUSH: "flush", FUA: "FUA write", DISCARD: "discard"}
        what = next((name for flag, name in names.items() if self.flags & flag), "write")
        where = f" of {self.size} bytes at {self.offset:#x}" if self.size else ""
        meta = ", metadata" if self.flags & META else ""
        return f"{self.issued} to {self.completed}: {device} {what}{where}{meta}"


# Each request is in it twice: where it was issued, and where it completed.
Timeline = list[Request]


class Recorder:
    def __init__(self) -> None:
        self._file = os.open("/sys/kernel/debug/sbx-recorder", os.O_RDWR)
        self._buffer = mmap.mmap(-1, 1 << 20)
        self._marks: list[list[Request]] = []

    def close(self) -> None:
        os.close(self._file)

    def mark(self, requests: list[Request]) -> None:
        """Issues these now, or completes them the second time. The list may still be filled."""
        self._marks.append(requests)
        os.write(self._file, b"m")

    def take(self) -> Timeline:
        """All since the last call. Nothing may be in flight."""
        timeline: Timeline = []
        flying: dict[int, Request] = {}
        marks = iter(self._marks)
        self._marks = []
        while end := os.readv(self._file, [self._buffer]):
            at = 0
            while at < end:
                number, sector, size, channel, flags = _HEADER.unpack_from(self._buffer, at)
                at += _HEADER.size
                assert not flags & _FAILED, "a request failed"
                if flags & _MARK:
                    requests = next(marks)
                elif flags & _COMPLETED:
                    requests = [flying.pop(number)]
                    if not flags & DISCARD:
                        requests[0].data = self._buffer[at : at + size]
                        at += size
                else:
                    requests = [Request(channel, flags, sector * 512, size)]
                    flying[number] = requests[0]
                for request in requests:
                    if request.issued < 0:
                        request.issued = len(timeline)
                    else:
                        request.completed = len(timeline)
                    timeline.append(request)
        assert not flying, "requests outlived the volume"
        return timeline
