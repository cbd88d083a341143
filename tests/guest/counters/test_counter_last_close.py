# SPDX-License-Identifier: GPL-2.0
"""What one open leaves for the next: whether it ended cleanly, and what a TPM can still afford."""

import os
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from bound import NEW, NO_COUNTER, OLD, ROLLED_BACK
from hardware import Fault
from reader import Image
from tool.forge import sign_commit
from volumes import BLOCK, drop_cache, run, wait_until

UNCLEAN = "was not closed cleanly"


def said_at_open(volume, *options):
    words = ("open", volume.device, volume.name, "--volume-key-file", volume.key_file)
    said = run("strongbox", *words, "--counter", volume.counter, *options).stderr
    run("strongbox", "close", volume.name)
    return said


def last_close(volume):
    status = volume.open(read_only=True).status()
    volume.close()
    return status["last_close"], status["undoable"]


def edit_newest_commit(volume, edit):
    drop_cache(volume.device)
    with Image(volume.device, volume.key) as image:
        newest, key = image.commit, image.keys.derive("commit")
        copies = [commit.address for commit in image.commits if commit.name == newest.name]
    block = bytearray(volume.disk.medium[newest.address][: 512 + newest.list_end % 3584])
    edit(block)
    for address in copies:
        volume.disk.medium[address] = bytes(sign_commit(block, key)).ljust(BLOCK, b"\0")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ((), "last 15 seconds"),
        (("seal:flush",), "none could have been undone"),
        (("allow_unsealed",), "all that came after its last seal"),
    ],
)
def test_open_tells_of_a_crash_once(bind, dev, options, words):
    volume = bind(dev)
    assert UNCLEAN not in said_at_open(volume)
    volume.open(*options).put(NEW)
    volume.cut_power()
    said = said_at_open(volume, "--seal", "3600")
    assert UNCLEAN in said
    assert words in said
    assert UNCLEAN not in said_at_open(volume)


def test_every_orderly_end_is_clean_and_costs_the_counter_nothing(bind, dev):
    volume = bind(dev)
    volume.open()
    writes = dev.writes
    volume.close()
    assert (last_close(volume), dev.writes) == (("clean", "-"), writes)

    volume.open().put(OLD)
    volume.mapped.suspend()
    volume.message("key", "wipe")
    volume.close()
    assert last_close(volume) == ("clean", "-")

    volume.open().put(OLD)
    volume.reload(read_only=True)
    volume.close()
    assert last_close(volume) == ("clean", "-")

    dev.fault = Fault.LOST
    assert os.strerror(NO_COUNTER) in volume.attempt()
    assert last_close(volume) == ("clean", "-")


def test_a_close_that_could_not_seal_is_unclean(bind, dev):
    volume = bind(dev).open("seal:60")
    volume.put(NEW)
    dev.fault = Fault.LOST
    volume.close()
    assert last_close(volume) == ("unclean", 70)


def test_a_clean_image_cannot_be_passed_off_once_a_flush_has_ended(bound):
    image = bound.store(OLD)
    bound.open("seal:3600").cut_power()
    crashed = bound.now()
    bound.disk.restore(image)
    bound.refuses(ROLLED_BACK, "rolled back")
    bound.go_to(crashed)

    bound.open("seal:3600").mapped.suspend()
    image = bound.disk.save()
    bound.mapped.resume()
    with ThreadPoolExecutor() as pool, bound.hardware.stalled() as wait_for_a_write:
        flush = pool.submit(bound.put, NEW)
        assert wait_for_a_write()
        time.sleep(0.2)
        assert not flush.done()
    flush.result()
    bound.cut_power()
    bound.disk.restore(image)
    bound.refuses(ROLLED_BACK, "rolled back")


def test_a_reload_cannot_widen_the_window_that_the_drive_names(bind, dev):
    volume = bind(dev).open("seal:flush")
    image = volume.disk.save()
    volume.reload("seal:3600")
    volume.put(NEW)
    volume.cut_power()
    assert last_close(volume) == ("unclean", 3610)
    volume.disk.restore(image)
    volume.refuses(ROLLED_BACK, "rolled back")


def test_the_fields_that_release_1_0_carries_forward_mean_nothing(bind, dev):
    def commit_as_1_0(block):
        struct.pack_into("<Q", block, 8, struct.unpack_from("<Q", block, 8)[0] + 1)

    volume = bind(dev).open()
    volume.cut_power()
    assert last_close(volume) == ("unclean", 15)
    edit_newest_commit(volume, commit_as_1_0)
    assert last_close(volume) == ("unknown", "-")


def spend(volume, seals, periods_ago=0):
    def edit(block):
        block[123] = seals
        struct.pack_into("<I", block, 184, int(time.time()) // 600 - periods_ago)

    edit_newest_commit(volume, edit)


@pytest.mark.slow
def test_a_tpm_seals_within_seconds_until_its_budget_is_spent(bind, tpm):
    volume = bind(tpm)
    volume.store(OLD)
    # Dated ahead, so that the clock cannot earn one meanwhile.
    spend(volume, 141, periods_ago=-1)
    assert (volume.open().status()["seal_budget"], volume.status()["window"]) == (1, 15)
    volume.put(NEW)
    wait_until(lambda: not volume.status()["unsealed"], "a quick seal", seconds=60)
    assert volume.status()["seal_budget"] == 0
    assert 500 < volume.status()["window"] <= 610

    writes = tpm.writes
    volume.put(OLD)
    wait_until(lambda: volume.status()["unsealed"] > 6, "a quick seal's time")
    assert (tpm.writes, volume.status()["overdue"]) == (writes, 0)
    volume.cut_power()
    assert 500 < last_close(volume)[1] <= 610


def test_only_time_renews_a_tpms_budget(bind, tpm):
    volume = bind(tpm)
    assert volume.open().status()["seal_budget"] == 142
    for _ in range(5):
        volume.cut_power()
        volume.open()
    # One more if the clock has just begun a period.
    assert volume.status()["seal_budget"] in (132, 133)

    for periods_ago, left in ((-10_000, 0), (72, 70), (10_000, 142)):
        volume.close()
        spend(volume, 144, periods_ago)
        assert volume.open().status()["seal_budget"] in (left, left + 1)
