# SPDX-License-Identifier: GPL-2.0
"""A drive that takes 1 ms for each request: queue depth, and the tail of read latency."""

from collections.abc import Callable

from .figures import Ratio, Table
from .script import GIB, MIB, SLOT, Fio, Script
from .targets import XTS, Crypt, Strongbox, Target, alternate
from .throughput import SIMD, SPAN, direct

DEPTHS = (1, 4, 16, 64)
_DRIVE = "/dev/nullb0"
_AWAY = 1 * GIB
# Rates that both targets can keep up, so that both bear the same writes.
_BULK: dict[str, object] = {"rw": "write", "bs": "1M", "iodepth": 4, "rate": "100m"}
_SCATTERED = _BULK | {"rw": "randwrite", "bs": "4k", "iodepth": 16, "rate": "8000k"}


def _pair(spares: int | None = None, free_slots: int | None = None) -> tuple[Strongbox, Crypt]:
    script = Script("uml", memory_mib=3000)
    # dm-delay rounds up to the timer tick, which is 10 ms in these guests.
    script.do(
        f"modprobe null_blk memory_backed=1 gb={2 * SLOT // GIB} irqmode=2 "
        "completion_nsec=1000000 hw_queue_depth=256 max_sectors=1024"
    )
    ours = Strongbox(script, SIMD.default_crypt, _DRIVE, spares=spares, free_slots=free_slots)
    targets = ours, Crypt(script, XTS, _DRIVE)
    for target in targets:
        for offset in (0, _AWAY):
            direct(target, "write", SPAN, 4, bs="1M", offset=offset)
    return targets


def depths(rounds: int) -> Table:
    def job(target: Target, rw: str, depth: int, ios: int) -> Fio:
        return target.script.fio(
            target.path, direct=1, ioengine="libaio", rw=rw, size=SPAN, iodepth=depth,
            number_ios=ios, end_fsync=1,
        )  # fmt: skip

    def work(target: Target) -> dict[tuple[str, int], Fio]:
        jobs = {}
        for depth in DEPTHS:
            target.chill()
            # As many reads as the span has leaves: about two in three must fetch one first.
            jobs["cold read", depth] = job(target, "randread", depth, 512)
            direct(target, "read", SPAN, 16, bs="512k")
            jobs["read", depth] = job(target, "randread", depth, 250 * depth)
            jobs["write", depth] = job(target, "randwrite", depth, 250 * depth)
        return jobs

    targets = _pair()
    ours, theirs = alternate(targets, rounds, work)
    targets[0].script.run("queue depths")
    table = Table(
        "Random 4 KiB I/O on a 1 ms drive: MiB/s, StrongBox / AES-256-XTS",
        ["Queue depth", *map(str, DEPTHS)],
    )
    for name in ("read", "cold read", "write"):
        rates = ([[run[name, d].mib_per_second for run in runs] for runs in (ours, theirs)]
                 for d in DEPTHS)  # fmt: skip
        table.rows.append([name, *(Ratio(a, b).sides for a, b in rates)])
    return table


def _reads(target: Target, writes: dict[str, object] | None) -> Fio:
    common = {"direct": 1, "ioengine": "libaio", "size": SPAN}
    beside = (
        [common | writes | {"offset": _AWAY, "time_based": 1, "runtime": 600}] if writes else []
    )
    return target.script.fio(target.path, *beside, **common, rw="randread", number_ios=1500)


def _during_converge() -> Callable[[Target], Fio]:
    crypts = ["chacha12", "chacha20"]

    def work(target: Target) -> Fio:
        if not isinstance(target, Strongbox):
            return _reads(target, _BULK)
        target.message(f"crypt {crypts[0]}")
        crypts.reverse()
        target.message("converge start")
        reads = _reads(target, _BULK)
        # Fails the run if the sweep ended too early to be measured.
        target.script.do(f"dmsetup status {target.name} | grep -qE 'job=(converge|erase)'")
        return reads

    return work


def tail(rounds: int) -> Table:
    cases: dict[str, Callable[[Target], Fio]] = {
        "sequential writes, 100 MiB/s": lambda target: _reads(target, _BULK),
        "sequential writes, unlimited": lambda target: _reads(target, _BULK | {"rate": 0}),
        "2,000 random writes a second, each forcing a merge": lambda t: _reads(t, _SCATTERED),
        "`converge` between ChaCha crypts, and sequential writes at 100 MiB/s": _during_converge(),
    }
    targets = _pair(spares=SPAN // MIB // 8, free_slots=0)
    runs = {name: alternate(targets, rounds, work) for name, work in cases.items()}
    targets[0].script.run("tail latency")

    columns = ["During", "StrongBox against AES-256-XTS", "ms"]
    table = Table("99th percentile of 4 KiB read latency on a 1 ms drive", columns)
    for name, (ours, theirs) in runs.items():
        ratio = Ratio([r.p99_ms for r in ours], [r.p99_ms for r in theirs])
        table.rows.append([name, ratio, ratio.sides])
    return table
