# SPDX-License-Identifier: GPL-2.0
"""Checks the timeline against what dm-log-writes recorded beneath it."""

import struct
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from .timeline import DISCARD, DRIVE, FLUSH, FUA, Timeline

_MAGIC = 0x6A736677736872
_FLAGS = {1: FLUSH, 2: FUA, 4: DISCARD}
_MARK = 8

# Flags, offset, size and a hash of the data.
Entry = tuple[int, int, int, int]


def _entries(log: Path) -> Iterator[Entry]:
    with log.open("rb", buffering=1 << 20) as file:
        magic, _, count, unit = struct.unpack_from("<3QI", file.read(512))
        assert (magic, unit) == (_MAGIC, 512)
        for _ in range(count):
            sector, sectors, theirs = struct.unpack_from("<3Q", file.read(512))
            flags = sum(ours for bit, ours in _FLAGS.items() if theirs & bit)
            data = b"" if flags & DISCARD else file.read(sectors * 512)
            if not theirs & _MARK:
                yield flags, sector * 512, sectors * 512, hash(data)


def compare(log: Path, timeline: Timeline) -> None:
    logged = list(_entries(log))
    recorded = [
        (request.flags & (FLUSH | FUA | DISCARD), request.offset, request.size, hash(request.data))
        for position, request in enumerate(timeline)
        if request.channel == DRIVE and position == request.completed
    ]
    assert Counter(logged) == Counter(recorded), "dm-log-writes saw other requests"
    barriers = [[e for e in entries if e[0] & (FLUSH | FUA)] for entries in (logged, recorded)]
    assert barriers[0] == barriers[1], "dm-log-writes saw flushes and FUA writes in another order"
