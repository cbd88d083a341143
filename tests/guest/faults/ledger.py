# SPDX-License-Identifier: GPL-2.0
"""What each flake may read as, now and after a crash, when any request may fail."""

import itertools
import struct

ZEROS = 0
_STAMP = struct.Struct("<QQ")
# Shared, so that no two writes of a run look alike.
_generations = itertools.count(1)


class Ledger:
    """A flake holds its own number and that of the write, over and over.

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

    def content(self, flake, generation):
        stamp = _STAMP.pack(flake if generation else 0, generation)
        return stamp * (self.flake_size // len(stamp))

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
        generation = _STAMP.unpack_from(data)[1]
        allowed = self.durable[flake] if self.fragile else self.now[flake]
        if generation not in allowed or data != self.content(flake, generation):
            raise AssertionError(
                f"wrong data: flake {flake} reads {_STAMP.unpack_from(data)}, "
                f"not write {sorted(allowed)}"
            )
        if generation not in self.now[flake]:
            self.unreported.add(flake)
        # What a read has shown may not flip back.
        if flake not in self.doubted:
            self.now[flake] = frozenset([generation])
