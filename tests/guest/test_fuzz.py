# SPDX-License-Identifier: GPL-2.0
"""Seeded fuzzing of the module's parsers. STRONGBOX_SEED picks other cases.

A kernel report fails the run, so what counts most is the run under KASAN.
"""

import errno
import os
import re
import struct
from collections import Counter
from random import Random

import pytest
from faults import SEED, noting, tally
from faults.forger import EDGES, FIELDS, Forger
from faults.rig import Rig
from faults.workloads import mixed, scatter, used_rig
from mapper import INACTIVE, TABLE
from volumes import BLOCK, MIB, KernelLog, error_of

from lab import SCALE

DEBUGGING = os.environ.get("STRONGBOX_GUEST") != "uml"
# The errnos of table.md, for an open and for a message, and how the log may give each one's cause.
REFUSALS = {
    errno.EINVAL: "Expected <key>|Unknown (option|counter|key type)| takes |option (is|count)"
                  "|exclude one another|needs a read-only table|(offset|key) must|key's description"
                  "|counter names no|counter's (name|block|sector|NV index|16 sectors)"
                  "|must be whole flakes|longer than the volume",
    errno.ENOPKG: "lacks the cipher",
    errno.EKEYREJECTED: "Wrong key",
    errno.ENOKEY: "not in the keyring",
    errno.EMEDIUMTYPE: "No strongbox volume",
    errno.ESTALE: "rolled back",
    errno.ENOLINK: "bound to another counter|counter was reset|(counter|TPM|device) is missing"
                   "|has no TPM support",
    errno.EUCLEAN: "damaged",
    errno.ENOSPC: "truncated",
    errno.EPROTONOSUPPORT: "newer than this module",
}  # fmt: skip
DENIALS = {
    errno.EINVAL: "Unknown (message|crypt|key type)|Expected a decimal|sides are 0 and 1"
                  "|hints run from|forward takes|whole flakes|suspend the device first|key must",
    errno.EAGAIN: "the device is suspended",
    errno.EMSGSIZE: "no room for the expansion bytes",
    errno.ERANGE: "range is empty|sectors already|has only",
    errno.ENOSPC: "for a mirror|room to grow",
    errno.EEXIST: "has a mirror already",
    errno.EBUSY: "still (filling|being erased)|only complete copy|load a shorter one",
    errno.ENOENT: "has no side",
    errno.EPERM: "only complete copy",
    errno.EMLINK: "at most \\d+ (pins|regions)",
}  # fmt: skip
# A forged mirror may have flakes that only one side can read.
FORGED_DENIALS = DENIALS | {errno.ENODATA: "its only good copy", errno.EIO: "cannot check side"}
WIDE_ONLY = ("index", "expansion")


def cases(count, name):
    # Each guest gets cases of its own.
    for number in range(count * SCALE * (1 if DEBUGGING else 2)):
        yield number, Random(f"{SEED} {name} {DEBUGGING} {number}")


def attempt(action, *arguments, allowed):
    """Gives the errno's name. A refusal must be a documented one, and the log give its cause."""
    with KernelLog() as log:
        code = error_of(action, *arguments)
    if not code:
        return "accepted"
    name = errno.errorcode[code]
    assert code in allowed, f"{name}: {log.text}"
    assert re.search(f"strongbox: .*({allowed[code]})", log.text), f"{name}: {log.text}"
    return name


class Lenient:
    """A forged tree may lose any flake, or bring back an old one, but never gives another's."""

    def __init__(self, ledger, same_geometry):
        self.ledger, self.same_geometry = ledger, same_geometry

    def __getattr__(self, name):
        return getattr(self.ledger, name)

    def check(self, flake, data):
        assert data == self.content(flake, self.version_of(data)) or not self.same_geometry


def exercise(rig, random):
    rig.read(0, rig.flakes)
    rig.message("pins")
    list(mixed(rig, random, 6))
    for nugget in random.sample(range(8), 3):
        rig.write(nugget * rig.nugget_flakes)
    message = random.choice(("scrub start", "converge start", "mirror drop 0", "mirror drop 1",
                             "mirror add chacha8", "unpin 0 64", "mirror use 1",
                             "grow"))  # fmt: skip
    attempt(rig.message, message, allowed=FORGED_DENIALS)
    rig.order("fold")
    for nugget in range(8):
        rig.read(nugget * rig.nugget_flakes, rig.nugget_flakes)
    assert rig.status()["state"] == "rw"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("layout", ["plain", "mirror", "wide"])
def test_metadata_with_valid_hashes_and_macs(new_drive, cleanup, layout):
    random = Random(SEED)
    shape = {"plain": {"nuggets": 66, "flake_size": 512}, "mirror": {"nuggets": 16}, "wide": {}}
    rig = used_rig(new_drive, cleanup, random, layout, **shape[layout]).open()
    rig.message(f"pin 0 {rig.flake_size // 512} chacha8")
    rig.wait_for_jobs()
    assert rig.order("fold")
    scatter(rig, random, 48)
    assert rig.discard(9) and rig.flush()
    rig.close()
    start, forger = rig.snapshot(), Forger(rig)
    kinds = [kind for kind in FIELDS if layout == "wide" or kind not in WIDE_ONLY]
    kinds += ["change", "change", "policy", "regions"]

    outcomes = Counter()
    for number, random in cases(40, layout):
        chosen = [kinds[number % len(kinds)], *random.choices(kinds, k=random.choice((0, 0, 1, 2)))]
        with noting(f"case {number}, of {chosen}"):
            rig.restore(start)
            forger.forge(random, chosen)
            rig.ledger = Lenient(rig.ledger, "super" not in chosen)
            outcome = attempt(rig.open, allowed=REFUSALS)
            outcomes[outcome] += 1
            if outcome != "accepted":
                assert rig.faulty.counts().writes == 0
                continue
            try:
                exercise(rig, random)
            except OSError as error:
                # Flakes have grown, so requests are no longer aligned.
                assert error.errno == errno.EINVAL and "super" in chosen
            rig.close()
    tally(cases=outcomes.total(), **outcomes)
    # Or the forgeries stop at a hash, and exercise nothing.
    assert outcomes["accepted"] > outcomes.total() // 8 and outcomes["EUCLEAN"]


def test_a_spare_on_its_nuggets_home_fails_the_write(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    assert rig.write(0, 2) and rig.flush() and rig.write(0) and rig.order("fold")
    rig.close()
    # The first spare is at place 0, and nugget 0 has it. The other three are free.
    Forger(rig).overwrite("spare table", struct.pack("<II88x", 1, 1))
    rig.open()
    with KernelLog() as log:
        assert not rig.write(1)
    assert "the spare of nugget 0 lies on its home" in log.text
    assert rig.write(rig.nugget_flakes) and rig.flush()


def test_metadata_with_random_damage(new_drive, cleanup):
    """With no key, however many blocks are hit, the result is right or an error."""
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True, flake_size=512)
    start, targets = rig.snapshot(), Forger(rig).targets
    copies = [offset for target in targets if target.kind != "leaf" for offset in target.copies]
    outcomes = Counter()
    for number, random in cases(15, "damage"):
        with noting(f"case {number}"):
            rig.restore(start)
            for offset in random.sample(copies, random.randrange(1, 8)):
                at = random.choice((random.randrange(200), random.randrange(BLOCK)))
                rig.drive.write(offset + at, random.randbytes(min(16, BLOCK - at)))
            outcome = attempt(rig.open, allowed=REFUSALS)
            outcomes[outcome] += 1
            if outcome == "accepted":
                list(mixed(rig, random, 10))
                rig.read(0, rig.flakes)
                rig.close()
            else:
                assert rig.faulty.counts().writes == 0
    tally(cases=outcomes.total(), **outcomes)
    assert len(outcomes) > 1


PIECES = (b"", b":", b"::", b" ", b"0", b"0x", b"-", b"+", b"\\", b"\\ ", b"%n%s", b"\xff", b"\t",
          b"9" * 20, b"18446744073709551616", b"f" * 64, b"off", b"flush")  # fmt: skip


def garble(random, words):
    words = [str(word).encode() for word in words]
    for _ in range(random.choice((0, 1, 1, 1, 2, 4))):
        at, how = random.randrange(len(words)), random.randrange(6)
        word = bytearray(words[at])
        cut = random.randrange(len(word) + 1)
        if how == 0:
            words.insert(at, random.choice(words))
        elif how == 1:
            words[at] = bytes(word[:cut])
        elif how == 2:
            words[at] = b"%d" % (random.choice(EDGES) * random.choice((1, 8, -1)) % 2**64)
        else:
            piece = random.choice(PIECES) * random.choice((1, 1, 1, 70))
            word[cut : cut + random.randrange(3)] = piece
            words[at] = bytes(word)
    return b" ".join(words)


def test_tables(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, counter=True)
    before, key = rig.image(), rig.key.hex()
    keys = [key] * 8 + [":32:logon:absent", ":32:user:a:b", ":32:encrypted:x", ":64:user:x"]
    counters = [rig.counter_spec, "none", "none", "tpm:0x1500000", "rpmb:absent:7:absent"]
    options = ["allow_discards", "cache_kib:16", "seal:flush", "seal:604800", "ignore_counter",
               "background_kibps:4294967295", f"accept_rollback:{'a' * 64}:7",
               f"rebind:{'b' * 64}:0:{'c' * 32}"]  # fmt: skip
    # A device that is not there, or is no block device, is refused by the core.
    no_device = (errno.ENODEV, errno.ENXIO, errno.ENOENT, errno.ENOTBLK, errno.ENOTDIR,
                 errno.ENAMETOOLONG, errno.EOVERFLOW)  # fmt: skip
    allowed = REFUSALS | dict.fromkeys(no_device, "Cannot open the (drive|counter's device)")

    outcomes = Counter()
    with KernelLog() as log:
        for number, random in cases(250, "tables"):
            some = random.sample(options, random.randrange(4))
            words = [random.choice(keys), rig.device, 0, random.choice(counters), len(some), *some]
            line, read_only = garble(random, words), random.random() < 0.3
            sectors = rig.size // 512 if random.random() < 0.9 else random.choice(EDGES[1:-1])
            with noting(f"case {number}: {line}"):
                load = (sectors, "strongbox", line, read_only)
                outcome = attempt(rig.mapped.load, *load, allowed=allowed)
                outcomes[outcome] += 1
                if outcome == "accepted":
                    # What it prints has no key, and with the key, is the same table.
                    shown = rig.mapped.status(TABLE | INACTIVE)
                    assert shown.startswith("0" * 64 + " ")
                    rig.mapped.load(sectors, "strongbox", key + shown[64:], read_only)
                    assert rig.mapped.status(TABLE | INACTIVE) == shown
                    rig.mapped.clear()
    tally(cases=outcomes.total(), **outcomes)
    assert min(outcomes["accepted"], outcomes["EINVAL"]) > outcomes.total() // 50
    assert not any(key[at : at + 16] in log.text for at in range(0, 64, 16))
    assert rig.image() == before


def test_messages(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, nuggets=16, flake_size=512, drive_size=3 * MIB).open()
    rig.fill()
    key = rig.key.hex()
    crypts = ["chacha20", "chacha8", "salsa20-12", "aes256-xts", "aes128-ctr", "freestyle-min"]

    def message(random):
        crypt, side = random.choice(crypts), random.randrange(2)
        extent = random.randrange(70), random.randrange(20)
        return random.choice((
            ["seal"], ["fold"], ["crypts"], ["pins"], ["key", "wipe"], ["key", "set", key],
            ["scrub", random.choice(("start", "stop", "list"))], ["crypt", crypt],
            ["forward", random.choice(("off", "write", "read", "reread"))],
            ["converge", random.choice(("start", "stop"))], ["pin", *extent, crypt],
            ["unpin", *extent], ["hint", random.randrange(7), random.choice((crypt, "off"))],
            ["mirror", "add", crypt], ["mirror", "use", side], ["mirror", "drop", side],
            ["grow", random.randrange(200)], ["shrink", random.randrange(200)], ["end"],
        ))  # fmt: skip

    def settings():
        status = rig.status()
        return [status[name] for name in ("state", "crypt", "forward", "pins", "read_side")]

    outcomes = Counter()
    with KernelLog() as log:
        for number, random in cases(400, "messages"):
            text, suspended = garble(random, message(random)), number % 10 == 0
            if not text.strip() or text.lstrip().startswith(b"@"):
                continue
            with noting(f"case {number}: {text}"):
                if suspended:
                    rig.mapped.suspend()
                before = settings()
                allowed = DENIALS | {errno.EKEYREJECTED: "Wrong key"}
                outcome = attempt(rig.message, text, allowed=allowed)
                outcomes[outcome] += 1
                assert outcome == "accepted" or settings() == before
                if suspended:
                    rig.message(f"key set {key}")
                    rig.mapped.resume()
                assert all(mixed(rig, random, number % 4 == 0))
    rig.wait_for_jobs()
    assert rig.flush()
    rig.reopen()
    rig.check_healthy()
    tally(cases=outcomes.total(), **outcomes)
    assert min(outcomes["accepted"], outcomes["EINVAL"]) > outcomes.total() // 50
    assert not any(key[at : at + 16] in log.text for at in range(0, 64, 16))
