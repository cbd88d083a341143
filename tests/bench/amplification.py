# SPDX-License-Identifier: GPL-2.0
"""Blocks written to the drive for each block that the user writes."""

from .figures import Table
from .script import GIB, MIB, RAM_DISK, SLOT, Script
from .targets import VOLUME, Strongbox
from .throughput import direct

# Enough for the random writes to reach their steady state: many folds.
_RANDOM_BYTES = 512 * MIB
# The sectors of a leaf's two slots.
_CHUNK = 16


def _store(volume: Strongbox, data: bool) -> None:
    """Stripes the cells so that all leaves fall in one stripe. The others may lie on dm-zero."""
    cell = (128 + volume.region["free_slots"] + 2) * 8
    stripes = cell // _CHUNK
    first = volume.offset + volume.region["leaves"] * 8 + _CHUNK - cell
    cells = (SLOT // 512 - first) // cell
    drives = [RAM_DISK if data else "/dev/mapper/void"] * (stripes - 1) + [RAM_DISK]
    parts = (f"{drive} {first + i * cells * _CHUNK}" for i, drive in enumerate(drives))
    striped = f"{first} {cells * cell} striped {stripes} {_CHUNK} {' '.join(parts)}"
    table = f"0 {first} linear {RAM_DISK} 0\\n{striped}"
    volume.script.do(f"printf '{table}' | dmsetup reload drive", "dmsetup resume drive")


def _measure(size: int) -> list[str]:
    """The flakes are dropped at first, so that the volume can be full."""
    script = Script("uml", memory_mib=4500)
    script.do(
        f"dmsetup create drive --table '0 {SLOT // 512} linear {RAM_DISK} 0'",
        f"dmsetup create void --table '0 {SLOT // 512} zero'",
        "dmsetup mknodes",
    )
    volume = Strongbox(script, "aegis256x2", "/dev/mapper/drive", size)
    _store(volume, data=False)

    # The drive's own count is checked against the volume's in the tests.
    marks = [volume.status()]
    script.fio(volume.path, direct=1, rw="write", bs="4k", size=256 * MIB, fsync=1)
    marks.append(volume.status())
    volume.reformat()
    marks.append(volume.status())
    direct(volume, "write", size, 4, bs="1M")
    marks.append(volume.status())
    direct(volume, "write", 8 * GIB, 4, bs="1M")
    marks.append(volume.status())

    # Merges verify what they copy, which from here on is only what the random writes stored.
    _store(volume, data=True)
    for seed in (1, 2):
        direct(volume, "randwrite", size, 32, io_size=_RANDOM_BYTES, norandommap=1, randseed=seed)
        marks.append(volume.status())
    script.run("write amplification")

    def rise(first: int, field: str) -> int:
        return marks[first + 1].field(field) - marks[first].field(field)

    blocks = (f"{rise(i, 'drive_blocks') / rise(i, 'user_blocks'):.3f}" for i in (2, 3, 0, 5))
    return [f"{size // GIB} GiB", *blocks, f"{rise(5, 'user_blocks') // rise(5, 'commits'):,}"]


def measure() -> Table:
    return Table(
        "Blocks written to the drive for each of the user's",
        [
            "Volume",
            "Append",
            "Sequential overwrite",
            "4 KiB append + fsync",
            "Uniform random 4 KiB overwrite",
            "Those overwrites for each commit",
        ],
        [_measure(size) for size in (VOLUME, 16 * GIB)],
    )
