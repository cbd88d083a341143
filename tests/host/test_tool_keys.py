# SPDX-License-Identifier: GPL-2.0
"""Passphrases, key slots, header backups and erase."""

import fcntl
import os
import resource
import subprocess
from pathlib import Path
from typing import Any

import pytest
from tool import (
    CHEAP,
    KEYSLOTS,
    MIB,
    PASSPHRASE,
    digest,
    dump,
    flip,
    forge,
    make_key,
    make_volume,
    on_terminal,
    peek,
    poke,
    refused,
    run,
    sparse,
    strongbox,
)
from tool.advice import follow
from tool.slots import add, argon2, cut_states, opens, slots

WRONG = "No key slot takes this passphrase"
FIRST_SLOT = 32768
SLOT_SIZE = 128000


@pytest.fixture
def master(tmp_path: Path) -> Path:
    return make_key(tmp_path / "master")


@pytest.fixture
def image(tmp_path: Path, master: Path) -> Path:
    return make_volume(sparse(tmp_path / "image", 8 * MIB), "--volume-key-file", master)


def test_the_default_slot_is_argon2id(tmp_path: Path) -> None:
    image = sparse(tmp_path / "image")
    strongbox("format", image, "--counter", "none", "--iter-time", 20, "--pbkdf-memory", 1024)
    assert dump(image, "--unlock")["keyslots"][0]["pbkdf"] == "argon2id"


def test_the_master_key_is_nowhere_on_the_drive(image: Path, master: Path) -> None:
    content = image.read_bytes()
    assert master.read_bytes() not in content
    assert master.read_bytes().hex().encode() not in content
    assert dump(image, "--volume-key-file", master) == dump(image, "--unlock")


def test_a_pipe_stops_at_the_newline_and_a_key_file_does_not(image: Path, tmp_path: Path) -> None:
    strongbox("key", "test", image, stdin=PASSPHRASE)
    strongbox("key", "test", image, stdin=PASSPHRASE + "\nmore")
    strongbox("key", "test", image, "--key-file", "-", stdin=PASSPHRASE)
    refused(2, "ends in a newline", "key", "test", image, "--key-file", "-")
    refused(2, "CRLF", "key", "test", image, stdin=PASSPHRASE + "\r\n")
    file = tmp_path / "file"
    file.write_bytes(PASSPHRASE.encode() + b"\r\n")
    refused(2, "newline (CRLF)", "key", "test", image, "-d", file)
    strongbox("key", "test", image, "-d", file, "--keyfile-size", len(PASSPHRASE))


def test_a_key_file_made_with_echo_gets_a_warning(image: Path, tmp_path: Path) -> None:
    file = tmp_path / "file"
    file.write_text("typed\n")
    assert "final newline" in strongbox("key", "add", image, file, *CHEAP).stderr
    strongbox("key", "test", image, "--key-file", file)
    refused(2, "--key-file - takes it all", "key", "test", image, stdin="typed\n")


def test_every_byte_of_a_large_key_file_counts(image: Path, tmp_path: Path) -> None:
    file = tmp_path / "file"
    file.write_bytes(b"skip" + b"\0\n" + os.urandom(MIB))
    strongbox("key", "add", image, "--new-keyfile", file, "--new-keyfile-offset", 4, *CHEAP)
    words = ("key", "test", image, "--keyfile-offset", 4, "--key-file")
    strongbox(*words, file)
    run("sh", "-c", 'cat "$0" | strongbox "$@" -', file, *words)
    flip(file, MIB + 5)
    refused(2, WRONG, *words, file)


def test_a_terminal_asks_three_times_with_no_echo(image: Path) -> None:
    wrong = [("Enter passphrase", "mistaken")]
    status, screen = on_terminal(("key", "test", image), [*wrong * 2, ("Enter pass", PASSPHRASE)])
    assert status == 0
    assert "mistaken" not in screen
    assert on_terminal(("key", "test", image), wrong * 3)[0] == 2
    assert on_terminal(("key", "test", image, "--tries", 1), wrong)[0] == 2


def test_add_change_and_remove_touch_only_the_key_slots(image: Path) -> None:
    volume = peek(image, KEYSLOTS, 8 * MIB)
    add(image, "second")
    old_slot = peek(image, FIRST_SLOT, SLOT_SIZE)
    strongbox("key", "change", image, *CHEAP, stdin=f"{PASSPHRASE}\nthird\n")
    assert [opens(image, word) for word in (PASSPHRASE, "second", "third")] == [False, True, True]
    assert old_slot[:64] not in image.read_bytes()
    assert "Key slot 2 unlocks" in strongbox("-v", "key", "test", image, stdin="third").stdout
    refused(2, WRONG, "key", "test", image, "--key-slot", 1, stdin="third")
    refused(1, "not in use", "key", "test", image, "--key-slot", 0)
    strongbox("key", "remove", image, stdin="second")
    assert slots(image) == [2]
    assert peek(image, KEYSLOTS, 8 * MIB) == volume


@pytest.mark.parametrize("verb", ["add", "change", "remove"])
def test_a_wrong_passphrase_changes_nothing(image: Path, verb: str) -> None:
    add(image, "second")
    before = digest(image)
    refused(2, WRONG, "key", verb, image, stdin="wrong\nnew\n")
    assert digest(image) == before


@pytest.mark.parametrize("verb", ["change", "remove"])
@pytest.mark.parametrize("slot", [(), ("--key-slot", 3)])
def test_a_passphrase_goes_from_every_slot(image: Path, verb: str, slot: Any) -> None:
    for passphrase in ("old", "other", "old"):
        add(image, passphrase)
    cost = CHEAP if verb == "change" else ()
    said = strongbox("key", verb, image, *slot, *cost, stdin="old\nnew\n").stderr
    assert "Old copies" in said
    assert "strongbox rekey " in said
    assert [opens(image, word) for word in ("old", "other", PASSPHRASE)] == [False, True, True]
    assert slots(image) == ([0, 2, 4] if verb == "change" else [0, 2])


def test_a_change_to_the_same_passphrase_keeps_it(image: Path) -> None:
    add(image, PASSPHRASE)
    assert not strongbox("key", "change", image, *CHEAP, stdin=f"{PASSPHRASE}\n" * 2).stderr
    assert slots(image) == [2]
    assert opens(image, PASSPHRASE)


def test_a_cut_change_leaves_a_way_in(image: Path) -> None:
    words = ("strongbox", "key", "change", image, *CHEAP)
    for state in cut_states(image, *words, stdin=f"{PASSPHRASE}\nnew\n"):
        poke(image, 0, state)
        assert opens(image, "new") or opens(image, PASSPHRASE)


def test_the_only_passphrase_is_the_last_in_any_number_of_slots(image: Path) -> None:
    add(image, PASSPHRASE)
    refused(1, "slots 0 and 1 are the last", "key", "remove", image)
    assert slots(image) == [0, 1]


@pytest.mark.parametrize("slot", [0, 1])
def test_removing_a_slot_by_number_names_its_twin(image: Path, slot: int) -> None:
    add(image, PASSPHRASE)
    assert f"still opens key slot {1 - slot}" in strongbox("key", "remove", image, slot).stderr
    assert slots(image) == [1 - slot]


def test_a_removal_owns_up_to_a_slot_that_it_could_not_try(image: Path) -> None:
    add(image, PASSPHRASE, *argon2(1))
    forge.edit_luks(image, lambda luks: luks["keyslots"]["1"]["kdf"].update(memory=1 << 30))
    refused(3, "may still open that slot", "key", "remove", image)
    assert slots(image) == [1]


def test_a_typed_passphrase_is_taken_whole_or_refused(image: Path) -> None:
    longest = "c" * 4094
    for passphrase, status in ((longest + "c", 1), (longest + "c" * 900, 1), (longest, 0)):
        dialogue = [("Enter passphrase", PASSPHRASE), ("Enter new", passphrase)]
        assert on_terminal(("-q", "key", "add", image, *CHEAP), dialogue)[0] == status
    assert slots(image) == [0, 1]
    assert (opens(image, longest), opens(image, longest[1:])) == (True, False)
    add(image, longest + "c")
    status, screen = on_terminal(("key", "test", image), [("Enter pass", longest + "c" * 900)])
    assert status == 1
    assert "at most 4094 bytes" in screen


def test_a_new_passphrase_is_not_cut_at_a_newline(image: Path) -> None:
    dialogue = [("Enter passphrase", PASSPHRASE), ("Enter new", "pasted\nlines")]
    status, screen = on_terminal(("-q", "key", "add", image, *CHEAP), dialogue)
    assert (status, "is one line" in screen) == (1, True)
    refused(1, "would be cut", "key", "add", image, *CHEAP, stdin=f"{PASSPHRASE}\n\x01a\nb")
    assert slots(image) == [0]
    strongbox("key", "add", image, *CHEAP, stdin=f"{PASSPHRASE}\ntwice\ntwice\n")
    assert opens(image, "twice")


def test_a_forgotten_slot_is_removed_by_number(image: Path) -> None:
    add(image, "forgotten", *CHEAP, "--new-key-slot", 7)
    refused(5, "Key slot 7 is in use", "key", "add", image, "--new-key-slot", 7)
    refused(2, WRONG, "key", "remove", image, 7, stdin="wrong")
    strongbox("key", "remove", image, 7)
    assert slots(image) == [0]


def test_the_last_slot_goes_only_by_force(image: Path, master: Path) -> None:
    refused(1, "is the last", "-q", "key", "remove", image)
    assert opens(image, PASSPHRASE)
    strongbox("key", "remove", image, "--force")
    refused(2, "has been erased", "key", "test", image)
    strongbox("key", "add", image, "--volume-key-file", master, *CHEAP, stdin="again")
    assert opens(image, "again")


def test_fifteen_slots_fit(image: Path) -> None:
    for number in range(14):
        add(image, f"key {number}", *argon2(1))
    refused(1, "only 15 key slots", "key", "add", image)
    assert opens(image, "key 13")


def test_a_slot_that_needs_too_much_memory_says_how_much(image: Path) -> None:
    add(image, "costly", *argon2(128))

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_AS, (100 * MIB, 100 * MIB))

    words = ("key", "test", image)
    said = refused(3, "needs 128 MiB", *words, stdin="costly", preexec_fn=limit)
    assert WRONG not in said
    strongbox(*words, preexec_fn=limit)
    forge.edit_luks(image, lambda luks: luks["keyslots"]["1"]["kdf"].update(memory=1 << 30))
    refused(3, "needs 1 TiB", *words, stdin="costly")
    follow(said, "To add a cheaper slot, on a larger machine", stdin=f"{PASSPHRASE}\ncheap\n")
    strongbox(*words, "--key-slot", 2, stdin="cheap", preexec_fn=limit)


@pytest.mark.parametrize("verb", ["key test", "key add", "key change", "key remove", "format"])
def test_every_use_of_argon2_takes_its_turn(
    image: Path, verb: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    """The passphrase that is given has a cheap slot, but for the test."""
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(image.parent))
    add(image, "costly", *argon2(16))
    lock = image.with_name("strongbox-unlock") if os.geteuid() else Path("/run/strongbox/unlock")
    costly = argon2(16)
    options = {"key add": costly, "key change": CHEAP, "format": ("--counter=none", *costly)}
    words = ["strongbox", *verb.split(), *map(str, (image, *options.get(verb, ())))]
    typed = "costly" if verb == "key test" else f"{PASSPHRASE}\nnew\n"
    with lock.open() as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        command = subprocess.Popen(words, stdin=subprocess.PIPE)
        with pytest.raises(subprocess.TimeoutExpired):
            command.communicate(typed.encode(), timeout=0.7)
    assert command.wait(60) == 0


def null_slot(luks: Any) -> None:
    luks["keyslots"]["0"]["area"]["encryption"] = "cipher_null-ecb"


def null_segment(luks: Any) -> None:
    luks["segments"]["0"]["encryption"] = "cipher_null-ecb"


def reencryption(luks: Any) -> None:
    luks["config"]["requirements"] = {"mandatory": ["offline-reencrypt"]}


def online_reencryption(luks: Any) -> None:
    luks["config"]["requirements"] = {"mandatory": ["online-reencrypt-v2"]}
    luks["segments"]["0"]["flags"] = ["in-reencryption"]


def bound_slot(luks: Any) -> None:
    luks["segments"]["0"]["offset"] = str(KEYSLOTS)


def slots_over_the_volume(luks: Any) -> None:
    luks["config"]["keyslots_size"] = str(2 * KEYSLOTS)


@pytest.mark.parametrize(
    "edit",
    [null_slot, null_segment, reencryption, online_reencryption, bound_slot, slots_over_the_volume],
)
def test_an_edited_header_is_refused_but_can_be_erased(image: Path, edit: Any) -> None:
    forge.edit_luks(image, lambda luks: None)
    assert opens(image, PASSPHRASE)
    forge.edit_luks(image, edit)
    before = digest(image)
    for verb in ("test", "add", "change"):
        refused(8, "key slot", "key", verb, image)
    assert digest(image) == before
    strongbox("erase", image)
    assert slots(image) == []


def test_another_volumes_slots_are_not_a_wrong_passphrase(image: Path, tmp_path: Path) -> None:
    other = make_volume(sparse(tmp_path / "other"))
    poke(image, 0, peek(other, 0, KEYSLOTS))
    refused(8, "another volume's", "key", "test", image)
    refused(8, "not this volume's", "header", "backup", image, tmp_path / "backup")


def test_reading_repairs_nothing(image: Path) -> None:
    poke(image, 0, bytes(4096))
    before = digest(image)
    assert opens(image, PASSPHRASE)
    assert digest(image) == before


def test_a_backup_brings_lost_slots_back(image: Path, master: Path, tmp_path: Path) -> None:
    backup = tmp_path / "backup"
    assert "and the superblock" in strongbox("header", "backup", image, backup).stdout
    assert backup.stat().st_mode & 0o777 == 0o400
    refused(5, "File exists", "header", "backup", image, backup)
    before = digest(image)
    poke(image, 0, bytes(KEYSLOTS))
    refused(8, "header restore", "key", "test", image)
    strongbox("key", "test", image, "--volume-key-file", master)
    assert on_terminal(("header", "restore", image, backup), [("YES", "no")])[0] == 1
    strongbox("header", "restore", image, backup)
    assert digest(image) == before


def test_a_wrong_or_partial_backup_is_not_restored(image: Path, tmp_path: Path) -> None:
    stale, partial = tmp_path / "stale", tmp_path / "partial"
    strongbox("header", "backup", image, stale)
    make_volume(image, "--uuid", dump(image)["uuid"])
    partial.write_bytes(peek(image, 0, KEYSLOTS // 2))
    before = digest(image)
    refused(1, "another volume's", "header", "restore", image, stale)
    refused(1, "not a whole backup", "header", "restore", image, partial)
    assert digest(image) == before


def test_erase_leaves_no_piece_of_any_slot(image: Path, master: Path) -> None:
    add(image, "second")
    facts, old = dump(image), peek(image, 0, KEYSLOTS)
    assert on_terminal(("erase", image), [("YES", "")])[0] == 1
    assert opens(image, "second")
    strongbox("erase", image)
    new = peek(image, 0, KEYSLOTS)
    assert all(old[at : at + 512] != new[at : at + 512] for at in range(FIRST_SLOT, MIB, 512))
    assert not opens(image, PASSPHRASE)
    assert dump(image) == facts | {"keyslots": []}
    strongbox("key", "test", image, "--volume-key-file", master)


def test_erase_works_when_the_volume_is_lost(image: Path) -> None:
    poke(image, KEYSLOTS, bytes(MIB))
    strongbox("erase", image)
    assert not any(peek(image, 0, KEYSLOTS))


def test_a_stale_superblock_does_not_doom_a_new_filesystem(image: Path, tmp_path: Path) -> None:
    strongbox("header", "backup", image, tmp_path / "backup")
    run("mkfs.ext2", "-qF", "-E", "nodiscard", image, "1M")
    before = digest(image)
    refused(4, "now holds ext2", "erase", image)
    refused(4, "now holds ext2", "header", "restore", image, tmp_path / "backup")
    assert digest(image) == before


def test_a_volume_without_slots_has_none_to_lose(image: Path, master: Path, tmp_path: Path) -> None:
    strongbox("header", "backup", image, tmp_path / "backup")
    strongbox("format", image, "--counter", "none", "--no-keyslots", "--volume-key-file", master)
    before = digest(image)
    refused(1, "has no key slots", "erase", image)
    refused(1, "has no key slots", "key", "add", image, "--volume-key-file", master)
    refused(1, "has no key slots", "header", "restore", image, tmp_path / "backup")
    assert digest(image) == before
