# SPDX-License-Identifier: GPL-2.0
"""One run of one guest: staging its files, watching it, and judging how it ended."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from . import console, guests, packages, product, qemu, uml
from .cache import CACHE, CHECKOUT, LAB
from .commands import Command, LabError, environment, tail
from .hardware import SCRATCH, Emmc, Hardware
from .kernel import Kernel

_SHUTDOWN_SECONDS = 90


@dataclass(frozen=True)
class Result:
    # The script's exit status, or None if it never ended.
    status: int | None
    # What it wrote to stdout and stderr.
    output: str
    console: str
    # Kernel reports, leaks, a hang or a death.
    faults: Sequence[str]

    def explain(self) -> str:
        return "\n".join([*self.faults, "--- kernel log", console.excerpt(self.console)])

    def check(self) -> Self:
        if self.faults:
            raise LabError(f"{self.explain()}\n--- output\n{tail(self.output, 40)}")
        return self


class Machine:
    """A guest that runs a shell script. It starts on entering a with block, and ends with it."""

    def __init__(
        self,
        guest: str,
        script: str,
        *,
        drives: Sequence[Path] = (),
        emmc: Emmc | None = None,
        tpm: Path | None = None,
        firmware: Path | None = None,
        extra_packages: str = "",
        real_time: bool = False,
        memory: int | None = None,
        cpus: int | None = None,
        cpu: str = "",
        scratch: Path | None = None,
        env: Mapping[str, str] | None = None,
        kernel_arguments: Sequence[str] = (),
        timeout: float = 300,
        build: product.Options | None = None,
        kernel: Kernel | None = None,
        resume: Path | None = None,
    ) -> None:
        self.guest = guests.find(guest)
        if cpu:
            self.guest = replace(self.guest, cpu=cpu)
        self._resume = resume
        self._kernel = kernel
        self._script = script
        self._env = env or {}
        self._timeout = timeout * self.guest.slowness
        self._build = build or product.Options(keep_going="STRONGBOX_KEEP_GOING" in os.environ)
        self._answered = 0
        self._cleanup = ExitStack()
        self._processes: list[subprocess.Popen[bytes]] = []
        if scratch is None:
            temporary = tempfile.TemporaryDirectory(prefix="strongbox-")
            scratch = Path(self._cleanup.enter_context(temporary))
        self.scratch = scratch.resolve()
        self._control = self.scratch / ".lab"
        self._hardware = Hardware(
            self.scratch,
            memory or self.guest.memory_mib,
            cpus or self.guest.cpus,
            [drive.resolve(strict=True) for drive in drives],
            emmc,
            tpm,
            kernel_arguments,
            firmware,
            extra_packages,
            real_time,
        )

    def __enter__(self) -> Self:
        self._cleanup.callback(self._kill)
        try:
            packages.install(packages.GUEST)
            kernel = self._kernel or product.kernel_of(self.guest)
            self._stage(kernel)
            self._launch(kernel)
        except BaseException:
            self._cleanup.close()
            raise
        self._deadline = time.monotonic() + self._timeout
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def output(self) -> str:
        return self._read("output")

    @property
    def console(self) -> str:
        return self._read("console")

    def wait(self, *, echo: bool = False, overdue: Callable[[], bool] = bool) -> Result:
        """Waits for the guest to power off. It counts as hung as soon as overdue() is true."""
        with (self._control / "output").open(errors="replace") as output:

            def hung() -> bool:
                if echo:
                    sys.stdout.write(output.read())
                    sys.stdout.flush()
                return overdue()

            self._watch(hung)
            running = self._running()
            self._kill()
            hung()
        if (self._control / "finished").exists():
            return self._result()
        when = "while shutting down" if self._read("status") else "before its script ended"
        died = not running or self._panicked()
        return self._result(f"the guest {'died' if died else 'hung'} {when}")

    def wait_for(self, text: str) -> None:
        """Returns once the script has printed this text."""
        self._watch(lambda: text in self.output)
        if text not in self.output:
            self._kill()
            self._result(f"the guest never printed {text!r}").check()

    def answer(self, question: str, text: str) -> None:
        """Types a line on QEMU's console, once that shows the question anew."""
        self._await_question(question)
        assert self._processes[-1].stdin
        os.write(self._processes[-1].stdin.fileno(), f"{text}\n".encode())

    def press(self, question: str, keys: Sequence[str]) -> None:
        """Likewise, but presses keys of the emulated keyboard, by QEMU's names for them."""
        self._await_question(question)
        for key in keys:
            # Slowly, since the keyboard holds only five keys for a guest that is held up.
            line = f"sendkey {key} 300"
            self._monitor.execute("human-monitor-command", **{"command-line": line})

    def wake(self) -> None:
        """Waits until a QEMU guest sleeps, and wakes it."""
        self._watch(lambda: self._monitor.execute("query-status")["status"] == "suspended")
        self._monitor.execute("system_wakeup")

    def _await_question(self, question: str) -> None:
        self._watch(lambda: question in self._read("console")[self._answered :])
        log = self._read("console")
        if question not in log[self._answered :]:
            self._kill()
            raise LabError(self._result(f"the guest never asked {question!r}").explain())
        self._answered = log.rindex(question) + len(question)

    def cut_power(self) -> Result:
        """Ends the guest at once. Its drives keep the writes that had reached the host."""
        self._kill()
        return self._result().check()

    def save(self, snapshot: Path, drives: Sequence[Path]) -> None:
        """Saves a QEMU guest for resume=, copies its drives to these paths, and lets it go on.

        QEMU refuses while the guest has one of the host's directories mounted.
        """
        self._monitor.save(snapshot)
        for drive, copy in zip(self._hardware.drives, drives, strict=True):
            shutil.copy(drive, copy)
        self._monitor.execute("cont")

    def _stage(self, kernel: Kernel) -> None:
        control = self._control
        shutil.rmtree(control, ignore_errors=True)
        for name in ("bin", "modules", "preload"):
            (control / name).mkdir(parents=True)
        (control / "script").write_text(self._script + "\n")
        (control / "output").touch()
        if kernel.own_root:
            return

        if kernel.make:
            product.modules(self.guest, self._build, control / "modules")
        if self.guest.has_host_root and not self._build.kunit:
            product.programs(self._build, control / "bin")
        elif not self._build.kunit:
            product.cross_tool(self.guest, self._build, control / "bin")
        for number, module in enumerate(kernel.preload):
            shutil.copy(module, control / "preload" / f"{number:02}.ko")

        modprobe = control / "bin/modprobe"
        root = shlex.quote(str(kernel.module_root))
        modprobe.write_text(f'#!/bin/sh\nexec /sbin/modprobe -C /dev/null -d {root} "$@"\n')
        modprobe.chmod(0o755)
        shutil.copy(LAB / "init", control)
        (control / "environment").write_text(
            "".join(f"export {k}={shlex.quote(v)}\n" for k, v in self._variables().items())
        )

    def _variables(self) -> dict[str, str]:
        return {
            **{name: value for name, value in os.environ.items() if name.startswith("STRONGBOX_")},
            "PATH": "/run/lab/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": "/tmp",
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash" if self.guest.has_host_root else "/bin/sh",
            "DM_DISABLE_UDEV": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "SCRATCH": SCRATCH,
            "STRONGBOX_CACHE": str(CACHE),
            "STRONGBOX_CHECKOUT": str(CHECKOUT),
            "STRONGBOX_GUEST": self.guest.name,
            "STRONGBOX_MODULES": "/run/lab/modules",
            "STRONGBOX_STATE": "/run/strongbox-state",
            **self._env,
        }

    def _launch(self, kernel: Kernel) -> None:
        if self.guest.arch == guests.UM:
            core = self._cleanup.enter_context(uml.claim_core())
            self._spawn(["taskset", "--cpu-list", str(core), *uml.command(kernel, self._hardware)])
        elif self._hardware.tpm:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                emulator = qemu.command(self.guest, kernel, self._hardware, ours.fileno())
                self._spawn(qemu.tpm_command(self._hardware.tpm, theirs.fileno()), theirs.fileno())
                self._spawn_qemu(emulator, ours.fileno())
        else:
            self._spawn_qemu(qemu.command(self.guest, kernel, self._hardware, None))

    def _spawn_qemu(self, command: Command, *descriptors: int) -> None:
        self._monitor = self._cleanup.enter_context(closing(qemu.Monitor(self._timeout)))
        resuming = qemu.resuming(self._resume) if self._resume else []
        with self._monitor.theirs as theirs:
            words = [*command, *self._monitor.options(), *resuming]
            self._spawn(words, theirs.fileno(), *descriptors)

    def _spawn(self, command: Command, *descriptors: int) -> None:
        with (self._control / "console").open("ab") as log:
            process = subprocess.Popen(
                # No guest outlives the lab, even one that is killed outright.
                ["setpriv", "--pdeathsig", "KILL", *command],
                stdin=subprocess.DEVNULL if self.guest.arch == guests.UM else subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment(),
                pass_fds=descriptors,
                # UML signals its whole process group when it ends.
                start_new_session=True,
            )
        self._processes.append(process)

    def _running(self) -> bool:
        return bool(self._processes) and self._processes[-1].poll() is None

    def _panicked(self) -> bool:
        return "end Kernel panic" in self._read("console")[-4096:]

    def _watch(self, stop: Callable[[], bool]) -> None:
        while self._running() and time.monotonic() < self._deadline:
            if stop() or self._panicked():
                return
            if (self._control / "status").exists():
                shutdown = time.monotonic() + _SHUTDOWN_SECONDS * self.guest.slowness
                self._deadline = min(self._deadline, shutdown)
            if self._hardware.firmware:
                self._wake_qemu()
            time.sleep(0.1)

    def _wake_qemu(self) -> None:
        """On a busy host its main loop can sleep through a timer, and the board has no other."""
        with suppress(LabError, OSError):
            self._monitor.execute("query-status")

    def _kill(self) -> None:
        while self._processes:
            process = self._processes.pop()
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

    def _read(self, name: str) -> str:
        try:
            return (self._control / name).read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def _result(self, *endings: str) -> Result:
        log, status = self._read("console"), self._read("status")
        faults = [*console.reports(log), *endings]
        if leaks := self._read("leaks"):
            named = console.name_addresses(leaks, self._read("symbols"))
            faults.append("\n".join(named.splitlines()[:60]))
        return Result(int(status) if status else None, self.output, log, faults)
