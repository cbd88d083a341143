# SPDX-License-Identifier: GPL-2.0
"""What the explorer does to an open volume."""

import fcntl
import itertools
import os
import random
import shutil
import struct
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from guest import volumes
from reader import crypts

from . import aio
from .pads import KNOWN_PLAINTEXT
from .rig import MOUNT_POINT, Rig, Shape

_BLKDISCARD = 0x1277
_FITRIM = 0xC0185879
# Freestyle's greater settings differ only in taking longer.
_CRYPTS = [name for name in crypts.NAMES[1:] if not name.startswith("freestyle")]
_WIDE_CRYPTS = (*_CRYPTS, *["freestyle-min", "freestyle-fast"] * 2)

_serials = itertools.count(1)

Step = Callable[[Rig, random.Random], None]


def _heading() -> bytes:
    """Makes a flake, or a sector of one, unlike any other."""
    return KNOWN_PLAINTEXT + next(_serials).to_bytes(8, "little")


def _extent(rig: Rig, rng: random.Random) -> tuple[int, int]:
    """In bytes. Half are in a hot spot, so that flakes are rewritten before they are committed."""
    shape = rig.shape
    flakes, nugget = rig.size // shape.flake_size, shape.nugget_flakes
    first = rng.randrange(rng.choice((min(flakes, 12), flakes)))
    count = rng.choice((1, 1, 1, 2, 3, rng.randint(1, 12)))
    if rng.random() < 0.5 / max(nugget, 10):
        first, count = first - first % nugget, nugget
    return first * shape.flake_size, min(count, flakes - first) * shape.flake_size


def _trimmed(rig: Rig, rng: random.Random, offset: int, size: int) -> tuple[int, int]:
    """Sometimes leaves out sectors of the flakes at its ends."""
    if not rig.shape.partial_writes or rng.random() < 0.6:
        return offset, size
    flake, unit = rig.shape.flake_size, rig.shape.unit
    head = rng.randrange(0, flake, unit)
    return offset + head, size - head - rng.randrange(0, min(flake, size - head), unit)


def write(rig: Rig, offset: int, size: int, at: int = 0, flags: int = 0) -> None:
    for start in range(at, at + size, rig.shape.unit):
        heading = _heading()
        rig.queue.buffer[start : start + len(heading)] = heading
    rig.queue.add(rig.file, aio.WRITE, offset, size, at, flags)


def _burst(rig: Rig, rng: random.Random, flushes: float) -> int:
    """The recorder copies each write as it is submitted, so the buffer is free again at once."""
    queue, at = rig.queue, 0
    half = len(queue.buffer) // 2
    count = rng.choice((1, 2, 4, 8, 12))
    for _ in range(count):
        offset, size = _trimmed(rig, rng, *_extent(rig, rng))
        if rng.random() < flushes:
            queue.add(rig.file, aio.FLUSH)
        elif rng.random() < 0.1 or at + size > half:
            queue.add(rig.file, aio.READ, offset, size, half)
        else:
            write(rig, offset, size, at, os.RWF_DSYNC if rng.random() < flushes / 2 else 0)
            at += size
    queue.submit()
    return count


def _discard(rig: Rig, rng: random.Random) -> None:
    offset, size = _extent(rig, rng)
    size = min(size * rng.choice((1, 1, 4, 16)), rig.size - offset)
    fcntl.ioctl(rig.file, _BLKDISCARD, struct.pack("QQ", offset, size))


def _fold_or_seal(rig: Rig, rng: random.Random) -> None:
    rig.message(rng.choice(("fold", "seal")))


def _crypt(rig: Rig, rng: random.Random) -> str:
    return rng.choice(_WIDE_CRYPTS if rig.shape.wide else _CRYPTS)


def _forward(rig: Rig, rng: random.Random) -> None:
    rig.message(f"crypt {_crypt(rig, rng)}")
    if rng.random() < 0.5:
        rig.message(f"forward {rng.choice(('off', 'write', 'write', 'read', 'reread'))}")


def _converge(rig: Rig, rng: random.Random) -> None:
    if rig.status()["job"] not in ("converge", "erase"):
        rig.message(f"crypt {_crypt(rig, rng)}")
        rig.message("converge start")
    elif rng.random() < 0.2:
        rig.message(rng.choice(("converge stop", f"crypt {_crypt(rig, rng)}")))


def _pin(rig: Rig, rng: random.Random) -> None:
    offset, size = _extent(rig, rng)
    sectors = f"{offset // 512} {min(size * 16, rig.size - offset) // 512}"
    rig.message(f"pin {sectors} {_crypt(rig, rng)}" if rng.random() < 0.7 else f"unpin {sectors}")


def _mirror(rig: Rig, rng: random.Random) -> None:
    sides = rig.sides()
    if len(sides) == 1:
        rig.message(f"mirror add {rng.choice(_WIDE_CRYPTS)}")
    elif set(sides.values()) == {"live"}:
        rig.message(f"mirror {rng.choice(('use', 'drop'))} {rng.randrange(2)}")
    elif "filling" in sides.values() and rng.random() < 0.1:
        rig.message(f"mirror drop {1 - int(rig.status()['read_side'])}")


def _grow(rig: Rig, rng: random.Random) -> None:
    """By whole flakes, so that the volume often ends inside a nugget."""
    flakes = rig.shape.size // rig.shape.flake_size
    size = rig.size + rng.randint(flakes // 16, flakes // 3) * rig.shape.flake_size
    if size <= 2 * rig.shape.size and rng.random() < 0.5 and rig.message(f"grow {size // 512}"):
        rig.map_all()


def _shrink(rig: Rig, rng: random.Random) -> None:
    """Mostly once the last has ended. Overwriting whole nuggets first gives it homes to move."""
    flake, nugget = rig.shape.flake_size, rig.shape.size // rig.shape.nuggets
    least, now = rig.shape.size // flake // 3, rig.size // flake
    if rig.shape.version == 1 or (rig.status()["job"] == "shrink" and rng.random() < 0.8):
        return
    if now < 2 * least:
        if rig.message(f"grow {rig.shape.size // 512}"):
            rig.map_all()
        return
    for _ in range(min(rig.shape.nuggets, 12)):
        write(rig, rng.randrange(max(rig.size // nugget, 1)) * nugget, nugget, 0, os.RWF_DSYNC)
        rig.queue.submit()
        rig.queue.wait()
    rig.shrink(rng.randrange(least, now) * flake)


def _rekey(rig: Rig, rng: random.Random) -> None:
    if rig.shape.version > 1 and rng.random() < 0.8:
        rig.rekey()


def _file_step(root: Path, rng: random.Random) -> None:
    path = root / f"d{rng.randrange(3)}" / f"f{rng.randrange(6)}"
    path.parent.mkdir(exist_ok=True)
    action = rng.random()
    if action < 0.75:
        file = os.open(path, os.O_WRONLY | os.O_CREAT)
        blocks = (_heading().ljust(4096, b"x") for _ in range(rng.choice((1, 2, 8, 24))))
        os.pwrite(file, b"".join(blocks), 4096 * rng.randrange(32))
        if rng.random() < 0.6:
            os.fsync(file)
        os.close(file)
    elif action < 0.85 and path.exists():
        path.rename(path.with_name(f"f{rng.randrange(6)}"))
    elif action < 0.95:
        path.unlink(missing_ok=True)
    else:
        shutil.rmtree(path.parent)


def _use_filesystem(rig: Rig, rng: random.Random, mkfs: str) -> None:
    root = MOUNT_POINT
    volumes.run(*mkfs.split(), rig.path)
    # The first message marks on the timeline that the filesystem exists.
    rig.message("seal")
    volumes.run("mount", "-o", rng.choice(("discard", "nodiscard")), rig.path, root)
    directory = os.open(root, os.O_RDONLY)
    try:
        for step in range(1, 200):
            _file_step(root, rng)
            if step % 20 == 0:
                _fold_or_seal(rig, rng)
            if step % 60 == 0:
                os.sync()
                fcntl.ioctl(directory, _FITRIM, struct.pack("3Q", 0, rig.size, 0))
    finally:
        os.close(directory)
        volumes.run("umount", root)


@dataclass(frozen=True)
class Workload:
    shapes: tuple[Shape, ...]
    # Each sends messages, now and then.
    steps: tuple[Step, ...] = ()
    # The background jobs that some cut must interrupt.
    jobs: tuple[str, ...] = ()
    # If given, a history starts with this command and work on files.
    mkfs: str = ""
    fsck: str = ""

    def shape(self, seed: int, rng: random.Random, version: int | None) -> Shape:
        """With no version given, one history in four has format 1."""
        shape = self.shapes[seed % len(self.shapes)]
        if version == 1 or (not version and seed % 4 == 1):
            shape = replace(shape, version=1, free_slots=0, far=False, partial_writes=False)
        shape = replace(shape, shrinks=_shrink in self.steps)
        return replace(shape, counter=seed % 3 != 1, held_percentage=rng.choice((50, 90, 100)))

    def begin(self, rig: Rig, rng: random.Random) -> None:
        if self.mkfs:
            _use_filesystem(rig, rng, self.mkfs)
            return
        for _ in range(4):
            self._scribble(rig, rng, 120 if self.steps else 250, patient=True)

    def resume(self, rig: Rig, rng: random.Random) -> None:
        if self.steps and rng.random() < 0.5:
            rng.choice(self.steps)(rig, rng)
        self._scribble(rig, rng, rng.choice((3, 8, 16)), patient=False)

    def _scribble(self, rig: Rig, rng: random.Random, requests: int, patient: bool) -> None:
        flushes = rng.choice((0.01, 0.1, 0.25))
        depth = rng.choice((0, 4, 16, 32))
        while requests > 0:
            requests -= _burst(rig, rng, flushes)
            if rng.random() < 0.15:
                _discard(rig, rng)
            if rng.random() < (0.04 if patient else 0.15):
                _fold_or_seal(rig, rng)
            if self.steps and rng.random() < 0.15:
                rng.choice(self.steps)(rig, rng)
            # Background jobs yield to a user who never pauses.
            if self.steps and patient and rng.random() < 0.15:
                time.sleep(rng.choice((0.01, 0.03, 0.12)))
            rig.queue.wait(depth)


# Few spares, so that merges never stop. More than 64 nuggets give the tree a second level.
_SMALL = (
    Shape(4096, 8, 16, 3, free_slots=2, partial_writes=True),
    Shape(512, 4, 70, 8, free_slots=1),
    Shape(1024, 32, 8, 2, wide=True, free_slots=1, partial_writes=True),
    Shape(512, 128, 5, 2, free_slots=4, far=True),
    Shape(2048, 1, 66, 16, partial_writes=True),
    Shape(4096, 128, 3, 1, free_slots=4, far=True),
    Shape(4096, 32, 6, 4, wide=True, free_slots=3),
)

WORKLOADS = {
    "raw": Workload(_SMALL),
    "ext4": Workload(
        (Shape(4096, 32, 80, 3, free_slots=2, far=True), Shape(1024, 128, 80, 2, free_slots=4)),
        mkfs="mkfs.ext4 -q -b 4096 -J size=4 -E lazy_journal_init",
        fsck="e2fsck -f -n",
    ),
    "f2fs": Workload(
        (Shape(4096, 128, 104, 2, free_slots=4, far=True), Shape(4096, 128, 104, 2, free_slots=2)),
        mkfs="mkfs.f2fs -q",
        fsck="fsck.f2fs -f --dry-run",
    ),
    "forward": Workload(_SMALL, (_forward,)),
    "converge": Workload(_SMALL, (_converge,), ("converge", "erase")),
    "pin": Workload(_SMALL, (_pin, _pin, _forward), ("pin",)),
    "mirror": Workload(_SMALL, (_mirror,), ("fill", "drop")),
    "grow": Workload(_SMALL, (_grow,)),
    "shrink": Workload(_SMALL, (_shrink, _shrink, _shrink, _grow), ("shrink",)),
    "rekey": Workload(_SMALL, (_rekey,), ("rekey",)),
    "everything": Workload(
        _SMALL, (_forward, _converge, _pin, _mirror, _mirror, _grow, _shrink, _rekey)
    ),
}
