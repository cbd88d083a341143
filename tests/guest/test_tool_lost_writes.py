# SPDX-License-Identifier: GPL-2.0
"""A drive that kept its newest commit, and lost blocks that it had acknowledged before it."""

import os

import pytest
import reader
from faults.drive import FaultyDrive
from tool import digest, on_terminal, peek, poke, refused, strongbox
from tool.advice import follow
from tool.rig import NAME, load
from volumes import BLOCK, MIB

pytestmark = [pytest.mark.guests("uml"), pytest.mark.usefixtures("rig")]

OLD, NEW = os.urandom(MIB), os.urandom(MIB)
BEFORE, AFTER = OLD + bytes(MIB), OLD + NEW
HEAD = ["spill", "root", "top"]
BELOW = ["node", "leaf", "data"]


class Pulled:
    """The drive and its counter as they were when it was pulled, just after NEW was flushed."""

    def __init__(self, volume, trusted, directory):
        self.volume, self.trusted, self.output = volume, trusted, directory / "plain"
        self.drive = volume.device
        self.options = ("--volume-key-file", volume.key_file, "--counter", volume.counter)

    def pull(self, lost=None, sealed=False, by_fold=False):
        """Blocks of the kind `lost` go back to what they held before NEW was written."""
        volume, drive = self.volume.open("seal:600"), self.volume.drive
        volume.write(0, OLD)
        volume.message("fold")
        volume.message("seal")
        before = drive.image()
        volume.write(MIB, NEW)
        if not by_fold:
            volume.flush()
        if by_fold or lost not in ("spill", "data"):
            volume.message("fold")
        if sealed:
            volume.message("seal")
        after, counter = drive.image(), self.trusted.image()
        volume.close()
        drive.write(0, after)
        self.trusted.write(0, counter)
        for offset in self.offsets(lost) if lost else ():
            drive.write(offset, before[offset : offset + BLOCK])
        assert not lost or drive.image() != after

    def image(self):
        return reader.Image(self.volume.drive.file, self.volume.key)

    def offsets(self, kind):
        with self.image() as image:
            if kind == "data":
                return [flake.offset for flake in image.flakes()]
            blocks = [block for block in image.blocks() if block.kind == kind]
        return [address * BLOCK for block in blocks for address in block.addresses]

    def words(self, verb, *more):
        return verb, self.drive, *more, *self.options

    def export(self, status, *more):
        self.output.unlink(missing_ok=True)
        done = strongbox(*self.words("export", self.output, *more), status=status)
        return peek(self.output, 0, 2 * MIB), done.stderr

    def said_by_open(self, *more):
        said = strongbox(*self.words("open", NAME, *more)).stderr
        strongbox("close", NAME)
        return said

    def content(self):
        return load(self.drive, 2 * MIB, *self.options)

    def state(self):
        return digest(self.volume.drive.file), digest(self.trusted.file)


@pytest.fixture
def new_pulled(new_volume, new_drive, tmp_path):
    def make(counter="none", version=2):
        trusted = new_drive(MIB)
        spec = f"dev:0:{trusted.path}" if counter == "dev" else counter
        volume = new_volume("--size", 4 * MIB, size=8 * MIB, counter=spec, version=version)
        return Pulled(volume, trusted, tmp_path)

    yield make
    # It takes the guest's memory.
    (tmp_path / "plain").unlink(missing_ok=True)


@pytest.fixture(params=[("none", 1), ("none", 2), ("dev", 1), ("dev", 2)], ids=str)
def pulled(request, new_pulled):
    return new_pulled(*request.param)


def whole_state(lost):
    """A fold that is lost takes no data with it: the commit before it still lists NEW."""
    return BEFORE if lost in ("spill", "data") else AFTER


def go_back(pulled, lost):
    before = pulled.state()
    data, said = pulled.export(0, "--accept-rollback")
    assert (data == whole_state(lost), "newest that is whole" in said) == (True, True)
    recover = pulled.words("recover", "--accept-rollback")
    code, screen = on_terminal(recover, [("YES", "no")])
    assert (code, "gives up" in screen, pulled.state()) == (1, True, before)

    strongbox(*recover)
    assert pulled.said_by_open() == ""
    assert pulled.content() == whole_state(lost)
    assert "nothing to accept" in strongbox(*recover).stdout


@pytest.mark.parametrize("lost", HEAD)
def test_a_commit_that_does_not_load_is_refused_until_it_is_given_up(pulled, lost):
    pulled.pull(lost)
    said = refused(8, "An older commit is whole", *pulled.words("open", NAME))
    assert f"recover {pulled.drive} --accept-rollback" in said
    follow(said, "To copy that state out", cwd=pulled.output.parent)
    assert peek(pulled.output.with_name("rescued.img"), 0, 2 * MIB) == whole_state(lost)
    data, said = pulled.export(8)
    assert (data == whole_state(lost), "exports an older one" in said) == (True, True)
    go_back(pulled, lost)


@pytest.mark.parametrize("lost", BELOW)
def test_a_commit_that_loads_opens_with_a_warning(pulled, lost):
    pulled.pull(lost)
    assert "an older commit seems whole" in pulled.said_by_open("--readonly")
    data, said = pulled.export(8)
    assert (data[MIB:] == bytes(MIB), "add --accept-rollback" in said) == (True, True)
    go_back(pulled, lost)


@pytest.mark.parametrize("lost", BELOW)
def test_what_only_a_fold_has_committed_is_checked_too(new_pulled, lost):
    pulled = new_pulled()
    pulled.pull(lost, by_fold=True)
    assert "an older commit seems whole" in pulled.said_by_open("--readonly")
    go_back(pulled, "data")


@pytest.mark.parametrize("by_fold", [False, True])
def test_a_drive_that_lost_nothing_has_nothing_to_give_up(pulled, by_fold):
    pulled.pull(by_fold=by_fold)
    before = pulled.state()
    assert "nothing to accept" in strongbox(*pulled.words("recover", "--accept-rollback")).stdout
    data, said = pulled.export(0, "--accept-rollback")
    assert (data == AFTER, "older" in said, pulled.state()) == (True, False, before)
    said = pulled.said_by_open()
    assert ("not closed cleanly" in said, "older" in said) == (True, False)


@pytest.mark.parametrize("version", [1, 2])
def test_export_goes_behind_a_seal_only_when_it_is_told_to(new_pulled, version):
    pulled = new_pulled("dev", version)
    pulled.pull("spill", sealed=True)
    said = refused(8, "spill block", *pulled.words("export", pulled.output))
    assert ("add --accept-rollback" in said, pulled.output.exists()) == (True, False)
    assert pulled.export(8, "--ignore-counter")[0] == BEFORE
    damaged = pulled.volume.drive.image()
    go_back(pulled, "spill")
    pulled.volume.drive.write(0, damaged)
    refused(6, "lost writes that it had acknowledged", *pulled.words("open", NAME))


def test_recover_finds_one_bad_flake_that_the_sample_passes_over(new_pulled):
    pulled = new_pulled()
    pulled.pull("data")
    pulled.volume.open()
    pulled.volume.write(MIB, NEW)
    pulled.volume.close()
    with pulled.image() as image:
        poke(pulled.volume.drive.file, image.flake(MIB // BLOCK + 2).offset, bytes(BLOCK))
    assert pulled.said_by_open("--readonly") == ""
    assert "gives up" in strongbox(*pulled.words("recover", "--accept-rollback")).stderr
    assert pulled.content() == BEFORE


def test_with_no_whole_commit_the_newest_that_loads_is_taken(new_pulled):
    pulled = new_pulled()
    pulled.pull()
    drive, spoilt = pulled.volume.drive, [*pulled.offsets("root"), pulled.offsets("data")[-1]]
    with pulled.image() as image:
        newest = image.commit.sequence
        spoilt += [c.address * BLOCK for c in image.commits if c.sequence < newest - 1]
        left = [c.address * BLOCK for c in image.commits if c.sequence == newest - 1]
    for offset in spoilt:
        drive.write(offset, bytes(BLOCK))
    assert "older commit" not in refused(8, "is damaged", *pulled.words("open", NAME))
    damaged, recover = drive.image(), pulled.words("recover", "--accept-rollback")
    for offset in left:
        drive.write(offset, bytes(BLOCK))
    refused(8, "No older commit loads", *recover)

    drive.write(0, damaged)
    assert "though it is damaged too" in strongbox(*recover).stderr
    assert pulled.export(8)[0] == AFTER[:-BLOCK] + bytes(BLOCK)


def test_a_slot_that_may_hide_a_commit_is_given_up_only_by_recover(pulled, cleanup):
    pulled.pull()
    faulty = FaultyDrive(pulled.volume.drive)
    cleanup.callback(faulty.remove)
    pulled.drive = faulty.path
    with pulled.image() as image:
        ring = image.superblock.ring
        last = max(ring.index(c.address) for c in image.commits if c.name == image.commit.name)
    for slot in (last + 1, last + 2):
        faulty.make_unreadable(ring[slot] * BLOCK, error="io")
    said = refused(8, "may hold its newest commit", *pulled.words("open", NAME))
    assert "may hold a newer commit" in pulled.export(0)[1]
    assert "is given up" in follow(said, "To go on without it").stderr
    assert pulled.content() == AFTER
