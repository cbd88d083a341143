# SPDX-License-Identifier: GPL-2.0
"""What a device with a volatile write cache may hold after a power cut.

The same rules say what the drive may do to the module, and what the module may do to its user:

- A write is durable once it has completed with FUA, or once a flush that was issued after its
  completion has itself completed.
- Until then, from the moment that it is issued, any of it may have reached the medium.
- Of two writes that were in flight together, either may win.
"""

import random
from collections import Counter

from .timeline import DISCARD, FLUSH, FUA, Request

SECTOR = 512

# By the number of the unit, such as a flake. Those that are left out hold zeros.
Contents = dict[int, bytes]


class Cache:
    def __init__(self, unit: int, contents: Contents) -> None:
        self.unit = unit
        self.zero = bytes(unit)
        self.durable = dict(contents)
        self._volatile: dict[Request, None] = {}
        # For each unit that is in doubt, the writes that no durable one has replaced.
        self._rivals: dict[int, dict[Request, bytes]] = {}

    def _units(self, write: Request) -> range:
        assert not (write.offset | write.size) % self.unit, f"{write} is not in whole units"
        return range(write.offset // self.unit, (write.offset + write.size) // self.unit)

    def advance(self, position: int, request: Request) -> None:
        if position == request.issued:
            if not request.flags & FLUSH:
                self._issue(request)
        elif request.flags & FLUSH:
            for write in [w for w in self._volatile if w.completed < request.issued]:
                self._settle(write)
        elif request.flags & FUA:
            self._settle(request)

    def _issue(self, write: Request) -> None:
        self._volatile[write] = None
        for i, number in enumerate(self._units(write)):
            data = write.data[i * self.unit : (i + 1) * self.unit]
            self._rivals.setdefault(number, {})[write] = (
                self.zero if write.flags & DISCARD else data
            )

    def _settle(self, write: Request) -> None:
        del self._volatile[write]
        for number in self._units(write):
            rivals = self._rivals.get(number, {})
            if write not in rivals:
                continue
            self.durable[number] = rivals[write]
            rivals = {w: data for w, data in rivals.items() if w.completed > write.issued}
            if len(rivals) > 1:
                self._rivals[number] = rivals
            else:
                del self._rivals[number]

    def allows(self, number: int, data: bytes) -> bool:
        return (
            data == self.durable.get(number, self.zero)
            or data in self._rivals.get(number, {}).values()
        )

    def torn(self, contents: Contents, together: int) -> int | None:
        """A unit that lacks a write which another has, in a row of that many that change as one."""
        for number, rivals in self._rivals.items():
            data = contents.get(number, self.zero)
            sources = [write for write, its in rivals.items() if its == data]
            if len(sources) != 1 or data == self.durable.get(number, self.zero):
                continue
            first = number - number % together
            for other in range(first, first + together):
                others = self._rivals.get(other, {})
                no_older = (its for w, its in others.items() if w.completed > sources[0].issued)
                if sources[0] in others and contents.get(other, self.zero) not in no_older:
                    return other
        return None

    def cut(self, rng: random.Random, fates: Counter[str]) -> Contents:
        """One of the states that a cut could leave now. Counts what became of volatile writes."""
        # Most faults show in the extremes: nearly all lost, or nearly all kept.
        kept = rng.choice((0.1, 0.5, 0.5, 0.9, 1.0))
        torn = rng.choice((0.0, 0.1, 0.5))
        fate = {
            write: "lost" if rng.random() >= kept else "torn" if rng.random() < torn else "kept"
            for write in self._volatile
        }
        fates.update(fate.values())

        contents = dict(self.durable)
        for number, rivals in self._rivals.items():
            for write in sorted(rivals, key=lambda write: write.completed):
                if fate.get(write, "kept") == "kept":
                    contents[number] = rivals[write]
                elif fate[write] == "torn":
                    versions = contents.get(number, self.zero), rivals[write]
                    contents[number] = b"".join(
                        versions[rng.getrandbits(1)][at : at + SECTOR]
                        for at in range(0, self.unit, SECTOR)
                    )
        return contents
