# SPDX-License-Identifier: GPL-2.0
"""The command that starts User-Mode Linux."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from .cache import CACHE, CHECKOUT, lock_file
from .commands import Command, LabError, note, run
from .hardware import Hardware, command_line
from .kernel import Kernel

_SANDBOX = [
    *("bwrap", "--die-with-parent", "--unshare-pid", "--unshare-net"),
    *("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"),
]


@cache
def _can_sandbox() -> bool:
    try:
        run([*_SANDBOX, "true"])
    except LabError:
        note("This host allows no namespaces: only the guest's read-only mount guards its files.")
        return False
    return True


def _sandbox(writable: list[Path]) -> Command:
    """Root in the guest could remount hostfs, so the host's kernel enforces read-only too."""
    if not _can_sandbox():
        return []
    command: list[str | Path] = [*_SANDBOX]
    # Either may be under /dev/shm, which --dev covers.
    for path in (CHECKOUT, CACHE):
        command += ["--ro-bind", path, path]
    for path in writable:
        command += ["--bind", path, path]
    return command


@contextmanager
def claim_core() -> Iterator[int]:
    """The host's core for one guest. The guests of all runs take the cores in turn.

    Each system call passes between two host processes, and is slow across cores.
    """
    cores = sorted(os.sched_getaffinity(0), reverse=True)
    for turn in itertools.count():
        for core in cores:
            with lock_file(f"core-{core}-{turn}") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield core
                return


def command(kernel: Kernel, hardware: Hardware) -> Command:
    if hardware.emmc or hardware.tpm or hardware.cpus > 1:
        raise LabError("User-Mode Linux has one CPU, and no eMMC or TPM")
    return [
        *_sandbox([hardware.scratch, *hardware.drives]),
        kernel.image,
        f"mem={hardware.memory_mib}M",
        f"uml_dir={hardware.scratch}/.lab",
        *("con=null", "con0=null,fd:1", "console=tty0"),
        *("root=/dev/root", "rootfstype=hostfs", "rootflags=/"),
        *(f"ubd{number}={path}" for number, path in enumerate(hardware.drives)),
        *command_line(hardware, f"-t hostfs -o {hardware.scratch} scratch"),
    ]
