# SPDX-License-Identifier: GPL-2.0
"""Real devices that fail under a volume: a thin pool that fills, and a drive that vanishes."""

import errno
import os
import threading
from pathlib import Path
from random import Random

import pytest
from faults import SEED, tally
from faults.drive import FaultyDrive
from faults.rig import Rig, succeeds
from faults.thin import SIZE, ThinPool
from faults.workloads import mixed, use
from volumes import KIB, MIB, kernel_is_before, null_blk_node, run, wait_until

from lab import SCALE


@pytest.mark.parametrize("chunks", range(1, 26, max(1, 4 // SCALE)))
def test_a_full_thin_pool_gives_errors_and_keeps_flushed_data(new_drive, cleanup, chunks):
    pool = ThinPool(new_drive, cleanup, chunks, "1 error_if_no_space")
    rig = pool.rig.open()
    rig.ledger.fragile = True
    random, results = Random(SEED), []
    for first in range(0, rig.flakes, 8):
        results += [rig.write(first, 8), rig.flush(), *mixed(rig, random, 3 * (first > 100))]
    results.append(rig.order("fold"))
    assert pool.is_full() and not all(results)
    assert rig.last_errno == errno.ENOSPC and rig.status()["state"] == "rw"
    assert rig.unreadable() == set()
    rig.close()

    # The data can be copied off before the pool has grown.
    rig.open(read_only=True)
    assert rig.unreadable() == set()
    rig.close()
    rig.open()
    pool.resize(2 * SIZE)
    rig.ledger.fragile = False
    rig.check_healthy()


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
        self.power(True)
        self.path = null_blk_node(self.directory)

    def power(self, on):
        (self.directory / "power").write_text(str(int(on)))


# User-Mode Linux runs null_blk's timers on a task's stack, which KASAN's frames then overflow.
@pytest.mark.guests("uml")
def test_a_drive_that_is_unplugged_under_load(new_drive, cleanup):
    drive, random = Unpluggable(cleanup), Random(SEED)
    rig = Rig(new_drive, cleanup, device=drive.path, counter=True).open()
    rig.fill()
    rounds = 4 * SCALE
    for _ in range(rounds):
        unplug = threading.Timer(random.random() / 10, drive.power, [False])
        rig.ledger.fragile = True
        unplug.start()
        while unplug.is_alive():
            list(mixed(rig, random, 1))
        assert not rig.write(0)
        rig.unreadable()
        rig.flush()
        assert rig.status()["state"] == "rw"
        # It comes back as another device, so the volume must be opened again.
        rig.close()
        rig.ledger.fragile = False
        drive.power(True)
        rig.open()
        assert rig.unreadable() == set()
    rig.check_healthy()
    tally(rounds=rounds)


@pytest.mark.parametrize("closed", [False, True])
def test_a_drive_that_shrinks_to_nothing_and_returns(new_drive, cleanup, closed):
    rig = Rig(new_drive, cleanup, counter=True).open()
    random = Random(SEED)
    use(rig, random)
    assert rig.order("seal")
    image = rig.drive.image()
    # Those kernels let every request through to a drive of no sectors.
    os.truncate(rig.drive.file, 512 if kernel_is_before(6, 4) else 0)
    run("losetup", "--set-capacity", rig.drive.path)
    assert not all(list(mixed(rig, random, 40)))
    if closed:
        rig.close()
        assert not succeeds(rig.open)
    rig.drive.write(0, image)
    run("losetup", "--set-capacity", rig.drive.path)
    if closed:
        rig.open()
    rig.check_healthy()
    rig.reopen()
    rig.check_healthy()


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

    rounds = 3 * SCALE
    for number in range(rounds):
        with volume.mounted(tmp_path / "mount") as root:
            faulty.fail("rwf", skip=random.randrange(20, 150), how="torn")
            with pytest.raises(OSError) as failure:
                for index in range(1000):
                    save(root / f"{number}-{index}")
            # The filesystem may have turned read-only by then.
            assert failure.value.errno in (errno.EIO, errno.EROFS)
        if number % 2:
            volume.close()
            faulty.heal()
            volume.open()
        else:
            faulty.heal()
            # The page cache has an error to report, and so may the volume.
            succeeds(volume.flush)
            succeeds(volume.flush)
            volume.flush()
        with volume.mounted(tmp_path / "mount"):
            assert all(path.read_bytes() == data for path, data in synced.items())
    run(f"fsck.{filesystem}", "-f", "-n" if filesystem == "ext4" else "--dry-run", volume.path)
    volume.reopen()
    assert synced and run("strongbox", "verify", volume.name).stdout == ""
    tally(rounds=rounds, files=len(synced))
