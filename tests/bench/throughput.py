# SPDX-License-Identifier: GPL-2.0
"""Direct I/O to the raw device, against a peer on the same RAM disk."""

from collections.abc import Callable
from dataclasses import dataclass

from lab.commands import note

from .figures import Ratio, Table
from .script import GIB, KIB, MIB, Fio, Script
from .targets import ADIANTUM, AEAD_CHACHA, AEAD_GCM, XTS, Crypt, Strongbox, Target, alternate

SPAN = 256 * MIB
NUGGET = 512 * KIB
# Eight times what the default cache covers, and 25 times the spares.
WIDE_SPAN = 16 * GIB

SEQUENTIAL = "sequential"
RANDOM = "random 4 KiB"
WIDE = "random 4 KiB over 16 GiB"
_PHASES = ("first write", "overwrite", "read")


@dataclass(frozen=True)
class Row:
    work: str
    crypt: str
    peer: str


ROWS = {
    "armhf": [
        Row(SEQUENTIAL, "chacha20", XTS),
        Row(RANDOM, "chacha20", XTS),
        Row(WIDE, "chacha20", XTS),
        Row(SEQUENTIAL, "chacha12", ADIANTUM),
        Row(SEQUENTIAL, "chacha8", ADIANTUM),
    ],
    "uml-portable": [Row(SEQUENTIAL, "chacha20", XTS)],
    "uml": [
        Row(SEQUENTIAL, "chacha20", AEAD_CHACHA),
        Row(RANDOM, "chacha20", AEAD_CHACHA),
        Row(WIDE, "chacha20", AEAD_CHACHA),
        Row(SEQUENTIAL, "aes128-ctr", AEAD_GCM),
        Row(SEQUENTIAL, "aes256-xts", AEAD_GCM),
        Row(SEQUENTIAL, "chacha20", XTS),
    ],
}
QUICK_ROWS = [row for row in ROWS["uml"] if row.work == SEQUENTIAL]
TITLES = {
    "armhf": "Cortex-A15, instruction time",
    "uml-portable": "x86-64, portable C",
    "uml": "x86-64, SIMD",
}


def direct(target: Target, rw: str, size: int, depth: int, **options: object) -> Fio:
    """In whole batches, since a system call costs User-Mode Linux more than a flake does."""
    return target.script.fio(
        target.path, direct=1, ioengine="libaio", rw=rw, size=size, iodepth=depth,
        iodepth_batch_submit=depth, iodepth_batch_complete_max=depth, end_fsync=1,
        iodepth_batch_complete_min=depth, gtod_reduce=1, **options,
    )  # fmt: skip


def _share(target: Target) -> int:
    """Emulation is slow, and dm-crypt's rate does not depend on how much it has done."""
    if target.script.guest != "armhf":
        return 1
    return 32 if isinstance(target, Crypt) else 4


def _sequential(target: Target) -> list[Fio]:
    def job(rw: str) -> Fio:
        return direct(target, rw, SPAN // _share(target), 8, bs="1M")

    target.reformat()
    first, again = job("write"), job("write")
    target.chill()
    return [first, again, job("read")]


def _random(target: Target) -> list[Fio]:
    def job(rw: str) -> Fio:
        return direct(target, rw, SPAN, 128, io_size=SPAN // _share(target))

    target.reformat()
    first, again = job("randwrite"), job("randwrite")
    target.chill()
    return [first, again, job("randread")]


def _wide(target: Target) -> list[Fio]:
    """The drive cannot hold the span, so each nugget has two flakes: one for a merge to keep."""

    # fio's fixed seed gives every job the same nuggets.
    def job(rw: str, size: int) -> Fio:
        ios = WIDE_SPAN // NUGGET // (_share(target) if isinstance(target, Crypt) else 1)
        return direct(
            target, rw, WIDE_SPAN, 128, bs=size, blockalign=NUGGET, io_size=ios * size,
            norandommap=1,
        )  # fmt: skip

    target.reformat()
    first, again = job("randwrite", 8 * KIB), job("randwrite", 4 * KIB)
    target.chill()
    return [first, again, job("randread", 4 * KIB)]


_WORKS: dict[str, Callable[[Target], list[Fio]]] = {
    SEQUENTIAL: _sequential,
    RANDOM: _random,
    WIDE: _wide,
}


def measure(guest: str, row: Row, rounds: int) -> list[Ratio]:
    script = Script(guest, memory_mib=3000)
    targets = (Strongbox(script, row.crypt), Crypt(script, row.peer))
    # Loads fio's pages from the host, which an ARM guest's clock would count.
    direct(targets[1], "write", MIB, 4)
    ours, theirs = alternate(targets, rounds, _WORKS[row.work])
    script.run(f"{row.work}, {row.crypt} against {row.peer}")

    def rates(runs: list[list[Fio]], phase: int) -> list[float]:
        return [run[phase].mib_per_second for run in runs]

    return [Ratio(rates(ours, phase), rates(theirs, phase)) for phase in range(len(_PHASES))]


def table(guest: str, rows: list[Row], rounds: int) -> Table:
    result = Table(TITLES[guest], ["Work", "Against", *map(str.capitalize, _PHASES), "MiB/s"])
    for row in rows:
        ratios = measure(guest, row, 1 if (guest, row.work) == ("armhf", WIDE) else rounds)
        sides = "; ".join(ratio.sides for ratio in ratios)
        result.rows.append([f"{row.work}, `{row.crypt}`", row.peer, *ratios, sides])
        note(" | ".join(map(str, result.rows[-1])))
    return result
