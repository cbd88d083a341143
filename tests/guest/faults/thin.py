# SPDX-License-Identifier: GPL-2.0
"""A thin pool that is nearly full."""

from mapper import Device
from volumes import KIB, MIB, direct_write, run, wait_until

from .rig import Rig

CHUNK = 64 * KIB
SIZE = 4 * MIB


class ThinPool:
    """A rig on a thin device, and a second device that leaves it only so many chunks."""

    def __init__(self, new_drive, cleanup, free_chunks, when_full):
        self.arguments = (
            f"{new_drive(4 * MIB).path} {new_drive(2 * SIZE).path} {CHUNK // 512} 0 {when_full}"
        )
        self.pool = Device("pool").create()
        cleanup.callback(self.pool.remove)
        self.resize(SIZE)
        thin, filler = (self._add_device(number, cleanup) for number in range(2))
        self.rig = Rig(new_drive, cleanup, device=thin)
        # Format has wiped more than the two chunks that it needs.
        run("blkdiscard", "--force", "--offset", 2 * CHUNK, thin)
        wait_until(lambda: f" 2/{SIZE // CHUNK} " in self.pool.status(), "the chunks to return")
        # Commits the pool's metadata, which makes them reusable.
        run("dmsetup", "status", self.pool.name)
        direct_write(filler, 0, bytes(SIZE - (2 + free_chunks) * CHUNK))

    def _add_device(self, number, cleanup):
        self.pool.message(f"create_thin {number}")
        thin = Device(f"thin{number}").create()
        cleanup.callback(thin.remove)
        thin.load(SIZE // 512, "thin", f"{self.pool.path} {number}")
        thin.resume()
        return thin.path

    def resize(self, size):
        self.pool.load(size // 512, "thin-pool", self.arguments)
        self.pool.resume()

    def is_full(self):
        return "out_of_data_space" in self.pool.status()
