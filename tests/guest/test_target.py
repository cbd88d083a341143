# SPDX-License-Identifier: GPL-2.0
"""The target's interface: tables, refusals, keys, status, and what it writes when."""

import errno
import hashlib
import os
from pathlib import Path

import pytest
from volumes import BLOCK, GIB, MIB, NUGGET, KernelLog, direct_read, error_of, run, wait_until

DATA = os.urandom(NUGGET)
NO_TIMED_SEAL = "seal:3600"
COMMIT = "ab" * 32


def refusal(volume, table, read_only=False):
    """Gives what dmsetup and the kernel say. Nothing may be written or left."""
    before = volume.drive.image()
    with KernelLog() as log:
        result = volume.create(table, read_only, check=False)
    assert result.returncode and not volume.is_open()
    assert volume.drive.image() == before
    assert volume.key.hex() not in log.text
    return result.stderr + log.text


def refused(volume, table, code, cause):
    said = refusal(volume, table)
    assert os.strerror(code) in said and cause in said, said


def drive_writes(volume):
    """Sectors written, by the drive's own count."""
    with open(f"/sys/block/{os.path.basename(volume.drive.path)}/stat") as stat:
        return int(stat.read().split()[6])


def test_each_malformed_argument_has_its_own_message(new_volume):
    volume = new_volume(size=8 * MIB)
    key, device, sectors = volume.key.hex(), volume.device, volume.size // 512
    good = f"{key} {device} 0 none"
    for arguments, cause in [
        (f"{key} {device} 0", "Expected <key>"),
        (f"{key[2:]} {device} 0 none", "64 hex digits"),
        (f"zz{key[2:]} {device} 0 none", "64 hex digits"),
        (f":64:logon:x {device} 0 none", "must have 32 bytes"),
        (f":32:big_key:x {device} 0 none", "Unknown key type"),
        (f":32:user: {device} 0 none", "description is empty"),
        (f"{key} {device} -8 none", "number of sectors"),
        (f"{key} {device} 99999999999999999999 none", "number of sectors"),
        (f"{key} {device} 0 abacus", "ounter"),
        (f"{good} 2 allow_discards", "option count"),
        (f"{good} allow_discards", "option count"),
        (f"{good} 1 discard", "Unknown option"),
        (f"{good} 1 allow_discards:1", "takes no value"),
        (f"{good} 1 cache_kib:15", "cache_kib takes"),
        (f"{good} 1 cache_kib", "cache_kib takes"),
        (f"{good} 1 seal:often", "seal takes"),
        (f"{good} 1 background_kibps:1e3", "background_kibps takes"),
        (f"{good} 2 seal:1 seal:flush", "given twice"),
        (f"{good} 1 accept_rollback:{COMMIT}", "accept_rollback takes"),
        (f"{good} 1 rebind:{COMMIT}:0:00", "rebind takes"),
        (f"{good} 2 ignore_counter accept_rollback:{COMMIT}:1", "exclude one another"),
        (f"{good} 1 ignore_counter", "read-only table"),
    ]:
        refused(volume, f"0 {sectors} strongbox {arguments}", errno.EINVAL, cause)
    refused(volume, f"0 {sectors - 1} strongbox {good}", errno.EINVAL, "whole flakes")
    refused(volume, f"0 {sectors + 8} strongbox {good}", errno.EINVAL, "longer than the volume")
    assert "Cannot open the drive" in refusal(volume, volume.table().replace(device, "/dev/none"))


def test_an_offset_within_a_sector_of_the_drive_is_refused(new_volume, new_drive):
    drive = new_drive(8 * MIB, 4096)
    volume = new_volume(device=drive.path)
    volume.drive = drive
    refused(volume, volume.table().replace(" 0 none", " 4 none"), errno.EINVAL, "offset")


def test_a_wrong_or_missing_key_is_refused(new_volume):
    volume = new_volume(size=8 * MIB)
    table, key = volume.table(), volume.key.hex()
    refused(volume, table.replace(key, "00" * 32), errno.EKEYREJECTED, "Wrong key")
    refused(volume, table.replace(key, ":32:logon:no:key"), errno.ENOKEY, "not in the keyring")


def test_a_device_that_is_no_volume_is_refused(new_volume):
    volume = new_volume(size=8 * MIB)
    run("mkfs.ext4", "-qF", volume.device)
    refused(volume, volume.table(), errno.EMEDIUMTYPE, "No strongbox volume")
    beyond = volume.table().replace(" 0 none", " 800000 none")
    refused(volume, beyond, errno.EMEDIUMTYPE, "No strongbox volume")


def test_a_truncated_drive_is_refused(new_volume):
    volume = new_volume(size=8 * MIB)
    os.truncate(volume.drive.file, (volume.dump()["blocks"] - 1) * BLOCK)
    run("losetup", "--set-capacity", volume.device)
    refused(volume, volume.table(), errno.ENOSPC, "truncated")


def test_a_newer_format_is_refused(new_volume):
    volume = new_volume(size=8 * MIB)
    block = bytearray(volume.drive.read(0, BLOCK))
    block[8] = 3
    block[-32:] = hashlib.sha256(block[:-32]).digest()
    for copy in 0, 15:
        volume.drive.write(copy * BLOCK, block)
    refused(volume, volume.table(), errno.EPROTONOSUPPORT, "newer than this module")


def test_a_second_writer_is_refused_by_any_path(new_volume, new_drive):
    volume = new_volume(size=8 * MIB).open()
    clone = new_drive(8 * MIB)
    clone.write(0, volume.drive.image())
    for device in volume.device, clone.path:
        with KernelLog() as log:
            table = volume.table().replace(volume.device, device)
            said = run("dmsetup", "create", "twin", stdin=table, check=False).stderr
        assert os.strerror(errno.EBUSY) in said and "mapped already" in log.text


@pytest.mark.parametrize("first", ["origin", "copy"])
def test_a_copy_is_read_beside_its_origin_and_never_becomes_a_writer(
    new_volume, new_drive, cleanup, first
):
    volume, clone = new_volume(size=8 * MIB).open(), new_drive(8 * MIB)
    volume.write(0, b"o" * BLOCK)
    volume.close()
    clone.write(0, volume.drive.image())
    table = volume.table().replace(volume.device, clone.path)
    if first == "origin":
        volume.open()
    run("dmsetup", "create", "twin", "--readonly", stdin=table)
    cleanup.callback(run, "dmsetup", "remove", "twin")
    if first == "copy":
        volume.open()
    volume.write(0, b"n" * BLOCK)
    assert direct_read("/dev/mapper/twin", 0, BLOCK) == b"o" * BLOCK
    again = run("dmsetup", "create", "again", "--readonly", stdin=volume.table(), check=False)
    assert os.strerror(errno.EBUSY) in again.stderr

    volume.close()
    reload = run("dmsetup", "load", "twin", stdin=table, check=False)
    assert os.strerror(errno.EBUSY) in reload.stderr
    assert volume.open().read(0, BLOCK) == b"n" * BLOCK


@pytest.mark.parametrize("kind", ["logon", "user"])
def test_a_keyring_table_reloads_as_printed(new_volume, kind):
    volume = new_volume()
    name = f"test:{volume.name}"
    run("sh", "-c", f"keyctl padd {kind} {name} @u < {volume.key_file}")
    table = volume.table("cache_kib:64", "seal:7").replace(volume.key.hex(), f":32:{kind}:{name}")
    volume.create(table)
    volume.write(0, DATA)
    run("keyctl", "purge", kind, name)

    printed = run("dmsetup", "table", volume.name).stdout
    assert printed.split()[3] == f":32:{kind}:{name}"
    assert printed.endswith(" 0 none 2 cache_kib:64 seal:7\n")
    run("dmsetup", "reload", volume.name, stdin=printed)
    run("dmsetup", "resume", volume.name)
    assert volume.read(0, NUGGET) == DATA


def test_a_hex_key_is_never_shown(new_volume):
    volume = new_volume().open()
    assert run("dmsetup", "table", "--showkeys", volume.name).stdout.split()[3] == "0" * 64
    with KernelLog() as log:
        assert volume.denial("key", "sett", volume.key.hex()) == errno.EINVAL
    assert "Unknown message" in log.text and volume.key.hex() not in log.text


def test_keys_are_wiped_and_restored_while_suspended(new_volume):
    volume = new_volume().open()
    volume.write(0, DATA)
    assert volume.denial("key", "wipe") == errno.EINVAL
    run("dmsetup", "suspend", volume.name)
    for _ in range(2):
        volume.message("key", "wipe")
    assert volume.denial("key", "set", "11" * 32) == errno.EKEYREJECTED
    assert error_of(volume.mapped.resume) == errno.EAGAIN
    assert volume.status()["state"] == "locked"
    volume.message("key", "set", volume.key.hex())
    run("dmsetup", "resume", volume.name)
    volume.write(NUGGET, DATA)
    volume.reopen()
    assert volume.read(0, 2 * NUGGET) == 2 * DATA


def test_a_read_only_table_writes_nothing(new_volume):
    volume = new_volume().open()
    volume.write(0, DATA)
    volume.close()
    before = drive_writes(volume)
    volume.open(read_only=True)
    assert (volume.status()["state"], volume.status()["reason"]) == ("ro", "table")
    assert volume.read(0, NUGGET) == DATA
    assert error_of(volume.write, 0, DATA) == errno.EPERM
    assert volume.denial("crypt", "chacha12") == errno.EROFS
    volume.close()
    assert drive_writes(volume) == before


def test_a_table_that_is_never_resumed_writes_nothing(new_volume):
    volume = new_volume()
    before = drive_writes(volume)
    run("dmsetup", "create", volume.name, "--notable")
    run("dmsetup", "load", volume.name, stdin=volume.table())
    assert "ro reason=unopened" in run("dmsetup", "status", "--inactive", volume.name).stdout
    volume.close()
    assert drive_writes(volume) == before


def test_a_small_fsync_costs_one_block_and_an_idle_one_none(new_volume):
    volume = new_volume().open(NO_TIMED_SEAL)
    # The first commit after a seal is written twice.
    for commit_blocks in (2, 1, 1):
        before = drive_writes(volume)
        volume.write(0, DATA[:BLOCK])
        for _ in range(3):
            volume.flush()
        assert drive_writes(volume) - before == (1 + commit_blocks) * BLOCK // 512
    assert volume.status()["user_blocks"] == 3


def test_a_timer_commits_and_then_seals(new_volume):
    volume = new_volume().open("seal:1")
    before = volume.status()
    volume.write(0, DATA)
    wait_until(lambda: volume.status()["version"] > before["version"], "a seal")
    assert volume.status()["commits"] == before["commits"] + 2


def test_hot_and_sequential_overwrites_are_written_once(new_volume):
    volume = new_volume(size=1 * GIB).open(NO_TIMED_SEAL)
    for _ in range(2):
        run("dd", "if=/dev/zero", f"of={volume.path}", "bs=1M", "count=200", "oflag=direct")
        volume.flush()
    for _ in range(1000):
        volume.write(5 * BLOCK, DATA[:BLOCK])
    status = volume.status()
    assert status["merges"] and status["drive_blocks"] < 1.05 * status["user_blocks"]
    assert status["drive_blocks"] * 8 <= drive_writes(volume)


def test_rewriting_the_same_data_changes_the_ciphertext(new_volume):
    volume = new_volume(size=8 * MIB).open()
    body = volume.dump()["state"]["regions"][0]["body"] * BLOCK
    seen = set()
    for _ in range(5):
        volume.write(0, bytes(BLOCK))
        seen.add(volume.drive.read(body, BLOCK))
    assert len(seen) == 5 and bytes(BLOCK) not in seen


def discard_limits(volume):
    number = os.stat(volume.path).st_rdev
    queue = Path(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}/queue")
    names = ("granularity", "max_bytes", "max_hw_bytes")
    return [int((queue / f"discard_{name}").read_text()) for name in names]


def test_discards_are_offered_only_by_a_table_that_allows_them(new_volume):
    volume = new_volume().open()
    for _ in range(2):
        volume.write(0, DATA)
        assert discard_limits(volume) == [0, 0, 0]
        result = run("blkdiscard", "--force", volume.path, check=False)
        assert result.returncode and "not supported" in result.stderr
        assert volume.read(0, NUGGET) == DATA

        volume.reload("allow_discards")
        assert discard_limits(volume) == [BLOCK, 2 * GIB, 2 * GIB]
        volume.discard(0, NUGGET)
        assert volume.read(0, NUGGET) == bytes(NUGGET)
        volume.reload()


@pytest.mark.parametrize("passed_down", [False, True])
def test_allowed_discards_work_whatever_the_drive_takes(new_volume, passed_down):
    volume = new_volume()
    if not passed_down:
        volume.drive.refuse_discards()
    volume.open("allow_discards")
    body = volume.dump()["state"]["regions"][0]["body"] * BLOCK
    volume.write(0, DATA)
    volume.discard(BLOCK, 2 * BLOCK)
    volume.reopen()
    assert volume.read(0, NUGGET) == DATA[:BLOCK] + bytes(2 * BLOCK) + DATA[3 * BLOCK :]
    assert (volume.drive.read(body + BLOCK, 2 * BLOCK) == bytes(2 * BLOCK)) == passed_down


def test_a_volume_can_follow_another_target(new_volume):
    volume = new_volume().open()
    volume.write(0, DATA)
    volume.close()
    volume.create(f"0 24 error\n24{volume.table()[1:]}")
    volume.write(24 * 512 + NUGGET - BLOCK, DATA)
    assert volume.read(24 * 512, 2 * NUGGET - BLOCK) == DATA[:-BLOCK] + DATA
