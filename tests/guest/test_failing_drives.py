# SPDX-License-Identifier: GPL-2.0
"""Real devices that fail under a volume: a thin pool that fills, and a drive that vanishes."""

import os
import threading
from pathlib import Path
from random import Random

import pytest
from faults import LONG, SEED, tally
from faults.drive import FaultyDrive
from faults.mapped import Mapped
from faults.rig import REASONS, Rig, succeeds
from faults.workloads import mixed, use
from volumes import KIB, MIB, direct_write, run, wait_until

CHUNK = 64 * KIB
SIZE = 4 * MIB


class ThinPool:
    """A rig on a thin device, and a second device that leaves it only so many chunks."""

    def __init__(self, new_drive, cleanup, free_chunks, when_full):
        self.arguments = (
            f"{new_drive(4 * MIB).path} {new_drive(2 * SIZE).path} {CHUNK // 512} 0 {when_full}"
        )
        self.pool = Mapped("pool")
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
        thin = Mapped(f"thin{number}")
        cleanup.callback(thin.remove)
        thin.load(SIZE // 512, "thin", f"{self.pool.path} {number}")
        thin.resume()
        return thin.path

    def resize(self, size):
        self.pool.load(size // 512, "thin-pool", self.arguments)
        self.pool.resume()

    def is_full(self):
        return "out_of_data_space" in self.pool.status()


@pytest.mark.parametrize("chunks", range(1, 26, 1 if LONG else 4))
def test_a_full_thin_pool_gives_errors_and_keeps_flushed_data(new_drive, cleanup, chunks):
    pool = ThinPool(new_drive, cleanup, chunks, "1 error_if_no_space")
    rig = pool.rig.open()
    random, results = Random(SEED), []
    for first in range(0, rig.flakes, 8):
        results += [rig.write(first, 8), rig.flush(), *mixed(rig, random, 3 * (first > 100))]
    results.append(rig.order("fold"))
    assert pool.is_full() and not all(results)
    status = rig.status()
    assert status["state"] == "rw" or status["reason"] in REASONS
    assert all(len(rig.ledger.now[flake]) > 1 for flake in rig.unreadable())
    rig.close()

    # The data can be copied off before the pool has grown.
    rig.open(read_only=True)
    assert rig.unreadable() == set()
    rig.close()
    pool.resize(2 * SIZE)
    rig.open().check_healthy()
    tally(**{status.get("reason", "rw"): 1})


def test_writes_that_a_full_thin_pool_holds_go_on_once_it_grows(new_drive, cleanup):
    pool = ThinPool(new_drive, cleanup, 12, "0")
    timeout = Path("/sys/module/dm_thin_pool/parameters/no_space_timeout")
    cleanup.callback(timeout.write_text, timeout.read_text())
    timeout.write_text("0")
    rig = pool.rig.open()
    grower = threading.Thread(
        target=lambda: (wait_until(pool.is_full, "a full pool"), pool.resize(2 * SIZE))
    )
    grower.start()
    use(rig, Random(SEED))
    grower.join()
    rig.reopen()
    rig.check_healthy()


class Unpluggable:
    """A null_blk drive, whose memory keeps its data while it has no power."""

    def __init__(self, cleanup):
        run("modprobe", "null_blk", "nr_devices=0")
        self.directory = Path("/sys/kernel/config/nullb/unpluggable")
        self.directory.mkdir()
        cleanup.callback(self.directory.rmdir)
        # Each request takes a millisecond, so that some are in flight when it goes.
        settings = {"size": 4, "memory_backed": 1, "irqmode": 2, "completion_nsec": 10**6}
        for name, value in settings.items():
            (self.directory / name).write_text(str(value))
        self.path = f"/dev/{self.directory.name}"
        self.power(True)

    def power(self, on):
        (self.directory / "power").write_text(str(int(on)))


# User-Mode Linux runs null_blk's timers on a task's stack, which KASAN's frames then overflow.
@pytest.mark.guests("uml")
def test_a_drive_that_is_unplugged_under_load(new_drive, cleanup):
    drive, random = Unpluggable(cleanup), Random(SEED)
    rig = Rig(new_drive, cleanup, device=drive.path, counter=True).open()
    rig.fill()
    rounds = 100 if LONG else 4
    for _ in range(rounds):
        unplug = threading.Timer(random.random() / 10, drive.power, [False])
        unplug.start()
        while unplug.is_alive():
            list(mixed(rig, random, 1))
        assert not rig.write(0)
        rig.unreadable()
        if not rig.flush():
            assert rig.status()["reason"] in REASONS
        rig.close()
        drive.power(True)
        rig.open()
        assert rig.unreadable() == set()
    rig.check_healthy()
    tally(rounds=rounds)


def test_a_drive_that_shrinks_to_nothing_and_returns(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, counter=True).open()
    random = Random(SEED)
    use(rig, random)
    image = rig.drive.image()
    os.truncate(rig.drive.file, 0)
    run("losetup", "--set-capacity", rig.drive.path)
    assert not all(list(mixed(rig, random, 40)))
    rig.close()
    assert not succeeds(rig.open)
    rig.drive.write(0, image)
    run("losetup", "--set-capacity", rig.drive.path)
    rig.open().check_healthy()


@pytest.mark.parametrize("filesystem", ["ext4", "f2fs"])
def test_synced_files_outlive_the_drive(new_drive, new_volume, cleanup, tmp_path, filesystem):
    faulty = FaultyDrive(new_drive(96 * MIB))
    cleanup.callback(faulty.remove)
    volume = new_volume(device=faulty.path).open()
    run(f"mkfs.{filesystem}", "-q", volume.path)
    (tmp_path / "mount").mkdir()
    random, synced = Random(SEED), {}

    def save(path):
        data = random.randbytes(random.randrange(1, 100 * KIB))
        with path.open("wb", buffering=0) as file:
            file.write(data)
            os.fsync(file.fileno())
        synced[path] = data

    rounds = 40 if LONG else 3
    for number in range(rounds):
        with volume.mounted(tmp_path / "mount") as root:
            faulty.fail("rwf", skip=random.randrange(20, 150), how="torn")
            with pytest.raises(OSError):
                for index in range(1000):
                    save(root / f"{number}-{index}")
        volume.close()
        faulty.heal()
        with volume.open().mounted(tmp_path / "mount"):
            assert all(path.read_bytes() == data for path, data in synced.items())
    run(f"fsck.{filesystem}", "-f", "-n" if filesystem == "ext4" else "--dry-run", volume.path)
    assert synced and volume.status()["integrity_errors"] == 0
    tally(rounds=rounds, files=len(synced))
