# SPDX-License-Identifier: GPL-2.0
"""When seals are made, and what a slow or failing counter does to them."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from bound import NEW, NEWER, NO_COUNTER, OLD, ROLLED_BACK, Moment
from hardware import Fault
from volumes import BLOCK, KernelLog, run, wait_until


def is_sealed(volume):
    return volume.status()["unsealed"] == 0


def no_longer_opens(volume, image):
    volume.cut_power()
    volume.disk.restore(image)
    volume.refuses(ROLLED_BACK, "rolled back")


def events(volume):
    return int(run("dmsetup", "info", "-c", "--noheadings", "-o", "events", volume.name).stdout)


def test_with_the_default_policy_fsync_does_not_wait_for_the_counter(bound):
    """The counter's write lasts as long as all the flushes together."""
    bound.open()
    with ThreadPoolExecutor() as pool, bound.hardware.stalled() as wait_for_a_write:
        bound.put(OLD)
        pool.submit(bound.message, "seal")
        assert wait_for_a_write()
        commits = bound.status()["commits"]
        for _ in range(20):
            bound.put(NEW)
        assert bound.status()["commits"] == commits + 20
        assert not is_sealed(bound)
        moment = bound.now()
    bound.close()
    bound.go_to(moment)
    assert bound.load() == NEW


def test_seal_flush_makes_every_flush_final(bound):
    bound.open("seal:flush").put(OLD)
    image = bound.disk.save()
    bound.put(NEW)
    assert is_sealed(bound)
    writes = bound.hardware.writes
    bound.flush()
    assert bound.hardware.writes == writes
    no_longer_opens(bound, image)


def test_a_timed_seal_comes_by_itself_and_only_once(bound):
    bound.open("seal:1")
    image, version = bound.disk.save(), bound.status()["version"]
    bound.put(NEW)
    wait_until(lambda: is_sealed(bound), "the seal")
    bound.message("seal")
    assert bound.status()["version"] == version + 1
    no_longer_opens(bound, image)


def test_flushes_since_the_last_seal_are_the_rollback_window(bound):
    bound.open("seal:3600").seal(OLD)
    image, writes = bound.disk.save(), bound.hardware.writes
    bound.put(NEW)
    assert (bound.hardware.writes, is_sealed(bound)) == (writes, False)
    bound.cut_power()
    bound.disk.restore(image)
    assert bound.load() == OLD


def reload_read_only(volume):
    """A writable table would make seals of its own."""
    run("dmsetup", "reload", "--readonly", volume.name, stdin=volume.table())
    run("dmsetup", "resume", volume.name)


OCCASIONS = {
    "close": lambda volume: volume.close(),
    "suspend": lambda volume: run("dmsetup", "suspend", volume.name),
    "reload": reload_read_only,
    "policy change": lambda volume: volume.message("crypt", "chacha12"),
}


def test_close_suspend_reload_and_policy_changes_seal(bound):
    for name, occasion in OCCASIONS.items():
        bound.open("seal:3600").seal(OLD)
        image = bound.disk.save()
        bound.write(0, NEW)
        occasion(bound)
        moment = bound.now()
        if bound.is_open():
            bound.close()
        bound.go_to(Moment(image, moment.counter))
        bound.refuses(ROLLED_BACK, "rolled back")
        bound.disk.restore(moment.drive)
        assert bound.load() == NEW, name


def test_a_read_only_table_writes_to_neither(bound):
    bound.store(OLD)
    writes = bound.disk.writes, bound.hardware.writes
    assert bound.load(read_only=True) == OLD
    assert (bound.disk.writes, bound.hardware.writes) == writes


def test_seals_go_on_after_the_keys_are_wiped_and_set(bound):
    bound.open("seal:flush")
    image = bound.disk.save()
    run("dmsetup", "suspend", bound.name)
    bound.message("key", "wipe")
    bound.message("key", "set", bound.key.hex())
    run("dmsetup", "resume", bound.name)
    bound.put(NEW)
    no_longer_opens(bound, image)


@pytest.mark.parametrize("fault", [Fault.LOST, Fault.APPLIED], ids=lambda fault: fault.name)
def test_one_failed_advance_moves_the_counter_exactly_once(bound, fault):
    bound.open("seal:flush").put(OLD)
    image, version = bound.disk.save(), bound.status()["version"]
    bound.hardware.next_faults = [fault]
    bound.put(NEW)
    assert not bound.hardware.next_faults
    assert (bound.status()["version"], bound.status()["seal_errors"]) == (version + 1, 0)
    bound.cut_power()
    moment = bound.now()
    assert bound.load() == NEW
    bound.go_to(moment)
    bound.disk.restore(image)
    bound.refuses(ROLLED_BACK, "rolled back")


def test_under_seal_flush_a_failing_counter_fails_the_flush(bound):
    bound.open("seal:flush")
    bound.hardware.fault = Fault.LOST
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        bound.put(OLD)
    assert bound.status()["state"] == "rw"
    bound.hardware.fault = Fault.NONE
    bound.put(NEW)
    assert is_sealed(bound)
    bound.cut_power()
    assert bound.load() == NEW


def test_under_a_timed_policy_a_failing_counter_is_shown_and_retried(bound):
    bound.open("seal:0")
    image, version, before = bound.disk.save(), bound.status()["version"], events(bound)
    bound.hardware.fault = Fault.LOST
    with KernelLog() as log:
        bound.put(OLD)
        wait_until(lambda: bound.status()["seal_errors"], "a failed seal")
    assert "cannot seal" in log.text
    wait_until(lambda: events(bound) > before, "the event")
    for data in (NEW, NEWER):
        bound.put(data)
    assert bound.read(0, BLOCK) == NEWER
    assert (bound.status()["version"], is_sealed(bound)) == (version + 1, False)

    bound.hardware.fault = Fault.NONE
    wait_until(lambda: is_sealed(bound), "the retry")
    no_longer_opens(bound, image)


def test_a_counter_that_takes_no_writes_leaves_the_data_readable(bound):
    bound.open("seal:3600").put(NEW)
    bound.hardware.fault = Fault.LOST
    bound.close()
    for _ in range(3):
        assert os.strerror(NO_COUNTER) in bound.attempt()
    assert bound.load(read_only=True) == NEW
    bound.hardware.fault = Fault.NONE
    assert bound.load() == NEW


def test_a_failed_flush_of_the_drive_writes_no_commit_and_no_seal(bind, dev):
    volume = bind(dev)
    volume.store(OLD)
    volume.open("seal:flush").write(0, NEW)
    writes = volume.disk.writes, dev.writes
    volume.disk.fail_flushes = True
    with pytest.raises(OSError, match=os.strerror(errno.EIO)):
        volume.flush()
    assert volume.status()["fault"] == "io"
    volume.cut_power()
    assert (volume.disk.writes, dev.writes) == writes
    volume.disk.fail_flushes = False
    assert volume.load() == OLD
