# SPDX-License-Identifier: GPL-2.0
"""The module and the tool against tests/optee/. tests/host/test_optee.py runs these."""

import contextlib
import struct
from pathlib import Path

import optee
import pytest
from bound import NEW, OLD, ROLLED_BACK
from tool import refused, strongbox

TRUTH, FLIP, REPLAY, FORGE, ECHO, DENY, LOSE, WITHHOLD = range(8)
# A reply's code, slot, value, id, nonce, challenge and MAC.
FIELDS = (1, 4, 8, 16, 32, 48, 127)


@contextlib.contextmanager
def lying(lie, where=0, after=0, count=1 << 30):
    optee.call(struct.pack("=4I", lie, where, after, count), function=2)
    try:
        yield
    finally:
        optee.call(bytes(16), function=2)


def accept_rollback(volume):
    return ("recover", volume.device, "--volume-key-file", volume.key_file, "--accept-rollback")


def test_no_recorded_or_forged_reply_opens_an_old_image(bound, tmp_path):
    old = bound.store(OLD)
    with lying(TRUTH):
        assert bound.load(read_only=True) == OLD
    bound.store(NEW)
    bound.disk.restore(old)
    export = ("export", bound.device, tmp_path / "plain", "--volume-key-file", bound.key_file)
    for lie, cause in ((REPLAY, "stale"), (FORGE, "wrong HMAC"), (ECHO, "malformed")):
        with lying(lie):
            assert bound.attempt(read_only=True)
            assert cause in bound.asks_for_patience()
            refused(7, cause, *export)
    bound.refuses(ROLLED_BACK, "rolled back")


def test_a_fault_that_lasts_is_no_reason_to_rebind(bound):
    for lie, where in ((LOSE, 0), *((FLIP, offset) for offset in FIELDS)):
        with lying(lie, where):
            bound.asks_for_patience()
            assert "--rebind" not in refused(7, "OP-TEE", *accept_rollback(bound))


@pytest.mark.parametrize("lie", [FLIP, DENY, LOSE])
def test_one_bad_reply_stops_neither_an_open_nor_the_tool(bound, lie):
    bound.store(NEW)
    for number in range(3):
        with lying(lie, 8, number, 1):
            assert bound.load() == NEW
        with lying(lie, 8, number, 1):
            assert not strongbox(*accept_rollback(bound)[:-1], "--rebind", bound.counter).stderr
    assert bound.load() == NEW


def test_a_denial_that_holds_is_a_verdict(bound):
    with lying(DENY):
        assert all("--rebind" in text for text in bound.refusal())


def test_an_advance_that_is_confirmed_but_withheld_is_no_seal(bound, tee):
    bound.open("seal:3600").put(NEW)
    chip = tee.save()
    with lying(WITHHOLD):
        assert bound.denial("seal")
    assert tee.save() == chip
    assert bound.status()["seal_errors"]


def test_an_advance_whose_reply_is_lost_lands_once(bound):
    bound.open("seal:3600").put(NEW)
    version = bound.status()["version"]
    with lying(LOSE, count=1):
        bound.denial("seal")
    bound.message("seal")
    assert optee.ask(optee.Message(optee.READ)).value == bound.status()["version"] == version + 1


def test_the_supplicant_gets_no_frame_for_a_future_write_count(bound):
    bound.open("seal:3600").put(NEW)
    Path("/tmp/forge").touch()
    Path("/tmp/counts").unlink(missing_ok=True)
    bound.denial("seal")
    counts = Path("/tmp/counts").read_text().split()
    assert (len(counts), len(set(counts))) == (2, 1)
    assert not bound.status()["unsealed"]


def test_the_supplicant_cannot_have_the_counters_deleted_as_corrupt(bound):
    results = set()
    for number in range(1, 9):
        Path("/tmp/corrupt").write_text(str(number))
        try:
            results.add(optee.ask(optee.Message(optee.READ)).code)
        except optee.RefusalError:
            results.add("refused")
    Path("/tmp/corrupt").unlink(missing_ok=True)
    assert "refused" in results
    assert optee.ask(optee.Message(optee.READ)).code == optee.OTHER_ID
