# SPDX-License-Identifier: GPL-2.0
"""What a monitor hears of tampering and faults: errors, counts, events, `list` and `health`."""

import errno
import json
import os
import re
import select
import socket
import time

import pytest
from faults.drive import FaultyDrive
from faults.harm import survey
from faults.rig import Rig
from reader import Image
from tool import refused, strongbox
from volumes import BLOCK, MIB, KernelLog, error_of, kernel_is_before, run, wait_until

DATA = b"data" * (BLOCK // 4)
NETLINK_KOBJECT_UEVENT = 15


def health(status, *name):
    report = json.loads(strongbox("health", "--json", *name, status=status).stdout)
    text = strongbox("health", *name, status=status).stdout
    for volume in report["volumes"]:
        assert f"{volume['name']}: {volume['health']}\n" in text
        assert all(finding["text"] in text for finding in volume["findings"])
    return report["health"]


def folded(new_drive, cleanup, mirror=False):
    rig = Rig(new_drive, cleanup, counter=True, nuggets=8).open()
    rig.fill()
    if mirror:
        rig.message("mirror add chacha8")
        rig.wait_for_jobs()
    assert rig.order("fold")
    rig.close()
    return rig


def blocks_of_flake_0(rig, kind):
    """Every copy, on every side."""
    targets = [t for t in survey(rig) if t.kind == kind]
    ours = [t for t in targets if kind == "node" or t.identity[1 if "data" in kind else 2] == 0]
    return [offset for target in ours for offset in target.copies]


def tamper(rig, kind="data at home"):
    for offset in blocks_of_flake_0(rig, kind):
        rig.drive.write(offset, os.urandom(BLOCK))


def errno_of_read(rig, size=BLOCK):
    return error_of(os.preadv, rig.descriptor, [rig.buffer[:size]], 0)


@pytest.mark.parametrize("mirror", [False, True], ids=["plain", "mirror"])
@pytest.mark.parametrize("kind", ["data at home", "leaf", "node"])
def test_only_failed_authentication_is_a_protection_error(new_drive, cleanup, kind, mirror):
    rig = folded(new_drive, cleanup, mirror)
    for error in ("medium", "io"):
        for offset in blocks_of_flake_0(rig, kind):
            rig.faulty.make_unreadable(offset, BLOCK, error)
        rig.open(read_only=True)
        for size in (512, BLOCK):
            assert errno_of_read(rig, size) in (errno.EIO, errno.ENODATA)
        assert rig.status()["auth_failures"] == 0
        rig.close()
        rig.faulty.heal()

    tamper(rig, kind)
    rig.open(read_only=True)
    for size in (512, BLOCK, 4 * BLOCK):
        assert errno_of_read(rig, size) == errno.EILSEQ
    assert rig.status()["auth_failures"] >= 3
    assert health(8, rig.mapped.name) == "tampered"


def test_a_protection_error_of_the_drive_is_a_plain_error(new_volume, cleanup):
    lower = new_volume(size=32 * MIB).open()
    upper = new_volume(device=lower.path)
    cleanup.callback(lambda: upper.is_open() and upper.close())
    upper.open().write(0, DATA)
    upper.close()
    with Image(lower.path, upper.key) as image:
        beneath = next(iter(image.flakes(0))).offset
    lower.message("fold")
    with Image(lower.drive.file, lower.key) as image:
        flake = next(f for f in image.flakes(0) if f.index == beneath // BLOCK)
    lower.drive.write(flake.offset, os.urandom(BLOCK))
    assert error_of(lower.read, beneath, BLOCK) == errno.EILSEQ
    assert error_of(upper.open().read, 0, BLOCK) == errno.EIO
    assert upper.status()["auth_failures"] == 0


def test_writes_that_a_failing_drive_drops_are_no_tampering(new_volume, new_drive, cleanup):
    """A read-only table that takes them over cannot revert them."""
    drive = FaultyDrive(new_drive(16 * MIB))
    cleanup.callback(drive.remove)
    volume = new_volume(device=drive.path)
    cleanup.callback(lambda: volume.is_open() and volume.close())
    volume.open()
    drive.cache_writes()
    drive.fail("f")
    volume.write(0, DATA)
    assert error_of(volume.flush)
    volume.reload(read_only=True)
    assert error_of(volume.read, 0, BLOCK) == errno.EIO
    assert error_of(volume.read, 0, 512) == errno.EIO
    assert volume.status()["auth_failures"] == 0


def test_tampering_that_a_mirror_hides_or_a_scrub_finds_is_told_too(new_drive, cleanup):
    rig = folded(new_drive, cleanup, mirror=True)
    rig.drive.write(blocks_of_flake_0(rig, "data at home")[0], os.urandom(BLOCK))
    assert rig.open(read_only=True).read(0)
    assert rig.status()["auth_failures"] == 1

    rig = folded(new_drive, cleanup)
    tamper(rig)
    assert rig.open().scrub() == {0}
    assert rig.status()["auth_failures"] == 1


def test_tampering_raises_uevents_ever_more_seldom(new_drive, cleanup):
    """Or udev, which reads a device at each, would never rest."""
    rig = folded(new_drive, cleanup)
    tamper(rig)
    rig.open()
    listener = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_KOBJECT_UEVENT)
    cleanup.callback(listener.close)
    listener.bind((0, 1))
    times = []
    while len(times) < 3:
        assert not rig.read(0)
        assert select.select([listener], [], [], 60)[0]
        fields = set(listener.recv(8192).decode().split("\0"))
        assert {"ACTION=change", "DM_STRONGBOX_EVENT=tampering", "DM_STRONGBOX_SECTOR=0"} <= fields
        assert f"MINOR={os.minor(os.fstat(rig.descriptor).st_rdev)}" in fields
        times.append(time.monotonic())
    assert times[2] - times[0] > 2


def test_counts_outlast_a_resize(new_volume):
    volume = new_volume(size=16 * MIB)
    words = (volume.device, volume.name, "--counter", "none", "--volume-key-file", volume.key_file)
    strongbox("open", *words)
    volume.write(0, DATA)
    volume.message("fold")
    with Image(volume.drive.file, volume.key) as image:
        volume.drive.write(next(iter(image.flakes(0))).offset, os.urandom(BLOCK))
    assert error_of(volume.read, 0, BLOCK) == errno.EILSEQ
    before = volume.status()
    for size in (32 * MIB, 48 * MIB):
        volume.drive.resize(size)
        strongbox("resize", "-q", volume.name)
    after = volume.status()
    assert after["sectors"] > before["sectors"]
    for name in ("integrity_errors", "auth_failures", "user_blocks"):
        assert after[name] == before[name] == 1
    assert after["last_bad_sector"] == 0
    for name in ("drive_blocks", "commits", "folds"):
        assert after[name] >= before[name] > 0
    assert health(8, volume.name) == "tampered"
    strongbox("close", volume.name)


def test_health_tells_its_causes_apart_and_gives_the_worst(new_volume, new_drive, cleanup):
    assert health(0) == "ok"
    refused(4, "not open", "health", "--json", "nothing")
    drive, counter = FaultyDrive(new_drive(16 * MIB)), FaultyDrive(new_drive(MIB))
    cleanup.callback(drive.remove)
    cleanup.callback(counter.remove)
    volume = new_volume(device=drive.path, counter=f"dev:0:{counter.path}")
    cleanup.callback(lambda: volume.is_open() and volume.close())
    volume.open("seal:3600").write(0, DATA)
    assert health(0, volume.name) == "ok"

    other = new_volume(size=8 * MIB).open(read_only=True)
    assert (health(10), health(0, volume.name)) == ("read_only", "ok")
    other.mapped.suspend()
    assert health(5) == "suspended"
    other.mapped.resume()

    drive.fail("w")
    assert volume.denial("seal")
    assert health(11) == "drive_failing"
    drive.heal()
    counter.fail("w")
    assert volume.denial("seal")
    assert health(7) == "counter_failing"
    counter.heal()
    volume.message("seal")
    assert health(0, volume.name) == "ok"


def test_list_shows_the_volumes_and_nothing_else(new_volume, rig):
    assert strongbox("list").stdout == ""
    rig.stack("other", "0 8 zero")
    volumes = [new_volume(size=8 * MIB).open(read_only=only) for only in (False, True)]
    wanted = [
        {"name": volume.name, "state": state, "health": word, "sectors": volume.size // 512,
         "device": volume.device, "counter_spec": "none"}
        for volume, state, word in zip(volumes, ("rw", "ro"), ("ok", "read_only"), strict=True)
    ]  # fmt: skip
    wanted.sort(key=lambda row: row["name"])
    listed = json.loads(strongbox("list", "--json").stdout)
    if kernel_is_before(5, 13):
        # The order is the kernel's, which was not yet that of the names.
        wanted.sort(key=lambda row: [v["name"] for v in listed["volumes"]].index(row["name"]))
    assert listed == {"volumes": wanted}
    heading, *rows = (line.split() for line in strongbox("list").stdout.splitlines())
    assert heading[:4] == ["NAME", "STATE", "HEALTH", "SIZE"]
    assert [row[:3] for row in rows] == [list(row.values())[:3] for row in wanted]


@pytest.mark.guests("debian")
def test_tampering_and_rollback_leave_audit_records(new_drive, cleanup):
    """With no daemon to take them, the records go to the kernel's log."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 9) as audit:
        # AUDIT_SET, of `enabled`.
        body = (1).to_bytes(4, "little") * 2 + bytes(36)
        audit.sendto((16 + len(body) | 1001 << 32 | 1 << 48).to_bytes(16, "little") + body, (0, 0))
    rig = folded(new_drive, cleanup)
    old = rig.drive.image()
    tamper(rig)
    with KernelLog() as log:
        assert not rig.open().read(0)
        number = os.fstat(rig.descriptor).st_rdev
        rig.close()
        rig.drive.write(0, old)
        assert error_of(rig.open) == errno.ESTALE
        wait_until(lambda: "op=open-rolled-back" in run("dmesg").stdout, "the record", seconds=30)
    device = f"dev={os.major(number)}:{os.minor(number)}"
    assert re.search(f"type=1339 .* module=strongbox op=verify {device} sector=0 res=0", log.text)


@pytest.mark.guests("debian")
@pytest.mark.skipif(kernel_is_before(5, 15), reason="IMA measures tables from Linux 5.15")
def test_ima_measures_the_table_and_no_key(new_volume, cleanup, tmp_path):
    security = tmp_path / "security"
    security.mkdir()
    run("mount", "-t", "securityfs", "none", security)
    cleanup.callback(run, "umount", security)
    (security / "ima/policy").write_text("measure func=CRITICAL_DATA label=device-mapper\n")
    volume = new_volume(size=8 * MIB).open("allow_discards", "seal:7")
    lines = (security / "ima/ascii_runtime_measurements").read_text().splitlines()
    loaded = [bytes.fromhex(line.split()[-1]) for line in lines if " dm_table_load " in line][-1]
    assert loaded.endswith(b";")
    fields = dict(re.findall(r"(\w+)=([^,;]*)", loaded.decode()))
    wanted = {"target_name": "strongbox", "volume_uuid": volume.dump()["uuid"], "counter": "none"}
    wanted |= {"seal": "7", "allow_discards": "y", "allow_unsealed": "n", "override": "none"}
    assert wanted.items() <= fields.items()
    assert volume.key.hex().encode() not in loaded and volume.key not in loaded
