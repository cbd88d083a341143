# SPDX-License-Identifier: GPL-2.0
"""A volume on an emulated drive, bound to an emulated counter."""

import contextlib
import dataclasses
import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from disk import Disk, Image
from hardware import Counters
from tool import refused
from volumes import BLOCK, KernelLog, Volume, run

OLD, NEW, NEWER = (word * (BLOCK // 4) for word in (b"old ", b"new ", b"next"))
ROLLED_BACK, NO_COUNTER = errno.ESTALE, errno.ENOLINK


@dataclasses.dataclass(frozen=True)
class Moment:
    """What a power cut would leave."""

    drive: Image
    counter: Any


class Bound(Volume):
    def __init__(self, directory: Path, disk: Disk, hardware: Counters, spec: str = "") -> None:
        self.disk, self.hardware = disk, hardware
        super().__init__(directory, disk.path, counter=spec or hardware.place())

    def tool(self, verb: str, *options: object) -> str:
        words = ("strongbox", verb, self.device, "--volume-key-file", self.key_file, *options)
        return run(*words).stdout

    def put(self, data: bytes) -> None:
        self.write(0, data)
        self.flush()

    def seal(self, data: bytes) -> None:
        self.put(data)
        self.message("seal")

    def store(self, data: bytes) -> Image:
        """Opens, writes and closes. Gives the drive's image."""
        self.open()
        self.write(0, data)
        self.close()
        return self.disk.save()

    def load(self, *options: str, read_only: bool = False) -> bytes:
        self.open(*options, read_only=read_only)
        data = self.read(0, BLOCK)
        self.close()
        return data

    def attempt(self, *options: str, read_only: bool = False) -> str:
        """Why the volume does not open; nothing if it does."""
        return self.create(self.table(*options), read_only, check=False).stderr

    def refuses(self, error: int, cause: str, *options: str, read_only: bool = False) -> None:
        before = self.disk.writes
        with KernelLog() as log:
            assert os.strerror(error) in self.attempt(*options, read_only=read_only)
        assert cause in log.text
        assert self.disk.writes == before

    def refusal(self) -> tuple[str, str]:
        """What the tool and the kernel's log say when the counter keeps the volume shut."""
        words = ("open", self.device, self.name, "--volume-key-file", self.key_file)
        with KernelLog() as log:
            said = refused(7, "counter", *words, "--counter", self.counter)
        return said, log.text

    def asks_for_patience(self) -> str:
        said, logged = self.refusal()
        assert "try again" in said
        assert "rebind" not in said + logged
        return said + logged

    def now(self) -> Moment:
        return Moment(self.disk.save(), self.hardware.save())

    def go_to(self, moment: Moment) -> None:
        self.disk.restore(moment.drive)
        self.hardware.restore(moment.counter)

    def cut_power(self) -> None:
        moment = self.now()
        self.close()
        self.go_to(moment)

    @contextlib.contextmanager
    def recording(self) -> Iterator[list[Moment]]:
        """Collects every moment from now on, in the order in which the kernel brings them about."""
        moments = [self.now()]
        self.disk.witness = lambda state: moments.append(Moment(state, self.hardware.save()))
        self.hardware.witness = lambda state: moments.append(Moment(self.disk.save(), state))
        try:
            yield moments
        finally:
            self.disk.witness = self.hardware.witness = lambda state: None
