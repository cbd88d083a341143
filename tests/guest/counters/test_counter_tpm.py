# SPDX-License-Identifier: GPL-2.0
"""The TPM back end, in the module and the tool, on swtpm and a bus that goes wrong."""

import errno
import hmac
import json
import struct
from pathlib import Path

import pytest
from bound import NEW, NO_COUNTER, OLD
from disk import Disk
from swtpm import (
    CHANGE_AUTH,
    DEFINE,
    FLUSH_CONTEXT,
    INCREMENT,
    OWNER,
    RC_FAILURE,
    RC_NV_RATE,
    READ,
    START_SESSION,
    code_of,
    message,
)
from tool import CHEAP, dump, refused, strongbox
from tool.rig import NAME, load, store
from volumes import BLOCK, MIB


@pytest.fixture
def bound(bind, tpm):
    return bind(tpm)


@pytest.fixture
def drive(keep):
    return Path(keep(Disk(8 * MIB)).path)


def intercept(tpm, code, trick):
    tpm.bus = lambda command: (trick if code_of(command) == code else tpm.execute)(command)


def test_a_hundred_cuts_cause_no_lockout(bound, tpm):
    """Each comes straight after a command that the counter's secret authorized."""

    def cut(command):
        nonlocal cuts
        tpm.execute(command)
        tpm.restore(tpm.save())
        cuts += 1
        tpm.bus = tpm.execute
        return message(RC_FAILURE)

    cuts = 0
    bound.open("seal:flush")
    for number in range(100):
        intercept(tpm, (READ, INCREMENT)[number % 2], cut)
        bound.put(bytes([number]) * BLOCK)
    assert (cuts, tpm.failed_tries()) == (100, 0)
    bound.close()
    assert bound.load() == bytes([99]) * BLOCK


def test_format_picks_an_index_and_release_frees_it(tpm, keep, drive):
    specs = []
    for each in (keep(Disk(8 * MIB)).path, drive):
        done = strongbox("format", each, *CHEAP)
        specs.append(dump(each)["counter"])
        assert specs[-1] in done.stdout
    [found] = json.loads(strongbox("counter", "probe", "--json").stdout)["hardware"]
    assert [counter["place"] for counter in found["counters"]] == sorted(specs)
    refused(5, "holds a counter already", "format", drive, *CHEAP, "--counter", specs[0])

    assert "wear a TPM out" in strongbox("open", drive, NAME, "--seal", "flush").stderr
    refused(5, f"open volume {NAME} uses", "counter", "release", specs[1])
    strongbox("close", NAME)
    refused(1, "in full", "counter", "release", "tpm")
    for spec in specs * 2:
        strongbox("counter", "release", spec)
    assert (tpm.indexes(), tpm.sessions()) == ([], [])


def test_the_secret_never_crosses_the_bus(bind, tpm):
    def listen(command):
        traffic.extend([command, tpm.execute(command)])
        return traffic[-1]

    traffic = []
    tpm.bus = listen
    volume = bind(tpm)
    volume.store(NEW)
    extracted = hmac.digest(volume.disk.medium[0][48:80], volume.key, "sha256")
    binding = bytes.fromhex(volume.dump()["commit"]["binding"]["id"])
    secret = hmac.digest(extracted, b"strongbox counter\0" + binding + b"\1", "sha256")
    assert secret.rstrip(b"\0") in tpm.save()
    assert not any(secret[:16] in packet for packet in traffic)


def test_an_owner_password_is_needed_to_make_and_release_but_not_to_open(tpm, drive, tmp_path):
    tpm.command(CHANGE_AUTH, OWNER, b"\0\6sesame")
    owner = ("--tpm-owner-file", tmp_path / "owner")
    owner[1].write_text("wrong")
    refused(2, "has an owner password", "format", drive, *CHEAP)
    refused(2, "does not hold", "format", drive, *CHEAP, *owner)
    owner[1].write_text("sesame")
    strongbox("format", drive, *CHEAP, *owner)
    store(drive, NEW)
    refused(2, "has an owner password", "counter", "release", dump(drive)["counter"])
    strongbox("counter", "release", dump(drive)["counter"], *owner)
    assert (tpm.indexes(), tpm.failed_tries()) == ([], 0)


def test_someone_elses_index_is_neither_tried_nor_removed(bound, tpm, drive):
    tpm.clear()
    public = struct.pack(">IHIHH", int(bound.counter[4:], 16), 0x0B, 0x00040004, 0, 8)
    tpm.command(DEFINE, OWNER, b"\0\2pw" + struct.pack(">H", len(public)) + public)
    bound.refuses(NO_COUNTER, "no strongbox counter")
    opening = ("open", bound.device, NAME, "--volume-key-file", bound.key_file)
    refused(7, "no strongbox counter", *opening)
    refused(5, "no strongbox counter", "counter", "release", bound.counter)
    refused(5, "no strongbox counter", "format", drive, *CHEAP, "--counter", bound.counter)
    assert (len(tpm.indexes()), tpm.failed_tries()) == (1, 0)


def test_a_format_that_fails_leaves_no_index(tpm, drive):
    intercept(tpm, INCREMENT, lambda command: message(RC_NV_RATE))
    refused(5, "limiting the rate", "format", drive, *CHEAP)
    assert tpm.indexes() == []


def test_cleared_moved_and_restored_each_have_their_own_way_out(tpm, drive):
    def advice(code, text):
        lines = refused(code, text, "open", drive, NAME).splitlines()
        return next(line for line in lines if "strongbox recover" in line).split("strongbox ")[1]

    strongbox("format", drive, *CHEAP)
    store(drive, OLD)
    backup = drive.read_bytes()
    store(drive, NEW)
    drive.write_bytes(backup)
    strongbox(*advice(6, "has been rolled back").split())
    tpm.clear()
    strongbox(*advice(7, "it was cleared").split())
    assert load(drive, BLOCK) == OLD
    tpm.unplug()
    refused(7, "no TPM 2.0", "counter", "probe", "tpm")
    refused(7, "not on this machine", "open", drive, NAME)
    strongbox("recover", drive, "--rebind", "none")
    assert load(drive, BLOCK) == OLD


def test_no_trick_on_the_bus_opens_an_old_image(bound, tpm):
    old = bound.store(OLD)
    replies = {}
    tpm.bus = lambda command: replies.setdefault(code_of(command), tpm.execute(command))
    bound.load(read_only=True)
    tpm.bus = tpm.execute
    bound.store(NEW)
    bound.disk.restore(old)

    def with_the_old_value(command):
        reply = tpm.execute(command)
        return reply[:16] + replies[READ][16:24] + reply[24:]

    def replay_the_session(command):
        return replies[code_of(command)]

    intercept(tpm, READ, with_the_old_value)
    bound.refuses(NO_COUNTER, "forged or replayed", read_only=True)
    recover = ("recover", bound.device, "--volume-key-file", bound.key_file, "--accept-rollback")
    refused(7, "cannot read the counter", *recover)
    tpm.bus = replay_the_session
    bound.refuses(NO_COUNTER, "forged or replayed", read_only=True)

    for code in (START_SESSION, READ):
        for size in (0, 4, 20, 3000):
            intercept(tpm, code, lambda _, c=code, n=size: message(0, (replies[c][10:] * 99)[:n]))
            bound.refuses(NO_COUNTER, "cannot read the counter", read_only=True)


def test_an_increment_that_is_confirmed_but_withheld_is_no_seal(bound, tpm):
    replies = []
    intercept(tpm, INCREMENT, lambda command: replies.append(tpm.execute(command)) or replies[0])
    bound.open("seal:3600").put(NEW)
    intercept(tpm, INCREMENT, lambda command: replies[0])
    assert bound.denial("seal") == errno.EIO
    assert bound.status()["unsealed"]
    tpm.bus = tpm.execute


def test_an_increment_that_arrives_after_its_repeat_is_refused(bound, tpm):
    """Or the counter would pass every commit, and the volume look rolled back."""

    def hold_back(command):
        if code_of(command) == INCREMENT and not held:
            held.append(command)
            return message(RC_FAILURE)
        # Its session stays alive.
        if code_of(command) == FLUSH_CONTEXT and held and command[10:14] == held[0][22:26]:
            return message(0)
        return tpm.execute(command)

    held = []
    bound.open("seal:flush")
    tpm.bus = hold_back
    bound.put(NEW)
    assert len(tpm.sessions()) == 1
    assert code_of(tpm.execute(held[0]))
    bound.close()
    assert bound.load() == NEW


def test_a_rate_limit_is_waited_out_and_shown(bound, tpm):
    def limit(command):
        return message(RC_NV_RATE) if refusals and refusals.pop() else tpm.execute(command)

    refusals = [True, True]
    bound.open("seal:flush")
    intercept(tpm, INCREMENT, limit)
    bound.put(OLD)
    assert (bound.status()["counter_warning"], bound.status()["seal_errors"]) == ("rate_limited", 0)
    bound.put(NEW)
    assert (bound.status()["counter_warning"], tpm.sessions()) == ("-", [])


def test_the_writes_are_those_of_the_budget(bound, tpm):
    """Two to open, one to close after a change, and none for a flush."""
    writes = tpm.writes
    bound.open()
    for _ in range(50):
        bound.put(NEW)
    assert tpm.writes == writes + 2
    bound.close()
    assert tpm.writes == writes + 3
