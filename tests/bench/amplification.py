# SPDX-License-Identifier: GPL-2.0
"""Blocks written to the drive for each block that the user writes."""

from .figures import Table
from .script import GIB, MIB, RAM_DISK, SLOT, Script
from .targets import VOLUME, Strongbox
from .throughput import direct

# Enough for the random writes to reach their steady state: many folds, and no free spares.
_RANDOM_BYTES = 512 * MIB


def measure() -> Table:
    """The body lies on dm-zero at first, so that the volume can be full."""
    script = Script("uml", memory_mib=4500)
    whole = f"0 {SLOT // 512} linear {RAM_DISK} 0"
    script.do(f"dmsetup create drive --table '{whole}'", "dmsetup mknodes")
    volume = Strongbox(script, "chacha8", "/dev/mapper/drive")
    head = volume.body_sector
    table = f"0 {head} linear {RAM_DISK} 0\\n{head} {SLOT // 512 - head} zero"
    script.do(f"printf '{table}' | dmsetup reload drive", "dmsetup resume drive")

    # The drive's own count is checked against the volume's in the tests.
    marks = [volume.status()]
    script.fio(volume.path, direct=1, rw="write", bs="4k", size=256 * MIB, fsync=1)
    marks.append(volume.status())
    volume.reformat()
    marks.append(volume.status())
    direct(volume, "write", VOLUME, 4, bs="1M")
    marks.append(volume.status())
    direct(volume, "write", 8 * GIB, 4, bs="1M")
    marks.append(volume.status())
    # Merges verify what they copy, which from here on is only what the random writes stored.
    script.do(f"dmsetup reload drive --table '{whole}'", "dmsetup resume drive")
    for seed in (1, 2):
        direct(volume, "randwrite", VOLUME, 32, io_size=_RANDOM_BYTES, norandommap=1, randseed=seed)
        marks.append(volume.status())
    script.run("write amplification")

    def between(first: int) -> str:
        a, b = marks[first : first + 2]
        drive, user = (b.field(name) - a.field(name) for name in ("drive_blocks", "user_blocks"))
        return f"{drive / user:.3f}"

    return Table(
        "Blocks written to the drive for each of the user's",
        [
            "Append",
            "Sequential overwrite",
            "4 KiB append + fsync",
            "Uniform random 4 KiB overwrite",
        ],
        [[between(2), between(3), between(0), between(5)]],
    )
