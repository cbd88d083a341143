# SPDX-License-Identifier: GPL-2.0
"""Faults of a counter that pass: none is a verdict, and none leads to a rebind."""

import contextlib
import errno
import itertools
import random
import struct
import time

import pytest
from bound import NEW, OLD
from disk import TrustedDisk
from emmc import LAST_WRITE, Emmc
from hardware import Fault
from swtpm import (
    DEFINE,
    GET_CAPABILITY,
    INCREMENT,
    RC_NV_RATE,
    START_SESSION,
    UNDEFINE,
    Tpm,
    code_of,
    message,
)
from tool import refused, strongbox
from volumes import KernelLog, wait_until

from lab import SCALE

# A record's magic and id; an RPMB frame's MAC and result; an NV index's attributes and name.
STUCK_BYTES = {TrustedDisk: (0, 40), Emmc: (200, 509), Tpm: (19, 40)}


def flipped(reply, offset, bit=0):
    data = bytearray(reply)
    data[offset % len(data)] ^= 1 << bit
    return bytes(data)


def hiccups(hardware):
    draw = random.Random(5)

    def flip(reply):
        # An RPMB frame starts with padding, and a device's sector ends with it.
        offsets = range(len(reply))[196 if isinstance(hardware, Emmc) else 0 :][:316]
        return flipped(reply, draw.choice(offsets), draw.randrange(8))

    return {"silence": lambda reply: None, "flip": flip, "denial": hardware.denial}


@contextlib.contextmanager
def noisy(hardware, noise, first=0, count=1 << 30):
    """Spoils `count` replies from the `first` on. Gives a list of all the replies."""
    replies = []

    def spoil(reply):
        replies.append(reply)
        return noise(reply) if first < len(replies) <= first + count else reply

    hardware.noise = spoil
    try:
        yield replies
    finally:
        hardware.noise = lambda reply: reply


def with_each_hiccup(hardware, action, most):
    """Runs it with one bad reply: `most` times for each hiccup, and more in a longer run."""
    with noisy(hardware, None, count=0) as replies:
        action()
    draw = random.Random(7)
    for name, noise in hiccups(hardware).items():
        later = range(1, len(replies))
        for number in [0, *draw.sample(later, min(most * SCALE - 1, len(later)))]:
            print(name, "at reply", number)
            with noisy(hardware, noise, number, 1):
                action()
            yield


def recover(volume, *words):
    return ("recover", volume.device, "--volume-key-file", volume.key_file, *words)


def test_one_bad_reply_does_not_stop_an_open(bound):
    def load():
        assert bound.load() == NEW

    bound.store(NEW)
    assert list(with_each_hiccup(bound.hardware, load, 4))


def test_one_bad_reply_does_not_stop_the_tool(bound):
    def read():
        assert "nothing to accept" in bound.tool("recover", "--accept-rollback")

    def rebind():
        assert not strongbox(*recover(bound, "--rebind", bound.counter)).stderr

    bound.store(NEW)
    for action in (read, rebind):
        for _ in with_each_hiccup(bound.hardware, action, 2):
            # The kernel's resource manager loses track of what a spoilt reply has loaded.
            bound.hardware.restore(bound.hardware.save())
    assert bound.load() == NEW


def lasting_faults(hardware):
    draw = random.Random(9)
    turns = itertools.count()
    yield lambda reply: None
    yield lambda reply: draw.randbytes(len(reply))
    for offset in STUCK_BYTES[type(hardware)]:
        yield lambda reply, offset=offset: flipped(reply, offset)
    # An answer that does not hold.
    yield lambda reply: hardware.denial(reply) if next(turns) % 4 < 2 else None


def test_a_fault_that_lasts_is_no_reason_to_rebind(bound):
    bound.store(NEW)
    for noise in lasting_faults(bound.hardware):
        with noisy(bound.hardware, noise):
            assert bound.asks_for_patience().count("try again") == 2
            done = strongbox(*recover(bound, "--accept-rollback"), status=None)
        assert done.returncode and "try again" in done.stderr and "--rebind" not in done.stderr
    assert bound.load() == NEW


def test_an_answer_that_holds_is_a_verdict(bound):
    bound.store(NEW)
    bound.hardware.clear()
    # Even after a hiccup.
    with noisy(bound.hardware, lambda reply: None, count=1):
        assert all("--rebind" in text for text in bound.refusal())


def test_a_counter_that_takes_no_writes_for_now_is_no_reason_to_rebind(bound):
    bound.store(NEW)
    bound.hardware.fault = Fault.LOST
    assert "--readonly" in bound.asks_for_patience()
    bound.hardware.fault = Fault.NONE
    assert bound.load() == NEW


def test_a_worn_out_chip_is_a_reason_to_rebind(bind, rpmb):
    volume = bind(rpmb)
    rpmb.count = LAST_WRITE
    assert all("worn out" in text and "--rebind" in text for text in volume.refusal())


@pytest.mark.parametrize("kind", ["rpmb", "tpm"])
def test_a_chip_that_is_away_is_no_reason_to_rebind(bind, request, kind):
    volume = bind(request.getfixturevalue(kind))
    volume.store(NEW)
    volume.hardware.unplug()
    assert "not on this machine" in volume.asks_for_patience()
    assert "--rebind" not in refused(7, "try again", *recover(volume, "--accept-rollback"))
    volume.hardware.plug()
    assert volume.load() == NEW


def test_a_rebind_that_meets_an_outage_asks_for_no_second_one(bind, dev):
    volume = bind(dev, "none")
    volume.store(NEW)
    # The tool has made the counter by then, and the module cannot read it.
    with KernelLog() as log, noisy(dev, lambda reply: None if dev.writes == 2 else reply):
        said = refused(7, "try again", *recover(volume, "--rebind", dev.place()))
    assert "try again" in log.text and "--rebind" not in said + log.text
    assert volume.load() == NEW

    # This time it makes a commit, and cannot advance.
    volume.counter = dev.place()
    dev.next_faults, dev.fault = [Fault.NONE] * 2, Fault.LOST
    assert "ebind" not in refused(7, "not sealed yet", *recover(volume, "--rebind", volume.counter))
    dev.fault = Fault.NONE
    assert volume.load() == NEW


def test_seals_go_on_after_an_outage_from_any_reply_on(bound):
    bound.open("seal:3600").put(OLD)
    with noisy(bound.hardware, None, count=0) as replies:
        bound.message("seal")
    kinds = list(hiccups(bound.hardware).values())
    for first in range(len(replies)):
        for noise in (2 * kinds)[first % len(kinds) :][: min(SCALE, len(kinds))]:
            bound.put(OLD)
            with noisy(bound.hardware, noise, first):
                assert bound.denial("seal") in (0, errno.EIO)
            bound.seal(NEW)

    bound.put(OLD)
    with noisy(bound.hardware, lambda reply: None):
        assert bound.denial("seal") == errno.EIO
    wait_until(lambda: not bound.status()["unsealed"], "a seal that nobody asked for")
    bound.cut_power()
    assert bound.load() == OLD


def test_faults_leave_no_session_in_the_tpm_and_end_no_other(bind, tpm):
    def bus(command):
        if code_of(command) == START_SESSION and tricks:
            return tricks.pop()(tpm.execute(command))
        return tpm.execute(command)

    def die(reply):
        tpm.bus = lambda command: b""
        return reply

    volume = bind(tpm).open("seal:3600")
    start = struct.pack(">IIH32xHBHH", 0x40000007, 0x40000007, 32, 0, 0, 0x10, 0x0B)
    assert not code_of(tpm.execute(message(START_SESSION, start)))
    others = tpm.sessions()
    # The flip makes our handle the other session's.
    for trick in (lambda reply: b"", lambda reply: flipped(reply, 13), tpm.denial, die):
        volume.put(OLD)
        tricks, tpm.bus = [trick], bus
        assert volume.denial("seal") == (errno.EIO if trick is die else 0)
        tpm.bus = tpm.execute
        volume.seal(NEW)
        assert tpm.sessions() == others


class RateLimit:
    """Takes one write in so many seconds, and says so."""

    def __init__(self, tpm, seconds, stated_ms=None):
        self.tpm, self.seconds, self.stated_ms = tpm, seconds, stated_ms
        self.ready = time.monotonic() + seconds
        # How often each write was refused, the one to come included.
        self.refusals = [0]
        tpm.bus = self

    def __call__(self, command):
        left = max(0, self.ready - time.monotonic())
        if code_of(command) == GET_CAPABILITY and command[10:18] == struct.pack(">II", 6, 0x212):
            stated = self.stated_ms or round(left * 1000)
            return message(0, struct.pack(">B4I", 1, 6, 1, 0x212, stated))
        if code_of(command) in (DEFINE, INCREMENT, UNDEFINE):
            if left:
                self.refusals[-1] += 1
                return message(RC_NV_RATE)
            self.ready = time.monotonic() + self.seconds
            self.refusals.append(0)
        return self.tpm.execute(command)


@pytest.mark.parametrize("seconds", [0.4, pytest.param(10, marks=pytest.mark.slow)])
def test_a_tpms_write_recovery_time_is_waited_out(bind, tpm, seconds):
    limit = RateLimit(tpm, seconds)
    volume = bind(tpm)
    volume.store(NEW)
    said = strongbox(*recover(volume, "--rebind", volume.counter)).stderr.splitlines()
    assert [line for line in said if not line.startswith("Waiting for ")] == []
    assert volume.load(read_only=True) == NEW
    # Two to format, three for the open and close, three for a new index, and two for its open.
    assert len(limit.refusals) == 11
    assert max(limit.refusals) <= 1


def test_a_recovery_time_of_weeks_is_not_waited_out(bind, tpm):
    volume = bind(tpm)
    volume.store(NEW)
    RateLimit(tpm, 0.2, stated_ms=0xFFFFFFFF)
    assert volume.load() == NEW
    volume.tool("recover", "--rebind", volume.counter)


@pytest.mark.slow
def test_a_tpm_that_never_recovers_is_given_up(bind, tpm):
    volume = bind(tpm)
    RateLimit(tpm, 1e6, stated_ms=20000)
    assert "limiting the rate" in volume.asks_for_patience()
