# SPDX-License-Identifier: GPL-2.0
"""The counter `tee` on a real OP-TEE. tests/host/test_optee.py runs these."""

import json
import os
import shutil
from dataclasses import replace
from pathlib import Path

import optee
import pytest
from bound import NEW, NEWER, OLD, ROLLED_BACK
from disk import Disk
from optee import ADVANCE, ADVANCED, CREATE, EMPTY, HOLDS, READ, RELEASE, Message, ask
from tool import make_key, peek, refused, strongbox
from volumes import BLOCK, KernelLog, wait_until

ID, KEY = b"i" * 16, b"k" * 32


def as_owner(code, value=0, challenge=b"", **more):
    return Message(code, 0, value, ID, os.urandom(16), challenge, **more).signed(KEY)


def create():
    return ask(as_owner(CREATE, key=KEY))


def counters():
    (hardware,) = json.loads(strongbox("counter", "probe", "--json", "tee").stdout)["hardware"]
    return {counter["place"]: counter for counter in hardware["counters"]}


def result_of(action, *arguments, **options):
    with pytest.raises(optee.RefusalError) as refusal:
        action(*arguments, **options)
    return refusal.value.args[0]


def test_an_advance_lands_once_and_only_while_it_is_fresh(tee):
    made = create()
    advance = as_owner(ADVANCE, made.value, made.challenge)
    done = ask(advance)
    assert done == done.signed(KEY)
    assert (done.code, done.value, done.nonce) == (ADVANCED, made.value + 1, advance.nonce)

    def is_ignored(request):
        reply = ask(request)
        return (reply.code, reply.value) == (HOLDS, done.value)

    assert is_ignored(advance)
    for value in (done.value - 1, done.value + 1):
        assert is_ignored(as_owner(ADVANCE, value, ask(as_owner(READ)).challenge))
    held_back = as_owner(ADVANCE, done.value, ask(as_owner(READ)).challenge)
    assert is_ignored(as_owner(READ))
    assert is_ignored(held_back)


def test_only_the_bindings_key_moves_a_counter(tee):
    made = create()
    advance = as_owner(ADVANCE, made.value, made.challenge)
    other = b"o" * 32
    for request, code in (
        (advance.signed(other), optee.OTHER_KEY),
        (replace(as_owner(READ, made.value, made.challenge), code=ADVANCE), optee.OTHER_KEY),
        (replace(advance, id=b"another").signed(KEY), optee.OTHER_ID),
        (replace(advance, slot=1).signed(KEY), EMPTY),
        (Message(CREATE, id=ID, key=other).signed(other), optee.OTHER_KEY),
        (Message(CREATE, id=b"another", key=other).signed(other), optee.OTHER_ID),
        (Message(RELEASE, id=b"another"), optee.OTHER_ID),
    ):
        reply = ask(request)
        assert (reply.code, reply.key, reply.mac) == (code, bytes(32), bytes(32))
    assert ask(advance).code == ADVANCED


def test_making_a_counter_again_does_not_set_it_back(tee):
    made = create()
    reached = ask(as_owner(ADVANCE, made.value, made.challenge)).value
    assert create().value == reached
    assert ask(Message(RELEASE, id=ID)).code == ask(as_owner(READ)).code == EMPTY
    assert create().value > reached + 1
    assert KEY not in tee.save()


def test_the_application_refuses_bad_requests_and_other_users(tee):
    made = create()
    for request in (Message(READ, slot=32), Message(0), made):
        assert result_of(ask, request) == optee.BAD_PARAMETERS
    read = Message(READ).pack()
    for data, function in ((read[:-1], 1), (read + b"!", 1), (read, 2)):
        assert result_of(optee.call, data, function) == optee.BAD_PARAMETERS
    assert result_of(ask, Message(CREATE, slot=1, key=KEY)) == optee.MAC_INVALID
    for caller in ({"user": 1000}, {"login": optee.PUBLIC}):
        assert result_of(ask, Message(RELEASE, id=ID), **caller) == optee.ACCESS_DENIED
    assert ask(as_owner(READ)).value == made.value


def test_nothing_is_kept_in_files(bound):
    bound.store(NEW)
    assert not Path("/tmp/tee").exists()


def test_format_chooses_optee_over_its_chip_and_refuses_to_share(tee, keep, tmp_path):
    disk, key = keep(Disk()), ("--rpmb-key-file", make_key(tmp_path / "chip.key"))
    words = ("format", disk.path, "--no-keyslots", "--volume-key-file", make_key(tmp_path / "key"))
    chip = tee.save()
    refused(5, "OP-TEE keeps its storage", "counter", "provision", "-q", "--force", *key)
    for counter in (("--counter", "rpmb"), ("--counter", "rpmb:mmcblk0rpmb:100"), key):
        refused(5, "OP-TEE keeps its storage", *words, *counter)
    assert (tee.save(), disk.writes) == (chip, 0)
    assert json.loads(strongbox(*words, "--json").stdout)["counter"] == "tee:0"


def test_the_tool_lists_exports_retires_and_releases(bind, tee, tmp_path, machine_state):
    first, second = bind(tee), bind(tee, "tee")
    second.counter = second.dump()["counter"]
    old, new = first.store(OLD), first.store(NEW)
    commit, listed = first.dump()["commit"], counters()
    assert list(listed) == ["tee:0", "tee:1"]
    assert listed["tee:0"]["binding"] == commit["binding"]["id"]
    assert listed["tee:0"]["value"] == commit["version"]

    key = ("--volume-key-file", first.key_file)
    first.disk.restore(old)
    refused(6, "rolled back", "export", first.device, tmp_path / "plain", *key)
    first.disk.restore(new)
    first.tool("export", tmp_path / "plain")
    assert peek(tmp_path / "plain", 0, BLOCK) == NEW
    refused(5, "holds a counter already", "recover", first.device, *key, "--rebind", "tee:1")

    first.tool("recover", "--rebind", "tee:31")
    second.open()
    refused(5, "uses that counter", "counter", "release", "-q", "tee:1")
    second.close()
    strongbox("counter", "release", "-q", "tee:1")
    assert list(counters()) == ["tee:31"]
    first.tool("format", "--no-keyslots", "--counter", "none")
    assert not counters()
    shutil.rmtree(machine_state)
    assert all("--rebind" in text for text in second.refusal())


def test_a_full_application_says_so(tee, keep, tmp_path):
    for slot in range(32):
        ask(Message(CREATE, slot, id=ID, key=KEY).signed(KEY))
    key = ("--no-keyslots", "--volume-key-file", make_key(tmp_path / "key"))
    refused(5, "All 32 slots", "format", keep(Disk()).path, *key, "--counter", "tee")


def test_an_absent_supplicant_is_no_reason_to_rebind(bound, tee):
    bound.store(OLD)
    with tee.absent():
        assert "tee-supplicant" in bound.asks_for_patience()
        key = ("--volume-key-file", bound.key_file)
        said = refused(7, "tee-supplicant", "recover", bound.device, *key, "--accept-rollback")
        assert "--rebind" not in said
    old = bound.open().disk.save()
    with tee.absent():
        bound.put(NEW)
        assert bound.denial("seal")
    wait_until(lambda: not bound.status()["unsealed"], "the seal to be tried again")
    bound.close()
    bound.disk.restore(old)
    bound.refuses(ROLLED_BACK, "rolled back")


def test_a_chip_that_is_away_is_no_reason_to_rebind(bound, tee):
    bound.store(NEW)
    node = Path("/dev/mmcblk0rpmb")
    with tee.absent():
        node.rename("/dev/away")
    try:
        assert "cannot reach its RPMB" in bound.asks_for_patience()
    finally:
        Path("/dev/away").rename(node)
    assert bound.load() == NEW


def test_a_stopped_supplicant_holds_a_seal_up_for_a_bounded_time(bound, tee):
    bound.open("seal:3600").put(NEW)
    with tee.stopped(), KernelLog() as log:
        assert bound.denial("seal")
    assert "does not answer" in log.text
    wait_until(lambda: not bound.denial("seal"), "the abandoned call to end")
    bound.seal(NEWER)
    bound.close()
    assert bound.load() == NEWER


def test_storage_with_no_slots_is_no_verdict_and_only_a_new_counter_makes_them(bound, tee):
    bound.store(NEW)
    tee.wipe()
    chip = tee.save()
    assert "finds no counters" in bound.asks_for_patience()
    assert not counters()
    assert tee.save() == chip
    bound.tool("recover", "--rebind", "tee")
    bound.counter = bound.dump()["counter"]
    assert bound.load() == NEW
