# SPDX-License-Identifier: GPL-2.0
"""strongbox import builds a volume with no module, and adopt makes a copy of it a unit's own."""

import os
import random
import shutil
from pathlib import Path

import pytest
import reader
from faults.drive import FaultyDrive
from reader import audit
from tool import CHEAP, CRYPTS, KEYSLOTS, MIB, digest, dump, make_key, poke, refused, run, sparse
from tool import strongbox as tool
from tool.rig import MAPPED, NAME, load, mappings

# Where the image has data: across a nugget's end, inside one flake, and up to an odd last byte.
RUNS = ((0, 8192), (MIB - 4096, 3 * 4096), (3 * MIB + 4096, 100), (5 * MIB, 1001))


@pytest.fixture
def image(tmp_path):
    path = sparse(tmp_path / "image", 0)
    for offset, size in RUNS:
        poke(path, offset, random.Random(offset).randbytes(size))
    return path


@pytest.fixture
def unit(rig, tmp_path, image):
    """Flashes a drive with the one volume, and gives it a counter's place of its own."""
    built = sparse(tmp_path / "built")
    counters = run("losetup", "--find", "--show", sparse(tmp_path / "counters", MIB)).stdout.strip()
    rig.loops.append(Path(counters))

    def flash(drive=None):
        drive = drive or rig.loop()
        poke(drive, 0, built.read_bytes())
        shutil.rmtree(os.environ["STRONGBOX_STATE"], ignore_errors=True)
        return drive, f"dev:{16 * len(rig.loops)}:{counters}", make_key(tmp_path / drive.name)

    flash.built = built
    return flash


def holds_image(drive, image, *options):
    data = image.read_bytes()
    return load(drive, 6 * MIB, *options) == data.ljust(6 * MIB, b"\0")


@pytest.mark.parametrize(
    "options",
    [
        *(("--crypt", crypt) for crypt in CRYPTS),
        ("--flake-size", 512, "--nugget-flakes", 1, "--spares", 4),
        ("--flake-size", 1024, "--nugget-flakes", 16, "--allow-crypts", "freestyle-fast"),
    ],
    ids=lambda options: "".join(map(str, options)),
)
def test_the_module_reads_what_was_imported_and_holes_stay_holes(tmp_path, image, options):
    drive = sparse(tmp_path / "drive", 200 * MIB)
    master = make_key(tmp_path / "master")
    tool("import", image, drive, *CHEAP, "--volume-key-file", master, "--size", "6M", *options)
    assert drive.stat().st_blocks * 512 < 5 * MIB
    with reader.Image(drive, master.read_bytes(), KEYSLOTS // 512) as volume:
        assert audit.problems(volume) == []
        assert sum(1 for _ in volume.flakes()) * volume.superblock.flake_size <= 7 * 4096
    assert holds_image(drive, image)
    tool("open", drive, NAME)
    poke(MAPPED, 4096, b"later" * 8192)
    tool("verify", NAME)
    tool("close", NAME)


def test_it_needs_no_root_and_takes_a_block_device(rig, tmp_path, image):
    drive = sparse(Path("/tmp/for-nobody"))
    shutil.copy(image, "/tmp/its-image")
    os.chown(drive, 65534, 65534)
    tool("import", "/tmp/its-image", drive, *CHEAP, user=65534, group=65534, cwd="/")
    assert holds_image(drive, image, "--counter", "none")
    os.unlink("/tmp/its-image")

    device = rig.loop(6 * MIB, 4096)
    poke(device, 0, image.read_bytes())
    tool("import", device, drive, *CHEAP)
    assert holds_image(drive, image)
    drive.unlink()


def test_a_bad_image_is_refused_before_the_first_write(tmp_path, image):
    drive = sparse(tmp_path / "drive", 7 * MIB)
    before = digest(drive)
    said = refused(1, "needs at least", "import", image, drive, *CHEAP)
    refused(1, "is the image too", "import", drive, drive)
    refused(4, "does not exist", "import", tmp_path / "absent", drive)
    for magic, name in ((b"QFI\xfb", "qcow2"), (b"\x3a\xff\x26\xed", "sparse format")):
        (tmp_path / "packed").write_bytes(magic + bytes(4092))
        refused(1, name, "import", tmp_path / "packed", drive)
    assert digest(drive) == before
    tool("import", image, sparse(drive, int(said.split("at least ")[1].split()[0])), *CHEAP)
    tool("import", sparse(tmp_path / "empty", 0), drive, *CHEAP)
    assert load(drive, MIB) == bytes(MIB)


def test_units_share_no_key_once_they_have_adopted_it(tmp_path, image, unit):
    tool("import", image, unit.built, *CHEAP)
    (tmp_path / "shared").write_text(tool("key", "export", unit.built).stdout)
    masters = {(tmp_path / "shared").read_text()}
    for _ in range(2):
        drive, counter, key = unit()
        adopt = ("adopt", drive, "--counter", counter, *CHEAP, "--new-keyfile")
        (tmp_path / "same").write_text("correct horse")
        refused(1, "every copy shares", *adopt, tmp_path / "same")
        refused(2, "No key slot", *adopt, key, stdin="wrong\n")
        assert tool(*adopt, key).stdout == f"The volume's counter is {counter}\n"
        assert "adopted already" in tool(*adopt, key, stdin="").stderr

        refused(2, "No key slot", "key", "test", drive)
        refused(
            2, "not the master key", "key", "test", drive, "--volume-key-file", tmp_path / "shared"
        )
        masters.add(tool("key", "export", drive, "-d", key).stdout)
        earlier = drive.read_bytes()
        assert holds_image(drive, image, "-d", key)
        poke(drive, 0, earlier)
        refused(6, "rolled back", "open", drive, NAME, "-d", key)

        # Flashing the image again is no way round the counter.
        poke(drive, 0, unit.built.read_bytes())
        before = digest(drive)
        refused(7, "retired", *adopt, key)
        assert digest(drive) == before
    assert len(masters) == 3


@pytest.mark.parametrize("program", ["strongbox", "strongbox-min"])
def test_a_raw_key_is_replaced_too(tmp_path, image, unit, program):
    shared = make_key(tmp_path / "shared")
    tool("import", image, unit.built, "--no-keyslots", "--volume-key-file", shared)
    drive, counter, key = unit()
    adopt = (program, "adopt", drive, "--counter", counter, "--volume-key-file", shared)
    assert "--new-volume-key-file" in run(*adopt, status=1).stderr
    assert "every copy shares" in run(*adopt, "--new-volume-key-file", shared, status=1).stderr
    run(*adopt, "--new-volume-key-file", key)
    assert holds_image(drive, image, "--volume-key-file", key)
    with (
        reader.Image(drive, key.read_bytes()) as volume,
        reader.Image(unit.built, shared.read_bytes()) as old,
    ):
        before = unit.built.read_bytes()
        ciphertexts = [before[flake.offset :][:64] for flake in old.flakes()]
        assert audit.problems(volume) == []
    assert ciphertexts and not any(each in drive.read_bytes() for each in ciphertexts)


def test_an_image_that_was_rekeyed_shares_no_key_either(tmp_path, image, unit):
    shared = make_key(tmp_path / "shared")
    tool("import", image, unit.built, *CHEAP, "-d", shared)
    tool("open", unit.built, NAME, "-d", shared, "--background-rate", "1K")
    tool("rekey", NAME, shared)
    tool("close", NAME)
    drive, counter, key = unit()
    adopt = ("adopt", drive, "--counter", counter, *CHEAP, "-d", shared, "--new-keyfile")
    refused(1, "rekey that is not finished", *adopt, key)
    tool("open", drive, NAME, "-d", shared, "--counter", "none")
    tool("rekey", NAME, shared, "--wait")
    tool("close", NAME)
    refused(1, "every copy shares", *adopt, shared)
    refused(1, "needs a counter", "adopt", drive, "--counter", "none")
    tool(*adopt, key)
    refused(2, "No key slot", "key", "test", drive, "-d", shared)


@pytest.mark.slow
@pytest.mark.timeout(1200)
def test_a_power_cut_is_mended_by_the_same_command(new_drive, image, unit):
    tool("import", image, unit.built, *CHEAP)
    faulty = FaultyDrive(new_drive(16 * MIB))
    for skip in range(0, 10000, 11):
        drive, counter, key = unit(Path(faulty.path))
        tool("counter", "release", counter)
        adopt = ("adopt", drive, "--counter", counter, *CHEAP, "--new-keyfile", key)
        faulty.cache_writes(lost_at_failure=0, lost_at_cut=50)
        faulty.cut_power(skip)
        was_cut = tool(*adopt, status=None).returncode
        assert not any(name.startswith("strongbox-") for name in mappings())
        faulty.heal()
        run("blockdev", "--flushbufs", drive)
        tool(*adopt)
        assert holds_image(drive, image, "-d", key, "--counter", counter)
        assert len(dump(drive)["keyslots"]) == 1
        refused(2, "No key slot", "key", "test", drive)
        if not was_cut:
            break
    assert skip > 100
