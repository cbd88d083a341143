# SPDX-License-Identifier: GPL-2.0
"""The trusted device's back end, in the module and the tool."""

import errno
import hmac
import itertools
import json
import os
import struct

import pytest
from bound import NEW, NO_COUNTER, OLD, ROLLED_BACK
from disk import Disk
from hardware import Fault
from tool import CHEAP, refused, sparse, strongbox
from volumes import BLOCK, MIB, KernelLog, run, wait_until


@pytest.fixture
def bound(bind, dev):
    return bind(dev)


def test_the_record_is_as_documented(bound, dev):
    bound.store(NEW)
    commit = bound.dump()["commit"]
    binding = bytes.fromhex(commit["binding"]["id"])
    extracted = hmac.digest(bound.disk.medium[0][48:80], bound.key, "sha256")
    secret = hmac.digest(extracted, b"strongbox counter\0" + binding + b"\1", "sha256")
    record = struct.pack("<8sQI4xQ16s176x", b"SBXCOUNT", commit["version"], 3, 0, binding)
    block = (record + hmac.digest(secret, record, "sha256")).ljust(BLOCK, b"\0")
    assert dev.medium == {0: block, 1: block}
    [found] = json.loads(strongbox("counter", "probe", "--json", bound.counter).stdout)["hardware"]
    assert found["counters"] == [
        {"place": bound.counter, "binding": binding.hex(), "value": commit["version"]}
    ]


@pytest.mark.parametrize("copy", [0, 1])
def test_losing_one_copy_loses_nothing(bound, dev, copy):
    old, stale = bound.store(OLD), dev.save()
    new, counter = bound.store(NEW), dev.save()
    harms = (
        lambda: dev.flip(copy, 8),
        lambda: dev.unreadable.add(copy),
        lambda: dev.medium.update({copy: stale[copy]}),
    )
    for harm in harms:
        dev.restore(counter)
        harm()
        bound.disk.restore(old)
        bound.refuses(ROLLED_BACK, "rolled back", read_only=True)
        bound.disk.restore(new)
        assert "nothing to accept" in bound.tool("recover", "--accept-rollback")
        assert bound.load() == NEW
        assert (dev.medium[0], dev.unreadable) == (dev.medium[1], set())


def test_a_forged_value_or_an_unreadable_device_is_refused(bound, dev):
    bound.store(OLD)
    dev.unreadable = {0, 1}
    bound.refuses(NO_COUNTER, "Cannot read the counter's device")
    dev.unreadable = set()
    for copy in (0, 1):
        dev.flip(copy, 8)
    bound.refuses(NO_COUNTER, "damaged or forged")


@pytest.mark.parametrize("newer", [0, 1])
def test_an_old_copy_does_not_speak_for_one_that_cannot_be_read(bound, dev, newer):
    old, stale = bound.store(OLD), dev.save()
    new = bound.store(NEW)
    dev.medium[1 - newer] = stale[1 - newer]
    counter = dev.save()
    for harm in (dev.unreadable.add, dev.flip, lambda copy: dev.medium.pop(copy)):
        writes = dev.writes
        harm(newer)
        assert "newer copy" in bound.asks_for_patience()
        assert dev.writes == writes
        dev.unreadable.clear()
        dev.restore(counter)

    # Nor does one bad read let the image of the old copy's time in.
    bound.disk.restore(old)
    reads = itertools.count()
    dev.noise = lambda reply: None if next(reads) == newer else reply
    bound.refuses(ROLLED_BACK, "rolled back")
    bound.disk.restore(new)
    assert bound.load() == NEW


def test_a_failed_write_that_reads_well_is_made_again(bound, dev):
    """It has reached only the device's cache."""
    bound.open("seal:3600").put(OLD)
    dev.next_faults = [Fault.NONE, Fault.APPLIED]
    bound.message("seal")
    assert dev.medium[0] == dev.medium[1]


def test_a_garbled_copy_does_not_set_an_open_volumes_counter_back(bound, dev):
    bound.open("seal:3600")
    stale = dev.medium[1]
    bound.seal(OLD)
    newer, dev.medium[1] = dev.medium[0], stale
    dev.noise = lambda reply: reply[::-1] if newer.startswith(reply) else reply
    bound.put(NEW)
    with KernelLog() as log:
        assert bound.denial("seal") == errno.EIO
    assert "moved the counter" not in log.text
    dev.noise = lambda reply: reply
    wait_until(lambda: not bound.status()["unsealed"], "the seal")
    bound.cut_power()
    assert bound.load() == NEW


def test_a_place_that_was_given_away_is_not_overwritten(bound, dev):
    bound.open("seal:3600").put(NEW)
    dev.restore({0: b"x" * BLOCK, 1: b"x" * BLOCK})
    writes = dev.writes
    assert bound.denial("seal") == errno.EIO
    assert dev.writes == writes


def test_a_backup_is_not_rebound_while_its_volume_needs_the_counter(bound, keep):
    backup = keep(Disk())
    backup.restore(bound.store(OLD))
    bound.open("seal:flush")
    words = ("recover", backup.path, "--volume-key-file", bound.key_file, "--rebind", bound.counter)
    refused(5, "uses that counter", *words)
    bound.put(NEW)


def test_format_takes_only_a_place_that_is_safe(new_drive, dev, tmp_path):
    image, filesystem = sparse(tmp_path / "image"), new_drive(8 * MIB)
    run("mkfs.ext4", "-q", filesystem.path)
    dev.medium[1] = bytes(BLOCK - 1) + b"x"
    for code, message, spec in (
        (5, "is no counter", f"dev:0:{dev.path}"),
        (4, "has no 16 sectors", f"dev:2040:{dev.path}"),
        (4, "holds ext4", f"dev:16000:{filesystem.path}"),
        (7, "needs a block device", f"dev:0:{filesystem.file}"),
        (1, "full path", "dev:0:nearby"),
        (7, "is missing", "dev:0:/dev/absent"),
    ):
        refused(code, message, "format", image, *CHEAP, "--counter", spec)
    refused(5, "is no counter", "counter", "release", f"dev:0:{dev.path}")
    assert (dev.writes, any(image.read_bytes())) == (0, False)


def test_a_4kn_device_named_by_its_numbers_works(new_drive, new_volume):
    number = os.stat(new_drive(MIB, 4096).path).st_rdev
    volume = new_volume(counter=f"dev:2032:{os.major(number)}:{os.minor(number)}")
    volume.open("seal:flush").write(0, NEW)
    volume.reopen()
    assert volume.read(0, BLOCK) == NEW


def test_the_volumes_own_disk_is_refused(bound, tmp_path, cleanup):
    image = sparse(tmp_path / "image")
    loop = run("losetup", "--find", "--show", "--partscan", image).stdout.strip()
    cleanup.callback(run, "losetup", "--detach", loop)
    run("addpart", loop, 1, 2048, 16384)
    run("addpart", loop, 2, 20480, 2048)
    refused(1, "another drive", "format", f"{loop}p1", *CHEAP, "--counter", f"dev:0:{loop}p2")
    bound.counter = f"dev:0:{bound.device}"
    bound.refuses(errno.EINVAL, "volume's own drive")
