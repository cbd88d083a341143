# SPDX-License-Identifier: GPL-2.0
"""Unlocking with what systemd-cryptenroll enrols: the TPM, which is swtpm, and a recovery key."""

import os
import shlex
import struct
from pathlib import Path

import pytest
from tool import (
    CHEAP,
    PASSPHRASE,
    dump,
    forge,
    make_volume,
    on_terminal,
    refused,
    run,
    strongbox,
)
from tool.rig import NAME, Rig, mappings
from tool.slots import header

pytestmark = pytest.mark.guests("uml")

PIN = "4711"
NONE = ("--counter", "none")
PCR_EXTEND, SHA256 = 0x182, 0xB


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("STRONGBOXTAB", str(tmp_path / "tab"))
    made = Rig(tmp_path)
    yield made
    made.clear()


@pytest.fixture
def drive(rig):
    return make_volume(rig.loop())


def enrol(drive, *options):
    env = os.environ | {"PASSWORD": PASSPHRASE, "NEWPIN": PIN}
    return run("systemd-cryptenroll", drive, *options, env=env).stdout.strip()


def enrol_tpm(drive, with_pin=False):
    enrol(drive, "--tpm2-device=auto", "--tpm2-pcrs=7", f"--tpm2-with-pin={with_pin:d}")


def close():
    assert NAME in mappings()
    strongbox("close", NAME)


def tab_open(rig, drive, options, *answers, status=0):
    """Gives the questions that were asked."""
    Path(os.environ["STRONGBOXTAB"]).write_text(f"{NAME} {drive} none counter=none{options}")
    program, log = rig.directory / "askpass", rig.directory / "askpass.log"
    log.write_text("")
    program.write_text(
        '#!/bin/sh\nprintf "%s\\n" "$1" >>"$0.log"\nturn=$(wc -l <"$0.log")\n'
        f'set -- x {shlex.join(answers)}\nshift "$turn"\nprintf %s "${{1?}}"\n'
    )
    program.chmod(0o755)
    strongbox("tab", "open", "--askpass", program, stdin="", status=status)
    Path(os.environ["STRONGBOXTAB"]).unlink()
    if not status:
        close()
    return [line.split()[1] for line in log.read_text().splitlines()]


def test_the_tpm_opens_until_the_machine_changes(rig, drive, tpm):
    enrol_tpm(drive)
    assert dump(drive)["tokens"] == [{"token": 1, "type": "systemd-tpm2", "slots": [1]}]
    strongbox("open", drive, NAME, *NONE, stdin="")
    strongbox("suspend", NAME)
    strongbox("resume", NAME, stdin="")
    close()
    assert tab_open(rig, drive, ",headless") == []
    assert tab_open(rig, drive, ",no-tokens", PASSPHRASE) == ["passphrase"]
    assert tab_open(rig, drive, ",key-slot=0", PASSPHRASE) == ["passphrase"]
    refused(2, "No key slot", "open", drive, NAME, *NONE, "--no-tokens", stdin="wrong")
    refused(2, "No key slot", "key", "test", drive, stdin="wrong")
    assert "slot 1" in strongbox("-v", "key", "test", drive, "--token-id", 1, stdin="").stdout

    tpm.command(PCR_EXTEND, 7, struct.pack(">IH", 1, SHA256) + bytes(32))
    refused(2, "gives no key on this machine", "open", drive, NAME, *NONE, "--token-only")
    assert tab_open(rig, drive, ",headless", status=2) == []
    assert tab_open(rig, drive, "", PASSPHRASE) == ["passphrase"]
    tpm.unplug()
    assert "hardware of token 1" in strongbox("open", drive, NAME, *NONE).stderr
    close()


def test_the_tpm_with_a_pin(rig, drive, tpm):
    enrol_tpm(drive, with_pin=True)
    assert "needs a PIN" in strongbox("open", drive, NAME, *NONE).stderr
    close()
    assert tab_open(rig, drive, ",headless", status=2) == []
    assert tpm.failed_tries() == 0
    strongbox("open", drive, NAME, *NONE, "--token-only", stdin=PIN + "\n")
    close()
    status, screen = on_terminal(("open", drive, NAME, *NONE), [("PIN for", "0"), ("PIN for", PIN)])
    assert (status, tpm.failed_tries()) == (0, 1)
    assert PIN not in screen
    close()
    assert tab_open(rig, drive, "", PIN) == ["PIN"]
    assert tab_open(rig, drive, "", "", PASSPHRASE) == ["PIN", "passphrase"]
    assert tab_open(rig, drive, ",tries=1", "0", PASSPHRASE) == ["PIN", "passphrase"]
    assert tpm.failed_tries() == 2


def test_a_headless_entry_yields_to_the_command_line(rig, drive, tpm):
    enrol_tpm(drive, with_pin=True)
    (rig.directory / "tab").write_text(f"{NAME} {drive} none counter=none,headless")
    refused(2, "headless", "open", drive, NAME)
    for option, typed in (("--no-tokens", PASSPHRASE), ("--token-only", PIN)):
        strongbox("open", drive, NAME, option, stdin=typed)
        close()
    assert not tpm.failed_tries()


def test_tab_check_wants_a_token_for_a_headless_entry(rig, drive, tpm):
    tab = rig.directory / "tab"
    tab.write_text(f"{NAME} {drive} none counter=none,headless")
    refused(1, "no key file and no token", "tab", "check")
    enrol_tpm(drive)
    strongbox("tab", "check")
    tab.write_text(tab.read_text() + ",no-tokens")
    refused(1, "no key file and no token", "tab", "check")


def test_a_recovery_key(rig, drive):
    key = enrol(drive, "--recovery-key")
    enrol(drive, "--wipe-slot=password")
    refused(2, "No key slot", "open", drive, NAME, *NONE)
    assert strongbox("open", drive, NAME, *NONE, stdin=key + "\n").stderr == ""
    close()
    assert tab_open(rig, drive, "", key) == ["passphrase"]
    strongbox("header", "backup", drive, rig.directory / "backup")


def test_a_token_goes_with_its_slot(drive, tpm):
    enrol_tpm(drive)
    strongbox("key", "add", drive, "--token-only", *CHEAP, stdin="second")
    strongbox("key", "remove", drive, 1, stdin="second")
    assert [token["type"] for token in header(drive)["tokens"].values()] == ["strongbox-volume"]
    refused(2, "has no token", "open", drive, NAME, *NONE, "--token-only")
    assert not tpm.sessions()


def test_a_token_never_opens_a_slot_with_no_cipher(drive, tpm):
    enrol_tpm(drive)
    null = {"encryption": "cipher_null-ecb"}
    forge.edit_luks(drive, lambda luks: luks["keyslots"]["1"]["area"].update(null))
    refused(2, "its cipher is not", "open", drive, NAME, *NONE, "--token-only")
    assert not tpm.sessions()


@pytest.mark.slow
def test_tokens_outlive_a_rekey(drive, tpm):
    enrol_tpm(drive, with_pin=True)
    key = enrol(drive, "--recovery-key")
    tokens, old = header(drive)["tokens"], strongbox("key", "export", drive).stdout
    for step in ("prepare", "finish"):
        run("rekey-slots", drive, step, stdin=f"{PIN}\n{key}\n{PASSPHRASE}\n")
        new = strongbox("key", "export", drive, "--token-only", stdin=PIN).stdout
        assert new == strongbox("key", "export", drive, stdin=key).stdout
        assert (new == old) == (step == "prepare")
    assert header(drive)["tokens"] | {"0": None} == tokens | {"0": None}
    assert not tpm.failed_tries()
    enrol(drive, "--wipe-slot=tpm2")


def test_the_verb_rekey_keeps_the_tpms_slot(drive, tpm):
    enrol_tpm(drive)
    old = strongbox("key", "export", drive).stdout
    strongbox("open", drive, NAME, *NONE, stdin="")
    refused(2, "key slot 0 of", "rekey", NAME, stdin="")
    strongbox("rekey", NAME, "--wait")
    close()
    assert strongbox("key", "export", drive).stdout != old
    strongbox("open", drive, NAME, *NONE, "--token-only", stdin="")
    close()
