# SPDX-License-Identifier: GPL-2.0
"""A volume that an earlier release wrote opens whole: in the module, the tool and the reader."""

import json

import pytest
import reader
import released
from reader import audit
from reader.ring import CHUNK
from tool import CRYPTS, KEYSLOTS, MIB, digest, poke, refused, run, strongbox
from tool.rig import MAPPED, NAME, status

CRYPTS_OF = {1: CRYPTS[:17], 2: CRYPTS[:19]}


@pytest.fixture(params=released.DIGESTS)
def version(request):
    return request.param


@pytest.fixture
def files(tmp_path, version):
    return released.unpack(tmp_path, version)


@pytest.fixture
def options(rig, files):
    counter = run("losetup", "--find", "--show", files / "counter").stdout.strip()
    rig.loops.append(counter)
    return "--key-file", files / "passphrase", "--counter", f"dev:16:{counter}"


def test_the_volume_has_all_that_it_should_cover(files, version):
    with reader.Image(files / "drive", (files / "master").read_bytes(), KEYSLOTS // 512) as image:
        assert audit.problems(image) == []
        assert image.read() == (files / "plaintext").read_bytes()
        flakes = [flake for side in (0, 1) for flake in image.flakes(side)]
        assert {flake.crypt for flake in flakes} == set(CRYPTS_OF[version])
        if version == 2:
            assert image.superblock.far and len(image.state.substituted) == 2
            assert any(flake.slot >= 128 for flake in flakes)
        assert (len(image.state.pins), len(image.regions)) == (1, 4)
        assert image.commit.list_start // CHUNK < image.commit.list_end // CHUNK
        # A close would have sealed, and a seal's commit is written twice.
        assert [commit.name for commit in image.commits].count(image.commit.name) == 1


@pytest.mark.parametrize("side", [0, 1])
def test_the_module_opens_it_and_works_on(files, options, version, side):
    drive, plaintext = files / "drive", files / "plaintext"
    strongbox("open", drive, NAME, *options)
    assert run("dmsetup", "message", NAME, 0, "pins").stdout.split() == ["2048", "16", "aes256-xts"]
    assert set(status()["flakes"]) == set(CRYPTS_OF[version])
    strongbox("mirror", "drop", NAME, 1 - side, "--wait")
    assert digest(MAPPED) == digest(plaintext)

    for path in (MAPPED, plaintext):
        poke(path, MIB - 8192, b"later" * 8192)
    strongbox("switch", NAME, "chacha12", "--converge", "--wait")
    strongbox("close", NAME)
    strongbox("open", drive, NAME, *options)
    assert strongbox("verify", NAME).stdout == ""
    assert digest(MAPPED) == digest(plaintext)
    assert (status()["integrity_errors"], status()["bad_copies"]) == (0, 0)

    # It has kept its format, so the release that made it can open it again.
    run("dmsetup", "message", NAME, 0, "fold")
    strongbox("close", NAME)
    with reader.Image(drive, (files / "master").read_bytes(), KEYSLOTS // 512) as image:
        assert (image.superblock.version, audit.problems(image)) == (version, [])


def test_its_counter_still_catches_a_rollback(files, options):
    run("cp", files / "drive", files / "old")
    strongbox("open", files / "drive", NAME, *options)
    strongbox("close", NAME)
    refused(6, "rolled back", "open", files / "old", NAME, *options)


def test_the_tool_exports_it(files, options):
    strongbox("export", files / "drive", files / "exported", *options)
    assert digest(files / "exported") == digest(files / "plaintext")
    shown = strongbox("dump", files / "drive", "--json", "--unlock", *options[:2]).stdout
    assert json.loads(shown)["label"] == "released"
