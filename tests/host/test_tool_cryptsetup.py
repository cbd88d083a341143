# SPDX-License-Identifier: GPL-2.0
"""What the host's cryptsetup and Debian 13's do to a volume, and converting older key slots."""

from pathlib import Path
from typing import Any

import pytest
import released
from tool import (
    CHEAP,
    KEYSLOTS,
    MIB,
    PASSPHRASE,
    Word,
    digest,
    dump,
    make_key,
    make_volume,
    peek,
    poke,
    refused,
    run,
    sparse,
    strongbox,
)
from tool.slots import add, cut_states, header, opens, slots, unbind

from lab import packages, sysroot


class Cryptsetup:
    def __init__(self, command: list[str]) -> None:
        self.command = command

    def __call__(self, *words: Word, stdin: str = PASSPHRASE + "\n", **options: Any) -> Any:
        return run(*self.command, "-q", *words, stdin=stdin, **options)


@pytest.fixture(scope="module", params=["host", packages.RELEASE])
def cryptsetup(request: pytest.FixtureRequest) -> Cryptsetup:
    if request.param == "host":
        return Cryptsetup(["cryptsetup"])
    root = sysroot.unpack("cryptsetup", packages.CRYPTSETUP)
    return Cryptsetup(sysroot.program(root, "../sbin/cryptsetup"))


@pytest.fixture
def master(tmp_path: Path) -> Path:
    return make_key(tmp_path / "master")


@pytest.fixture
def image(tmp_path: Path, master: Path) -> Path:
    return make_volume(sparse(tmp_path / "image", 8 * MIB), "--volume-key-file", master)


def bound(image: Path) -> list[bool]:
    return [slot["bound"] for slot in dump(image)["keyslots"]]


def test_lukserase_erases(cryptsetup: Cryptsetup, image: Path, master: Path) -> None:
    add(image, "second")
    volume = peek(image, KEYSLOTS, 8 * MIB)
    cryptsetup("luksErase", image)
    refused(2, "has been erased", "key", "test", image)
    assert peek(image, KEYSLOTS, 8 * MIB) == volume
    strongbox("key", "add", image, "--volume-key-file", master, *CHEAP, stdin="again")
    cryptsetup("open", "--test-passphrase", image, stdin="again\n")


def test_a_slot_added_after_erase_is_ordinary(image: Path, master: Path) -> None:
    strongbox("erase", image)
    strongbox("key", "add", image, "--volume-key-file", master, *CHEAP)
    assert bound(image) == [True]
    assert len(header(image)["digests"]) == 1


def test_cryptsetup_manages_the_slots(cryptsetup: Cryptsetup, image: Path, master: Path) -> None:
    volume, backup = peek(image, KEYSLOTS, 8 * MIB), image.with_name("backup")
    cryptsetup("luksHeaderBackup", image, "--header-backup-file", backup)
    cryptsetup("luksAddKey", image, *CHEAP, stdin=f"{PASSPHRASE}\nsecond\n")
    cryptsetup("luksChangeKey", image, *CHEAP, stdin="second\nthird\n")
    cryptsetup("luksRemoveKey", image)
    assert [opens(image, word) for word in (PASSPHRASE, "second", "third")] == [False, False, True]
    saved = image.with_name("saved")
    words = ("luksDump", image, "--dump-volume-key", "--volume-key-file", saved)
    cryptsetup(*words, stdin="third\n")
    assert saved.read_bytes() == master.read_bytes()
    cryptsetup("luksHeaderRestore", image, "--header-backup-file", backup)
    assert [opens(image, word) for word in (PASSPHRASE, "third")] == [True, False]
    assert peek(image, KEYSLOTS, 8 * MIB) == volume


def test_a_foreign_slot_costs_no_other(cryptsetup: Cryptsetup, image: Path) -> None:
    cryptsetup("luksAddKey", image, *CHEAP, "--unbound", "--key-size", 128, stdin="short\n")
    cryptsetup("luksAddKey", image, *CHEAP, "--unbound", "--key-size", 256, stdin="shared\n")
    refused(8, "No other slot", "key", "test", image, stdin="shared")
    add(image, "shared")
    assert "slot 3 unlocks" in strongbox("-v", "key", "test", image, stdin="shared").stdout


HARMFUL = [
    "reencrypt --force-offline-reencrypt",
    "reencrypt --force-offline-reencrypt --init-only",
    "reencrypt --force-offline-reencrypt --device-size 1M",
    "reencrypt --force-offline-reencrypt --reduce-device-size 1M",
    "reencrypt --force-offline-reencrypt --resilience none --keep-key --sector-size 4096",
    "reencrypt --force-offline-reencrypt --decrypt --header exported",
    "reencrypt --force-offline-reencrypt --decrypt --header exported --init-only",
    "reencrypt --force-offline-reencrypt --encrypt --reduce-device-size 4M",
    "convert --type luks1",
]


@pytest.mark.parametrize("command", HARMFUL)
def test_cryptsetup_does_no_harm(cryptsetup: Cryptsetup, image: Path, command: str) -> None:
    volume = peek(image, KEYSLOTS, 9 * MIB)
    cost = CHEAP if command.startswith("reencrypt") else ()
    assert cryptsetup(*command.split(), *cost, image, status=None, cwd=image.parent).returncode
    assert peek(image, KEYSLOTS, 9 * MIB) == volume
    assert opens(image, PASSPHRASE)
    assert bound(image) == [True]


def test_a_released_volume_is_converted(cryptsetup: Cryptsetup, tmp_path: Path) -> None:
    image = released.unpack(tmp_path) / "drive"
    key = ("--key-file", tmp_path / "passphrase")
    volume, before = peek(image, KEYSLOTS, 64 * MIB), header(image)
    assert not any(bound(image))
    strongbox("key", "convert", image, *key)
    assert all(bound(image))
    assert peek(image, KEYSLOTS, 64 * MIB) == volume
    assert all(header(image)[kept] == before[kept] for kept in ("keyslots", "tokens", "config"))
    strongbox("key", "test", image, *key)
    assert cryptsetup("reencrypt", "--force-offline-reencrypt", image, *key, status=1)
    cryptsetup("luksErase", image)
    refused(2, "has been erased", "key", "test", image, *key)


def test_older_slots_stay_unbound_until_they_are_converted(image: Path) -> None:
    unbind(image)
    add(image, "second")
    before = digest(image)
    refused(2, "No key slot", "key", "convert", image, stdin="wrong")
    assert (bound(image), digest(image)) == ([False, False], before)
    strongbox("key", "convert", image)
    assert bound(image) == [True, True]
    before = digest(image)
    strongbox("key", "convert", image, stdin="")
    assert digest(image) == before


def test_an_older_backup_does_not_undo_a_conversion(image: Path) -> None:
    unbind(image)
    backup = image.with_name("backup")
    strongbox("header", "backup", image, backup)
    strongbox("header", "restore", image, backup)
    assert bound(image) == [False]
    strongbox("key", "convert", image)
    strongbox("header", "restore", image, backup)
    assert (bound(image), opens(image, PASSPHRASE)) == ([True], True)
    poke(image, 0, bytes(KEYSLOTS))
    assert "cannot erase them" in strongbox("header", "restore", image, backup).stderr


def test_an_older_header_with_no_slot_is_converted(image: Path, master: Path) -> None:
    unbind(image)
    strongbox("key", "remove", image, "--force")
    strongbox("key", "convert", image, "--volume-key-file", master)
    strongbox("key", "add", image, "--volume-key-file", master, *CHEAP)
    assert bound(image) == [True]


@pytest.mark.parametrize("lost_copy", [None, 0, 16384])
def test_a_cut_conversion_keeps_every_passphrase(image: Path, lost_copy: int | None) -> None:
    add(image, "second")
    unbind(image)
    if lost_copy is not None:
        poke(image, lost_copy + 4096, bytes(512))
    for state in cut_states(image, "strongbox", "key", "convert", image, stdin=PASSPHRASE):
        poke(image, 0, state)
        assert opens(image, "second")
        strongbox("key", "convert", image)
        assert bound(image) == [True, True]


def test_the_master_key_is_given_out_for_escrow(image: Path, master: Path) -> None:
    printed, saved = image.with_name("printed"), image.with_name("saved")
    refused(2, "No key slot", "key", "export", image, saved, stdin="wrong")
    assert not saved.exists()
    printed.write_text(strongbox("key", "export", image).stdout)
    assert printed.read_text() == master.read_bytes().hex() + "\n"
    assert strongbox("-v", "key", "export", image, saved).stdout == ""
    assert (saved.read_bytes(), saved.stat().st_mode & 0o777) == (master.read_bytes(), 0o400)
    refused(5, "File exists", "key", "export", image, saved)
    strongbox("erase", image)
    strongbox("key", "add", image, "--volume-key-file", printed, *CHEAP)
    assert slots(image) == [0]
