# SPDX-License-Identifier: GPL-2.0
"""Running host commands, and showing that slow ones are alive."""

import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

Command = Sequence[str | Path]

CORES = len(os.sched_getaffinity(0))

# An outer make's flags and variables must not reach the lab's own builds.
_OUTER_MAKE = ("MAKEFLAGS", "MFLAGS", "MAKELEVEL", "MAKEOVERRIDES")


class LabError(Exception):
    """A failure that is explained by its message, with no need for a traceback."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def tail(text: str, lines: int) -> str:
    return "\n".join(text.splitlines()[-lines:])


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if name not in _OUTER_MAKE}
    env["PATH"] = env.get("PATH", os.defpath) + ":/usr/sbin:/sbin"
    return env | dict(extra or {})


def run(command: Command, *, cwd: Path | None = None, env: Mapping[str, str] | None = None) -> str:
    """Returns all that the command printed, which is also the message if it fails."""
    done = subprocess.run(
        command,
        cwd=cwd,
        env=environment(env),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode:
        raise LabError(f"{Path(command[0]).name} failed:\n{tail(done.stdout, 200)}")
    return done.stdout


@contextmanager
def progress(title: str, detail: Callable[[], str] = str) -> Iterator[None]:
    """Reports on the block while it runs, unless it ends within two seconds."""
    finished = threading.Event()
    start = time.monotonic()
    redraw = sys.stderr.isatty() and not multiprocessing.parent_process()

    def show(state: str, end: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - start), 60)
        line = f"{title}: {minutes}:{seconds:02} {state}".rstrip()
        print(f"\r\033[K{line}" if redraw else line, end=end, file=sys.stderr, flush=True)

    def report() -> None:
        if finished.wait(2):
            return
        while not finished.is_set():
            show(detail(), "" if redraw else "\n")
            finished.wait(1 if redraw else 30)
        show("in all", "\n")

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        finished.set()
        reporter.join()
