# SPDX-License-Identifier: GPL-2.0
"""What must hold of a volume after a power cut."""

import contextlib
from collections.abc import Iterator

import reader
from guest import volumes
from reader import audit

from .cache import Cache, Contents
from .rig import MOUNT_POINT, Rig
from .timeline import DRIVE

_CLEAN = {"state": "rw", "integrity_errors": "0", "healed": "0", "bad_copies": "0"}


class Broken(AssertionError):
    pass


@contextlib.contextmanager
def succeeding(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, reader.Damaged) as error:
        raise Broken(f"{what} fails: {error}") from None


def flakes(rig: Rig, promised: Cache) -> Contents:
    """P3, for every flake. Gives what they hold."""
    contents, each = {}, rig.shape.flake_size // rig.shape.unit
    with succeeding("a read"):
        for number, data in enumerate(rig.units()):
            if not promised.allows(number, data):
                flake = number // each
                raise Broken(f"flake {flake} is neither as last flushed, nor as written since")
            if data != promised.zero:
                contents[number] = data
    if each > 1 and (torn := promised.torn(contents, each)) is not None:
        raise Broken(f"flake {torn // each} has only some of a write")
    return contents


def policy(rig: Rig, promised: Cache) -> Contents:
    found = rig.policy()
    if not promised.allows(0, found):
        raise Broken(f"the policy has gone back to {found.rstrip(bytes(1)).decode()}")
    return {0: found}


def other_side(rig: Rig, contents: Contents) -> bool:
    """If there is a live mirror, it must agree. Changes the side that is read."""
    if list(rig.sides().values()) != ["live", "live"]:
        return False
    rig.message(f"mirror use {1 - int(rig.status()['read_side'])}")
    flakes(rig, Cache(rig.shape.unit, contents))
    return True


def status(rig: Rig) -> dict[str, str]:
    """A second copy or a mirror must not have hidden any damage."""
    fields = rig.status()
    if rig.split_superblock:
        fields["bad_copies"] = "0"
    if not _CLEAN.items() <= fields.items():
        raise Broken(f"the status is {fields}")
    return fields


@contextlib.contextmanager
def audited(rig: Rig) -> Iterator[reader.Image]:
    """The closed volume, as the independent reader sees it."""
    with succeeding("the reader"), reader.Image(rig.media[DRIVE].drive.file, rig.key) as image:
        excused = "the super block" if rig.split_superblock else ()
        if problems := [line for line in audit.problems(image) if not line.startswith(excused)]:
            raise Broken(f"the reader finds that {problems[0]}")
        yield image


def surplus(image: reader.Image) -> list[range]:
    """The cells beyond the volume's end that were ever used, and that a shrink has to erase."""
    return [
        region.layout.cell_of(number)
        for region in image.regions
        for number in region.touched()
        if (region.entry.first_nugget + number) * image.superblock.nugget_size >= image.size
    ]


def jobs_done(image: reader.Image, interrupted: reader.State) -> None:
    """Jobs that resumed from their recorded progress have skipped nothing."""
    state, sectors = image.state, image.flake_size // 512
    converged = interrupted.converge != "idle"
    if state.rekeys != image.superblock.rekeys or image.keys.old:
        raise Broken("the rekey has not ended")
    if surplus(image):
        raise Broken("the shrink has not ended")
    written = []
    for side in (side for side in (0, 1) if state.sides[side] == "live"):
        written.append([flake.index for flake in image.flakes(side)])
        for flake in image.flakes(side):
            pinned = (
                p.crypt for p in state.pins if 0 <= flake.index * sectors - p.sector < p.sectors
            )
            due = next(pinned, state.crypts[side] if converged else flake.crypt)
            if flake.crypt != due:
                raise Broken(f"flake {flake.index} of side {side} is in {flake.crypt}, not {due}")
    if written[0] != written[-1]:
        raise Broken("the sides hold different flakes")


def filesystem(rig: Rig, fsck: str) -> None:
    """It mounts, which replays its log. Then all its files read, and fsck finds no fault."""
    # The page cache may hold blocks of another state.
    volumes.drop_cache(rig.path)
    volumes.run("mount", rig.path, MOUNT_POINT)
    try:
        with succeeding("reading a file"):
            for path in MOUNT_POINT.glob("*/*"):
                path.read_bytes()
    finally:
        volumes.run("umount", MOUNT_POINT)
    # What mount read while probing is stale too, since F2FS writes past that cache.
    volumes.drop_cache(rig.path)
    volumes.run(*fsck.split(), rig.path)


def erased(rig: Rig, extents: list[range]) -> None:
    for blocks in extents:
        data = rig.media[DRIVE].drive.read(blocks.start * reader.BLOCK, len(blocks) * reader.BLOCK)
        if data != bytes(len(data)):
            raise Broken(f"what was dropped or cut off at block {blocks.start} is not erased")
