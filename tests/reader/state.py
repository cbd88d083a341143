# SPDX-License-Identifier: GPL-2.0
"""The state: policy, regions and pins."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from .crypts import name
from .drive import Damaged, Refused

STATE_SIZE = 65536
SPREAD_FEATURE = 1
REPAIRED_FEATURE = 2
_SIDES = ("absent", "live", "filling", "erasing")
_FORWARD = ("off", "write", "read", "reread")
_CONVERGE = ("idle", "sweeping", "erasing")


class Pin(NamedTuple):
    sector: int
    sectors: int
    crypt: str


@dataclass(frozen=True)
class RegionEntry:
    number: int
    start: int
    first_nugget: int
    nuggets: int
    spares: int
    expansion: int
    side: int
    salt: bytes
    # Written flakes by crypt.
    flakes: dict[str, int]
    # All 0 in a packed region.
    free_slots: int
    capacity: int


@dataclass(frozen=True)
class State:
    # Compatible, read-only-compatible, incompatible.
    features: tuple[int, ...]
    crypts_used: list[str]
    sectors: int
    # For each side: the crypt of new writes, and absent, live, filling or erasing.
    crypts: list[str]
    sides: list[str]
    read_side: int
    forward: str
    converge: str
    repinning: bool
    # That have ended.
    rekeys: int
    hints: dict[int, str]
    # Where converge, mirror and pin resume.
    progress: dict[str, int]
    regions: list[RegionEntry]
    pins: list[Pin]
    # For each substitute in use, the first sector of the slot that it replaces.
    substituted: list[int]


def _regions(data: bytes) -> list[RegionEntry]:
    found = []
    for number in range(32):
        offset = 4096 + 640 * number
        start, first, nuggets, spares, expansion, side, free, salt, capacity = (
            struct.unpack_from("<QQIIHB3xBx32sI", data, offset)
        )
        if not start:
            continue
        if start % 128 or not nuggets or not 1 <= spares <= 8192 or side > 1:
            raise Damaged(f"region {number} is malformed")
        spread = nuggets <= capacity <= 0xFFFF0000 and free <= 4
        if not spread and (capacity or free):
            raise Damaged(f"region {number} is neither packed nor spread")
        counts = struct.unpack_from("<64Q", data, offset + 128)
        flakes = {name(crypt): count for crypt, count in enumerate(counts) if count}
        found.append(
            RegionEntry(
                number, start, first, nuggets, spares, expansion, side, salt, flakes,
                free, capacity,
            )
        )  # fmt: skip
    return found


def _choice(names: tuple[str, ...], value: int) -> str:
    if value >= len(names):
        raise Damaged(f"the state has {value} for one of {names}")
    return names[value]


def parse(data: bytes) -> State:
    *features, used, sectors = struct.unpack_from("<5Q", data)
    if features[2] & ~(SPREAD_FEATURE | REPAIRED_FEATURE):
        raise Refused(f"incompatible features {features[2]:#x}")
    pins = struct.iter_unpack("<QQB7x", data[24576 : 24576 + 1536 * 24])
    resume = struct.unpack_from("<3Q", data, 80)
    return State(
        features=tuple(features),
        crypts_used=[name(crypt) for crypt in range(64) if used >> crypt & 1],
        sectors=sectors,
        crypts=[name(crypt) for crypt in data[64:66]],
        sides=[_choice(_SIDES, side) for side in data[66:68]],
        read_side=data[68],
        forward=_choice(_FORWARD, data[69]),
        converge=_choice(_CONVERGE, data[70]),
        repinning=bool(data[71]),
        rekeys=struct.unpack_from("<I", data, 112)[0],
        hints={hint: name(crypt) for hint, crypt in enumerate(data[72:80]) if crypt},
        progress=dict(zip(("converge", "mirror", "pin"), resume, strict=True)),
        substituted=[sector for sector in struct.unpack_from("<256Q", data, 2048) if sector],
        regions=_regions(data),
        pins=[Pin(first, count, name(crypt)) for first, count, crypt in pins if count],
    )
