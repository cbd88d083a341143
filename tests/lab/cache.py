# SPDX-License-Identifier: GPL-2.0
"""Where the lab keeps what it builds, shared safely between runs and checkouts."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .commands import progress

LAB = Path(__file__).resolve().parent
TESTS = LAB.parent
CHECKOUT = TESTS.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "dm-strongbox"


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest()[:12]


def lock_file(name: str) -> TextIO:
    (CACHE / "locks").mkdir(parents=True, exist_ok=True)
    return (CACHE / "locks" / name).open("w")


@contextmanager
def locked(name: str) -> Iterator[None]:
    """Excludes other threads and other processes."""
    with lock_file(name) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with progress(f"Waiting for another build of {name}"):
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, key: str, make: Callable[[Path], None], *, resume: bool = False) -> Path:
    """Returns the directory that make() has filled for this key.

    An interrupted attempt is discarded, unless make() can resume it.
    """
    directory = CACHE / f"{name}-{digest(key)}"
    done = directory / ".done"
    if not done.exists():
        with locked(directory.name):
            if not done.exists():
                if not resume:
                    shutil.rmtree(directory, ignore_errors=True)
                directory.mkdir(exist_ok=True)
                make(directory)
                done.touch()
    return directory


@contextmanager
def workspace(name: str) -> Iterator[Path]:
    """Holds this checkout's directory for an incremental build."""
    key = digest(CHECKOUT)
    with locked(f"{name}-{key}"):
        directory = CACHE / "checkouts" / key / name
        directory.mkdir(parents=True, exist_ok=True)
        yield directory


def clean() -> None:
    shutil.rmtree(CACHE / "checkouts" / digest(CHECKOUT), ignore_errors=True)
