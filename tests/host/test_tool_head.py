# SPDX-License-Identifier: GPL-2.0
"""Finding a volume that has lost the start of its drive, and putting its header back."""

from pathlib import Path

import format1
import pytest
from tool import (
    CHEAP,
    KEYSLOTS,
    MIB,
    digest,
    dump,
    forge,
    make_key,
    make_volume,
    peek,
    poke,
    refused,
    run,
    sparse,
    strongbox,
)
from tool.forge import BLOCK, RING

FAR = 2176
SIZE = 80 * MIB


@pytest.fixture
def master(tmp_path: Path) -> Path:
    return make_key(tmp_path / "master")


@pytest.fixture
def image(tmp_path: Path, master: Path) -> Path:
    return make_volume(sparse(tmp_path / "image", SIZE), "--volume-key-file", master)


def make_bare(image: Path, master: Path) -> Path:
    strongbox("format", image, "--counter", "none", "--no-keyslots", "--volume-key-file", master)
    return image


def back_up(image: Path) -> Path:
    strongbox("header", "backup", image, image.with_name("backup"))
    return image.with_name("backup")


def superblocks(image: Path, offset: int = KEYSLOTS) -> list[bytes]:
    return [peek(image, offset + address * BLOCK, BLOCK) for address in (0, 15, FAR)]


def test_format_writes_the_far_half_of_the_head(tmp_path: Path, master: Path) -> None:
    image = tmp_path / "image"
    image.write_bytes(b"\xff" * SIZE)
    make_bare(image, master)
    first, commit, zeros = peek(image, 0, BLOCK), peek(image, RING * BLOCK, BLOCK), bytes(BLOCK)
    assert dump(image)["far"] == FAR
    assert peek(image, 0, 80 * BLOCK) == first + 14 * zeros + first + commit + 63 * zeros
    assert peek(image, FAR * BLOCK, 80 * BLOCK) == first + 16 * zeros + commit + 62 * zeros


@pytest.mark.parametrize("fill", [b"\0", b"\xff"])
@pytest.mark.parametrize("bare", [False, True])
def test_the_master_key_outlives_the_first_8_mib(
    image: Path, master: Path, fill: bytes, bare: bool
) -> None:
    if bare:
        make_bare(image, master)
    facts = dump(image, "--volume-key-file", master)
    poke(image, 0, fill * 8 * MIB)
    assert dump(image, "--volume-key-file", master) == facts | {"keyslots": None, "tokens": None}
    assert "holds a StrongBox volume" in strongbox("format", image, "--counter=none", *CHEAP).stderr


@pytest.mark.parametrize("length", [KEYSLOTS, KEYSLOTS + BLOCK], ids=["slots alone", "whole"])
def test_a_backup_brings_back_the_first_8_mib(image: Path, length: int) -> None:
    backup, facts, copies = back_up(image), dump(image, "--unlock"), superblocks(image)
    assert backup.read_bytes() == peek(image, 0, KEYSLOTS + BLOCK)
    cut = image.with_name("cut")
    cut.write_bytes(peek(backup, 0, length))
    poke(image, 0, b"\xff" * 8 * MIB)
    refused(8, "header restore", "dump", image, "--unlock")
    strongbox("header", "restore", image, cut)
    assert (dump(image, "--unlock"), superblocks(image)) == (facts, copies)


def make_format_1(image: Path, master: Path) -> None:
    """Behind the key slots that it has."""
    bare = make_bare(sparse(image.with_name("bare"), 16 * MIB), master)
    format1.rewrite(bare, master.read_bytes())
    poke(image, KEYSLOTS, bare.read_bytes())
    mark = peek(bare, BLOCK - 32, 32).hex()
    forge.edit_luks(image, lambda luks: luks["tokens"]["0"].update(superblock=mark))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("shift", [0, 3584])
def test_a_commit_vouches_for_the_backups_superblock(
    image: Path, master: Path, version: int, shift: int
) -> None:
    if version == 1:
        make_format_1(image, master)
    poke(image, KEYSLOTS, bytes(shift) + peek(image, KEYSLOTS, SIZE))
    facts, backup, before = dump(image, "--unlock"), back_up(image), digest(image)
    assert (facts["format_version"], facts["offset"] * 512) == (version, KEYSLOTS + shift)
    poke(image, 0, bytes(KEYSLOTS))
    for address in (0, 15, FAR):
        poke(image, KEYSLOTS + shift + address * BLOCK, bytes(BLOCK))
    refused(4, "not a StrongBox volume", "dump", image)
    strongbox("header", "restore", image, backup)
    assert digest(image) == before


def test_a_backup_is_not_put_on_a_drive_that_does_not_vouch_for_it(image: Path) -> None:
    backup = back_up(image)
    make_volume(image)
    for address in (0, 15, FAR):
        poke(image, KEYSLOTS + address * BLOCK, bytes(BLOCK))
    before = digest(image)
    refused(8, "no superblock that fits", "header", "restore", image, backup, "--force")
    assert digest(image) == before


@pytest.mark.parametrize("successor", ["ext2", "luks"])
def test_a_far_superblock_does_not_outlive_its_volume(image: Path, successor: str) -> None:
    backup, far = back_up(image), superblocks(image)[2]
    poke(image, 0, bytes(8 * MIB))
    if successor == "luks":
        small = ("--luks2-keyslots-size", "1M")
        run("cryptsetup", "luksFormat", "-q", *CHEAP, *small, image, stdin="theirs")
    else:
        run("mkfs.ext2", "-qF", "-E", "nodiscard", image, "4M")
    assert superblocks(image)[2] == far
    before = digest(image)
    refused(4, "not a StrongBox volume", "dump", image)
    refused(4, "not a StrongBox volume", "erase", image)
    refused(4, "now holds", "header", "restore", image, backup)
    assert digest(image) == before
    strongbox("header", "restore", image, backup, "--force")
    assert dump(image, "--unlock")["authenticated"]


@pytest.mark.parametrize("bare_first", [False, True])
def test_format_leaves_no_superblock_of_a_former_volume(
    image: Path, master: Path, bare_first: bool
) -> None:
    if bare_first:
        make_bare(image, master)
    salt = peek(image, dump(image)["offset"] * 512 + 48, 32)
    assert image.read_bytes().count(salt) == 3
    if bare_first:
        make_volume(image)
    else:
        make_bare(image, master)
    assert salt not in image.read_bytes()


def test_erase_finds_the_volume_by_its_far_superblock(image: Path, master: Path) -> None:
    facts = dump(image)
    poke(image, 0, bytes(BLOCK))
    poke(image, KEYSLOTS, bytes(MIB))
    old = peek(image, 8 * BLOCK, BLOCK)
    strongbox("erase", image)
    assert peek(image, 8 * BLOCK, BLOCK) != old
    assert dump(image) == facts | {"keyslots": []}
    strongbox("key", "test", image, "--volume-key-file", master)


def test_a_shifted_volume_without_slots_has_none_to_erase(image: Path, master: Path) -> None:
    poke(image, 0, bytes(512) + make_bare(image, master).read_bytes())
    assert dump(image, "--volume-key-file", master)["offset"] == 1
    before = digest(image)
    refused(1, "has no key slots", "erase", image)
    refused(1, "has no key slots", "dump", image, "--unlock")
    assert digest(image) == before
