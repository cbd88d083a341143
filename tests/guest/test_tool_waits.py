# SPDX-License-Identifier: GPL-2.0
"""No wait is silent, endless or deaf to signals."""

import contextlib
import fcntl
import os
import signal
import struct
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from tool import CHEAP, MIB, Word, make_key, make_volume, run, strongbox
from tool.rig import MAPPED, NAME, Rig, eventually

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")

NONE = ("--counter", "none")
Process = subprocess.Popen[str]


@contextlib.contextmanager
def started(*words: Word, **options: Any) -> Iterator[Process]:
    command = ["strongbox", *map(str, words)]
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def says(process: Process) -> str:
    assert process.stderr
    return process.stderr.readline()


@pytest.fixture
def key(rig: Rig) -> tuple[Word, ...]:
    return ("--key-file", make_key(rig.directory / "key"))


@pytest.fixture
def deaf_udev() -> Iterator[dict[str, str]]:
    """libdevmapper takes this file for a sign that udev runs."""
    control = Path("/run/udev/control")
    control.parent.mkdir(exist_ok=True)
    control.touch(exist_ok=False)
    yield {name: value for name, value in os.environ.items() if name != "DM_DISABLE_UDEV"}
    control.unlink()


def semaphores() -> int:
    return len(Path("/proc/sysvipc/sem").read_text().splitlines())


def test_a_signal_ends_the_wait_for_udev(rig: Rig, key: Any, deaf_udev: Any) -> None:
    drive, before = make_volume(rig.loop(), *key), semaphores()
    with started("open", drive, NAME, *NONE, *key, env=deaf_udev) as tool:
        eventually(lambda: semaphores() > before)
        tool.terminate()
        assert tool.wait(5) == 0
    assert MAPPED.is_block_device() and semaphores() == before


@pytest.mark.slow
def test_udev_that_never_answers_is_named_and_given_up(rig: Rig, key: Any, deaf_udev: Any) -> None:
    drive, before = make_volume(rig.loop(), *key), semaphores()
    done = strongbox("open", drive, NAME, *NONE, *key, env=deaf_udev, timeout=60)
    assert done.stderr.startswith(f"Waiting for udev to handle {NAME}.\nudev does not answer")
    assert MAPPED.is_block_device()
    strongbox("close", NAME, env=deaf_udev, timeout=60)
    assert not MAPPED.exists() and semaphores() == before


def test_a_locked_counter_names_its_holder_and_heeds_a_signal(rig: Rig, key: Any) -> None:
    drive, counters = rig.loop(), rig.loop(MIB)
    with counters.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        words = ("format", drive, "--counter", f"dev:0:{counters}", "--crypt", "chacha20")
        with started(*words, *key, *CHEAP) as tool:
            assert says(tool).startswith(f"Waiting for process {os.getpid()} (")
            tool.terminate()
            assert tool.wait(10) == 1 and says(tool) == "Interrupted.\n"
    assert not any(drive.read_bytes()[:MIB])


def test_a_wait_in_the_kernel_is_named_and_answers_signals(rig: Rig, key: Any) -> None:
    drive = rig.stack("below", f"0 {16 * MIB // 512} linear {rig.loop()} 0")
    strongbox("open", make_volume(drive, *key), NAME, *NONE, *key)
    other, pipe = make_volume(rig.loop()), rig.directory / "pipe"
    os.mkfifo(pipe)
    run("dmsetup", "suspend", "--nolockfs", "below")
    try:
        with contextlib.ExitStack() as stack:
            dump = stack.enter_context(started("dump", drive))
            switch = stack.enter_context(started("switch", NAME, "chacha8"))
            piped = stack.enter_context(started("key", "test", other, "--key-file", pipe))
            stack.callback(run, "dmsetup", "resume", "below")
            assert says(dump) == f"{drive} is suspended.\n"
            dump.terminate()
            assert dump.wait(10) == -signal.SIGTERM
            assert says(piped) == f"Waiting for the key from {pipe}.\n"
            assert says(switch) == f"Waiting for the kernel to finish with {NAME}.\n"
            switch.terminate()
            assert says(switch).startswith("Stopping once that has ended.")
            switch.terminate()
            time.sleep(1)
            run("dmsetup", "resume", "below")
            assert switch.wait(10) == -signal.SIGTERM
    finally:
        run("dmsetup", "resume", "below")


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_locks_and_a_suspended_job_are_not_waited_for_without_end(rig: Rig, key: Any) -> None:
    slots, counters = make_volume(rig.loop(), *key), rig.loop(MIB)
    strongbox("open", make_volume(rig.loop(), *key), NAME, *NONE, *key, "--background-rate", "1K")
    MAPPED.write_bytes(os.urandom(4 * MIB))
    with contextlib.ExitStack() as stack:
        turn = struct.pack("hhqqi", fcntl.F_WRLCK, 0, 2**62, 1, 0)
        fcntl.fcntl(stack.enter_context(slots.open("r+b")), fcntl.F_OFD_SETLK, turn)
        fcntl.flock(stack.enter_context(counters.open("rb")), fcntl.LOCK_EX)
        job = stack.enter_context(started("switch", NAME, "chacha8", "--converge", "--wait"))
        eventually(lambda: "job=converge" in run("dmsetup", "status", NAME).stdout)
        run("dmsetup", "suspend", NAME)
        stack.callback(run, "dmsetup", "resume", NAME)
        erase = stack.enter_context(started("erase", slots))
        release = stack.enter_context(started("counter", "release", f"dev:0:{counters}"))
        for tool, cause in (
            (job, f"{NAME} is suspended"),
            (erase, f"in use: process {os.getpid()} ("),
            (release, "has kept it locked for 180 seconds"),
        ):
            said = tool.communicate(timeout=300)[1]
            assert tool.returncode == 5 and said.startswith("Waiting for ") and cause in said
    strongbox("key", "test", slots, *key)
