# SPDX-License-Identifier: GPL-2.0
"""Histories and workloads for a rig. Workloads carry on whatever fails."""

import errno

from volumes import MIB

from .rig import FAILURES, Rig, succeeds

WIDE = ("--allow-crypts", "freestyle-min")


def mixed(rig, random, steps):
    """Yields whether each request succeeded."""
    for _ in range(steps):
        first = random.randrange(rig.flakes)
        count = min(random.choice((1, 1, 1, 2, 3, rig.nugget_flakes + 1)), rig.flakes - first)
        kind = random.choices("wWrdfFs", (45, 10, 20, 8, 8, 3, 3))[0]
        if kind == "w" and rig.sector_size < rig.flake_size and random.random() < 0.25:
            each = rig.flake_size // 512
            skip = random.randrange(each)
            yield rig.write_sectors(first * each + skip, random.randint(1, count * each - skip))
        elif kind == "w":
            yield rig.write(first, count, fua=random.random() < 0.1)
        elif kind == "W":
            # The second lands on the first, unless a commit comes between.
            yield rig.write(first, count)
            yield rig.write(first, count)
        elif kind == "r":
            yield rig.read(first, count)
        elif kind == "d":
            yield rig.discard(first, count)
        else:
            yield rig.flush() if kind == "f" else rig.order("fold" if kind == "F" else "seal")


def switching(rig, random):
    """Runs every background job. One that meets an error rests, so it is not waited for."""
    for message in (
        "crypt chacha12",
        "converge start",
        f"pin 0 {8 * rig.flake_size // 512} aes256-xts",
        "mirror add chacha8",
        "scrub start",
        "mirror drop 0",
    ):
        errors = (*FAILURES, errno.EBUSY, errno.EPERM, errno.ENOENT)
        yield succeeds(rig.message, message, errors=errors)
        yield from mixed(rig, random, 2)
        rig.wait_for_jobs(give_up=lambda: rig.faulty.counts().failed)


def scatter(rig, random, writes):
    """Single flakes, which take free slots or borrow spares, and lengthen the pending list."""
    for flake in random.sample(range(rig.flakes), writes):
        assert rig.write(flake)


def overflow(rig, random, writes):
    """More flakes than a used rig's homes have free slots, so that they borrow spares."""
    for nugget in random.sample(range(rig.flakes // rig.nugget_flakes), writes):
        assert rig.write(nugget * rig.nugget_flakes + random.randrange(2), 3)


def use(rig, random):
    rig.fill()
    assert rig.flush()
    scatter(rig, random, 24)
    overflow(rig, random, 6)
    assert rig.discard(rig.flakes - 2 * rig.nugget_flakes - 1, rig.nugget_flakes + 2)
    assert rig.order("fold")
    scatter(rig, random, 48)
    overflow(rig, random, 6)
    assert rig.flush()


def used_rig(new_drive, cleanup, random, layout="plain", mirror_crypt="chacha12", **arguments):
    """Closed, with a tree, borrowed spares, moved homes, shuffled nuggets, holes and spill."""
    arguments.setdefault("free_slots", 1)
    if layout == "mirror":
        arguments.setdefault("drive_size", 7 * MIB)
    if layout == "wide":
        # Freestyle is slow, so the flakes are few. A nugget has two expansion blocks.
        arguments = {"flake_size": 512, "nugget_flakes": 64, "nuggets": 10} | arguments
    rig = Rig(new_drive, cleanup, *(WIDE if layout == "wide" else ()), **arguments).open()
    if layout == "wide":
        rig.message("pin 40 48 freestyle-min")
    if layout == "mirror":
        rig.message(f"mirror add {mirror_crypt}")
    rig.wait_for_jobs()
    use(rig, random)
    rig.close()
    return rig
