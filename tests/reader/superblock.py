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
FAR = 2176
PROBE = 14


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
    # How far off the head's second copies are, or 0 if they are beside the first.
    far: int
    sector_size: int
    key_check: bytes
    rekeys: int
    # The nonce, and the old master key as it is stored.
    inherited: tuple[bytes, bytes]

    @property
    def name(self) -> bytes:
        return self.key_check if self.rekeys else self.checksum

    def keys(self, master: bytes) -> Keys:
        nonce, stored = self.inherited
        pad = Keys(master, self.salt).derive("inherited", nonce, 64)[32:]
        old = bytes(a ^ b for a, b in zip(stored, pad, strict=True)) if any(stored) else b""
        return Keys(master, self.salt, self.rekeys % 2, old)

    @property
    def nugget_size(self) -> int:
        return self.flake_size * self.nugget_flakes

    @property
    def addresses(self) -> tuple[int, ...]:
        return (*ADDRESSES, self.far) if self.far else ADDRESSES

    @property
    def refuges(self) -> list[tuple[int, ...]]:
        return [(at, at + self.far) if self.far else (at,) for at in range(1, PROBE)]

    @property
    def ring(self) -> list[int]:
        """The address of each slot."""
        return [RING + slot + slot % 2 * self.far for slot in range(self.ring_slots)]

    @property
    def state_area(self) -> Area:
        return Area(RING + self.ring_slots, 17, self.far or 34)

    def spill_addresses(self, chunk: int) -> tuple[int, int]:
        first = 84 + self.ring_slots + chunk % self.spill_slots
        return first, first + (self.far or self.spill_slots)

    @property
    def first_substitute(self) -> int:
        return self.head_end - self.far

    @property
    def head_end(self) -> int:
        return self.spill_addresses(self.spill_slots - 1)[1] + 1


def _parse(data: bytes, master: bytes) -> Superblock:
    magic, version, flake_shift, nugget_shift, ring, spill, far, sector_shift = struct.unpack_from(
        "<8sIBBHIHB", data
    )
    blocks, uuid, salt, check, label = struct.unpack_from("<Q16s32s32s48s", data, 24)
    rekeys, nonce, old = struct.unpack_from("<I28x16s32x32s", data, 160)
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
    if far not in (0, FAR) or sector_shift not in (0, *range(9, flake_shift + 1)):
        raise Damaged("the superblock's far or sector size is out of range")
    if version == 1 and (far or sector_shift or rekeys):
        raise Damaged("the superblock has fields that version 1 lacks")
    return Superblock(
        version, 1 << flake_shift, 1 << nugget_shift, ring, spill, blocks, uuid, salt,
        label.rstrip(b"\0"), data[4064:], far, 1 << (sector_shift or flake_shift),
        check, rekeys, (nonce, old),
    )  # fmt: skip


def load(drive: Drive, master: bytes) -> Superblock:
    copies: dict[int, Superblock] = {}
    errors = []
    for address in (*ADDRESSES, FAR):
        try:
            copy = _parse(drive.block(address), master)
        except (Damaged, Refused) as error:
            errors.append(error)
            continue
        if address in copy.addresses:
            copies[address] = copy
    if not copies:
        raise errors[0]
    first = copies[min(copies)]
    for data in map(drive.block, first.addresses):
        whole = hashlib.sha256(data[:4064]).digest() == data[4064:] and data[48:80] == first.salt
        if whole and int.from_bytes(data[160:164], "little") > first.rekeys:
            raise Refused("wrong key: a rekey has replaced it")
    bad = tuple(address for address in first.addresses if copies.get(address) != first)
    drive.fetched[0] = Block("super", first.addresses, bad)
    return first
