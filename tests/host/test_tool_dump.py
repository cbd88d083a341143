# SPDX-License-Identifier: GPL-2.0
"""strongbox dump, on volumes that are sound, damaged, forged and too new."""

import struct
from pathlib import Path

import pytest
from tool import (
    CHEAP,
    KEYSLOTS,
    MIB,
    dump,
    flip,
    forge,
    make_key,
    make_volume,
    poke,
    refused,
    run,
    sparse,
    strongbox,
)
from tool.forge import BLOCK, CHUNK, PINS, REGIONS, RING, SPILL, STATE_AREA, Head


@pytest.fixture
def head(tmp_path: Path) -> Head:
    image, key = sparse(tmp_path / "image"), make_key(tmp_path / "key")
    options = ("--no-keyslots", "--counter", "none", "--crypt", "chacha20")
    strongbox("format", image, "--volume-key-file", key, *options)
    return Head(image, key)


def keyed(head: Head) -> tuple[Path, str, Path]:
    return head.image, "--volume-key-file", head.image.with_name("key")


def test_without_a_key_nothing_is_called_authentic(head: Head) -> None:
    plain, full = dump(head.image), dump(*keyed(head))
    assert (plain["authenticated"], full["authenticated"]) == (False, True)
    assert set(full) - set(plain) == {"state"}
    assert plain["commit"] == full["commit"]
    text = strongbox("dump", head.image).stdout
    assert ["authenticated:", "no"] in [line.split() for line in text.splitlines()]
    assert head.master.hex() not in strongbox("dump", *keyed(head)).stdout


def test_a_wrong_key_is_exit_2(head: Head, tmp_path: Path) -> None:
    other = make_key(tmp_path / "other")
    refused(2, "not the master key", "dump", head.image, "--volume-key-file", other)
    refused(1, "has no key slots", "dump", head.image, "--unlock")


def test_other_drives_are_exit_4(tmp_path: Path) -> None:
    refused(4, "not a StrongBox volume", "dump", sparse(tmp_path / "empty", 0))
    image = sparse(tmp_path / "image", 20 * MIB)
    refused(4, "not a StrongBox volume", "dump", image)
    run("cryptsetup", "luksFormat", "-q", *CHEAP, image, stdin="theirs")
    refused(4, "a LUKS volume", "dump", image)


@pytest.mark.parametrize("size", [BLOCK, KEYSLOTS, KEYSLOTS + BLOCK, -BLOCK, -512])
def test_a_truncated_drive_is_exit_8(tmp_path: Path, size: int) -> None:
    image = make_volume(sparse(tmp_path / "image"))
    end = KEYSLOTS + dump(image)["blocks"] * BLOCK
    run("truncate", "-s", size % end, image)
    # Only the state knows whether a volume has shrunk.
    options = ["--unlock"] if size < 0 else []
    assert "is truncated" in strongbox("dump", image, *options, status=8).stderr


@pytest.mark.parametrize("address", [0, 15])
def test_either_superblock_will_do(head: Head, address: int) -> None:
    expected = dump(*keyed(head))
    flip(head.image, address * BLOCK + 200)
    assert dump(*keyed(head)) == expected
    flip(head.image, (15 - address) * BLOCK + 200)
    refused(8, "Every copy of the superblock", "dump", head.image)


def test_a_forged_superblock_loses_to_the_authentic_one(head: Head) -> None:
    head.super[112:118] = b"forged"
    head.write_super(mac=False, copies=(0,))
    assert dump(*keyed(head))["label"] == ""
    head.write_super(mac=False)
    refused(8, "has been altered", "dump", *keyed(head))


def test_what_is_too_new_is_exit_9(head: Head) -> None:
    head.state[16] = 4
    head.fold()
    head.write_commit()
    assert "too new" in strongbox("dump", *keyed(head), status=9).stderr
    head.super[8] = 3
    head.write_super()
    refused(9, "format version 3", "dump", head.image)


@pytest.mark.parametrize(
    ("offset", "value"),
    [(12, 13), (13, 8), (14, 65), (16, 48), (20, 1), (22, 8), (22, 13), (31, 1)],
)
def test_impossible_geometry_is_damage(head: Head, offset: int, value: int) -> None:
    head.super[offset] = value
    head.write_super()
    refused(8, "damaged", "dump", *keyed(head))


def test_a_forged_commit_is_passed_over_with_the_key(head: Head) -> None:
    head.commit[8] = 9
    head.write_commit((5,), mac=False)
    assert dump(head.image)["commit"]["sequence"] == 9
    assert dump(*keyed(head))["commit"]["sequence"] == 1
    poke(head.image, RING * BLOCK, bytes(2 * BLOCK))
    refused(8, "no valid commit", "dump", *keyed(head))


def test_labels_and_counters_stay_text(head: Head) -> None:
    head.super[112:160] = b"\033]0;x\a\xff\xc2\x9b\xe2\x80\xae\n\"".ljust(48, b"L")
    head.commit[256:512] = b"\r" * 256
    head.write_super()
    head.write_commit()
    facts = dump(head.image)
    assert facts["label"] == r'\x1b]0;x\x07\xff\xc2\x9b\xe2\x80\xae\x0a"' + "L" * 34
    assert facts["counter"] == r"\x0d" * 256
    assert strongbox("dump", head.image).stdout.replace("\n", "").isprintable()


@pytest.fixture
def busy(head: Head) -> Head:
    """A state under a root, and a list that wraps round the spill blocks."""
    struct.pack_into("<QQB", head.state, PINS + 24 * 1535, 64, 8, 3)
    struct.pack_into("<Q", head.state, REGIONS + 128 + 8, 1)
    head.fold()
    flakes = forge.patch(REGIONS + 128 + 8, struct.pack("<QQ", 700, 24))
    entries = forge.change(128) + flakes + forge.change(100, 184) + forge.patch(64, b"\2\0\1\0" * 2)
    head.set_list(entries, start=31 * CHUNK + 3000)
    head.write_commit()
    return head


def test_the_state_comes_from_the_root_and_the_spilled_list(busy: Head) -> None:
    state = dump(*keyed(busy))["state"]
    assert state["regions"][0]["flakes"] == {"chacha20": 700, "chacha12": 24}
    assert state["pins"] == [{"sector": 64, "sectors": 8, "crypt": "chacha8"}]
    assert state["policy"]["sides"] == [{"side": 0, "state": "live", "crypt": "chacha12"}]


@pytest.mark.parametrize(
    ("kind", "address", "stride"),
    [("root", STATE_AREA + 17, 34), ("state", STATE_AREA + 1, 34), ("spill", SPILL + 31, 32)],
)
def test_either_copy_of_a_block_will_do(busy: Head, kind: str, address: int, stride: int) -> None:
    expected = dump(*keyed(busy))
    flip(busy.image, address * BLOCK + 4000)
    assert dump(*keyed(busy)) == expected
    flip(busy.image, (address + stride) * BLOCK + 4000)
    assert f"{kind} block" in strongbox("dump", *keyed(busy), status=8).stderr


@pytest.mark.parametrize(
    "entries",
    [
        forge.patch(65528, bytes(16)),
        forge.patch(4, bytes(8)),
        forge.patch(0, bytes(16))[:-8],
        forge.change(2)[:-8],
        bytes(8),
        forge.patch(REGIONS + 16, bytes(8)),
        forge.patch(REGIONS + 16, struct.pack("<II", 1 << 30, 1)),
    ],
    ids=["beyond", "unaligned", "cut patch", "cut change", "no type", "empty region", "vast"],
)
def test_an_authentic_but_impossible_list_is_damage(head: Head, entries: bytes) -> None:
    head.fold()
    head.set_list(entries)
    head.write_commit()
    assert "state" not in dump(*keyed(head), status=8)
