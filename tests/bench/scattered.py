# SPDX-License-Identifier: GPL-2.0
"""Scattered overwrites of a small, full volume whose drive flushes slowly, and reads afterwards."""

from .figures import Ratio, Table
from .script import GIB, MIB, SLOT, Fio, Script
from .targets import XTS, Crypt, Strongbox, Target, alternate
from .throughput import SIMD, direct

_DRIVE = "/dev/loop7"
_SIZE = GIB
# As many for each nugget as the run for write amplification makes.
_FEW = 2 * 2048 * 4096
_READS = (("1M", 1), ("128k", 2))


def _pair() -> tuple[Strongbox, Crypt]:
    script = Script("uml", memory_mib=4500)
    end = 2 * SLOT // 512 - 8
    # Flushes reach both parts, and nothing else the second. With no delay of 50 ms, dm-delay
    # would spin on the guest's only CPU.
    paths = " ".join(f"/dev/nullb0 {end} {ms}" for ms in (0, 50, 30))
    table = f"0 {end} linear /dev/nullb0 0\\n{end} 8 delay {paths}\\n"
    script.do(
        f"modprobe null_blk memory_backed=1 cache_size=1 gb={2 * SLOT // GIB} irqmode=2 "
        "completion_nsec=1000000 hw_queue_depth=256 max_sectors=1024",
        f"printf '{table}' | dmsetup create slow",
        "dmsetup mknodes",
        # It has no FUA, so that each such write costs a flush too.
        f"losetup --direct-io=on {_DRIVE} /dev/mapper/slow",
    )
    ours = Strongbox(script, SIMD.default_crypt, _DRIVE, _SIZE)
    targets = ours, Crypt(script, XTS, _DRIVE, _SIZE)
    for target in targets:
        direct(target, "write", _SIZE, 4, bs="1M")
    return targets


def _cold_reads(volume: Strongbox, rounds: int) -> list[list[Fio]]:
    def read(size: str, depth: int) -> Fio:
        volume.chill()
        return direct(volume, "read", 128 * MIB, depth, bs=size)

    return [[read(*kind) for _ in range(rounds)] for kind in _READS]


def measure(rounds: int) -> Table:
    seeds = iter(range(1, 100))

    def scatter(target: Target, size: int = 128 * MIB) -> Fio:
        return target.script.fio(
            target.path, direct=1, ioengine="libaio", rw="randwrite", size=_SIZE, io_size=size,
            iodepth=32, norandommap=1, randseed=next(seeds), end_fsync=1,
        )  # fmt: skip

    targets = _pair()
    volume = targets[0]
    before = _cold_reads(volume, rounds)
    scatter(volume, _FEW)
    after = {"2 overwrites of each nugget": _cold_reads(volume, rounds)}
    writes = alternate(targets, rounds, scatter)
    after[f"{(rounds + 1) * 16} more"] = _cold_reads(volume, rounds)
    volume.script.run("scattered overwrites")

    def row(name: str, ours: list[Fio], theirs: list[Fio]) -> list[str | Ratio]:
        ratio = Ratio(*([job.mib_per_second for job in jobs] for jobs in (ours, theirs)))
        return [name, ratio, ratio.sides]

    table = Table("A full 1 GiB volume, with flushes of 30 ms", ["Work", "Ratio", "MiB/s"])
    table.rows.append(row("Random 4 KiB overwrites at depth 32, against AES-256-XTS", *writes))
    for when, reads in after.items():
        for (size, depth), now, then in zip(_READS, reads, before, strict=True):
            name = f"Sequential {size} reads at depth {depth} after {when}, against before"
            table.rows.append(row(name, now, then))
    return table
