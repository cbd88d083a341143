# SPDX-License-Identifier: GPL-2.0
"""Changed, swapped, replayed and unreadable blocks. The rig checks every byte that it reads."""

import errno
import itertools
import json
from collections import Counter
from random import Random

import pytest
from faults import SEED, noting, spread, tally
from faults.formats import FORMATS, across_formats
from faults.harm import DATA, HARMS, TWICE_STORED, Vandal, bad_blocks, survey
from faults.rig import Rig
from faults.workloads import mixed, scatter, use, used_rig
from reader.ring import CHUNK
from volumes import BLOCK, MIB, KernelLog, run

from lab import SCALE

KINDS = {
    "plain": (*TWICE_STORED, "leaf", *DATA),
    "wide": ("index", "leaf", "expansion", *DATA),
    "mirror": ("top", "spare table", "node", "leaf", *DATA),
}
BLOCK_NAMES = {
    "spill": "a spill block",
    "root": "the root block",
    "state": "a state block",
    "top": "a region's top block",
    "spare table": "a block of the spare table",
}
SMALLEST_CACHE = "cache_kib:16"


def vandalized(new_drive, cleanup, form, layout="plain"):
    random = Random(SEED)
    rig = used_rig(new_drive, cleanup, random, layout, counter=True, **FORMATS[form])
    vandal = Vandal(rig, random)
    use(rig.open(), random)
    rig.close()
    vandal.look_again()
    return rig, vandal


def lose_the_close(vandal):
    """Its commit only repeats that of the last seal, which is then the newest."""
    (close,) = vandal.of_kind("commit")
    for offset in close.copies:
        vandal.harm(close, offset, "zero")
    vandal.look_again()


def open_with_harm(rig, online, harm):
    if not online:
        result = harm()
        rig.open(SMALLEST_CACHE)
        return result
    rig.open(SMALLEST_CACHE)
    return harm()


def current(rig, target):
    """Each open writes new commits, but moves nothing else."""
    if target.kind != "commit":
        return target
    with rig.reader() as image:
        addresses = [c.address for c in image.commits if c.name == image.commit.name]
    return target._replace(copies=tuple(address * BLOCK for address in addresses))


def mend(rig, random, stake):
    """Scrub lists just what cannot be read, and rewriting or discarding that is a cure."""
    listed = rig.scrub()
    assert listed == rig.unreadable()
    assert listed <= stake
    cure = random.choice((rig.write, rig.discard))
    assert all(cure(flake) for flake in sorted(listed))
    assert rig.flush()
    rig.reopen()
    assert rig.scrub() == set()
    status = rig.status()
    assert (status["state"], status["bad_copies"], status["integrity_errors"]) == ("rw", 0, 0)
    assert rig.unreadable() == set()
    return listed


def work_on(rig, random, stake):
    """Merges and folds go over the damage, and do not spread it."""
    for flake in random.sample(sorted(stake), min(len(stake), 1)):
        assert rig.write(random.choice(rig.nugget(flake // rig.nugget_flakes)))
    scatter(rig, random, 8)
    assert rig.order("fold")
    rig.reopen()
    assert rig.unreadable() <= stake


@pytest.mark.parametrize(
    ("layout", "kind", "form"), across_formats((n, k) for n, kinds in KINDS.items() for k in kinds)
)
def test_one_bad_block_loses_no_more_than_its_stake(new_drive, cleanup, layout, kind, form):
    rig, vandal = vandalized(new_drive, cleanup, form, layout)
    random, start = vandal.random, rig.snapshot()
    places = [(t, copy) for t in vandal.of_kind(kind) for copy in range(len(t.copies))]
    assert places, f"the history left no {kind} block"
    random.shuffle(places)
    ways = list(itertools.product(HARMS, (False, True)))
    # Each harm meets both copies, the one online and the other offline.
    places.sort(key=lambda place: place[0].identity)
    ways = [ways[i] for i in spread(len(ways), len(ways) if layout == "plain" else 5)]
    firsts = [2 * random.randrange(len(places)) + turn for turn in range(SCALE)]
    cases = [(way, places[(first + i + i // 2) % len(places)])
             for first in firsts for i, way in enumerate(ways)]  # fmt: skip

    counts = Counter()
    for (how, online), (target, copy) in cases:
        with noting(f"{how}, {online=}, copy {copy} of {target}"):

            def harm(target=target, copy=copy, how=how):
                return vandal.harm(target, current(rig, target).copies[copy], how)

            rig.restore(start)
            stake = open_with_harm(rig, online, harm)
            if stake is not None:
                lost = rig.unreadable()
                assert lost <= stake
                assert kind not in DATA or lost >= target.stake
                if random.random() < 0.5:
                    work_on(rig, random, stake)
                counts.update(cases=1, with_loss=bool(lost), listed=len(mend(rig, random, stake)))
            rig.close()
    tally(**counts)
    assert bad_blocks(rig) == []
    assert counts["with_loss"] or layout == "mirror" or kind in TWICE_STORED


def why_refused(kind, how):
    """The errno, and the cause in the log. An I/O error may pass, so it is no verdict."""
    if kind == "super":
        if how.endswith("error"):
            return errno.EIO, "Cannot read the superblock"
        if how == "zero":
            return errno.EMEDIUMTYPE, "No strongbox volume at this offset"
        return errno.EUCLEAN, "The superblock is damaged"
    if kind == "commit":
        if how == "I/O error":
            return errno.EIO, "which may hold the newest commit"
        return errno.ESTALE, "rolled back: the volume is at version"
    if how == "I/O error":
        return errno.EIO, f"cannot read {BLOCK_NAMES[kind]}"
    return errno.EUCLEAN, f"neither copy of {BLOCK_NAMES[kind]} is authentic"


@pytest.mark.parametrize(("kind", "form"), across_formats(k for k in TWICE_STORED if k != "node"))
def test_an_open_that_needs_a_lost_block_is_refused_and_writes_nothing(
    new_drive, cleanup, kind, form
):
    rig, vandal = vandalized(new_drive, cleanup, form)
    lose_the_close(vandal)
    start, cases = rig.snapshot(), 0
    for target, how in itertools.product(vandal.of_kind(kind), sorted(set(HARMS) - {"swap"})):
        with noting(f"{how} of {target}"):
            rig.restore(start)
            if None in [vandal.harm(target, offset, how) for offset in target.copies]:
                continue
            before = rig.image()
            with KernelLog() as log, pytest.raises(OSError) as refusal:
                rig.open()
            error, cause = why_refused(kind, how)
            assert refusal.value.errno == error and cause in log.text
            assert rig.faulty.counts().writes == 0 and rig.image() == before
            cases += 1
    tally(cases=cases)
    assert cases


@pytest.mark.parametrize("form", ["v1", "v2"])
def test_losing_the_commit_of_a_close_costs_only_its_word(new_drive, cleanup, form):
    rig, vandal = vandalized(new_drive, cleanup, form)
    lose_the_close(vandal)
    assert rig.open().status()["last_close"] == "unclean"
    rig.check_healthy()


@pytest.mark.parametrize("form", ["v1", "v2"])
def test_every_part_of_a_commit_is_authenticated(new_drive, cleanup, form):
    rig, vandal = vandalized(new_drive, cleanup, form)
    lose_the_close(vandal)
    (target,) = vandal.of_kind("commit")
    start, block = rig.snapshot(), rig.drive.read(target.copies[0], BLOCK)
    with rig.reader() as image:
        body_end = 512 + image.commit.list_end % CHUNK
    for offset in (8, 121, 122, 188, 192, 224, 256, 511, 512, body_end - 1, body_end, BLOCK - 1):
        with noting(f"byte {offset}"):
            rig.restore(start)
            changed = bytearray(block)
            changed[offset] ^= 1
            for copy in target.copies:
                rig.drive.write(copy, bytes(changed))
            with pytest.raises(OSError) as refusal:
                rig.open()
            assert refusal.value.errno == errno.ESTALE


@pytest.mark.parametrize(
    ("kind", "form"), across_formats(["commit", "spill", "root", "state", "top", "spare table"])
)
def test_scrub_renews_from_memory_what_has_lost_both_copies(new_drive, cleanup, kind, form):
    rig, vandal = vandalized(new_drive, cleanup, form)
    rig.open()
    for target in vandal.of_kind(kind):
        for offset in current(rig, target).copies:
            vandal.harm(target, offset, "flip")
    assert rig.scrub() == set()
    assert bool(rig.status()["bad_copies"]) == (kind not in ("commit", "spill"))
    rig.reopen()
    rig.check_healthy()
    rig.close()
    assert bad_blocks(rig) == []


def test_scrub_reports_but_does_not_restore_an_erased_superblock(new_drive, cleanup):
    rig = Rig(new_drive, cleanup).open()
    rig.drive.write(0, bytes(16 * BLOCK))
    with KernelLog() as log:
        assert rig.scrub() == set()
    assert "every copy of the superblock" in log.text and rig.status()["bad_copies"] == 2
    assert not any(rig.drive.read(0, 16 * BLOCK))


@pytest.mark.parametrize("form", ["v1", "v2"])
def test_scrub_renews_a_node_with_no_written_flake_below_it(new_drive, cleanup, form):
    """It still holds its nuggets' homes."""
    rig, vandal = vandalized(new_drive, cleanup, form)
    rig.open()
    assert rig.discard(0, rig.flakes) and rig.order("fold")
    vandal.look_again()
    for target in vandal.of_kind("node"):
        vandal.harm(target, target.copies[1], "flip")
    assert len(bad_blocks(rig)) == 3
    assert rig.scrub() == set()
    assert bad_blocks(rig) == []


@pytest.mark.parametrize(
    ("how", "online", "form"),
    across_formats(itertools.product(["flip", "replay", "medium error", "I/O error"], [0, 1])),
)
def test_a_node_that_loses_both_copies_costs_only_its_nuggets(
    new_drive, cleanup, how, online, form
):
    rig, vandal = vandalized(new_drive, cleanup, form)
    assert rig.open().order("fold")
    rig.close()
    with rig.reader() as image:
        area = image.regions[0].node_area
    # After the top block and the spare table comes the node of nuggets 0 to 63.
    (target,) = (t for t in survey(rig) if t.copies[0] // BLOCK in area.addresses(2, 0)
                 + area.addresses(2, 1))  # fmt: skip
    open_with_harm(rig, online, lambda: [vandal.harm(target, at, how) for at in target.copies])
    below = set(range(64 * rig.nugget_flakes))
    assert rig.scrub() == rig.unreadable() == below
    # This may need the spare of a nugget that can no longer be merged.
    assert rig.write(len(below)) and rig.flush() and rig.status()["state"] == "rw"
    rig.reopen()
    assert rig.unreadable() == below

    if how == "I/O error":
        # That may pass, so nothing is given up.
        assert not rig.write(0) and not rig.discard(0)
        rig.faulty.heal()
        rig.check_healthy()
        return
    assert rig.write(0) and rig.discard(9) and rig.flush()
    rig.reopen()
    assert mend(rig, vandal.random, below) == below - {0, 9}


@pytest.mark.parametrize(("layout", "form"), across_formats(KINDS))
def test_a_drive_that_goes_back_under_an_open_volume(new_drive, cleanup, layout, form):
    """Any share of the drive's blocks, up to all, returns to an earlier time."""
    random = Random(SEED)
    rig = used_rig(new_drive, cleanup, random, layout, counter=True, **FORMATS[form])
    start, counts = rig.snapshot(), Counter()
    for share in [1, 0.5, 0.05] * SCALE:
        rig.restore(start)
        rig.open(SMALLEST_CACHE)
        assert all(mixed(rig, random, 20)) and rig.flush()
        old = rig.drive.image()
        assert all(mixed(rig, random, 40)) and rig.order("seal")
        new = rig.drive.image()
        for at in range(0, len(old), BLOCK):
            if old[at : at + BLOCK] != new[at : at + BLOCK] and random.random() < share:
                rig.drive.write(at, old[at : at + BLOCK])
                counts["blocks"] += 1
        counts.update(rounds=1, errors=len(rig.unreadable()))
        list(mixed(rig, random, 20))
        rig.unreadable()
        rig.close()
        try:
            rig.open()
        except OSError as error:
            assert error.errno in (errno.ESTALE, errno.EUCLEAN)
            counts["refused"] += 1
        else:
            rig.unreadable()
            rig.close()
    tally(**counts)
    assert counts["errors"]


def test_a_reload_refuses_a_drive_that_went_back_even_with_no_counter(new_drive, cleanup):
    rig = used_rig(new_drive, cleanup, Random(SEED)).open()
    old = rig.drive.image()
    assert rig.write(0)
    rig.mapped.suspend()
    new = rig.drive.image()
    rig.drive.write(0, old)
    rig.load()
    with pytest.raises(OSError) as refusal:
        rig.mapped.resume()
    assert refusal.value.errno == errno.ESTALE
    rig.drive.write(0, new)
    rig.mapped.resume()
    assert rig.unreadable() == set()


@pytest.mark.parametrize(
    ("online", "folded", "form"), across_formats(itertools.product([False, True], repeat=2))
)
def test_discarded_data_does_not_return_with_its_ciphertext(
    new_drive, cleanup, online, folded, form
):
    rig = used_rig(new_drive, cleanup, Random(SEED), counter=True, **FORMATS[form]).open()
    assert rig.order("fold")
    old = rig.drive.image()
    # Part of a nugget, whole ones, and part of another.
    gone = range(2, 41)
    nuggets = {flake // rig.nugget_flakes for flake in gone}
    stale = [t for t in survey(rig) if t.kind in DATA and t.identity[1] in gone]
    stale += [t for t in survey(rig) if t.kind == "leaf" and t.identity[2] in nuggets]
    assert rig.discard(gone.start, len(gone)) and rig.order("fold" if folded else "seal")
    rig.close()
    assert any(not any(rig.drive.read(t.copies[0], t.size)) for t in stale), "nothing was trimmed"

    def put_back():
        for target in stale:
            rig.drive.write(target.copies[0], old[target.copies[0] :][: target.size])

    open_with_harm(rig, online, put_back)
    assert all(rig.ledger.now[flake] == {0} for flake in gone)
    assert rig.scrub() == rig.unreadable() == set()


@pytest.mark.parametrize("form", FORMATS)
def test_a_damaged_newest_commit_undoes_only_its_own_flush(new_drive, cleanup, form):
    random = Random(SEED)
    rig = used_rig(new_drive, cleanup, random, counter=True, **FORMATS[form]).open("seal:3600")
    assert rig.discard(0, 8) and rig.flush()
    earlier = rig.ledger.copy()
    assert rig.write(0, 8) and rig.flush()
    crash = rig.image()
    rig.close()
    rig.restore((crash, earlier))
    with rig.reader() as image:
        rig.drive.write(image.commit.address * BLOCK + 512, random.randbytes(512))
    rig.open().check_healthy()


@pytest.mark.parametrize("flake_size", [512, 4096])
def test_verify_names_the_sectors_of_full_sized_nuggets(new_drive, cleanup, flake_size):
    rig = Rig(new_drive, cleanup, flake_size=flake_size, nugget_flakes=128, nuggets=6, spares=1,
              drive_size=8 * MIB).open()  # fmt: skip
    rig.fill()
    assert rig.order("fold")
    vandal = Vandal(rig, Random(SEED))
    by_identity = {target.identity: target for target in vandal.targets}
    harms = {(0, 63): "flip", (0, 64): "medium error", (0, 700): "zero", ("leaf", 0, 2, 1): "flip"}
    for identity, how in harms.items():
        vandal.harm(by_identity[identity], by_identity[identity].copies[0], how)

    done = run("strongbox", "verify", "--json", rig.mapped.name, check=False)
    sectors = flake_size // 512
    ranges = [(63, 2), (256, 128), (700, 1)]
    assert done.returncode == 8
    assert json.loads(done.stdout)["bad"] == [
        {"sector": first * sectors, "sectors": count * sectors} for first, count in ranges
    ]
    assert rig.status()["last_bad_sector"] == 700 * sectors
    assert rig.write(*ranges[0]) and rig.discard(*ranges[1]) and rig.write(*ranges[2])
    assert run("strongbox", "verify", rig.mapped.name).stdout == ""
    rig.check_healthy()


def test_scrub_says_when_its_list_overflows(new_drive, cleanup):
    rig = Rig(new_drive, cleanup, flake_size=512, nugget_flakes=128, nuggets=66,
              drive_size=8 * MIB).open()  # fmt: skip
    rig.fill()
    assert rig.flush()
    with rig.reader() as image:
        homes = [flake.offset for flake in image.flakes()][:: rig.nugget_flakes]
    for home in homes:
        data = bytearray(rig.drive.read(home, rig.nugget_flakes * rig.flake_size))
        data[::1024] = bytes(byte ^ 1 for byte in data[::1024])
        rig.drive.write(home, data)
    rig.message("scrub start")
    rig.wait_for_jobs()
    lines = rig.message("scrub list").splitlines()
    assert lines == [*(f"{2 * number} 1" for number in range(4096)), "more"]
