# SPDX-License-Identifier: GPL-2.0
"""`strongbox export` on what the module wrote. The independent reader says where to do damage."""

import os
import random
import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import reader
from faults.drive import FaultyDrive
from tool import CRYPTS, digest, flip, on_terminal, poke, refused, run, sparse, strongbox
from volumes import BLOCK, GIB, KIB, MIB, Drive, Volume

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

SIZE = 6 * MIB
# With 8 flakes in a nugget, the tree has two levels.
NUGGET = 8 * BLOCK
FORMAT = ("--size", SIZE, "--nugget-flakes", 8, "--allow-crypts", "freestyle-min")


class Model:
    """Writes to a volume, and remembers what it should hold."""

    def __init__(self, volume):
        self.volume, self.data, self.dice = volume, bytearray(volume.size), random.Random(0)

    def write(self, offset, size):
        self.data[offset : offset + size] = self.dice.randbytes(size)
        self.volume.write(offset, self.data[offset : offset + size])

    def discard(self, offset, size):
        self.data[offset : offset + size] = bytes(size)
        self.volume.discard(offset, size)

    def scatter(self, count, unit=BLOCK, start=0):
        """Overwrites with flushes between them, which move flakes to spares and back."""
        for _ in range(count):
            size = unit * self.dice.randint(1, 12)
            self.write(self.dice.randrange(start, len(self.data) - size + 1, unit), size)
            self.volume.flush()

    def cut(self, path):
        """The drive as a power cut would leave it now."""
        self.volume.flush()
        run("cp", "--sparse=always", self.volume.drive.file, path)
        return Case(path, self.volume.key_file, bytes(self.data))


class Case:
    def __init__(self, image, key_file, data):
        self.image, self.key_file, self.data = image, key_file, data
        self.output = image.with_name("plain")

    def copy(self, directory):
        return Case(Path(shutil.copy(self.image, directory)), self.key_file, self.data)

    def open(self):
        return reader.Image(self.image, self.key_file.read_bytes())

    def blocks(self, kind, **fields):
        with self.open() as image:
            blocks = [block for block in image.blocks() if block.kind == kind]
        return [b for b in blocks if all(getattr(b, k) == v for k, v in fields.items())]

    def destroy(self, addresses):
        for address in addresses:
            poke(self.image, address * BLOCK, b"\xff" * BLOCK)

    def words(self, *options, drive=None):
        key = ("--volume-key-file", self.key_file, "--counter", "none")
        return "export", drive or self.image, self.output, *key, *options

    def export(self, *options, drive=None):
        """Checks that all is right but for what is listed, and gives that as byte ranges."""
        self.output.unlink(missing_ok=True)
        done = strongbox(*self.words(*options, drive=drive), status=None)
        lost = [tuple(512 * int(n) for n in line.split()) for line in done.stdout.splitlines()]
        assert done.returncode == (8 if lost else 0), done.stderr
        expected = bytearray(self.data)
        for offset, size in lost:
            expected[offset : offset + size] = bytes(size)
        same = self.output.read_bytes() == expected
        assert same, "the export has wrong bytes"
        self.messages = done.stderr
        return lost


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """One volume with every crypt: with a pending list, then folded, then with a mirror."""
    directory = tmp_path_factory.mktemp("export")
    drive = Drive(directory, 24 * MIB)
    volume = Volume(directory, drive.path, *FORMAT)
    volume.drive = drive
    drive.refuse_discards()
    model = Model(volume.open("allow_discards"))
    try:
        volume.message("forward", "off")
        model.write(0, SIZE - MIB)
        for index, crypt in enumerate(CRYPTS):
            volume.message("crypt", crypt)
            model.write(MIB // 4 + 3 * BLOCK * index, 3 * BLOCK)
        volume.message("crypt", "freestyle-min")
        model.write(2 * MIB, NUGGET)
        volume.message("crypt", "chacha20")
        volume.message("pin", 0, 8, "chacha20")
        volume.message("fold")
        model.discard(3 * MIB + BLOCK, MIB // 2)
        model.scatter(40, start=MIB // 2)
        cases = {"pending": model.cut(directory / "pending")}
        volume.message("fold")
        cases["folded"] = model.cut(directory / "folded")
        volume.message("mirror", "add", "aes256-xts")
        volume.wait_for_jobs()
        volume.message("fold")
        cases["mirrored"] = model.cut(directory / "mirrored")
    finally:
        volume.close()
        drive.detach()
    yield cases
    shutil.rmtree(directory)


@pytest.fixture
def case(request, originals, tmp_path):
    yield originals[getattr(request, "param", "folded")].copy(tmp_path)
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("case", ["pending", "folded", "mirrored"], indirect=True)
def test_every_crypt_is_read_and_the_drive_is_not_written(case):
    with case.open() as image:
        flakes = list(image.flakes())
    assert {flake.crypt for flake in flakes} == set(CRYPTS)
    assert any(flake.in_spare for flake in flakes)
    before = digest(case.image)
    assert case.export() == []
    assert "Rollback was not checked: the volume has no counter" in case.messages
    assert digest(case.image) == before
    assert case.output.stat().st_mode & 0o777 == 0o600
    assert case.output.stat().st_blocks * 512 == len(flakes) * BLOCK


def test_it_needs_no_module(case):
    run("rmmod", "dm_strongbox")
    try:
        assert case.export() == []
    finally:
        run("insmod", Path(os.environ["STRONGBOX_MODULES"], "dm-strongbox.ko"))


@pytest.mark.parametrize(("flake", "flakes"), [(512, 1), (512, 128), (2048, 2), (4096, 128)])
def test_other_geometries_with_a_spilled_list(new_volume, new_drive, tmp_path, flake, flakes):
    options = ("--flake-size", flake, "--nugget-flakes", flakes, "--crypt", "freestyle-min")
    model = Model(new_volume(*options, "--size", MIB // 2 + flake, size=32 * MIB).open())
    model.write(0, 256 * KIB)
    model.volume.message("fold")
    model.scatter(10, flake)
    model.write(MIB // 2, flake)
    case = model.cut(tmp_path / "image")
    assert case.blocks("spill")
    assert case.export() == []
    # The module could not open it on a drive whose sectors are larger than the flakes.
    other = new_drive(32 * MIB, 4096)
    other.write(0, case.image.read_bytes())
    assert case.export(drive=other.path) == []


@pytest.mark.parametrize("case", ["pending"], indirect=True)
@pytest.mark.parametrize("copy", [0, 1])
def test_one_copy_of_everything_may_be_lost(case, copy):
    with case.open() as image:
        twice = [block for block in image.blocks() if len(block.addresses) == 2]
    assert {"root", "state", "spill", "top", "spare table", "node"} <= {b.kind for b in twice}
    case.destroy(block.addresses[copy] for block in twice)
    assert case.export() == []


def test_a_bad_flake_loses_only_itself(case):
    with case.open() as image:
        victims = {flake.crypt: flake for flake in image.flakes() if flake.index % 2}
    for flake in victims.values():
        flip(case.image, flake.offset + 4095)
    assert case.export() == sorted((flake.index * BLOCK, BLOCK) for flake in victims.values())
    assert f"{len(CRYPTS) * 8} sectors" in case.messages


@pytest.mark.parametrize("kind", ["index", "leaf", "expansion"])
def test_a_bad_leaf_block_loses_one_nugget_at_most(case, kind):
    with case.open() as image:
        first = 2 * MIB // BLOCK
        wide = [i for i in range(first, first + 8) if image.flake(i).crypt == "freestyle-min"]
    case.destroy(case.blocks(kind, nugget=2 * MIB // NUGGET)[0].addresses)
    lost = {i // BLOCK for start, size in case.export() for i in range(start, start + size)}
    assert wide
    assert lost == set(wide if kind == "expansion" else range(first, first + 8))


def test_a_lost_node_loses_what_was_written_beneath_it(case):
    with case.open() as image:
        area = image.regions[0].node_area
    # After the top block, the spare table and two nodes of 2 MiB each.
    case.destroy(area.addresses(4, 0) + area.addresses(4, 1))
    written = [at for at in range(4 * MIB, SIZE, NUGGET) if any(case.data[at : at + NUGGET])]
    assert 0 < len(written) < 64
    lost = case.export()
    assert [at for start, size in lost for at in range(start, start + size, NUGGET)] == written


def test_a_lost_spare_table_loses_the_flakes_in_spares(case):
    with case.open() as image:
        away = {flake.index for flake in image.flakes() if flake.in_spare}
    case.destroy(case.blocks("spare table")[0].addresses)
    lost = case.export()
    assert {at // BLOCK for start, size in lost for at in range(start, start + size, BLOCK)} == away


@pytest.mark.parametrize("case", ["pending"], indirect=True)
def test_the_pending_list_outlives_the_tree(case):
    case.destroy(case.blocks("top")[0].addresses)
    assert MIB < sum(size for _, size in case.export()) < SIZE - MIB // 2


def test_lost_pins_do_not_matter_but_a_lost_root_does(case, originals):
    root = case.blocks("root")[0]
    case.destroy(case.blocks("state")[-1].addresses)
    assert case.export() == []
    case.output.unlink()
    with reader.Image(originals["folded"].image, case.key_file.read_bytes()) as image:
        older = [c.address for c in image.commits if c.root_hash != image.commit.root_hash]
    case.destroy([*root.addresses, *older])
    refused(8, "root block", *case.words())
    assert not case.output.exists()


@pytest.mark.parametrize("case", ["mirrored"], indirect=True)
def test_the_mirror_gives_what_the_side_to_read_has_lost(case):
    with case.open() as image:
        first, second = image.flake(9, side=0), image.flake(20, side=1)
    top = case.blocks("top", region=0)[0]
    flip(case.image, first.offset)
    flip(case.image, second.offset)
    assert case.export() == []
    assert "4 KiB came from its mirror" in case.messages
    case.destroy(top.addresses)
    assert case.export() == [(20 * BLOCK, BLOCK)]


def test_a_side_that_is_still_filling_is_not_believed(new_volume, tmp_path):
    model = Model(new_volume("--size", SIZE).open("background_kibps:1"))
    model.write(0, SIZE)
    model.volume.message("mirror", "add", "chacha8")
    case = model.cut(tmp_path / "image")
    with case.open() as image:
        assert image.state.sides[1] == "filling"
        flip(case.image, image.flake(SIZE // BLOCK - 1).offset)
    assert case.export() == [(SIZE - BLOCK, BLOCK)]


def test_a_truncated_image_gives_what_it_has(case):
    with case.open() as image:
        end = image.flake(700).offset
        leaves = [block for block in image.blocks() if block.nugget is not None]
        cut = {leaf.nugget for leaf in leaves if leaf.addresses[0] * BLOCK >= end}
        gone = sum(flake.offset >= end or flake.index // 8 in cut for flake in image.flakes())
    os.truncate(case.image, end)
    assert sum(size for _, size in case.export()) == gone * BLOCK
    assert "is truncated" in case.messages


def test_a_sector_that_the_drive_cannot_read_loses_one_flake(case, new_drive, cleanup):
    with case.open() as image:
        sector = image.flake(10).offset // 512 + 3
    drive = new_drive(24 * MIB)
    drive.write(0, case.image.read_bytes())
    rest = f"{sector + 1} {drive.size // 512 - sector - 1} linear {drive.path} {sector + 1}"
    table = f"0 {sector} linear {drive.path} 0\n{sector} 1 error\n{rest}"
    run("dmsetup", "create", "worn", stdin=table)
    cleanup.callback(run, "dmsetup", "remove", "worn")
    assert case.export(drive="/dev/mapper/worn") == [(10 * BLOCK, BLOCK)]


def test_a_huge_volume_takes_little_memory_and_space(new_volume, tmp_path):
    volume = new_volume(size=8192 * GIB).open()
    offsets = [0, 5 * GIB + BLOCK, volume.size // 2 // BLOCK * BLOCK, volume.size - BLOCK]
    for offset in offsets:
        volume.write(offset, offset.to_bytes(8) + b"\1" * (BLOCK - 8))
        if offset == offsets[1]:
            volume.message("fold")
    case = Case(volume.drive.file, volume.key_file, b"")
    refused(5, "in use", *case.words(drive=volume.device))
    volume.close()

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (16 * MIB, 16 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    strongbox(*case.words(drive=volume.device), preexec_fn=limit)
    assert case.output.stat().st_size == volume.size
    assert case.output.stat().st_blocks == 8 * len(offsets)
    with case.output.open("rb") as file:
        for offset in offsets:
            assert os.pread(file.fileno(), 9, offset) == offset.to_bytes(8) + b"\1"


def test_standard_output_gets_every_byte_and_no_list(case):
    with case.open() as image:
        flip(case.image, image.flake(0).offset)
    command = ["strongbox", "export", case.image, "-", "--volume-key-file", case.key_file]
    done = subprocess.run([*command, "--counter=none"], capture_output=True, check=False)
    same = done.stdout == bytes(BLOCK) + case.data[BLOCK:]
    assert (done.returncode, same) == (8, True)
    assert b"\n0 8\n" in done.stderr


def test_a_terminal_shows_progress_unless_in_batch_mode(case):
    for options, shown in ((), True), (("-q",), False):
        case.output.unlink(missing_ok=True)
        code, screen = on_terminal(case.words(*options), [])
        assert (code, "export: " in screen) == (0, shown)


def test_an_interrupted_export_leaves_a_short_file_and_says_so(case):
    def interrupt():
        # It stays pending until the tool looks, so no timing is involved.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        signal.raise_signal(signal.SIGINT)

    refused(1, "The export is incomplete", *case.words(), preexec_fn=interrupt)
    part = case.output.read_bytes()
    assert 0 < len(part) < SIZE
    assert case.data.startswith(part)


def test_a_full_filesystem_leaves_a_short_file_and_says_so(case, tmp_path):
    case.output = tmp_path / "small" / "plain"
    case.output.parent.mkdir()
    run("mount", "-t", "tmpfs", "-o", "size=1M", "none", case.output.parent)
    try:
        assert "the first 1048576 of" in refused(1, "No space left", *case.words())
        assert case.output.read_bytes() == case.data[:MIB]
    finally:
        run("umount", case.output.parent)


def test_the_counter_is_asked_and_not_moved(new_volume, new_drive, tmp_path):
    trusted = new_drive(MIB)
    spec = f"dev:0:{trusted.path}"
    model = Model(new_volume("--size", MIB, size=8 * MIB, counter=spec).open())
    model.write(0, BLOCK)
    model.volume.message("seal")
    old = model.cut(tmp_path / "old")
    model.write(0, BLOCK)
    model.volume.message("seal")
    last = model.cut(tmp_path / "last")

    before = trusted.image()
    refused(6, "rolled back", *old.words("--counter", spec))
    refused(7, "--ignore-counter", *old.words("--counter", "none"))
    assert not old.output.exists()
    assert old.export("--ignore-counter") == []
    assert "Rollback was not checked: the counter was ignored" in old.messages
    assert last.export("--counter", spec) == []
    assert f"Rollback was checked: the counter {spec}" in last.messages
    assert trusted.image() == before

    last.output.unlink()
    sparse(trusted.file, MIB)
    refused(7, "--ignore-counter", *last.words("--counter", spec))


@pytest.mark.parametrize("kind", ["spill", "root", "state", "top", "node", "leaf"])
def test_a_block_is_found_where_it_went_when_its_own_refused_writes(
    new_drive, new_volume, cleanup, tmp_path, kind
):
    drive = new_drive(24 * MIB)
    faulty = FaultyDrive(drive)
    cleanup.callback(faulty.remove)
    model = Model(new_volume("--size", SIZE, device=faulty.path).open("seal:600"))
    model.volume.drive = drive
    own = set()
    # Twice, for both slots.
    for size in (MIB, 2 * MIB):
        model.write(0, size)
        model.volume.message("fold")
        own.update(a for b in model.cut(tmp_path / "image").blocks(kind) for a in b.addresses)
    model.write(0, MIB)
    if kind == "spill":
        last = max(b.addresses for b in model.cut(tmp_path / "image").blocks(kind))
        own = {address + 1 for address in last}
    for address in own:
        faulty.make_unwritable(address * BLOCK)
    model.write(MIB, 2 * MIB)
    if kind != "spill":
        model.volume.message("fold")
    case = model.cut(tmp_path / "image")
    assert own and faulty.counts().failed
    assert case.export() == []
    assert "older" not in case.messages


def test_what_the_module_gave_up_is_lost_until_it_is_rewritten(new_volume, tmp_path):
    model = Model(new_volume(*FORMAT).open())
    model.write(0, SIZE)
    model.volume.message("fold")
    model.volume.close()
    drive = Case(model.volume.drive.file, model.volume.key_file, b"")
    with drive.open() as image:
        region = image.regions[0]
        index = region.layout.node_index(1, 1)
    drive.destroy(region.node_area.addresses(index, 0) + region.node_area.addresses(index, 1))
    model.volume.open()
    model.write(2 * MIB + NUGGET, NUGGET + BLOCK)
    model.volume.message("fold")
    rest = 2 * NUGGET + BLOCK
    lost = model.cut(tmp_path / "image").export()
    assert lost == [(2 * MIB, NUGGET), (2 * MIB + rest, 2 * MIB - rest)]


@pytest.mark.parametrize("version", [1, 2])
def test_scattered_overwrites_are_read_from_wherever_they_went(new_volume, tmp_path, version):
    model = Model(new_volume("--size", SIZE, version=version).open())
    model.write(0, SIZE)
    for folds in (True, False):
        for _ in range(40):
            model.write(model.dice.randrange(0, SIZE, BLOCK), BLOCK)
            model.volume.flush()
        if folds:
            model.volume.message("fold")
    case = model.cut(tmp_path / "image")
    with case.open() as image:
        assert any(flake.slot != flake.index % 128 for flake in image.flakes()) == (version == 2)
    assert case.export() == []
