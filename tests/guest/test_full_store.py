# SPDX-License-Identifier: GPL-2.0
"""A thin pool, or the filesystem under a sparse image, runs out of space beneath a volume."""

import errno
import os

import pytest
from faults.ext4 import load, save
from faults.rig import Rig
from mapper import Device
from volumes import BLOCK, KIB, MIB, Drive, kernel_is_before, run, wait_until

SIZE, ROOM = 64 * MIB, 16 * MIB
REOPEN = pytest.mark.parametrize("reopen", [False, True], ids=["left-open", "reopened"])


class SparseFile:
    def __init__(self, _new_drive, cleanup, directory):
        self.directory = directory / "small"
        self.directory.mkdir()
        run("mount", "-t", "tmpfs", "-o", f"size={ROOM}", "tmpfs", self.directory)
        cleanup.callback(run, "umount", "--lazy", self.directory)
        drive = Drive(self.directory, SIZE)
        cleanup.callback(drive.detach)
        self.path = drive.path

    def free(self):
        return os.statvfs(self.directory).f_bavail * BLOCK

    def grow(self):
        run("mount", "-o", f"remount,size={2 * SIZE}", self.directory)


class Pool:
    CHUNK = 64 * KIB

    def __init__(self, new_drive, cleanup, _directory):
        drives = f"{new_drive(4 * MIB).path} {new_drive(2 * SIZE).path}"
        self.arguments = f"{drives} {self.CHUNK // 512} 0 1 error_if_no_space"
        self.pool = Device("pool").create()
        cleanup.callback(self.pool.remove)
        self._resize(ROOM)
        self.pool.message("create_thin 0")
        thin = Device("thin").create()
        cleanup.callback(thin.remove)
        thin.load(SIZE // 512, "thin", f"{self.pool.path} 0")
        thin.resume()
        self.path = thin.path

    def _resize(self, size):
        self.pool.load(size // 512, "thin-pool", self.arguments)
        self.pool.resume()

    def free(self):
        # This also commits the pool's metadata, which makes freed chunks reusable.
        used, total = run("dmsetup", "status", self.pool.name).stdout.split()[5].split("/")
        return (int(total) - int(used)) * self.CHUNK

    def grow(self):
        self._resize(2 * SIZE)


@pytest.fixture(params=[SparseFile, Pool])
def store(request, new_drive, cleanup, tmp_path):
    if request.param is SparseFile and kernel_is_before(5, 11):
        pytest.skip("this kernel's loop devices give EIO for a full filesystem")
    return request.param(new_drive, cleanup, tmp_path)


@pytest.fixture
def full(store, new_drive, cleanup):
    """A rig, and how many of its flakes were written and flushed before space ran out."""
    rig = Rig(new_drive, cleanup, device=store.path, nuggets=64, nugget_flakes=128, spares=16)
    rig.open()
    written = 0
    while rig.write(written, 32):
        assert rig.flush()
        written += 32
    assert rig.last_errno == errno.ENOSPC and written * BLOCK > ROOM // 2
    return rig, written


def test_a_full_store_is_named_and_growing_it_is_the_cure(store, full):
    rig, written = full
    assert (rig.status()["state"], rig.status()["fault"]) == ("rw", "no_space")
    assert rig.unreadable() == set()
    store.grow()
    assert rig.write(written, 256) and rig.flush()
    wait_until(lambda: rig.status()["fault"] == "-", "a fold that the full store failed", 60)
    assert rig.status()["lost_flakes"] == 0
    rig.check_healthy()


@REOPEN
def test_a_full_store_takes_overwrites(full, reopen):
    rig, written = full
    if reopen:
        rig.reopen()
    for flake in [*range(0, written, 100), *range(5)]:
        assert rig.write(flake, 2) and rig.flush(), flake
    rig.reopen()
    assert rig.unreadable() == set()


@REOPEN
def test_discards_free_a_full_store(store, full, reopen):
    rig, written = full
    if reopen:
        rig.reopen()
    assert rig.discard(0, 1024) and rig.flush()
    wait_until(lambda: store.free() > 3 * MIB, "the space to return", seconds=60)
    assert rig.write(written, 256) and rig.flush()
    rig.reopen()
    assert rig.unreadable() == set()


@REOPEN
def test_deleting_and_trimming_frees_a_full_store(store, new_volume, tmp_path, reopen):
    volume, root = new_volume(device=store.path).open("allow_discards"), tmp_path / "mount"
    root.mkdir()
    run("mkfs.ext4", "-q", "-b", BLOCK, "-N", 512, "-E", "nodiscard", volume.path)
    kept = os.urandom(MIB)
    with volume.mounted(root):
        save(root / "kept", kept)
        with pytest.raises(OSError) as refusal:
            for offset in range(0, 2 * ROOM, MIB):
                save(root / "big", kept, offset)
        # That ext4 has one error for any write that fails beneath it.
        assert refusal.value.errno == (errno.EIO if kernel_is_before(5, 11) else errno.ENOSPC)
        assert volume.status()["state"] == "rw" and store.free() < MIB
    if reopen:
        volume.reopen()
    with volume.mounted(root):
        (root / "big").unlink()
        run("sync", "--file-system", root)
        run("fstrim", root)
        wait_until(lambda: store.free() > 3 * MIB, "the space to return", seconds=60)
        save(root / "new", kept)
    volume.reopen()
    run("e2fsck", "-f", "-n", volume.path)
    with volume.mounted(root):
        assert load(root / "kept") == load(root / "new") == kept
    run("strongbox", "verify", volume.name)


def test_a_trim_keeps_the_free_slots_that_overwrites_need(new_drive, cleanup, tmp_path):
    store = SparseFile(new_drive, cleanup, tmp_path)
    rig = Rig(new_drive, cleanup, "--free-slots", 4, device=store.path, nuggets=64,
              nugget_flakes=128, spares=16).open()  # fmt: skip
    assert rig.write(0, 256) and rig.flush() and rig.write(5) and rig.flush()
    before = store.free()
    assert rig.discard(100) and rig.discard(128, 64) and rig.flush()
    wait_until(lambda: store.free() >= before + 48 * BLOCK, "the trim", 30)
    with pytest.raises(OSError, match="No space"):
        (store.directory / "filler").write_bytes(bytes(ROOM))
    assert all(rig.write(5) and rig.flush() for _ in range(4))
