# SPDX-License-Identifier: GPL-2.0
"""Helpers for the tests of key slots, and the states that a power cut could leave them in."""

import itertools
import json
import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from . import CHEAP, KEYSLOTS, PASSPHRASE, Word, dump, forge, peek, run, strongbox

_SECTOR = 512
# With the near copies of the superblock. flushes.c has this size too.
_HEAD = KEYSLOTS + 65536


def add(image: Path, passphrase: str, *options: Word) -> None:
    strongbox("key", "add", image, *(options or CHEAP), stdin=f"{PASSPHRASE}\n{passphrase}\n")


def opens(image: Path, passphrase: str) -> bool:
    done = strongbox("key", "test", image, stdin=passphrase + "\n", status=None)
    assert done.returncode in (0, 2), done.stderr
    return done.returncode == 0


def slots(image: Path) -> list[int]:
    return [slot["slot"] for slot in dump(image)["keyslots"]]


def argon2(memory_mib: int) -> tuple[Word, ...]:
    return "--pbkdf-memory", memory_mib << 10, "--pbkdf-force-iterations", 4, "--pbkdf-parallel", 1


def header(image: Path) -> Any:
    return json.loads(peek(image, 4096, 12288).rstrip(b"\0"))


def unbind(image: Path) -> None:
    """Gives the header the layout of release 1.0."""

    def edit(luks: Any) -> None:
        digest = luks["digests"]["0"]
        luks["digests"]["0"] = digest | {"keyslots": [], "digest": "A" * 43 + "="}
        luks["digests"]["1"] = digest | {"segments": []}
        luks["segments"]["0"]["offset"] = str(KEYSLOTS)

    forge.edit_luks(image, edit)


def _torn(before: bytes, after: bytes) -> Iterator[bytes]:
    places = [slice(at, at + _SECTOR) for at in range(0, _HEAD, _SECTOR)]
    changed = [place for place in places if before[place] != after[place]]
    if not changed:
        return
    # The module changes superblocks, and has tests of its own for that.
    if changed[0].start >= KEYSLOTS:
        yield after
        return
    some = random.Random(len(changed)).sample(changed, len(changed) // 2)
    for written in (changed[:1], changed[1:], some, changed):
        state = bytearray(before)
        for place in written:
            state[place] = after[place]
        yield bytes(state)


def cut_states(image: Path, *words: Word, **options: Any) -> Iterator[bytes]:
    """Runs a command. Gives the drive's start at each of its flushes, and torn between them."""
    library, log = image.with_name("flushes.so"), image.with_name("flushes")
    run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("flushes.c"))
    log.write_bytes(peek(image, 0, _HEAD))
    watch = {"LD_PRELOAD": str(library), "FLUSHED_IMAGE": str(image), "FLUSHED_LOG": str(log)}
    run(*words, env=os.environ | watch, **options)
    flushed = [peek(log, at, _HEAD) for at in range(0, log.stat().st_size, _HEAD)]
    assert flushed[-1] == peek(image, 0, _HEAD), "its last write was not flushed"
    assert flushed[-1] != flushed[0]
    return itertools.chain.from_iterable(itertools.starmap(_torn, itertools.pairwise(flushed)))
