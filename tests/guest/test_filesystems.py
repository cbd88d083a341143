# SPDX-License-Identifier: GPL-2.0
"""Real filesystems: filled, emptied, refilled, trimmed and reopened."""

import errno
import hashlib
import itertools
import os
import random
import signal
import time

import pytest
from volumes import KIB, MIB, run, wait_until

# How each is made, mounted and checked. NILFS2 has no fsck.
FILESYSTEMS = {
    "f2fs": (["mkfs.f2fs", "-q"], "nodiscard", ["fsck.f2fs", "--dry-run", "-f"]),
    "ext4-ordered": (["mkfs.ext4", "-q"], "data=ordered", ["e2fsck", "-fn"]),
    "ext4-journalled": (["mkfs.ext4", "-q"], "data=journal", ["e2fsck", "-fn"]),
    "nilfs2": (["mkfs.nilfs2", "-q", "-B", 256], "nogc", None),
}


def fill(root, prefix, rng, limit=None):
    """Writes files until the filesystem is full, or `limit` bytes are."""
    digests, total = {}, 0
    for number in itertools.count():
        data = rng.randbytes(rng.choice([100, 5 * KIB, 70 * KIB, 900 * KIB, 2 * MIB]))
        total += len(data)
        path = root / f"{prefix}{number}"
        if limit and total > limit:
            return digests
        try:
            with path.open("wb") as file:
                file.write(data)
                file.flush()
                if number % 8 == 0:
                    os.fsync(file.fileno())
        except OSError as error:
            assert error.errno == errno.ENOSPC
            path.unlink(missing_ok=True)
            return digests
        digests[path.name] = hashlib.sha256(data).digest()
    raise AssertionError


def contents(root):
    files = (path for path in root.iterdir() if path.is_file() and path.name[0] != ".")
    return {path.name: hashlib.sha256(path.read_bytes()).digest() for path in files}


def delete(root, digests, names):
    for name in names:
        (root / name).unlink()
        del digests[name]
    os.sync()


def collect_garbage(volume, root, directory):
    """Runs NILFS2's cleaner until it has freed 24 MiB."""
    settings = directory / "cleaner.conf"
    settings.write_text(
        "protection_period 0\nmin_clean_segments 0\nnsegments_per_clean 8\ncleaning_interval 0.01\n"
    )
    # It takes only segments from an earlier second than the last write.
    time.sleep(1.1)
    os.utime(root)
    os.sync()
    free = os.statvfs(root).f_bfree
    started = run("nilfs_cleanerd", "-c", settings, os.path.realpath(volume.path), root)
    pid = int(started.stdout.split("=")[1])
    try:
        wait_until(lambda: os.statvfs(root).f_bfree > free + 24 * MIB // 4096, "the cleaner", 60)
    finally:
        os.kill(pid, signal.SIGTERM)
    wait_until(lambda: not is_running(pid), "the cleaner to end")


def is_running(pid):
    return run("ps", "-o", "stat=", "-p", pid, check=False).stdout[:1] not in ("", "Z")


@pytest.mark.parametrize("name", FILESYSTEMS)
def test_a_filesystem_survives_its_life_cycle(new_volume, tmp_path, name):
    mkfs, options, fsck = FILESYSTEMS[name]
    rng, root = random.Random(name), tmp_path / "root"
    root.mkdir()
    # On a device with larger sectors than the default, NILFS2 in Linux 6.12 trims the wrong ones.
    volume = new_volume("--spares", 16, size=256 * MIB)
    volume.open("allow_discards")
    run(*mkfs, volume.path)
    mount = ("-t", name.split("-")[0], "-o", options)

    with volume.mounted(root, *mount):
        # NILFS2 needs free segments even to delete, and frees them only by collecting.
        digests = fill(root, "first", rng, 110 * MIB if name == "nilfs2" else None)
        assert len(digests) > 80
        delete(root, digests, rng.sample(sorted(digests), len(digests) * 3 // 4))
        if name == "nilfs2":
            collect_garbage(volume, root, tmp_path)
        digests |= fill(root, "second", rng, 80 * MIB)
        delete(root, digests, rng.sample(sorted(digests), len(digests) // 3))
        if name == "nilfs2":
            collect_garbage(volume, root, tmp_path)
        before = volume.flakes()["chacha20"]
        run("fstrim", root)
        assert volume.flakes()["chacha20"] < before
    # NILFS2 has not come round to its first segments yet.
    assert volume.status()["merges"] or name == "nilfs2"

    volume.reopen()
    if fsck:
        run(*fsck, volume.path)
    with volume.mounted(root, *mount):
        assert contents(root) == digests
    assert volume.status()["integrity_errors"] == 0


def test_by_default_trimming_cannot_harm_nilfs2(new_volume, tmp_path):
    volume, root, data = new_volume(size=256 * MIB).open(), tmp_path / "root", os.urandom(30 * MIB)
    root.mkdir()
    run(*FILESYSTEMS["nilfs2"][0], volume.path)
    with volume.mounted(root, "-t", "nilfs2", "-o", "nogc,discard"):
        (root / "file").write_bytes(data)
        os.sync()
        trim = run("fstrim", root, check=False)
    with volume.mounted(root, "-t", "nilfs2", "-o", "nogc"):
        assert hashlib.sha256(data).digest() == contents(root)["file"]
    assert trim.returncode and "not supported" in trim.stderr
