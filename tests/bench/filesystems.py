# SPDX-License-Identifier: GPL-2.0
"""Files and databases on real filesystems, against AES-256-XTS."""

import itertools
import statistics

from .figures import Ratio, Table
from .script import GIB, KIB, MIB, Capture, Fio, Script
from .targets import XTS, Crypt, Strongbox, Target, alternate

SIZES = {"4 KiB": 4 * KIB, "512 KiB": 512 * KIB, "5 MiB": 5 * MIB, "40 MiB": 40 * MIB}
_CALL = 128 * KIB
_MAKE = {
    "f2fs": "mkfs.f2fs -q -f -t 0",
    "ext4": "mkfs.ext4 -qF -E nodiscard,lazy_itable_init=0,lazy_journal_init=0 -J size=16 -N 4096",
    "nilfs2": "mkfs.nilfs2 -q -f -K",
}
_OPTIONS = {"f2fs": "nodiscard", "ext4": "data=ordered", "nilfs2": "nogc"}
_TRANSACTIONS = 2000


def _pair(script: Script, kind: str, size: int) -> tuple[Target, Target]:
    targets = (Strongbox(script, size=size), Crypt(script, XTS, size=size))
    for target in targets:
        script.do(
            f"{_MAKE[kind]} {target.path}",
            f"mkdir {target.name}",
            f"mount -t {kind} -o {_OPTIONS[kind]} {target.path} {target.name}",
        )
    return targets


def _file_job(target: Target, rw: str, size: int) -> Fio:
    """Each loop drops the file's cached pages first, and moves the whole file once."""
    return target.script.fio(
        f"{target.name}/{size}", ioengine="sync", sync=1, invalidate=1, rw=rw, size=size,
        bs=min(size, _CALL), loops=max(1, min(30, 5 * MIB // size)), fadvise_hint=0,
    )  # fmt: skip


def _speeds(runs: list[Fio]) -> list[float]:
    """In calls per millisecond: fio's own total is too coarse for a small file."""
    return [1 / run.mean_ms for run in runs]


def paper(guest: str, kind: str, rounds: int) -> Table:
    """The StrongBox paper's test."""
    patterns = ("read", "randread", "write", "randwrite")
    cases = list(itertools.product(SIZES.values(), patterns))
    script = Script(guest, memory_mib=3000)
    targets = _pair(script, kind, 2 * GIB)
    for target, size in itertools.product(targets, SIZES.values()):
        script.fio(f"{target.name}/{size}", rw="write", size=size, bs=4 * KIB, end_fsync=1)
    ours, theirs = alternate(
        targets, rounds, lambda target: {(s, rw): _file_job(target, rw, s) for s, rw in cases}
    )
    script.run(f"files on {kind}")

    def ratio(size: int, rw: str) -> Ratio:
        a, b = (_speeds([run[size, rw] for run in runs]) for runs in (ours, theirs))
        return Ratio(a, b)

    def mean(direction: str) -> Ratio:
        pairs = (ratio(size, rw).pairs for size, rw in cases if direction in rw)
        means = [statistics.harmonic_mean(each) for each in zip(*pairs, strict=True)]
        return Ratio(means, [1] * rounds)

    columns = ["File", "Read", "Random read", "Write", "Random write"]
    table = Table(f"Synchronous files on {kind}, in {guest}", columns)
    table.rows = [[name, *(ratio(size, rw) for rw in patterns)] for name, size in SIZES.items()]
    table.rows.append(["harmonic mean", mean("read"), "", mean("write"), ""])
    return table


def _full_f2fs(guest: str, rounds: int) -> list[list[str | Ratio]]:
    def rewrite(target: Target) -> Fio:
        return _file_job(target, "write", 40 * MIB)

    script = Script(guest, memory_mib=3000)
    targets = _pair(script, "f2fs", 512 * MIB)
    empty = alternate(targets, rounds, rewrite)
    for target in targets:
        # Small files with holes between them leave F2FS no free segment to append to.
        script.do(
            f"mkdir {target.name}/fill",
            f"split -a4 -d -b 256K /dev/zero {target.name}/fill/ 2>/dev/null || sync",
            f"rm {target.name}/fill/*[02468]0 && sync",
        )
    full = alternate(targets, rounds, rewrite)
    script.run("a nearly full F2FS")
    ours, theirs = _speeds(full[0]), _speeds(full[1])
    return [
        ["40 MiB synchronous write, F2FS 95% full, against AES-256-XTS", Ratio(ours, theirs)],
        ["the same, against StrongBox when empty", Ratio(ours, _speeds(empty[0]))],
        ["AES-256-XTS when full, against itself when empty", Ratio(theirs, _speeds(empty[1]))],
    ]


def _sqlite(guest: str, kind: str, rounds: int) -> list[str | Ratio]:
    def transactions(target: Target) -> Capture:
        return script.timed(f"sqlite3 {target.name}/db <sql")

    script = Script(guest)
    script.do(
        "echo 'CREATE TABLE IF NOT EXISTS t(k, v); CREATE INDEX IF NOT EXISTS i ON t(k);' >sql",
        f"yes 'INSERT INTO t VALUES(random(), randomblob(200));' | head -{_TRANSACTIONS} >>sql",
    )
    times = alternate(_pair(script, kind, 2 * GIB), rounds, transactions)
    script.run(f"SQLite on {kind}")
    ours, theirs = ([_TRANSACTIONS * 1e9 / int(run.text) for run in runs] for runs in times)
    return [f"SQLite transactions on {kind}, against AES-256-XTS", Ratio(ours, theirs)]


def hard_cases(guest: str, rounds: int) -> Table:
    rows = [*_full_f2fs(guest, rounds), *(_sqlite(guest, k, rounds) for k in ("f2fs", "ext4"))]
    return Table(f"Full filesystems and databases, in {guest}", ["Work", "Speed"], [*rows])
