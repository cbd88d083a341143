# SPDX-License-Identifier: GPL-2.0
"""The bound on the rollback window: flushes that wait for the counter, and fail without it."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from bound import NEW, NEWER, OLD, ROLLED_BACK
from faults.drive import FaultyDrive
from hardware import Fault
from mapper import NO_FLUSH, NO_FREEZE
from tool import refused
from volumes import BLOCK, MIB, KernelLog, direct_write, error_of, run, wait_until

PARAMETERS = Path("/sys/module/dm_strongbox/parameters")


@pytest.fixture
def limits(cleanup):
    """Sets how overdue a seal is when flushes wait, and when they fail."""

    def choose(wait, fail):
        for name, seconds in (("wait", wait), ("fail", fail)):
            path = PARAMETERS / f"overdue_{name}_seconds"
            cleanup.callback(path.write_text, path.read_text())
            path.write_text(str(seconds))

    return choose


@pytest.fixture
def threads(cleanup):
    return cleanup.enter_context(ThreadPoolExecutor())


def make_overdue(volume):
    volume.hardware.fault = Fault.LOST
    volume.put(OLD)
    wait_until(lambda: volume.status()["overdue"], "the seal to be overdue")


def start_held(volume, threads, action, *arguments):
    """Gives the errno to come of a flush that has committed, and has not ended."""
    before = volume.status()["commits"]
    result = threads.submit(error_of, action, *arguments)
    wait_until(lambda: volume.status()["commits"] > before, "its commit")
    time.sleep(0.2)
    assert not result.done()
    return result


def test_flushes_wait_for_an_overdue_seal_and_are_then_final(bound, limits, threads):
    limits(1, 200)
    bound.open("seal:0")
    make_overdue(bound)
    image = bound.disk.save()
    flush = start_held(bound, threads, bound.put, NEW)
    fua = start_held(bound, threads, direct_write, bound.path, BLOCK, NEWER, os.O_DSYNC)
    assert bound.status()["flushes"] == "waiting"
    bound.write(2 * BLOCK, OLD)
    assert bound.read(0, 3 * BLOCK) == NEW + NEWER + OLD
    # Or the owed seal would do, and leave these two within the window.
    time.sleep(1)

    bound.hardware.fault = Fault.NONE
    bound.flush()
    assert (flush.result(), fua.result()) == (0, 0)
    assert (bound.status()["flushes"], bound.status()["counter_state"]) == ("ok", "ok")
    bound.cut_power()
    bound.disk.restore(image)
    bound.refuses(ROLLED_BACK, "rolled back")


def test_flushes_then_fail_lose_nothing_and_work_again_at_once(bind, dev, limits):
    limits(1, 2)
    volume = bind(dev).open("seal:0")
    with KernelLog() as log:
        make_overdue(volume)
        assert error_of(volume.put, NEW) == errno.EIO
        assert volume.status()["overdue"] >= 2
        assert error_of(volume.put, NEWER) == errno.EIO
        assert (volume.status()["state"], volume.status()["flushes"]) == ("rw", "failing")
        moment = volume.now()
        dev.fault = Fault.NONE
        volume.flush()
    assert "flushes fail until the counter is back" in log.text
    assert "flushes work again" in log.text
    volume.close()
    volume.go_to(moment)
    assert volume.load() == NEWER


def test_flushes_fail_in_time_though_the_counter_never_answers(bind, dev, limits):
    limits(1, 2)
    volume = bind(dev).open("seal:0")
    with dev.stalled():
        volume.put(OLD)
        wait_until(lambda: volume.status()["overdue"], "the seal to be overdue")
        assert error_of(volume.put, NEW) == errno.EIO
        assert volume.status()["counter_state"] == "failing"
    wait_until(lambda: not volume.status()["unsealed"], "the seal")
    volume.put(NEWER)


def test_a_drive_that_stalls_fails_no_flush(new_volume, new_drive, cleanup, limits, threads):
    """As when its paths are down. The seal is then overdue by no fault of the counter's."""
    limits(1, 4)
    drive = FaultyDrive(new_drive(16 * MIB))
    cleanup.callback(drive.remove)
    volume = new_volume(device=drive.path, counter=f"dev:0:{new_drive(MIB).path}")
    cleanup.callback(lambda: volume.is_open() and volume.close())
    volume.open("seal:3").write(0, OLD)
    volume.flush()
    volume.write(0, NEW)
    drive.suspend()
    try:
        flush = threads.submit(error_of, volume.flush)
        wait_until(lambda: volume.status()["overdue"] > 4, "the time to be up")
        state = volume.status()["counter_state"]
        health = run("strongbox", "health", volume.name, check=False).stdout
    finally:
        drive.resume()
    assert (flush.result(60), state) == (0, "ok")
    assert "drive_failing" in health


def test_allow_unsealed_lets_flushes_go_on(bind, dev, limits, tmp_path, monkeypatch):
    limits(1, 1)
    volume = bind(dev)
    words = ("open", volume.device, volume.name, "--volume-key-file", volume.key_file)
    flags = ("--counter", volume.counter, "--allow-unsealed", "--seal")
    refused(1, "exclude each other", *words, *flags, "flush")
    run("strongbox", *words, *flags, "0")
    make_overdue(volume)
    volume.put(NEW)
    status = volume.status()
    assert (status["flushes"], status["window"]) == ("ok", "unbounded")
    assert status["counter_state"] == "failing"
    volume.close()

    dev.fault = Fault.NONE
    tab = tmp_path / "tab"
    options = f"volume-key,counter={volume.counter},allow-unsealed"
    tab.write_text(f"{volume.name} {volume.device} {volume.key_file} {options}\n")
    monkeypatch.setenv("STRONGBOXTAB", str(tab))
    run("strongbox", "tab", "open", volume.name)
    assert volume.status()["window"] == "unbounded"


def test_a_suspend_does_not_wait_for_held_flushes(bind, dev, limits, threads):
    """One that flushes fails them. One that does not keeps them, here for a table that helps."""
    limits(1, 200)
    volume = bind(dev).open("seal:0")
    make_overdue(volume)
    flush = start_held(volume, threads, volume.put, NEW)
    threads.submit(volume.mapped.suspend).result(60)
    assert flush.result() == errno.EIO
    volume.mapped.resume()

    flush = start_held(volume, threads, volume.put, NEWER)
    volume.load_table("seal:3600")
    threads.submit(volume.mapped.resume, NO_FLUSH | NO_FREEZE).result(60)
    time.sleep(0.2)
    assert not flush.done()
    volume.load_table("allow_unsealed")
    volume.mapped.resume(NO_FLUSH | NO_FREEZE)
    assert flush.result(60) == 0
    assert volume.read(0, BLOCK) == NEWER


def test_the_keys_can_be_wiped_under_a_filesystem_that_waits(bind, dev, limits, threads, tmp_path):
    limits(1, 200)
    volume = bind(dev).open("seal:0")
    run("mkfs.ext4", "-q", "-b", "1024", "-O", "^has_journal", volume.path)
    (tmp_path / "mount").mkdir()
    with volume.mounted(tmp_path / "mount") as directory:
        dev.fault = Fault.LOST
        (directory / "old").write_bytes(OLD)
        run("sync", directory / "old")
        wait_until(lambda: volume.status()["overdue"], "the seal to be overdue")
        (directory / "new").write_bytes(NEW)
        flush = start_held(volume, threads, run, "sync", directory / "new")
        refused(1, "could not be sealed", "suspend", volume.name)
        assert (volume.status()["state"], flush.done()) == ("locked", False)
        dev.fault = Fault.NONE
        volume.message("key", "set", volume.key.hex())
        volume.mapped.resume()
        assert flush.result(60) == 0


@pytest.mark.slow
def test_by_default_flushes_wait_after_ten_seconds_and_fail_after_two_minutes(bind, dev):
    volume = bind(dev).open()
    dev.fault = Fault.LOST
    start = worked = time.monotonic()
    while not error_of(volume.put, NEW):
        worked = time.monotonic()
        time.sleep(0.2)
    assert 12 < worked - start < 17
    assert 124 < time.monotonic() - start < 130


@pytest.mark.slow
def test_a_silent_device_does_not_hold_up_a_suspend(bind, dev, threads):
    volume = bind(dev).open()
    with dev.stalled():
        volume.put(NEW)
        threads.submit(volume.mapped.suspend).result(60)
        assert volume.status()["counter_state"] == "failing"
        volume.mapped.resume()
    wait_until(lambda: not volume.status()["unsealed"], "the seal")
    volume.cut_power()
    assert volume.load() == NEW
