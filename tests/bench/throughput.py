# SPDX-License-Identifier: GPL-2.0
"""Direct I/O to the raw device, against a peer on the same RAM disk."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from lab.commands import note

from .figures import Ratio, Table
from .script import GIB, KIB, MIB, Fio, Script
from .targets import ADIANTUM, AEAD_CHACHA, AEAD_GCM, XTS, Crypt, Strongbox, Target, alternate

SPAN = 256 * MIB
NUGGET = 512 * KIB
# Its leaves take 128 MiB, and it has 25 times as many nuggets as there are spares.
WIDE_SPAN = 16 * GIB

SEQUENTIAL = "sequential"
RANDOM = "random 4 KiB"
WIDE = "random 4 KiB over 16 GiB"
_PHASES = ("first write", "overwrite", "read")


@dataclass(frozen=True)
class Row:
    work: str
    peers: tuple[str, ...]
    # If not the one that format picks on that CPU.
    crypt: str = ""


@dataclass(frozen=True)
class Board:
    title: str
    guest: str
    default_crypt: str
    rows: tuple[Row, ...]
    # QEMU has no 64-bit ARM that lacks AES and SHA instructions, so their drivers are left out.
    without_extensions: bool = False


def _each_work(*peers: str) -> tuple[Row, ...]:
    return tuple(Row(work, peers) for work in (SEQUENTIAL, RANDOM, WIDE))


ARM64 = Board("Cortex-A53 with AES instructions", "arm64", "aegis256x2", _each_work(XTS))
ARM64_PLAIN = Board(
    "Cortex-A53 without them", "arm64", "chacha12-nh", _each_work(ADIANTUM, XTS), True
)
ARMHF = Board(
    "Cortex-A15",
    "armhf",
    "chacha12-nh",
    (*_each_work(ADIANTUM, XTS), Row(SEQUENTIAL, (XTS,), "chacha20")),
)
SIMD = Board(
    "x86-64 with AES instructions",
    "uml",
    "aegis256x2",
    (
        *_each_work(XTS, AEAD_GCM),
        Row(SEQUENTIAL, (AEAD_CHACHA,), "chacha20"),
        Row(RANDOM, (AEAD_CHACHA,), "chacha20"),
    ),
)
PORTABLE = Board(
    "x86-64, portable C", "uml-portable", "chacha12-nh", (Row(SEQUENTIAL, (XTS,), "chacha20"),)
)
QUICK = replace(SIMD, rows=tuple(row for row in SIMD.rows if row.work == SEQUENTIAL))

_EXTENSION_DRIVERS = "cpu_feature_match_AES_init,cpu_feature_match_SHA2_init,ghash_ce_mod_init"


def direct(target: Target, rw: str, size: int, depth: int, **options: object) -> Fio:
    """In whole batches, since a system call costs User-Mode Linux more than a flake does."""
    return target.script.fio(
        target.path, direct=1, ioengine="libaio", rw=rw, size=size, iodepth=depth,
        iodepth_batch_submit=depth, iodepth_batch_complete_max=depth, end_fsync=1,
        iodepth_batch_complete_min=depth, gtod_reduce=1, **options,
    )  # fmt: skip


def _share(target: Target) -> int:
    """Emulation is slow, and dm-crypt's rate does not depend on how much it has done."""
    if not target.script.counts_instructions:
        return 1
    return 16 if isinstance(target, Crypt) else 4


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


def _script_for(board: Board) -> Script:
    if not board.without_extensions:
        return Script(board.guest, memory_mib=3000)
    script = Script(board.guest, 3000, arguments=[f"initcall_blacklist={_EXTENSION_DRIVERS}"])
    script.do("if grep '^driver.*-ce$' /proc/crypto; then exit 1; fi")
    return script


def measure(board: Board, row: Row, rounds: int) -> list[list[Ratio]]:
    """For each peer, a ratio for each phase."""
    script = _script_for(board)
    crypt = row.crypt or board.default_crypt
    targets = (Strongbox(script, crypt), *(Crypt(script, peer) for peer in row.peers))
    # Loads fio's pages from the host, which an ARM guest's clock would count.
    direct(targets[1], "write", MIB, 4)
    if script.counts_instructions and row.work == WIDE:
        rounds = 1
    ours, *peers = alternate(targets, rounds, _WORKS[row.work])
    script.run(f"{row.work}, {crypt}")

    def rates(runs: list[list[Fio]], phase: int) -> list[float]:
        return [run[phase].mib_per_second for run in runs]

    phases = range(len(_PHASES))
    return [[Ratio(rates(ours, n), rates(theirs, n)) for n in phases] for theirs in peers]


def table(board: Board, rounds: int) -> Table:
    result = Table(board.title, ["Work", "Against", *map(str.capitalize, _PHASES), "MiB/s"])
    for row in board.rows:
        work = f"{row.work}, `{row.crypt}`" if row.crypt else row.work
        for peer, ratios in zip(row.peers, measure(board, row, rounds), strict=True):
            result.rows.append([work, peer, *ratios, "; ".join(each.sides for each in ratios)])
            note(" | ".join(map(str, result.rows[-1])))
    return result
