# SPDX-License-Identifier: GPL-2.0
"""Allocations that fail. In uml-debug, the lab then looks for what the error paths leaked."""

import errno
import os
import re
import tempfile
from collections import Counter
from pathlib import Path
from random import Random

import pytest
from faults import SEED, noting, spread, tally
from faults.memory import SLAB, Countdown, injection, starved_submitter, starved_workers
from faults.rig import Rig, succeeds
from faults.workloads import mixed, switching, use, used_rig
from volumes import MIB, direct_write, kernel_is_before, null_blk_node, run, wait_until

from lab import SCALE

DEBUGGING = os.environ.get("STRONGBOX_GUEST") != "uml"
# The crypto API reports a template that it could not instantiate as missing.
NO_MEMORY = (errno.ENOMEM, errno.ENOPKG)
BOTH = pytest.mark.guests("uml", "uml-debug")
MANNERS = pytest.mark.parametrize("for_good", [False, True], ids=["once", "for_good"])


def sweep(rig, action, undo, for_good, most):
    """Fails the allocations of an ioctl in turn. `undo` learns whether it worked all the same."""
    outcomes = Counter()
    with injection(100, SLAB):
        with Countdown(rig.mapped, 10**6) as countdown:
            action()
        undo(True)
        for point in spread(countdown.allocations, most // 4 if DEBUGGING else most):
            with noting(f"allocation {point} of {countdown.allocations}"):
                with Countdown(rig.mapped, 1 + point, for_good):
                    worked = succeeds(action, errors=NO_MEMORY)
                outcomes["worked" if worked else "refused"] += 1
                undo(worked)
    tally(points=outcomes.total(), **outcomes)
    assert outcomes["refused"]


@BOTH
@MANNERS
def test_each_allocation_of_a_table_load(new_drive, new_volume, cleanup, for_good):
    # Keeps the dm core's bio slabs alive: the kernel leaks the name of one that it fails to make.
    new_volume().open()
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True)
    before = rig.image()
    sweep(rig, rig.load, lambda _: rig.mapped.clear(), for_good, 80)
    assert rig.image() == before
    rig.open().check_healthy()


@BOTH
@MANNERS
@pytest.mark.skipif(
    kernel_is_before(5, 19),
    reason="under any target, this dm core crashes after a swap of tables that had no memory",
)
def test_each_allocation_of_an_open(new_drive, cleanup, for_good):
    rig = used_rig(new_drive, cleanup, Random(SEED), "mirror", counter=True).open()
    rig.message("pin 0 64 aes256-xts")
    rig.message("hint 2 aes128-ctr")
    rig.wait_for_jobs()
    assert rig.flush()

    def load():
        rig.close()
        rig.load()
        rig.mapped.suspend()
        rig.faulty.heal()

    def undo(worked):
        if not worked:
            assert rig.faulty.counts().writes == 0
            # The same table resumes once there is memory.
            rig.mapped.resume()
        rig.attach()
        assert rig.read(0, 16)
        load()

    load()
    sweep(rig, rig.mapped.resume, undo, for_good, 60)
    rig.open().check_healthy()


MESSAGES = {
    "crypt aes256-xts": "crypt chacha20",
    "pin 8 64 hc128": "unpin 8 64",
    "hint 2 aes256-ctr": "hint 2 off",
    "mirror add aes256-xts": "mirror drop 1",
    "scrub start": "scrub stop",
}


@BOTH
@pytest.mark.parametrize("message", MESSAGES)
def test_each_allocation_of_a_message(new_drive, cleanup, message):
    rig = Rig(new_drive, cleanup, nuggets=8, drive_size=3 * MIB).open()
    rig.fill()
    assert rig.flush()

    def policy():
        status = rig.status()
        return [status[name] for name in ("state", "crypt", "pins", "sides")]

    def undo(worked):
        if worked:
            rig.message(MESSAGES[message])
            rig.wait_for_jobs()
        assert policy() == before
        assert rig.unreadable() == set()
        if worked:
            # Or the crypt would stay ready, and need no more memory.
            rig.reopen()

    before = policy()
    sweep(rig, lambda: rig.message(message), undo, True, 40)


@BOTH
def test_each_allocation_of_a_rekey(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, "--crypt", "aes256-xts", nuggets=8, drive_size=3 * MIB).open()
    rig.fill()
    rig.close()
    snapshot, rig.next_key = rig.snapshot(), bytes(range(32))

    def undo(worked):
        assert rig.status()["rekeys"] == worked
        assert rig.read(0, rig.flakes)
        if worked:
            rig.close()
            rig.restore(snapshot)
            rig.open()

    sweep(rig.open(), lambda: rig.message(f"rekey start {rig.next_key.hex()}"), undo, False, 10)


def test_each_allocation_of_setting_the_key(new_drive, cleanup):
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True).open()
    rig.message("crypt aes256-xts")
    message = f"key set {rig.key.hex()}"

    def lock():
        rig.mapped.suspend()
        rig.message("key wipe")

    def undo(worked):
        if not worked:
            assert rig.status()["state"] == "locked"
            rig.message(message)
        rig.mapped.resume()
        assert rig.write(0) and rig.read(0, 8) and rig.order("seal")
        lock()

    lock()
    sweep(rig, lambda: rig.message(message), undo, True, 60)
    rig.message(message)
    rig.mapped.resume()


class MemoryDrive:
    """A drive that works with no memory. A loop device needs a worker, and has no rescuer."""

    def __init__(self, directory, cleanup, size):
        run("modprobe", "null_blk", "nr_devices=0")
        name = Path(tempfile.mkdtemp(prefix="memory", dir="/sys/kernel/config/nullb"))
        cleanup.callback(name.rmdir)
        self.size = -(-size // MIB) * MIB
        settings = {"size": self.size // MIB, "memory_backed": 1, "irqmode": 0, "power": 1}
        for setting, value in settings.items():
            (name / setting).write_text(str(value))
        self.path, self.file = null_blk_node(name), directory / name.name
        # The first write to a page allocates it.
        for offset in range(0, self.size, MIB):
            direct_write(self.path, offset, bytes(MIB))


@pytest.fixture
def memory_drive(tmp_path, cleanup):
    return lambda size: MemoryDrive(tmp_path, cleanup, size)


@pytest.mark.parametrize(
    ("layout", "percent"), [("plain", 100), ("mirror", 100), ("wide", 100), ("mirror", 50)]
)
def test_io_needs_no_free_memory(memory_drive, cleanup, layout, percent):
    random = Random(SEED)
    rig = used_rig(memory_drive, cleanup, random, layout, counter=True).open("seal:flush")
    rig.message("crypt aes256-xts")
    steps = 100 * SCALE
    with starved_workers(percent):
        assert all(mixed(rig, random, steps))
        rig.fill()
        assert rig.unreadable() == set()
        assert rig.order("fold")
    assert rig.status()["merges"]
    rig.reopen()
    rig.check_healthy()
    tally(requests=steps)


def test_a_seal_that_flushes_wait_for_needs_no_free_memory(memory_drive, cleanup):
    """After a suspend, the first flush waits for a seal."""
    rig = Rig(memory_drive, cleanup, counter=True).open("seal:3600")
    rig.message("crypt aes256-xts")
    rig.mapped.suspend()
    rig.mapped.resume()
    version = rig.status()["version"]
    with starved_workers(100):
        rig.fill()
        assert rig.flush()
    assert rig.status()["version"] == version + 1


def test_a_volume_on_a_volume_needs_no_free_memory(memory_drive, cleanup):
    """Each has one thread left. The lower one merges and folds under the upper one's writes."""
    random = Random(SEED)
    lower = Rig(memory_drive, cleanup, "--crypt", "chacha12-nh", nuggets=256, drive_size=12 * MIB)
    lower.faulty.slow_down()
    lower.open()
    upper = Rig(memory_drive, cleanup, "--crypt", "aegis256x2", device=lower.mapped.path).open()
    upper.fill()
    with starved_workers(100):
        for _ in range(10 * SCALE):
            assert all(mixed(upper, random, 10))
            starts = random.sample(range(0, upper.flakes, 12), 8)
            extents = [range(start, start + random.choice((1, 12))) for start in starts]
            assert upper.write_together(extents, flush=True)
        assert upper.unreadable() == set()
    assert upper.status()["merges"] and lower.status()["merges"]
    upper.reopen()
    upper.check_healthy()


def test_large_requests_and_many_nuggets_need_no_free_memory(memory_drive, cleanup):
    """More nuggets change than the reserve holds, and each request needs a whole reserve."""
    rig = Rig(memory_drive, cleanup, flake_size=512, nugget_flakes=128, nuggets=600, spares=8,
              drive_size=64 * MIB, counter=True).open()  # fmt: skip
    with starved_workers(100):
        for nugget in range(600):
            assert rig.write(128 * nugget + 5)
        wait_until(lambda: rig.status()["folds"], "a fold", seconds=60)
        for _ in range(2):
            assert rig.write(0, 4096) and rig.flush() and rig.read(0, 4096)
        assert rig.discard(0, rig.flakes) and rig.flush()
    rig.reopen()
    assert rig.read(0, 4096)


@pytest.mark.parametrize("crypt", ["aegis256x2", "chacha12-nh"])
def test_a_submitter_needs_no_free_memory(memory_drive, cleanup, crypt):
    """Small requests start in the thread that makes them."""
    random = Random(SEED)
    rig = Rig(memory_drive, cleanup, "--crypt", crypt).open()
    with starved_submitter():
        rig.fill()
        assert all(mixed(rig, random, 100 * SCALE))
    rig.reopen()
    rig.check_healthy()


def accounted_pages():
    """All but those that the kernel allocates directly, as it does our buffers."""
    zones = Path("/proc/zoneinfo").read_text()
    names = "nr_free_pages|count:|nr_slab_\\w+|nr_anon_pages|nr_file_pages|nr_page_table_pages"
    pages = sum(map(int, re.findall(rf"^\s*(?:{names})\s+(\d+)$", zones, re.MULTILINE)))
    return pages + int(re.search(r"nr_kernel_stack\s+(\d+)", zones)[1]) // 4


def test_no_page_is_lost_and_the_module_unloads(new_drive, cleanup):
    """kmemleak does not watch whole pages."""
    random = Random(SEED)
    rig = used_rig(new_drive, cleanup, random, drive_size=7 * MIB)

    def cycle():
        use(rig.open(), random)
        assert all(list(switching(rig, random)))
        assert rig.discard(0, rig.flakes) and rig.flush()
        # Writes to clean flakes may fail, and leave the volume writable.
        rig.faulty.fail("rw", percent=30)
        for nugget in range(64):
            rig.write(4 * nugget, 3)
        for _ in range(500):
            rig.read(4 * random.randrange(64), 3)
        list(mixed(rig, random, 100))
        rig.close()
        rig.faulty.heal()
        rig.restore(start)

    start = rig.snapshot()
    cycle()
    before = accounted_pages()
    for _ in range(2):
        cycle()
    lost = before - accounted_pages()
    tally(lost_pages=lost)
    assert DEBUGGING or lost < 100

    rig.open()
    assert os.strerror(errno.EAGAIN) in run("busybox", "rmmod", "dm_strongbox", check=False).stderr
    rig.close()
    run("busybox", "rmmod", "dm_strongbox")
    run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "dm-strongbox.ko")
    rig.open().check_healthy()
