# SPDX-License-Identifier: GPL-2.0
"""What passes between a volume and its drive besides data: cgroups, priorities and queue limits."""

import os
import re
import time
from pathlib import Path

import pytest
from volumes import BLOCK, MIB, KernelLog, kernel_is_before, run, wait_until

pytestmark = pytest.mark.guests("debian")
IS_OLD = kernel_is_before(6, 12)


def numbers_of(path):
    number = os.stat(path).st_rdev
    return f"{os.major(number)}:{os.minor(number)}"


def mounted(cleanup, kind, directory):
    directory.mkdir()
    run("mount", "-t", kind, "none", directory)
    cleanup.callback(run, "umount", directory)
    return directory


@pytest.fixture
def scsi_drive(cleanup):
    def make(*settings):
        run("modprobe", "sd_mod")
        run("modprobe", "scsi_debug", "dev_size_mb=32", "delay=0", *settings)
        cleanup.callback(run, "modprobe", "-r", "scsi_debug")
        wait_until(Path("/dev/sda").exists, "the drive")
        wait_until(lambda: int(Path("/sys/block/sda/size").read_text()), "its size")
        return "/dev/sda"

    return make


@pytest.fixture
def group(cleanup, tmp_path):
    groups = mounted(cleanup, "cgroup2", tmp_path / "groups")
    (groups / "cgroup.subtree_control").write_text("+io +memory")
    (groups / "tenant").mkdir()
    cleanup.callback((groups / "tenant").rmdir)
    return groups / "tenant"


def run_in(group, command):
    run("sh", "-c", f"echo $$ >{group}/cgroup.procs && {command}")


def charged(group, path):
    line = re.search(f"^{numbers_of(path)} (.*)", (group / "io.stat").read_text(), re.M)
    fields = dict(re.findall(r"(\w+)=(\d+)", line[1] if line else ""))
    return int(fields.get("rbytes", 0)), int(fields.get("wbytes", 0))


@pytest.mark.skipif(IS_OLD, reason="the module passes cgroups on from Linux 6.12")
def test_the_drive_charges_a_request_to_its_cgroup(scsi_drive, new_volume, group):
    """Small ones go in the submitter's thread, large ones in a worker, writeback in a third."""
    volume = new_volume(device=scsi_drive()).open()
    run_in(group, f"dd if=/dev/zero of={volume.path} bs=4K count=4 oflag=direct")
    run_in(group, f"dd if=/dev/zero of={volume.path} bs=1M count=1 seek=1 oflag=direct")
    run_in(group, f"dd if={volume.path} of=/dev/null bs=1M count=1 skip=1 iflag=direct")
    assert charged(group, volume.device) == (MIB, MIB + 4 * BLOCK)

    with open(volume.path, "rb"):
        run_in(group, f"dd if=/dev/zero of={volume.path} bs=1M count=1 seek=2 conv=notrunc")
        os.sync()
    assert charged(group, volume.device)[1] == 2 * MIB + 4 * BLOCK


def test_a_cgroups_limit_on_the_drive_holds_up_nobody(scsi_drive, new_volume, group):
    """Obeyed, it would make each of these writes last four minutes, and the commit with them."""
    volume = new_volume(device=scsi_drive()).open()
    (group / "io.max").write_text(f"{numbers_of(volume.device)} wbps=4096 rbps=4096 wiops=2")
    start = time.monotonic()
    for _ in range(2):
        run_in(group, f"timeout 60 dd if=/dev/zero of={volume.path} bs=1M count=1 oflag=direct")
    volume.flush()
    assert time.monotonic() - start < 60
    assert charged(group, volume.device)[1] == (0 if IS_OLD else 2 * MIB)


def test_a_cgroups_limit_on_the_volume_holds(scsi_drive, new_volume, group):
    volume = new_volume(device=scsi_drive()).open()
    (group / "io.max").write_text(f"{numbers_of(volume.path)} wbps={MIB // 4}")
    start = time.monotonic()
    run_in(group, f"dd if=/dev/zero of={volume.path} bs=128K count=8 oflag=direct")
    assert time.monotonic() - start > 3


@pytest.mark.skipif(IS_OLD, reason="this kernel's trace shows no priorities")
def test_requests_keep_their_priority_unless_a_commit_waits_for_an_idle_one(
    scsi_drive, new_volume, cleanup, tmp_path
):
    volume = new_volume(device=scsi_drive()).open()
    tracing = mounted(cleanup, "tracefs", tmp_path / "tracing")
    number = os.stat(volume.device).st_rdev
    event = tracing / "events/block/block_rq_issue"
    (event / "filter").write_text(f"dev == {os.major(number) << 20 | os.minor(number)}")
    (event / "enable").write_text("1")
    cleanup.callback((event / "enable").write_text, "0")

    def priorities(ionice, command):
        (tracing / "trace").write_text("")
        run("sh", "-c", f"ionice {ionice} sh -c '{command}'")
        return re.findall(r" \+ 128 (\w+),\d+,(\d) ", (tracing / "trace").read_text())

    write = f"dd if=/dev/zero of={volume.path} bs=64K count=1 oflag=direct"
    read = f"dd if={volume.path} of=/dev/null bs=64K count=1 iflag=direct"
    assert priorities("-c1 -n3", f"{write} seek=8") == [("rt", "3")]
    assert priorities("-c2 -n6", f"{read} skip=8") == [("be", "6")]
    # Each after the first is in place, unless the timer's commit has come before it.
    volume.flush()
    found = priorities("-c3", "; ".join([write] * 6))
    assert found[0][0] == "idle"
    assert {kind for kind, _ in found} == {"idle", "be"}


@pytest.mark.parametrize("hint", ["optimal size", "stripe"])
def test_odd_hints_of_a_drive_do_not_make_the_volume_misaligned(scsi_drive, rig, new_volume, hint):
    if hint == "stripe":
        halves = " ".join(f"{rig.loop()} 0" for _ in range(2))
        drive = rig.stack("stripes", f"0 {24 * 2048} striped 2 12 {halves}")
    else:
        drive = scsi_drive("opt_blks=65535")
    volume = new_volume(device=drive)
    with KernelLog() as log:
        volume.open()
    queue = Path(f"/sys/dev/block/{numbers_of(volume.path)}")
    assert int((queue / "alignment_offset").read_text()) == 0
    assert int((queue / "queue/optimal_io_size").read_text()) % BLOCK == 0
    assert "alignment inconsistency" not in log.text
    volume.close()
