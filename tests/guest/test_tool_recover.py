# SPDX-License-Identifier: GPL-2.0
"""Refusals by the counter, and the commands that they name, on a trusted device."""

import os
import shlex
from pathlib import Path

import pytest
from tool import (
    MIB,
    digest,
    dump,
    make_volume,
    on_terminal,
    peek,
    poke,
    refused,
    run,
    strongbox,
)
from tool.advice import follow as follow_advice
from tool.rig import MAPPED, NAME, Rig, eventually, leftovers, load, status, store

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

OLD, NEW = b"old " * 1024, b"new " * 1024


class Bound:
    """A volume that holds NEW, with copies of it and its counter from when it held OLD."""

    def __init__(self, rig: Rig) -> None:
        self.drive, self.trusted = rig.loop(8 * MIB), rig.loop(MIB)
        self.spec = f"dev:0:{self.trusted}"
        make_volume(self.drive, counter=self.spec)
        store(self.drive, OLD)
        self.old_drive, self.old_trusted = self.drive.read_bytes(), self.trusted.read_bytes()
        store(self.drive, NEW)

    def refuses(self, code: int, message: str, *options: str) -> str:
        """Gives the recover command that the refusal names."""
        before = digest(self.drive), digest(self.trusted), leftovers()
        text = refused(code, message, "open", self.drive, NAME, *options)
        eventually(lambda: (digest(self.drive), digest(self.trusted), leftovers()) == before)
        return text[text.index("strongbox recover") :].splitlines()[0]

    def content(self, *options: str) -> bytes:
        return load(self.drive, len(NEW), *options)


@pytest.fixture
def bound(rig: Rig) -> Bound:
    return Bound(rig)


def follow(advice: str) -> str:
    before = leftovers()
    done = strongbox(*shlex.split(advice)[1:])
    eventually(lambda: leftovers() == before)
    return done.stderr


def test_a_restored_backup_opens_once_it_is_accepted(bound: Bound) -> None:
    assert "nothing to accept" in strongbox("recover", bound.drive, "--accept-rollback").stdout
    newer = bound.drive.read_bytes()
    poke(bound.drive, 0, bound.old_drive)
    advice = bound.refuses(6, "has been rolled back")
    assert advice.endswith("--accept-rollback")
    assert bound.content("--ignore-counter") == OLD
    dialogue = [("passphrase", "correct horse"), ("YES", "no")]
    assert on_terminal(shlex.split(advice)[1:], dialogue)[0] == 1
    bound.refuses(6, "has been rolled back")

    follow(advice)
    assert bound.content() == OLD
    for image in (bound.old_drive, newer):
        poke(bound.drive, 0, image)
        bound.refuses(6, "has been rolled back")


def test_a_cleared_counter_is_made_again(bound: Bound) -> None:
    poke(bound.trusted, 0, bytes(MIB))
    advice = bound.refuses(7, "was cleared")
    refused(7, "use --rebind", "recover", bound.drive, "--accept-rollback")
    strongbox("open", bound.drive, NAME, "--ignore-counter")
    assert (status()["state"], status()["counter"]) == ("ro", "ignored")
    strongbox("close", NAME)
    assert "out of reach" in follow(advice)
    assert bound.content("--counter", bound.spec) == NEW
    poke(bound.drive, 0, bound.old_drive)
    bound.refuses(7, "counter is gone", "--counter", bound.spec)


def test_a_counter_that_went_back_is_replaced_in_place(bound: Bound) -> None:
    poke(bound.trusted, 0, bound.old_trusted)
    follow(bound.refuses(7, "was reset"))
    assert bound.content("--counter", bound.spec) == NEW


def test_a_moved_drive_is_bound_to_what_there_is(rig: Rig, bound: Bound) -> None:
    link = rig.directory / "trusted"
    link.symlink_to(bound.trusted)
    strongbox("recover", bound.drive, "--rebind", f"dev:16:{link}")
    link.unlink()
    # The other machine does not have the device under any name.
    run("losetup", "--detach", bound.trusted)
    assert "--rebind" not in refused(7, "not on this machine", "open", bound.drive, NAME)
    assert bound.content("--ignore-counter") == NEW
    assert "If it may come back" in follow(f"strongbox recover {bound.drive} --rebind none")
    assert dump(bound.drive)["counter"] == "none"
    assert bound.content() == NEW


def test_a_rebind_retires_the_old_counter(rig: Rig, bound: Bound) -> None:
    before, spec = bound.drive.read_bytes(), f"dev:8:{rig.loop(MIB)}"
    assert strongbox("recover", bound.drive, "--rebind", spec).stderr == ""
    assert bound.content("--counter", spec) == NEW
    poke(bound.drive, 0, before)
    for options in ((), ("--counter", bound.spec), ("--counter", spec)):
        bound.refuses(7, "from before a rebind", *options)
    assert bound.trusted.read_bytes() == bytes(MIB)


def test_a_rebind_says_when_it_also_accepts_a_rollback(bound: Bound) -> None:
    poke(bound.drive, 0, bound.old_drive)
    assert "also rolled back" in strongbox("recover", bound.drive, "--rebind", "none").stderr


def test_a_rebind_that_cannot_be_done_changes_nothing(rig: Rig, bound: Bound) -> None:
    taken = f"dev:16:{bound.trusted}"
    make_volume(rig.loop(), counter=taken)
    before = digest(bound.drive), digest(bound.trusted)
    refused(1, "either --accept-rollback or", "recover", bound.drive)
    refused(1, "another drive", "recover", bound.drive, "--rebind", f"dev:0:{bound.drive}")
    refused(2, "No key slot", "recover", bound.drive, "--rebind", "none", stdin="wrong")
    strongbox("recover", bound.drive, "--rebind", taken, status=5)
    assert (digest(bound.drive), digest(bound.trusted)) == before
    strongbox("open", bound.drive, NAME)
    refused(5, "in use", "recover", bound.drive, "--rebind", "none")


def test_a_failed_rebind_gives_the_new_counter_back(rig: Rig) -> None:
    drive, spec = make_volume(rig.loop()), f"dev:0:{rig.loop(MIB)}"
    run("rmmod", "dm_strongbox")
    try:
        refused(1, "no strongbox target", "recover", drive, "--rebind", spec)
    finally:
        run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "dm-strongbox.ko")
    strongbox("recover", drive, "--rebind", spec)


def test_a_rebind_in_place_that_the_module_refuses_releases_nothing(bound: Bound) -> None:
    before = digest(bound.trusted)
    run("rmmod", "dm_strongbox")
    try:
        refused(1, "no strongbox target", "recover", bound.drive, "--rebind", bound.spec)
    finally:
        run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "dm-strongbox.ko")
    assert digest(bound.trusted) == before
    strongbox("open", bound.drive, NAME)


def test_the_counter_comes_from_the_option_the_tab_or_the_machines_notes(rig: Rig) -> None:
    drive, spec = make_volume(rig.loop()), f"dev:0:{rig.loop(MIB)}"
    unprotected = drive.read_bytes()
    strongbox("recover", drive, "--rebind", spec)
    table = rig.directory / "strongboxtab"
    env = os.environ | {"STRONGBOXTAB": str(table)}
    assert f" {spec}" in strongbox("table", drive, env=env).stdout

    entries = [f"other UUID={dump(drive)['uuid']} - counter={spec}", f"x {drive} - counter={spec}"]
    for entry in [*entries, f"{NAME}\t/dev/elsewhere none discard,counter={spec} # by name"]:
        table.write_bytes(f"\ufeff# volumes\r\n\r\nplain /dev/sdz\r\n{entry}\r\n".encode())
        assert strongbox("open", drive, NAME, env=env).stderr == ""
        strongbox("close", NAME)

    poke(drive, 0, unprotected)
    refused(7, "bound to the counter none", "open", drive, NAME, env=env)
    strongbox("open", drive, NAME, "--counter", "none", env=env)
    strongbox("close", NAME)
    table.write_text(entries[0])
    rebind = ("recover", drive, "--rebind", spec.replace("dev:0", "dev:16"))
    poke(drive, 0, unprotected)
    elsewhere = env | {"STRONGBOX_STATE": str(rig.directory / "elsewhere")}
    said = refused(7, "from before a rebind", *rebind, env=elsewhere)
    done = follow_advice(said, "To trust it all the same", env=env)
    assert "Change that to" in done.stderr
    table.write_text("# volumes\nlonely\n")
    refused(1, "line 2 of", "open", drive, NAME, env=env)


def test_a_rollback_during_suspend_never_shows_the_old_data(bound: Bound) -> None:
    strongbox("open", bound.drive, NAME)
    strongbox("suspend", NAME)
    poke(bound.drive, 0, bound.old_drive)
    strongbox("resume", NAME)
    with pytest.raises(OSError, match="Input/output error"):
        peek(MAPPED, 0, len(OLD))
    strongbox("close", NAME)
    bound.refuses(6, "has been rolled back")
