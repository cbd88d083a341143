# SPDX-License-Identifier: GPL-2.0
"""Suspends and reloads under load, and buffers that change while their I/O is in flight."""

import contextlib
import copy
import mmap
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from faults import SEED, tally
from faults.rig import Rig
from faults.workloads import used_rig
from mapper import NO_FLUSH, NO_FREEZE
from volumes import MIB, wait_until

from lab import SCALE

# A commit, a seal and a job that met an error each wait five seconds.
LONGEST_TIMER = 5


@contextlib.contextmanager
def repeating(*actions):
    """Runs each over and over in a thread of its own, and gives the counts so far."""
    stop, counts = threading.Event(), [0] * len(actions)

    def repeat(index):
        while not stop.is_set():
            actions[index]()
            counts[index] += 1

    with ThreadPoolExecutor(len(actions)) as pool:
        futures = [pool.submit(repeat, index) for index in range(len(actions))]

        def progress():
            for future in filter(lambda future: future.done(), futures):
                future.result()
            return sum(counts)

        try:
            yield progress
        finally:
            stop.set()
    progress()


def user(rig, index, users):
    """One request at a time, within this user's share of the flakes."""
    rig, random = copy.copy(rig), Random(SEED + index)
    rig.buffer = memoryview(mmap.mmap(-1, len(rig.buffer)))
    share = rig.flakes // users

    def request():
        count = random.choice((1, 1, 2, 9))
        first = index * share + random.randrange(share - count)
        action = random.choices((rig.write, rig.read, rig.discard, None), (10, 6, 2, 1))[0]
        assert action(first, count) if action else rig.flush()

    return request


def test_suspend_and_reload_under_load(new_drive, cleanup):
    random = Random(SEED)
    rig = used_rig(new_drive, cleanup, random, counter=True, drive_size=6 * MIB)
    rig.faulty.slow_down()
    rig.open("allow_discards")
    tables = [("allow_discards", "seal:0"), ("allow_discards", "cache_kib:16", "seal:flush"),
              ("allow_discards",)]  # fmt: skip
    jobs = ["crypt chacha12", "converge start", "mirror add chacha8", "scrub start",
            "pin 0 512 aes256-xts", "crypt chacha20", "unpin 0 512"]  # fmt: skip
    rounds, with_job = 21 * SCALE, 0

    def drive_and_counter():
        return rig.faulty.counts(), rig.counter.image()

    with repeating(*(user(rig, index, 4) for index in range(4))) as progress:
        for number in range(rounds):
            goal = progress() + 20
            wait_until(lambda goal=goal: progress() >= goal, "the users' requests")
            with contextlib.suppress(FileExistsError):
                rig.message(jobs[number % len(jobs)])
            if number % 2:
                rig.load(*random.choice(tables))
            rig.mapped.suspend(random.choice((0, NO_FREEZE, NO_FREEZE | NO_FLUSH)))
            try:
                before, status = drive_and_counter(), rig.status()
                assert status["unsealed"] == 0
                with_job += status["job"] != "none"
                time.sleep(LONGEST_TIMER + 1 if number == 2 else 0.02)
                if number % 3 == 0:
                    rig.message("key wipe")
                    rig.message(f"key set {rig.key.hex()}")
                assert drive_and_counter() == before
            finally:
                rig.mapped.resume()
    assert rig.flush()
    rig.reopen()
    rig.check_healthy()
    tally(rounds=rounds, with_job=with_job, requests=progress())
    assert with_job


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("crypt", ["chacha20", "aes256-xts", "aegis256x2"])
def test_buffers_that_change_during_direct_io(new_drive, cleanup, crypt, mirrored):
    rig = Rig(new_drive, cleanup, "--crypt", crypt, nuggets=4, nugget_flakes=32, spares=4,
              drive_size=6 * MIB)  # fmt: skip
    rig.faulty.slow_down()
    rig.open()
    if mirrored:
        rig.message("mirror add chacha12")
        rig.wait_for_jobs()
    shared, quiet = mmap.mmap(-1, rig.size), mmap.mmap(-1, rig.size)
    patterns = [bytes([letter]) * rig.size for letter in b"AB"]
    shared[:] = patterns[0]

    def scribble():
        patterns.reverse()
        shared[:] = patterns[0]
        os.sched_yield()

    def read_side(side):
        if mirrored:
            rig.message(f"mirror use {side}")
        assert os.preadv(rig.descriptor, [quiet], 0) == rig.size
        return quiet[:]

    rounds = 5 * SCALE
    with repeating(scribble) as progress:
        wait_until(progress, "the scribbler")
        for _ in range(rounds):
            assert os.pwritev(rig.descriptor, [shared], 0) == rig.size
            stored = read_side(1)
            assert not stored.translate(None, b"AB")
            assert read_side(0) == stored
    with repeating(scribble):
        for _ in range(rounds):
            assert os.preadv(rig.descriptor, [shared], 0) == rig.size

    # One page as the whole of a read's buffer: each flake overwrites the one before.
    page = memoryview(quiet)[: rig.flake_size]
    assert os.preadv(rig.descriptor, [page] * rig.flakes, 0) == rig.size
    assert not page.tobytes().translate(None, b"AB")
    assert rig.status()["integrity_errors"] == rig.status()["healed"] == 0
    tally(rounds=rounds)
