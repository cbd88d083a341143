# SPDX-License-Identifier: GPL-2.0
"""The RPMB back end, in the module and the tool, on a chip and a bus that go wrong."""

import dataclasses
import errno
import json
import os
from pathlib import Path

import pytest
from bound import NEW, NO_COUNTER, OLD, ROLLED_BACK
from disk import Disk
from emmc import COUNT_WRITES, LAST_WRITE, PROGRAM_KEY, READ, WRITE, Emmc, Frame
from hardware import Fault
from tool import CHEAP, dump, make_key, on_terminal, refused, strongbox
from tool.advice import follow
from tool.rig import NAME, load, store
from volumes import MIB, KernelLog, run


@pytest.fixture
def bound(bind, rpmb):
    return bind(rpmb)


@pytest.fixture
def blank(keep):
    return keep(Emmc(blank=True))


@pytest.fixture
def drive(keep):
    return Path(keep(Disk(8 * MIB)).path)


@pytest.fixture
def saved_key(cleanup):
    """A key file on a filesystem that is not in memory."""
    path = make_key(Path(os.environ["SCRATCH"]) / "chip.key")
    cleanup.callback(path.unlink)
    return path


@pytest.fixture
def chip_key(rpmb, tmp_path):
    (tmp_path / "chip.key").write_bytes(rpmb.key)
    return ("--rpmb-key-file", tmp_path / "chip.key")


def probe(*words):
    return json.loads(strongbox("counter", "probe", "--json", *words).stdout)["hardware"]


def test_a_blank_chip_is_programmed_only_with_consent(blank, drive, saved_key, tmp_path):
    key = ("--rpmb-key-file", saved_key)
    provision = ("counter", "provision")
    zeros = saved_key.with_name("zeros")
    zeros.write_bytes(bytes(32))
    assert probe()[0]["key"] == "blank"
    refused(7, "is blank", "format", drive, "-q", *CHEAP, *key)
    refused(1, "on a terminal, or with -q", *provision, *key)
    refused(1, "with --rpmb-key-file", *provision, "-q")
    refused(1, "Only an RPMB", *provision, "-q", "tpm", *key)
    refused(1, "already be saved", *provision, "-q", "--rpmb-key-file", "-", stdin="k" * 32)
    said = refused(1, "already be saved", *provision, "-q", "--rpmb-key-file", tmp_path / "absent")
    follow(said, "To make a new one", cwd=tmp_path)
    made = (tmp_path / "rpmb.key").stat()
    assert (made.st_size, made.st_mode & 0o777) == (32, 0o600)
    said = refused(7, "no RPMB chip", *provision, "-q", "rpmb:absent", *key)
    assert "blank" in follow(said, "To see what there is").stdout
    refused(1, "only in memory", *provision, "-q", "--rpmb-key-file", make_key(tmp_path / "key"))
    refused(1, "which is no key", *provision, "-q", "--rpmb-key-file", zeros)
    assert on_terminal([*provision, *key], [("YES", "yes")])[0] == 1
    assert PROGRAM_KEY not in blank.requests

    assert on_terminal([*provision, *key], [("YES", "YES")])[0] == 0
    assert blank.key == saved_key.read_bytes()
    assert "has this key already" in strongbox(*provision, "-q", *key).stdout
    assert blank.requests.count(PROGRAM_KEY) == 1
    assert probe(*key)[0]["key"] == "matches"


def test_provisioning_believes_the_chip_and_not_its_report(blank, saved_key):
    words = ("counter", "provision", "-q", "--rpmb-key-file", saved_key)
    blank.next_faults = [Fault.LOST, Fault.APPLIED]
    refused(4, "does not show the key", *words)
    assert "now has the key" in strongbox(*words).stdout


def test_a_foreign_key_and_a_second_programming_have_their_own_messages(rpmb, drive, saved_key):
    key = ("--rpmb-key-file", saved_key)
    refused(2, "key is needed", "format", drive, *CHEAP)
    refused(7, "holds another key", "format", drive, *CHEAP, *key)
    refused(5, "was programmed before", "counter", "provision", "-q", *key)
    assert (probe()[0]["key"], probe(*key)[0]["key"]) == ("programmed", "differs")
    assert not {PROGRAM_KEY, WRITE} & set(rpmb.requests)
    refused(4, "not a StrongBox volume", "dump", drive)


def test_the_module_tells_a_blank_chip_from_a_foreign_one(bound, rpmb):
    for rpmb.key, cause in ((None, "is blank"), (os.urandom(32), "holds another key")):
        bound.refuses(NO_COUNTER, cause)
    assert PROGRAM_KEY not in rpmb.requests


def test_open_needs_only_the_passphrase(rpmb, drive, chip_key):
    done = strongbox("format", drive, *CHEAP, *chip_key)
    assert f"rpmb:{rpmb.name}:0:strongbox:rpmb:{rpmb.name}\n" in done.stdout
    assert rpmb.key.hex().encode() not in drive.read_bytes()
    store(drive, NEW, "--counter", f"rpmb:{rpmb.name}:0")
    strongbox("open", drive, NAME)
    strongbox("suspend", NAME)
    strongbox("resume", NAME)
    strongbox("close", NAME)

    strongbox("recover", drive, "--rebind", "rpmb", "--no-rpmb-key-copy")
    refused(2, "key is needed", "open", drive, NAME)
    assert load(drive, len(NEW), *chip_key) == NEW


def test_a_user_key_whose_description_has_no_prefix_opens_the_volume(rpmb, drive, cleanup):
    entry = run("keyctl", "add", "-x", "user", "bare", rpmb.key.hex(), "@u").stdout.strip()
    cleanup.callback(run, "keyctl", "invalidate", entry)
    strongbox("format", drive, *CHEAP, "--counter", f"rpmb:{rpmb.name}:3:bare")
    store(drive, NEW)
    assert load(drive, len(NEW)) == NEW


def test_format_takes_only_blank_blocks(rpmb, keep, drive, chip_key):
    rpmb.blocks = {0: b"firmware".ljust(256), 2: b"\xff" * 256}
    words = ("format", drive, *CHEAP, *chip_key, "--counter")
    places = []
    for _ in range(3):
        other = keep(Disk(8 * MIB)).path
        strongbox("format", other, *words[2:], "rpmb")
        places.append(dump(other)["commit"]["binding"]["location"])
    assert places == [1, 2, 3]
    names = [f"rpmb:{rpmb.name}:{block}" for block in range(4)]
    assert [counter["place"] for counter in probe()[0]["counters"]] == names[1:]

    refused(5, "is no counter", *words, names[0])
    refused(5, "is no counter", "counter", "release", names[0], *chip_key)
    refused(5, f"strongbox counter release {names[1]}", *words, names[1])
    refused(1, "has 512 blocks", *words, f"rpmb:{rpmb.name}:512")
    strongbox("counter", "release", names[1], *chip_key)
    strongbox(*words, names[1])
    assert rpmb.blocks[0].startswith(b"firmware")


def test_one_of_several_chips_must_be_named(rpmb, keep, drive, chip_key):
    other = keep(Emmc(1))
    assert [chip["device"] for chip in probe()] == [rpmb.name, other.name]
    refused(1, "name one", "format", drive, *CHEAP, *chip_key)
    refused(7, "no RPMB chip emmc-00", "counter", "probe", "rpmb:emmc-00")
    strongbox("format", drive, *CHEAP, *chip_key, "--counter", f"rpmb:{rpmb.node}")
    store(drive, NEW)
    assert (list(rpmb.blocks), other.blocks) == ([0], {})


def test_a_firmware_update_that_changes_the_cid_still_opens(bound, rpmb):
    bound.store(NEW)
    rpmb.unplug()
    bound.refuses(NO_COUNTER, "RPMB device is missing")
    rpmb.cid = rpmb.cid[:3] + b"MODEL2\x07" + rpmb.cid[10:14] + b"\x3b\x55"
    rpmb.plug()
    assert bound.load() == NEW
    assert probe()[0]["device"] == rpmb.name


def test_a_chip_may_leave_and_return_while_the_volume_is_open(bound, rpmb):
    bound.open("seal:3600").put(NEW)
    rpmb.unplug()
    assert bound.denial("seal") == errno.EIO
    rpmb.plug()
    bound.message("seal")
    assert bound.status()["unsealed"] == 0


def test_a_chip_that_wears_out_warns_early_and_stays_readable(bound, rpmb):
    old = bound.store(OLD)
    assert bound.open("seal:3600").status()["counter_warning"] == "-"
    rpmb.count = 0xF0000000
    with KernelLog() as log:
        bound.seal(NEW)
    assert "is wearing out" in log.text
    assert bound.status()["counter_warning"] == probe()[0]["warning"] == "wearing_out"

    rpmb.count = LAST_WRITE - 1
    bound.seal(OLD)
    assert bound.status()["counter_warning"] == "worn_out"
    bound.put(NEW)
    assert bound.denial("seal") == errno.EIO
    bound.close()
    bound.refuses(NO_COUNTER, "worn out")
    assert bound.load(read_only=True) == NEW

    current = bound.disk.save()
    bound.disk.restore(old)
    bound.refuses(ROLLED_BACK, "rolled back", read_only=True)
    bound.disk.restore(current)
    bound.counter = "none"
    bound.tool("recover", "--rebind", "none")
    assert bound.load() == NEW


def test_no_trick_on_the_bus_opens_an_old_image(bound, rpmb):
    old = bound.store(OLD)
    replies = {}
    rpmb.bus = lambda request: replies.setdefault(request.type, rpmb.execute(request))
    bound.load(read_only=True)
    rpmb.bus = rpmb.execute
    bound.store(NEW)
    # As an old counter of the same chip might be.
    rpmb.blocks[7] = replies[READ].data
    bound.disk.restore(old)

    tricks = {
        "was replayed": lambda request: replies[READ],
        "was forged": lambda request: dataclasses.replace(replies[READ], nonce=request.nonce),
        "another block": lambda request: rpmb.execute(dataclasses.replace(request, block=7)),
        "another request": lambda request: rpmb.execute(
            dataclasses.replace(request, type=COUNT_WRITES)
        ),
        "does not answer": lambda request: None,
    }
    for cause, trick in tricks.items():
        rpmb.bus = lambda frame, trick=trick: (trick if frame.type == READ else rpmb.execute)(frame)
        bound.refuses(NO_COUNTER, cause, read_only=True)
        recover = ("recover", bound.device, "--volume-key-file", bound.key_file)
        refused(1 if "answer" in cause else 7, "RPMB chip", *recover, "--accept-rollback")


def value_in(rpmb, block=0):
    return int.from_bytes(rpmb.blocks[block][8:16], "little")


def test_a_seal_is_one_exchange_even_where_volumes_take_turns(bind, rpmb):
    volumes = [bind(rpmb).open("seal:3600") for _ in range(2)]
    volumes[0].seal(OLD)
    before = [value_in(rpmb, block) for block in range(2)]
    rpmb.requests.clear()
    for volume in volumes * 3:
        volume.seal(NEW)
    assert rpmb.requests == [WRITE] * 6
    assert [value_in(rpmb, block) for block in range(2)] == [value + 3 for value in before]


@pytest.mark.parametrize("trick", ["forged", "replayed", "another block's", "a count"])
def test_a_write_that_is_confirmed_but_withheld_is_no_seal(bound, rpmb, trick):
    def record(request):
        replies.append(rpmb.execute(request))
        return replies[-1]

    def confirm(request):
        if request.type != WRITE:
            return rpmb.execute(request)
        if trick == "forged":
            return dataclasses.replace(replies[-1], writes=request.writes + 1)
        if trick == "replayed":
            return replies[-1]
        # Firmware happens to write just then.
        reply = rpmb.execute(dataclasses.replace(request, block=9).signed(rpmb.key))
        return rpmb.execute(Frame(type=COUNT_WRITES)) if trick == "a count" else reply

    replies = []
    bound.open("seal:3600")
    rpmb.bus = record
    bound.seal(OLD)
    bound.put(NEW)
    rpmb.bus = confirm
    assert bound.denial("seal") == errno.EIO
    assert bound.status()["unsealed"]
    rpmb.bus = rpmb.execute


def test_the_reply_to_an_earlier_frame_with_the_same_count_is_no_seal(bound, rpmb):
    """The chip's reply does not say what was written."""

    def hold(request):
        if request.type != WRITE:
            return rpmb.execute(request)
        held.append(request)
        return None

    def swap(request):
        stale = [f for f in held if (f.writes, f.type) == (request.writes, request.type)]
        return rpmb.execute(next((f for f in stale if f.data != request.data), request))

    held = []
    bound.open("seal:3600").put(NEW)
    before = value_in(rpmb)
    # The seal's own frame, and those that store the old value again to void it.
    rpmb.bus = hold
    assert bound.denial("seal") == errno.EIO
    assert len({frame.data for frame in held}) == 2
    rpmb.bus = swap
    bound.message("seal")
    assert value_in(rpmb) > before
    assert value_in(rpmb) == bound.status()["version"]


def test_a_write_held_back_across_a_cut_is_dead_once_the_counter_is_read(bound, rpmb):
    held = []
    bound.open("seal:3600").seal(OLD)
    image = bound.disk.save()
    bound.put(NEW)
    rpmb.bus = lambda frame: held.append(frame) if frame.type == WRITE else rpmb.execute(frame)
    assert bound.denial("seal") == errno.EIO
    bound.close()
    assert held

    # Were it to land before the first advance, the counter would vouch for the hidden commit.
    def deliver_after_the_first_commit(_state):
        results.append(rpmb.execute(held[0]).result)

    results = []
    rpmb.bus = rpmb.execute
    bound.disk.restore(image)
    bound.disk.witness = deliver_after_the_first_commit
    assert bound.load() == OLD
    assert results and all(results)


def test_writes_by_the_chips_other_users_only_cost_a_retry(bind, rpmb):
    def intrude(request):
        if request.type == WRITE:
            rpmb.count += next(turns) % 3 > 0
        return rpmb.execute(request)

    turns = iter(range(1, 1000))
    rpmb.bus = intrude
    volume = bind(rpmb).open("seal:flush")
    volume.put(NEW)
    assert volume.status()["seal_errors"] == 0
    volume.cut_power()
    assert volume.load() == NEW
