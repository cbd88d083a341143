# SPDX-License-Identifier: GPL-2.0
"""Two commands on one volume at once."""

import contextlib
import os
import pty
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from tool import (
    CHEAP,
    MIB,
    PASSPHRASE,
    Word,
    digest,
    make_key,
    make_volume,
    poke,
    refused,
    run,
    sparse,
    strongbox,
)
from tool.rig import MAPPED, NAME, Rig, eventually, status

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

WAITING = "Waiting for another strongbox command"
# How /proc/locks shows a turn on key slots.
TURN = f"{2**62} {2**62}"
NONE = ("--counter", "none")


@contextlib.contextmanager
def started(*words: Word, program: str = "strongbox") -> Iterator[subprocess.Popen[str]]:
    pipe, command = subprocess.PIPE, [program, *map(str, words)]
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def asking(prompt: str, answer: str, *words: Word, code: int, says: str) -> Iterator[None]:
    """The command waits at its prompt during the block, and must then end as described."""
    ours, theirs = pty.openpty()
    command, screen = ["strongbox", *map(str, words)], b""
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            while prompt.encode() not in screen:
                screen += os.read(ours, 4096)
            yield
            os.write(ours, answer.encode() + b"\n")
            with contextlib.suppress(OSError):
                while True:
                    screen += os.read(ours, 4096)
            assert process.wait() == code and says in screen.decode(), screen
        finally:
            process.kill()
            os.close(ours)


def is_waiting(process: subprocess.Popen[str]) -> bool:
    assert process.stderr
    return process.stderr.readline().startswith(WAITING)


def is_stuck(process: subprocess.Popen[str]) -> bool:
    return Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2][0] == "D"


def holds_a_turn() -> bool:
    return "OFDLCK" in Path("/proc/locks").read_text()


@contextlib.contextmanager
def stalled(name: str = "below") -> Iterator[None]:
    run("dmsetup", "suspend", "--nolockfs", name)
    try:
        yield
    finally:
        run("dmsetup", "resume", name)


@pytest.fixture
def drive(rig: Rig) -> Path:
    """Can be stalled, and holds an open volume with room to grow."""
    drive = rig.stack("below", f"0 {64 * MIB // 512} linear {rig.loop(64 * MIB)} 0")
    strongbox("open", make_volume(drive, "--size", "4M"), NAME, *NONE)
    return drive


@pytest.mark.usefixtures("drive")
@pytest.mark.parametrize(
    ("words", "code"),
    [
        (("suspend", NAME), 0),
        (("close", MAPPED), 0),
        (("resume", NAME), 1),
        (("resize", NAME, "--size", "6M"), 1),
        (("switch", NAME, "chacha8"), 0),
        (("pin", NAME, "chacha8", "--offset", "7M", "--size", "1M"), 0),
        (("unpin", NAME, "--offset", "7M", "--size", "1M"), 0),
        (("mirror", "add", NAME, "chacha8"), 0),
        (("mirror", "use", NAME, 0), 0),
        (("mirror", "drop", NAME, 0), 1),
        (("verify", NAME), 0),
    ],
)
def test_a_verb_waits_for_a_resize_and_sees_its_result(words: tuple[Word, ...], code: int) -> None:
    with contextlib.ExitStack() as stack:
        with stalled():
            resize = stack.enter_context(started("resize", NAME, "--size", "8M"))
            eventually(lambda: is_stuck(resize) and holds_a_turn())
            second = stack.enter_context(started(*words))
            assert is_waiting(second)
            assert int(run("blockdev", "--getsize64", MAPPED).stdout) == 4 * MIB
        assert (resize.wait(), second.wait()) == (0, code)
    if words[0] != "close":
        assert status()["state"] == ("locked" if words[0] == "suspend" else "rw")
        assert status()["sectors"] * 512 == 8 * MIB


@pytest.mark.usefixtures("drive")
def test_a_turn_binds_one_name_and_dies_with_its_process(rig: Rig) -> None:
    other = make_volume(rig.loop())
    with contextlib.ExitStack() as stack:
        with stalled():
            first = stack.enter_context(started("switch", NAME, "chacha8"))
            eventually(lambda: is_stuck(first) and holds_a_turn())
            assert strongbox("open", other, "other", *NONE).stderr == ""
            with started("close", NAME) as impatient:
                assert is_waiting(impatient)
                impatient.terminate()
                assert impatient.wait() < 0
            first.kill()
        assert first.wait() < 0
    assert strongbox("close", NAME).stderr == ""


def test_background_work_keeps_nobody_waiting(drive: Path) -> None:
    poke(MAPPED, 0, bytes(4 * MIB))
    strongbox("close", NAME)
    strongbox("open", drive, NAME, *NONE, "--background-rate", "1K")
    with started("switch", NAME, "chacha8", "--converge", "--wait") as switch:
        eventually(lambda: status()["job"] == "converge")
        with started("verify", NAME) as verify:
            strongbox("suspend", NAME, timeout=100)
            strongbox("close", NAME, timeout=100)
            assert switch.wait() and verify.wait()


def test_a_question_keeps_nobody_waiting_and_the_answer_is_for_that_volume(
    rig: Rig, drive: Path
) -> None:
    def replace() -> None:
        assert strongbox("close", NAME, timeout=100).stderr == ""
        strongbox("open", make_volume(rig.loop(), "--size", "4M"), NAME, *NONE)

    strongbox("mirror", "add", NAME, "chacha8", "--wait")
    with asking("YES", "YES", "mirror", "drop", NAME, 1, code=5, says="is suspended"):
        strongbox("suspend", NAME, timeout=100)
    with asking("passphrase", PASSPHRASE, "resume", NAME, code=1, says="not suspended"):
        strongbox("resume", NAME, timeout=100)
    with asking("YES", "YES", "resize", NAME, code=5, says="another volume"):
        replace()
    assert status()["sectors"] * 512 == 4 * MIB
    with asking("passphrase", PASSPHRASE, "open", drive, "late", *NONE, code=5, says="late"):
        rig.stack("late", "0 8 error")


def test_a_key_change_does_not_bring_back_slots_that_went_meanwhile(rig: Rig) -> None:
    """The new header has the old one's sequence number, which is all that the library checks."""
    drive, key = make_volume(rig.loop()), make_key(rig.directory / "key")
    old, new = rig.directory / "old", rig.directory / "new"
    old.write_text(PASSPHRASE)
    os.mkfifo(new)
    with started("key", "add", drive, new, "--key-file", old, *CHEAP) as add:
        with new.open("w") as pipe:
            before = digest(make_volume(drive, "--volume-key-file", key))
            pipe.write("new")
        assert "changed the key slots" in add.communicate()[1] and add.returncode == 5
    assert digest(drive) == before


def test_old_slots_are_not_put_over_a_volume_that_was_formatted_meanwhile(rig: Rig) -> None:
    drive, backup = make_volume(rig.loop()), rig.directory / "backup"
    key = ("--volume-key-file", make_key(rig.directory / "key"))
    strongbox("header", "backup", drive, backup)
    with asking("YES", "YES", "header", "restore", drive, backup, code=5, says="formatted"):
        before = digest(make_volume(drive))
    assert digest(drive) == before
    with asking("YES", "YES", "erase", drive, code=1, says="has no key slots"):
        strongbox("format", drive, *NONE, "--no-keyslots", *key)
        before = digest(drive)
    assert digest(drive) == before


@pytest.mark.parametrize("kind", ["drive", "open image"])
def test_erase_waits_for_a_slot_that_is_being_added(rig: Rig, kind: str) -> None:
    drive = make_volume(rig.loop() if kind == "drive" else sparse(rig.directory / "image"))
    if kind == "open image":
        strongbox("open", drive, NAME, *NONE)
    old, new = rig.directory / "old", make_key(rig.directory / "new")
    old.write_text(PASSPHRASE)
    slow = ("--pbkdf", "pbkdf2", "--pbkdf-force-iterations", 3_000_000)

    ticks_with_no_turn = 0

    def is_stretching(process: subprocess.Popen[str]) -> bool:
        """An earlier turn, which only reads the slots, is short."""
        nonlocal ticks_with_no_turn
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(") ")[2].split()
        ticks = int(fields[11]) + int(fields[12])
        if TURN not in Path("/proc/locks").read_text():
            ticks_with_no_turn = ticks
        return ticks > ticks_with_no_turn + 20

    with started("key", "add", drive, new, "--key-file", old, *slow) as add:
        eventually(lambda: is_stretching(add))
        add.send_signal(signal.SIGSTOP)
        with started("erase", drive) as erase:
            assert is_waiting(erase)
            add.send_signal(signal.SIGCONT)
            assert (add.wait(), erase.wait()) == (0, 0), add.stderr and add.stderr.read()
    refused(2, "erased", "key", "test", drive, "--key-file", new)


def has_no_key() -> bool:
    others = run("dmsetup", "message", NAME, 0, "key", "others").stdout.strip()
    inactive = run("dmsetup", "table", "--inactive", NAME).stdout.strip()
    return (status()["state"], others, inactive) == ("locked", "0", "")


@pytest.mark.usefixtures("drive")
def test_suspend_claims_nothing_while_a_table_with_a_key_is_loading() -> None:
    """The load has copied the live table's key, and waits for the drive."""
    table = run("dmsetup", "table", NAME).stdout.strip()
    run("dmsetup", "suspend", NAME)
    with contextlib.ExitStack() as stack:
        with stalled():
            load = stack.enter_context(started("reload", NAME, "--table", table, program="dmsetup"))
            eventually(lambda: run("dmsetup", "message", NAME, 0, "key others").stdout == "1\n")
            refused(5, "not all wiped", "-v", "suspend", NAME)
        assert load.wait() == 0
    assert not has_no_key()
    refused(1, "suspended already", "suspend", NAME)
    assert has_no_key()


@pytest.mark.usefixtures("drive")
def test_suspend_wins_against_a_stream_of_reloads(rig: Rig) -> None:
    """Once the keys are gone no reload can find one, so success must be final."""
    table, stop = run("dmsetup", "table", NAME).stdout.strip(), rig.directory / "stop"
    script = f"""until [ -e {stop} ]; do
        dmsetup reload {NAME} --table '{table}' && dmsetup resume {NAME} && echo; done"""
    for _ in range(10):
        with started("-c", script, program="sh") as reloads:
            assert reloads.stdout and reloads.stdout.readline()
            strongbox("suspend", NAME)
            stop.touch()
            reloads.communicate()
        stop.unlink()
        assert has_no_key()
        strongbox("resume", NAME)
