# SPDX-License-Identifier: GPL-2.0
"""The key slots' half of a rekey. tests/tool/rekey-slots.c stands in for verb and module."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pytest
from tool import (
    CHEAP,
    KEYSLOTS,
    MIB,
    PASSPHRASE,
    Word,
    digest,
    make_key,
    make_volume,
    peek,
    poke,
    refused,
    run,
    sparse,
    strongbox,
)
from tool.slots import add, argon2, cut_states, header, opens, unbind

BOTH = (PASSPHRASE, "second")
Rekey = Callable[..., str]


@pytest.fixture
def master(tmp_path: Path) -> Path:
    return make_key(tmp_path / "master")


@pytest.fixture
def image(tmp_path: Path, master: Path) -> Path:
    made = make_volume(sparse(tmp_path / "image", 8 * MIB), "--volume-key-file", master)
    add(made, "second")
    return made


@pytest.fixture
def rekey(image: Path) -> Rekey:
    def call(*words: Word, typed: Sequence[str] = BOTH, status: int = 0) -> str:
        return run("rekey-slots", image, *words, stdin="\n".join(typed), status=status).stderr

    return call


def key_of(image: Path, passphrase: str = PASSPHRASE) -> str:
    return strongbox("key", "export", image, stdin=passphrase).stdout


def token_types(image: Path) -> list[str]:
    return sorted(token["type"] for token in header(image)["tokens"].values())


def assert_settled(image: Path, slots: Sequence[int]) -> None:
    luks = header(image)
    (only,) = luks["digests"].values()
    assert (sorted(map(int, only["keyslots"])), only["segments"]) == (list(slots), ["0"])
    assert sorted(map(int, luks["keyslots"])) == list(slots)
    assert "strongbox-rekey" not in token_types(image)
    rest = bytearray(peek(image, 0, KEYSLOTS))
    for area in (slot["area"] for slot in luks["keyslots"].values()):
        rest[int(area["offset"]) : int(area["offset"]) + int(area["size"])] = bytes(131072)
    assert rest[32768:] == bytes(KEYSLOTS - 32768)


def costs(image: Path) -> Any:
    return {
        number: (slot["kdf"] | {"salt": ""}, slot.get("priority"))
        for number, slot in header(image)["keyslots"].items()
    }


@pytest.mark.parametrize("is_bound", [True, False])
def test_slots_keep_all_but_their_key(image: Path, master: Path, rekey: Rekey, is_bound: bool):
    add(image, PASSPHRASE, *argon2(1), "--new-key-slot", 9)
    run("cryptsetup", "config", image, "--key-slot", 9, "--priority", "prefer")
    if not is_bound:
        unbind(image)
    before, old, backup = costs(image), peek(image, 0, KEYSLOTS), image.with_name("backup")
    strongbox("header", "backup", image, backup)
    rekey("finish")
    assert_settled(image, [0, 1, 9])
    assert costs(image) == before
    assert key_of(image) == key_of(image, "second") != master.read_bytes().hex() + "\n"
    run("cryptsetup", "open", "--test-passphrase", image, "--key-slot", 9, stdin=PASSPHRASE)
    refused(2, "not the master key", "key", "test", image, "--volume-key-file", master)
    refused(1, "from before a rekey", "header", "restore", image, backup)
    strongbox("header", "backup", image, image.with_name("new"))
    poke(image, 0, old)
    refused(8, "from before a rekey", "key", "test", image)


def test_a_slot_goes_only_if_the_user_says_so(image: Path, rekey: Rekey) -> None:
    before = digest(image)
    assert "key slot 1 of" in rekey("finish", typed=[PASSPHRASE], status=2)
    assert "No key slot takes" in rekey("finish", "--force", typed=[PASSPHRASE, "typo"], status=2)
    rekey("finish", "--force", typed=[], status=1)
    assert digest(image) == before
    rekey("finish", "--force", typed=[PASSPHRASE])
    assert_settled(image, [0])


def test_key_files_and_typed_passphrases_mix(image: Path, rekey: Rekey, tmp_path: Path) -> None:
    files = [make_key(tmp_path / name) for name in "ab"]
    for file in files:
        strongbox("key", "add", image, file, *CHEAP)
    rekey("finish", *files, files[0], typed=BOTH[::-1])
    assert_settled(image, range(4))
    strongbox("key", "test", image, "--key-file", files[1])


def test_one_free_slot_is_room_enough(image: Path, rekey: Rekey) -> None:
    words = [*BOTH, *(f"key {number}" for number in range(13))]
    for word in words[2:]:
        add(image, word)
    before = digest(image)
    assert "one free key slot" in rekey("finish", typed=words, status=1)
    assert digest(image) == before
    rekey("finish", "--force", typed=words[:14])
    assert_settled(image, range(14))
    assert all(opens(image, word) for word in words[:14])


@pytest.mark.parametrize("step", [3, pytest.param(1, marks=pytest.mark.slow)])
def test_a_cut_keeps_the_passphrases_and_resumes(image: Path, rekey: Rekey, step: int) -> None:
    add(image, "forgotten")
    rekey("chip")
    old = key_of(image)
    words = ("rekey-slots", image, "finish", "--force")
    for state in islice(cut_states(image, *words, stdin="\n".join(BOTH)), 0, None, step):
        poke(image, 0, state)
        assert key_of(image) == key_of(image, "second")
        rekey("recall")
        rekey("finish", "--force")
        assert key_of(image) == key_of(image, "second") != old
        assert_settled(image, [0, 1])
        assert token_types(image) == ["strongbox-rpmb", "strongbox-volume"]
        rekey("recall")


def test_a_resumed_rekey_keeps_its_key(image: Path, rekey: Rekey) -> None:
    rekey("prepare")
    prepared = header(image)
    rekey("finish")
    assert header(image)["keyslots"] == prepared["keyslots"]


def test_an_undone_rekey_leaves_no_new_key(image: Path, rekey: Rekey) -> None:
    rekey("chip")
    old = key_of(image)
    rekey("prepare")
    rekey("undo")
    assert_settled(image, [0, 1])
    assert key_of(image) == key_of(image, "second") == old
    assert token_types(image) == ["strongbox-rpmb", "strongbox-volume"]
    rekey("recall")
    strongbox("header", "backup", image, image.with_name("backup"))


def test_key_changes_before_the_switch(image: Path, rekey: Rekey) -> None:
    rekey("prepare")
    for words in (("key", "change", image), ("key", "remove", image)):
        refused(5, "was cut off", *words)
    refused(5, "was cut off", "header", "backup", image, image.with_name("backup"))
    add(image, "third")
    assert "key slot 2 of" in rekey("finish", status=2)
    assert "another rekey" in rekey("finish", "--force", typed=[PASSPHRASE, "third"])
    assert_settled(image, [0, 2])
    assert [opens(image, word) for word in (*BOTH, "third")] == [True, False, True]


def test_a_key_change_after_the_switch_finishes_it(image: Path, rekey: Rekey) -> None:
    rekey("switch", "--force", typed=[PASSPHRASE])
    refused(8, "from before a rekey", "key", "add", image, *CHEAP, stdin="second\nthird\n")
    add(image, "third")
    assert_settled(image, [0, 2])
    assert not opens(image, "second")


@pytest.mark.parametrize("step", ["prepare", "switch"])
def test_lukserase_erases_both_keys(image: Path, rekey: Rekey, step: str) -> None:
    rekey(step, "--force", typed=[PASSPHRASE])
    run("cryptsetup", "-q", "luksErase", image)
    assert not header(image)["keyslots"]
