# SPDX-License-Identifier: GPL-2.0
"""The superblock, and the layout that follows from it."""

import hashlib
import struct
from dataclasses import dataclass

from .drive import Area, Block, Damaged, Drive, Refused
from .keys import Keys

ADDRESSES = (0, 15)
MAGIC = b"STRNGBOX"
RING = 16


@dataclass(frozen=True)
class Superblock:
    version: int
    flake_size: int
    nugget_flakes: int
    ring_slots: int
    spill_slots: int
    blocks: int
    uuid: bytes
    salt: bytes
    label: bytes
    checksum: bytes

    @property
    def nugget_size(self) -> int:
        return self.flake_size * self.nugget_flakes

    @property
    def state_area(self) -> Area:
        return Area(RING + self.ring_slots, 17, 2)

    def spill_addresses(self, chunk: int) -> tuple[int, int]:
        first = self.state_area.end + chunk % self.spill_slots
        return first, first + self.spill_slots


def _parse(data: bytes, master: bytes) -> Superblock:
    magic, version, flake_shift, nugget_shift, ring, spill, blocks, uuid, salt, check, label = (
        struct.unpack_from("<8sIBBHI4xQ16s32s32s48s", data)
    )
    if magic != MAGIC:
        raise Refused("no volume here")
    if hashlib.sha256(data[:4064]).digest() != data[4064:]:
        raise Damaged("the superblock's checksum is wrong")
    if version not in (1, 2):
        raise Refused(f"format version {version} is unknown")
    keys = Keys(master, salt)
    if keys.derive("key check") != check:
        raise Refused("wrong key")
    if keys.mac("superblock", data[:4032]) != data[4032:4064]:
        raise Damaged("the superblock's HMAC is wrong")
    if not (9 <= flake_shift <= 12 and nugget_shift <= 7 and 8 <= ring <= 64):
        raise Damaged("the superblock's geometry is out of range")
    if spill.bit_count() != 1 or not 32 <= spill <= 1024:
        raise Damaged("the superblock's spill_slots is out of range")
    return Superblock(
        version, 1 << flake_shift, 1 << nugget_shift, ring, spill, blocks, uuid, salt,
        label.rstrip(b"\0"), data[4064:],
    )  # fmt: skip


def load(drive: Drive, master: bytes) -> Superblock:
    good = []
    errors: dict[int, Exception] = {}
    for address in ADDRESSES:
        try:
            good.append(_parse(drive.block(address), master))
        except (Damaged, Refused) as error:
            errors[address] = error
    if not good:
        raise errors[0]
    drive.fetched[0] = Block("super", ADDRESSES, tuple(errors))
    return good[0]
