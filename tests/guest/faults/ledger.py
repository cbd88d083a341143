# SPDX-License-Identifier: GPL-2.0
"""What each flake may read as, now and after a crash, when any request may fail."""

import itertools
import struct

ZEROS = 0
_STAMP = struct.Struct("<QQ")
# Shared, so that no two writes of a run look alike.
_generations = itertools.count(1)


class Ledger:
    """A flake holds its own number and that of the write, over and over."""

    def __init__(self, flakes, flake_size):
        self.flake_size = flake_size
        self.now = [frozenset([ZEROS])] * flakes
        self.durable = list(self.now)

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

    def flushed(self):
        self.durable = list(self.now)

    def crashed(self):
        self.now = list(self.durable)

    def check(self, flake, data):
        generation = _STAMP.unpack_from(data)[1]
        if generation not in self.now[flake] or data != self.content(flake, generation):
            raise AssertionError(
                f"flake {flake} reads {data[:16].hex()}..., not write {sorted(self.now[flake])}"
            )
        # What a read has shown may not flip back.
        self.now[flake] = frozenset([generation])
