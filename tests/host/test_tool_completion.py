# SPDX-License-Identifier: GPL-2.0
"""Bash completion."""

import os
import pty
import re
import select
import subprocess

import pytest
from tool import CRYPTS, strongbox
from tool.completion import SCRIPT, complete


def test_every_verb_and_option_is_offered():
    verbs = [[first] for first in complete("strongbox ")]
    verbs += [[*verb, second] for verb in verbs for second in complete(f"strongbox {verb[0]} ")]
    usage = strongbox("--help").stdout
    listed = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", usage, re.MULTILINE)
    assert {"format", "key add"} <= set(listed) <= {" ".join(verb) for verb in verbs}
    for verb in ("format", "key add", "export"):
        text = strongbox(*verb.split(), "--help").stdout
        assert complete(f"strongbox {verb} -") == re.findall(r"^.{6}(--[a-z-]+)", text, re.M)


@pytest.mark.parametrize(
    ("line", "offers"),
    [
        ("e", ["erase", "export"]),
        ("-q ke", ["key"]),
        ("--v", ["--version"]),
        ("header ", ["backup", "restore"]),
        ("nonsense ", []),
        ("format ", ["<files>"]),
        ("format image ", []),
        ("format --crypt ", CRYPTS),
        ("format --crypt=hc", ["hc128", "hc256"]),
        ("format --flake-size=", ["512", "1024", "2048", "4096"]),
        ("format --sector-size 4", ["4096"]),
        ("format --free-slots ", ["0", "1", "2", "3", "4"]),
        ("format --allow-crypts rabbit,hc1", ["rabbit,hc128"]),
        ("format --allow-crypts rabbit,x", []),
        ("format --size ", []),
        ("format --counter dev:0:/dev/sdc --size=1G -q ", ["<files>"]),
        ("key add UUID=1234 ", ["<files>"]),
        ("key test image -d ", ["<files>"]),
        ("switch --forward r", ["read", "reread"]),
        ("switch --forward read --wait data salsa2", ["salsa20"]),
        ("switch --no", ["--no-converge"]),
        ("tab open --askpass ", ["<files>"]),
        ("tab units ", ["<files>"]),
        ("unpin data rab", ["rabbit"]),
        ("mirror drop data ", ["0", "1"]),
    ],
)
def test_offers(line, offers):
    assert complete(f"strongbox {line}") == offers


def test_what_is_typed_is_never_run(tmp_path):
    for line in ("{}", "{} ", "format --crypt={}", "format --allow-crypts {},r", "close {}"):
        complete("strongbox " + line.format(f"$(>{tmp_path}/ran)"))
    assert not (tmp_path / "ran").exists()


def test_a_real_shell_completes_a_line(tmp_path):
    (tmp_path / "my image").touch()
    ours, theirs = pty.openpty()
    env = {"PATH": os.environ["PATH"], "HISTFILE": "", "INPUTRC": "/dev/null", "TERM": "vt100"}
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    command = ["bash", "--rcfile", SCRIPT, "-i"]
    with subprocess.Popen(command, cwd=tmp_path, env=env, start_new_session=True, **streams) as sh:
        # Control-A goes back to the line's start.
        os.write(ours, b"strongbox form\t--cr\t\b=sos\tmy\t\1printf '<%s>' \n")
        screen = b""
        while b"image>" not in screen and select.select([ours], [], [], 120)[0]:
            screen += os.read(ours, 4096)
        sh.kill()
    os.close(ours)
    os.close(theirs)
    assert b"<strongbox><format><--crypt=sosemanuk><my image>" in screen
