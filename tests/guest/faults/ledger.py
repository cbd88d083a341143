# SPDX-License-Identifier: GPL-2.0
"""What each flake may read as, now and after a crash, when any request may fail."""

import itertools
import struct

ZEROS = 0
SECTOR = 512
_STAMP = struct.Struct("<QQ")
# Shared, so that no two writes of a run look alike.
_generations = itertools.count(1)


class Ledger:
    """A flake holds its own number and that of the write, over and over.

    A version of it is that write's generation or, if its sectors differ, a tuple of theirs.
    While `fragile`, writes since the last good flush may be lost, but then a flush must fail.
    """

    def __init__(self, flakes, flake_size):
        self.flake_size = flake_size
        self.now = [frozenset([ZEROS])] * flakes
        self.durable = list(self.now)
        self.fragile = False
        self.unreported = set()
        # A flush has failed for these, so they may go back at any time until one succeeds.
        self.doubted = set()

    def copy(self):
        other = Ledger(0, self.flake_size)
        other.now, other.durable = list(self.now), list(self.durable)
        return other

    def content(self, flake, version):
        if isinstance(version, tuple):
            return b"".join(self.content(flake, generation)[:SECTOR] for generation in version)
        stamp = _STAMP.pack(flake if version else 0, version)
        return stamp * (self.flake_size // len(stamp))

    @staticmethod
    def version_of(data):
        generations = tuple(_STAMP.unpack_from(data, at)[1] for at in range(0, len(data), SECTOR))
        return generations if len(set(generations)) > 1 else generations[0]

    @staticmethod
    def new_generation():
        return next(_generations)

    def changed(self, flakes, generation, succeeded):
        new = frozenset([generation])
        for flake in flakes:
            self.now[flake] = new if succeeded else self.now[flake] | new
            self.durable[flake] |= new
            if succeeded:
                self.doubted.discard(flake)

    def changed_sectors(self, flake, sectors, generation, succeeded):
        """`sectors` are some of the flake's. They change all at once, and the rest stay."""
        count = self.flake_size // SECTOR

        def overlaid(version):
            old = version if isinstance(version, tuple) else (version,) * count
            return tuple(generation if i in sectors else old[i] for i in range(count))

        new = frozenset(map(overlaid, self.now[flake]))
        self.now[flake] = new if succeeded else self.now[flake] | new
        # It may have been laid over a version that the flake had gone back to.
        self.durable[flake] |= set(map(overlaid, self.durable[flake])) if self.fragile else new

    def raced(self, writes):
        """Takes (flakes, generation, succeeded) of writes that may have landed in any order."""
        for flakes, _, succeeded in writes:
            for flake in flakes if succeeded else ():
                self.now[flake] = frozenset()
                self.doubted.discard(flake)
        for flakes, generation, _ in writes:
            self.changed(flakes, generation, False)

    def flushed(self):
        assert not self.unreported, f"a flush hides lost writes: flakes {sorted(self.unreported)}"
        self.durable = list(self.now)
        self.doubted = set()

    def flush_failed(self):
        if self.fragile:
            self.crashed()
            self.doubted = {flake for flake, now in enumerate(self.now) if len(now) > 1}

    def crashed(self):
        self.now = list(self.durable)
        self.unreported, self.doubted = set(), set()

    def check(self, flake, data):
        allowed = self.durable[flake] if self.fragile else self.now[flake]
        version = _STAMP.unpack_from(data)[1]
        if data != self.content(flake, version):
            version = self.version_of(data)
        if version not in allowed or data != self.content(flake, version):
            raise AssertionError(
                f"wrong data: flake {flake} reads {_STAMP.unpack_from(data)[0], version}, "
                f"not write {set(allowed)}"
            )
        if version not in self.now[flake]:
            self.unreported.add(flake)
        # What a read has shown may not flip back.
        if flake not in self.doubted:
            self.now[flake] = frozenset([version])
