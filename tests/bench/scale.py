# SPDX-License-Identifier: GPL-2.0
"""What grows with the volume's size, and what with the number of CPUs."""

import statistics

from .figures import Ratio, Table, number
from .script import GIB, KIB, MIB, Capture, Script
from .targets import Strongbox
from .throughput import direct

SIZES = {"1.6 TiB": 1638 * GIB, "16 TiB": 16384 * GIB, "160 TiB": 163840 * GIB}
_KEY = "--counter none --volume-key-file key"
# What neither programs nor files use, in KiB.
_KERNEL_MEMORY = """awk '/^MemTotal/ { n += $2 }
    /^(MemFree|Buffers|Cached|AnonPages|PageTables|SReclaimable):/ { n -= $2 }
    END { print n }' /proc/meminfo"""


def _milliseconds(runs: list[Capture]) -> str:
    return f"{number(statistics.median(int(run.text) for run in runs) / 1e6)} ms"


def sizes(rounds: int) -> Table:
    script = Script("uml", memory_mib=3000)
    script.do("head -c 32 /dev/urandom >key")
    runs = {}
    for name, size in SIZES.items():
        script.do(f"truncate -s {size + size // 16} drive", "loop=$(losetup -f --show drive)")
        formats, opens = [], []
        for _ in range(rounds):
            formats.append(
                script.timed(f"strongbox format $loop -q {_KEY} --no-keyslots --size {size}")
            )
            opens.append(script.timed(f"strongbox open $loop large {_KEY}"))
            script.do("strongbox close large")
        script.do(f"strongbox open $loop large {_KEY}")
        io = {"direct": 1, "ioengine": "libaio", "iodepth": 32, "number_ios": 40000}
        script.fio("/dev/mapper/large", rw="randwrite", norandommap=1, **io)
        used = script.capture(_KERNEL_MEMORY)
        script.do("strongbox close large")
        left = script.capture(_KERNEL_MEMORY)
        reopen = script.timed(f"strongbox open $loop large {_KEY}")
        script.do("strongbox close large", "losetup -d $loop", "rm drive")
        runs[name] = formats, opens, reopen, used, left
    script.run("large volumes")

    columns = ["Volume", "Format", "Open", "Open after 40,000 random writes", "Memory after them"]
    table = Table("Large volumes", columns)
    for name, (formats, opens, reopen, used, left) in runs.items():
        memory = (int(used.text) - int(left.text)) * KIB / MIB
        times = map(_milliseconds, (formats, opens, [reopen]))
        table.rows.append([name, *times, f"{memory:.0f} MiB"])
    return table


def _rates(cpus: int) -> list[float]:
    script = Script("debian", cpus=cpus)
    script.do("modprobe brd")
    volume = Strongbox(script)
    jobs = [direct(volume, rw, 64 * MIB, 8, bs="1M") for rw in ("write", "write", "write", "read")]
    script.run(f"{cpus} of 2 CPUs")
    return [job.mib_per_second for job in jobs[2:]]


def cpus(rounds: int) -> Table:
    one, two = zip(*((_rates(1), _rates(2)) for _ in range(rounds)), strict=True)
    ratios = [Ratio([rates[i] for rates in two], [rates[i] for rates in one]) for i in (0, 1)]
    return Table("One stream of 1 MiB requests: two CPUs against one", ["Write", "Read"], [ratios])
