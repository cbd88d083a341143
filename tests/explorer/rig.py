# SPDX-License-Identifier: GPL-2.0
"""A volume between recorders, on a drive whose contents can be swapped cheaply.

workload -> recorder -> strongbox -> recorder -> [log-writes ->] loop device over a file
                                  -> recorder -> the counter's loop device
"""

import contextlib
import errno
import hashlib
import mmap
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import format1
from guest import volumes
from mapper import Device
from reader import superblock

from . import aio, logwrites
from .cache import SECTOR, Contents
from .timeline import (
    COUNTER,
    DISCARD,
    DRIVE,
    FLUSH,
    FUA,
    POLICY,
    VOLUME,
    Recorder,
    Request,
    Timeline,
)

MIB = 1 << 20
POLICY_SIZE = 4096
MOUNT_POINT = Path("/mnt")
# Room to mirror and grow, yet small enough for the shortest pending list.
_FAR_DRIVE_SIZE = 255 * MIB
# The longest that gets no far head.
_DRIVE_SIZE = 64 * MIB
_LOG_SIZE = 1024 * MIB
_PATIENCE = 600


@dataclass(frozen=True)
class Shape:
    flake_size: int
    nugget_flakes: int
    nuggets: int
    spares: int
    wide: bool = False
    counter: bool = False
    version: int = 2
    # Format 1 has none of these three.
    free_slots: int = 0
    far: bool = False
    partial_writes: bool = False
    # Whether the volume may come to have less than `size`.
    shrinks: bool = False
    # The share of the drive's requests that complete late and out of order.
    held_percentage: int = 100

    @property
    def size(self) -> int:
        return self.flake_size * self.nugget_flakes * self.nuggets

    @property
    def unit(self) -> int:
        """The least that is written."""
        return SECTOR if self.partial_writes else self.flake_size


class Medium:
    """A loop device's file, in units."""

    def __init__(self, stack: contextlib.ExitStack, directory: Path, size: int, unit: int) -> None:
        self.drive = volumes.Drive(directory, size)
        stack.callback(self.drive.detach)
        self.size, self.unit = size, unit
        self._zero = bytes(unit)
        with self.drive.file.open("r+b") as file:
            self._memory = stack.enter_context(mmap.mmap(file.fileno(), size))
        # None for a unit that the module has written since.
        self._holds: dict[int, bytes | None] = {}

    def _stored(self) -> Iterator[int]:
        """The units that are not holes in the file."""
        with self.drive.file.open("rb", buffering=0) as file, contextlib.suppress(OSError):
            end = 0
            while True:
                start = file.seek(end, os.SEEK_DATA)
                end = file.seek(start, os.SEEK_HOLE)
                yield from range(start // self.unit, end // self.unit)

    def survey(self) -> Contents:
        """What it holds now, whoever wrote it."""
        units = ((n, self._memory[n * self.unit : (n + 1) * self.unit]) for n in self._stored())
        contents = {number: data for number, data in units if data != self._zero}
        self._holds.update(contents)
        return contents

    def note(self, write: Request) -> None:
        units = range(write.offset // self.unit, (write.offset + write.size) // self.unit)
        self._holds.update(dict.fromkeys(units))

    def load(self, contents: Contents) -> None:
        holds, unit = self._holds, self.unit
        for number in holds.keys() - contents.keys():
            self._memory[number * unit : (number + 1) * unit] = self._zero
        for number, data in contents.items():
            if holds.get(number) is not data:
                self._memory[number * unit : (number + 1) * unit] = data
        self._holds = dict(contents)


@contextlib.contextmanager
def recorder_module() -> Iterator[None]:
    volumes.run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "sbx-recorder.ko")
    try:
        yield
    finally:
        volumes.run("rmmod", "sbx_recorder")


class Rig:
    """Formats a volume, and leaves it closed. `stack` takes everything down."""

    def __init__(self, stack: contextlib.ExitStack, shape: Shape, key: bytes) -> None:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.shape, self.key, self.size, self._mapped = shape, key, 0, 0
        self._first_key = key
        # Whether a cut has left the copies of the superblock unequal.
        self.split_superblock = False
        self._stack, self._directory = stack, directory
        size = _FAR_DRIVE_SIZE if shape.far else _DRIVE_SIZE
        self.media = {DRIVE: Medium(stack, directory, size, shape.flake_size)}
        if shape.counter:
            self.media[COUNTER] = Medium(stack, directory, 16 * SECTOR, SECTOR)
        self._recorder = stack.enter_context(contextlib.closing(Recorder()))
        self.queue = stack.enter_context(contextlib.closing(aio.Queue(2 * MIB)))

        self._log = self._device("log")
        self._below = {channel: self._device(f"below{channel}") for channel in self.media}
        for channel, medium in self.media.items():
            self._record(channel, medium.drive.path)
        self.formatted = self._format()
        self._volume = self._device("volume")
        self._above = self._device("above")
        self.path = self._above.path
        self.file = -1
        stack.callback(self._close_file)

    def _device(self, name: str) -> Device:
        device = Device(f"explorer-{name}").create()
        self._stack.callback(device.remove)
        return device

    def _record(self, channel: int, path: str) -> None:
        size, held = self.media[channel].size, self.shape.held_percentage
        self._below[channel].map(size, "sbx-recorder", path, channel, held)

    def _format(self) -> dict[int, Contents]:
        shape, key_file = self.shape, self._directory / "key"
        key_file.write_bytes(self.key)
        self._counter = f"dev:0:{self._below[COUNTER].path}" if shape.counter else "none"
        volumes.run(
            "strongbox", "format", self._below[DRIVE].path, "-q", "--no-keyslots",
            "--volume-key-file", key_file, "--counter", self._counter, "--size", shape.size,
            "--flake-size", shape.flake_size, "--nugget-flakes", shape.nugget_flakes,
            "--crypt", "chacha20", "--free-slots", shape.free_slots,
            "--spares", shape.spares, *["--allow-crypts", "freestyle-min"] * shape.wide,
        )  # fmt: skip
        if shape.version == 1:
            format1.rewrite(self.media[DRIVE].drive.file, self.key)
        self._recorder.take()
        return {channel: medium.survey() for channel, medium in self.media.items()}

    def load(self, contents: dict[int, Contents]) -> None:
        for channel, medium in self.media.items():
            medium.load(contents[channel])
        addresses = (*superblock.ADDRESSES, *[superblock.FAR] * self.shape.far)
        copies = [self.media[DRIVE].drive.read(at * 4096, 4096) for at in addresses]
        self.split_superblock = len(set(copies)) > 1
        whole = [copy for copy in copies if hashlib.sha256(copy[:4064]).digest() == copy[4064:]]
        assert whole, "every copy of the superblock is torn"
        self.key = self._key_after(max(int.from_bytes(copy[160:164], "little") for copy in whole))

    def _key_after(self, rekeys: int) -> bytes:
        return hashlib.sha256(b"%d" % rekeys).digest() if rekeys else self._first_key

    def rekey(self) -> None:
        key = self._key_after(int(self.status()["rekeys"]) + 1)
        if self.message(f"rekey start {key.hex()}"):
            self.key = key

    def open(self, *options: str) -> None:
        drive = self._below[DRIVE].path
        self._table = drive, 0, self._counter, len(options), *options
        self._map_volume(self.shape.flake_size if self.shape.shrinks else self.shape.size)
        self.map_all()

    def _map_volume(self, size: int) -> None:
        self._volume.map(size, "strongbox", self.key.hex(), *self._table)
        self._mapped = size

    def _map_above(self, size: int) -> None:
        if size != self.size:
            self._above.map(size, "sbx-recorder", self._volume.path, VOLUME, 0)
            self.size = size

    def shrink(self, size: int) -> None:
        """On the timeline it discards the tail, so that growth must find zeros there."""
        tail = self.size - size
        if self.status()["pins"] != "0":
            self.message(f"unpin {size // SECTOR} {tail // SECTOR}")
        self.queue.wait()
        self._map_above(size)
        self._map_volume(size)
        requests: list[Request] = []
        self._recorder.mark(requests)
        self.message(f"shrink {size // SECTOR}")
        requests.append(Request(VOLUME, DISCARD | FUA, size, tail))
        self._recorder.mark(requests)

    def map_all(self) -> None:
        """Loads longer tables if the volume has grown."""
        size = int(self.status()["sectors"]) * SECTOR
        if size != self._mapped:
            self._map_volume(size)
        self._map_above(size)
        if self.file < 0:
            self.file = os.open(self.path, os.O_RDWR | os.O_DIRECT)

    def _close_file(self) -> None:
        if self.file >= 0:
            os.close(self.file)
        self.file = -1

    def close(self) -> Timeline:
        """Gives all that has happened since the volume was last closed."""
        self.queue.wait()
        with self._flushing():
            self._volume.map(self.size, "error")
        timeline = self._recorder.take()
        for position, request in enumerate(timeline):
            if request.channel in self.media and position == request.issued:
                self.media[request.channel].note(request)
        return timeline

    @contextlib.contextmanager
    def logged(self) -> Iterator[Timeline]:
        """Has dm-log-writes record the drive too. Extend the list with the block's timeline."""
        medium, timeline = self.media[DRIVE], Timeline()
        log = volumes.Drive(self._directory, _LOG_SIZE)
        try:
            self._log.map(medium.size, "log-writes", medium.drive.path, log.path)
            self._record(DRIVE, self._log.path)
            yield timeline
            self._record(DRIVE, medium.drive.path)
            self._log.map(medium.size, "error")
            logwrites.compare(log.file, timeline)
        finally:
            log.detach()

    @contextlib.contextmanager
    def _flushing(self) -> Iterator[list[Request]]:
        """Puts the block on the timeline as a flush, unless it raises."""
        requests: list[Request] = []
        self._recorder.mark(requests)
        yield requests
        requests.append(Request(VOLUME, FLUSH))
        self._recorder.mark(requests)

    def message(self, text: str) -> bool:
        """False if an earlier one is still at work, or a side has no room for the crypt."""
        try:
            with self._flushing() as requests:
                self._volume.message(text)
                requests.append(Request(POLICY, FUA, 0, POLICY_SIZE, self.policy()))
        except OSError as error:
            if error.errno not in (errno.EBUSY, errno.EMSGSIZE):
                raise
            return False
        return True

    def status(self) -> dict[str, str]:
        state, *fields = self._volume.status().split()
        return {"state": state} | dict(field.split("=", 1) for field in fields)

    def sides(self) -> dict[int, str]:
        """Whether each is live, filling or erasing."""
        return {int(side[0]): side.split(":")[2] for side in self.status()["sides"].split(",")}

    def policy(self) -> bytes:
        """All that messages set, and that no background job changes."""
        status = self.status()
        sides = [s.rpartition(":")[0] for s in status["sides"].split(",") if "erasing" not in s]
        pins = self._volume.message("pins") if status["pins"] != "0" else ""
        fields = status["sectors"], status["forward"], status["read_side"], sides, pins
        return repr((*fields, status["rekeys"])).encode().ljust(POLICY_SIZE, b"\0")

    def wait_for_jobs(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        while (job := self.status()["job"]) != "none":
            assert time.monotonic() < deadline, f"the job {job} never ends"
            time.sleep(0.01)

    def units(self) -> Iterator[bytes]:
        """Reads the whole volume."""
        buffer, unit = self.queue.buffer, self.shape.unit
        with memoryview(buffer) as view:
            for offset in range(0, self.size, len(buffer)):
                size = min(len(buffer), self.size - offset)
                assert os.preadv(self.file, [view[:size]], offset) == size
                for at in range(0, size, unit):
                    yield buffer[at : at + unit]
