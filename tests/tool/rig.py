# SPDX-License-Identifier: GPL-2.0
"""Drives and mappings for the tool's tests in a guest, removed when each test ends."""

import errno
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import MIB, Word, peek, poke, run, sparse, strongbox

NAME = "box"
MAPPED = Path("/dev/mapper") / NAME
# What sysfs answers at each stage of a mapping's removal.
_BEING_REMOVED = (errno.ENXIO, errno.EINVAL, errno.ENODEV, errno.ENOENT)


class Rig:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.loops: list[Path] = []
        self.mounts: list[Path] = []
        self._before = mappings()

    def loop(self, size: int = 16 * MIB, sector_size: int = 512) -> Path:
        image = sparse(self.directory / f"drive{len(self.loops)}", size)
        done = run("losetup", "--find", "--show", "--sector-size", sector_size, image)
        self.loops.append(Path(done.stdout.strip()))
        return self.loops[-1]

    def stack(self, name: str, table: str) -> Path:
        run("dmsetup", "create", name, "--table", table)
        return Path("/dev/mapper") / name

    def mount(self, device: Path, *options: str) -> Path:
        point = self.directory / f"mount{len(self.mounts)}"
        point.mkdir()
        run("mount", *options, device, point)
        self.mounts.append(point)
        return point

    def clear(self) -> None:
        for point in self.mounts:
            run("umount", point, status=None)
        # Two rounds, since one mapping may lie on another.
        for _ in range(2):
            for name in mappings() - self._before:
                run("dmsetup", "remove", name, status=None)
        for loop in self.loops:
            run("losetup", "--detach", loop, status=None)


def mappings() -> set[str]:
    names = set()
    for device in Path("/sys/block").glob("dm-*"):
        try:
            names.add((device / "dm/name").read_text().strip())
        except OSError as error:
            if error.errno not in _BEING_REMOVED:
                raise
    return names


def leftovers() -> tuple[set[str], ...]:
    """All that a command could leave behind: mappings, their nodes, loop devices, live keys."""
    keys = [line.split() for line in Path("/proc/keys").read_text().splitlines()]
    return (
        mappings(),
        set(os.listdir("/dev/mapper")),
        {str(path) for path in Path("/sys/block").glob("loop*/loop")},
        {key[8] for key in keys if "strongbox" in key[8] and "i" not in key[1]},
    )


def eventually(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def status(name: str = NAME) -> Any:
    return json.loads(strongbox("status", "--json", name).stdout)


def store(drive: Path, data: bytes, *options: Word) -> None:
    strongbox("open", drive, NAME, *options)
    poke(MAPPED, 0, data)
    strongbox("close", NAME)


def load(drive: Path, size: int, *options: Word) -> bytes:
    strongbox("open", drive, NAME, *options)
    data = peek(MAPPED, 0, size)
    strongbox("close", NAME)
    return data
