# SPDX-License-Identifier: GPL-2.0
"""A whole volume at its current commit."""

import os
from collections.abc import Iterator
from typing import Self

from . import crypts, pending, ring, state, superblock
from .drive import BLOCK, SECTOR, Block, Damaged, Drive, Pointer
from .keys import BlockNames, FlakeKeys
from .region import NOWHERE, Flake, Region

_STATE_BLOCKS = 16


class Image:
    """`offset` is the table's, in sectors. Wherever `side` is None, it is the side to read.

    The drive must not change meanwhile. Raises Refused or Damaged if the volume does not open.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        key: bytes,
        offset: int = 0,
        binding_id: bytes | None = None,
    ) -> None:
        self._drive = Drive(path, offset)
        self._last: tuple[tuple[int, int], list[Flake]] | None = None
        try:
            self.superblock = superblock.load(self._drive, key)
            self.keys = self.superblock.keys(key)
            self._drive.names = BlockNames(self.keys, self.superblock.version)
            self._drive.refuges = self.superblock.refuges
            self.commits = ring.load(self._drive, self.superblock, self.keys)
            self.commit = ring.current(self._drive, self.commits, binding_id)
            self._recover()
        except BaseException:
            self.close()
            raise
        self.flake_size = self.superblock.flake_size
        self.sector_size = self.superblock.sector_size
        self.size = self.state.sectors * SECTOR

    def _recover(self) -> None:
        drive, commit, area = self._drive, self.commit, self.superblock.state_area
        root = drive.fetch("root", area.addresses(0, commit.root_slot), commit.root_hash)
        data = bytearray()
        for i in range(_STATE_BLOCKS):
            pointer = Pointer.of(root, i)
            data += drive.fetch("state", area.addresses(1 + i, pointer.slot), pointer.hash)

        self.pending = list(pending.entries(pending.stream(drive, self.superblock, commit)))
        self.changes = [entry for entry in self.pending if isinstance(entry, pending.Change)]
        for entry in self.pending:
            if isinstance(entry, pending.Patch):
                data[entry.offset : entry.offset + len(entry.data)] = entry.data
        self.state = state.parse(bytes(data))
        for number, sector in enumerate(self.state.substituted, self.superblock.first_substitute):
            drive.substitutes[drive.base + sector * SECTOR] = drive.base + number * BLOCK

        def in_use(entry: state.RegionEntry) -> bool:
            return self.state.sides[entry.side] in ("live", "filling")

        regions = [
            Region(
                drive, self.superblock, self.keys, entry,
                Pointer.of(root, _STATE_BLOCKS + entry.number),
                [c for c in self.changes if c.region == entry.number and in_use(entry)],
            )
            for entry in sorted(self.state.regions, key=lambda entry: entry.first_nugget)
        ]  # fmt: skip
        self.regions = [region for region in regions if in_use(region.entry)]
        # The blocks of each region that waits to be erased.
        self.dropped = [range(r.entry.start, r.end) for r in regions if r not in self.regions]

    def close(self) -> None:
        self._drive.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def regions_of(self, side: int | None = None) -> list[Region]:
        side = self.state.read_side if side is None else side
        return [region for region in self.regions if region.entry.side == side]

    def flake(self, index: int, side: int | None = None) -> Flake:
        nugget, i = divmod(index, self.superblock.nugget_flakes)
        for region in self.regions_of(side):
            number = nugget - region.entry.first_nugget
            if 0 <= number < region.entry.nuggets:
                if not self._last or self._last[0] != (region.entry.number, number):
                    self._last = (region.entry.number, number), region.flakes(number)
                return self._last[1][i]
        raise IndexError(f"no region of side {side} holds flake {index}")

    def flakes(self, side: int | None = None) -> Iterator[Flake]:
        """The written flakes, in order."""
        for region in self.regions_of(side):
            for number in region.touched():
                yield from (flake for flake in region.flakes(number) if flake.written)

    def keys_of(self, flake: Flake) -> FlakeKeys:
        nugget, i = divmod(flake.index, self.superblock.nugget_flakes)
        number = nugget - flake.region.entry.first_nugget
        return FlakeKeys(flake.region.keys[flake.parity], flake.keycount, flake.crypt_id, number, i)

    def secret(self, flake: Flake) -> bytes:
        return self.keys_of(flake).secret()

    def ciphertext(self, flake: Flake) -> bytes:
        """Of a written flake, verified."""
        if not flake.crypt_id or flake.expansion is None or flake.offset == NOWHERE:
            raise Damaged(f"the record of flake {flake.index} is lost")
        data = self._drive.read(flake.offset, self.flake_size)
        if crypts.tag(self.keys_of(flake), data, flake.expansion) != flake.tag:
            raise Damaged(f"the tag of flake {flake.index} is wrong")
        return data

    def intact(self, flake: Flake) -> bool:
        """Checks the tag without decrypting, which is slow for some crypts."""
        try:
            return not flake.written or bool(self.ciphertext(flake))
        except Damaged:
            return False

    def plaintext(self, flake: Flake) -> bytes:
        if not flake.written:
            return bytes(self.flake_size)
        return crypts.decrypt(self.keys_of(flake), self.ciphertext(flake), flake.expansion or b"")

    def read(self, offset: int = 0, size: int | None = None, side: int | None = None) -> bytes:
        end = self.size if size is None else min(offset + size, self.size)
        first, skip = divmod(offset, self.flake_size)
        indices = range(first, -(-end // self.flake_size))
        data = b"".join(self.plaintext(self.flake(index, side)) for index in indices)
        return data[skip : skip + end - offset]

    def blocks(self) -> list[Block]:
        """Every metadata block that the current commit leads to, by address."""
        for region in self.regions:
            _ = region.spares
            for number in region.touched():
                region.flakes(number)
        return [self._drive.fetched[address] for address in sorted(self._drive.fetched)]
