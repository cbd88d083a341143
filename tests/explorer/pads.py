# SPDX-License-Identifier: GPL-2.0
"""P1: no keystream covers two plaintexts.

Two checks, since neither sees everything:

- The drive's. Every flake that a workload writes starts with the same bytes, so two ciphertexts
  that start alike share a pad, and must be copies of each other. This needs no key, and sees
  writes that no commit ever recorded.
- The records'. All that a flake's secret is derived from must never come with two tags. This holds
  whatever the plaintext, and sees a reused Poly1305 key even if Freestyle's pepper hides it.
"""

import reader

from .timeline import DRIVE, META, Timeline

KNOWN_PLAINTEXT = bytes(16)


class Reuse(AssertionError):
    pass


class Pads:
    def __init__(self) -> None:
        self.ciphertexts: dict[bytes, int] = {}
        self.records: dict[tuple[bytes, int, bytes, int], bytes] = {}

    def add_writes(self, timeline: Timeline, flake_size: int) -> None:
        erased = bytes(flake_size)
        for position, write in enumerate(timeline):
            if write.channel != DRIVE or write.flags & META or position != write.issued:
                continue
            for at in range(0, len(write.data), flake_size):
                flake = write.data[at : at + flake_size]
                if flake == erased:
                    continue
                digest = hash(flake)
                if self.ciphertexts.setdefault(flake[: len(KNOWN_PLAINTEXT)], digest) != digest:
                    raise Reuse(f"pad reused: for a second ciphertext, at {write.offset + at:#x}")

    def add_records(self, image: reader.Image) -> None:
        for side in (0, 1):
            for flake in image.flakes(side):
                inputs = flake.region.entry.salt, flake.index, flake.keycount, flake.crypt_id
                if self.records.setdefault(inputs, flake.tag) != flake.tag:
                    raise Reuse(f"pad reused: flake {flake.index} has one secret with two tags")
