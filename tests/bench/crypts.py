# SPDX-License-Identifier: GPL-2.0
"""The speed of each crypt by itself, and of extended requests to an engine."""

import itertools
import json
import statistics

from .figures import Table
from .script import KIB, MIB, Capture, Fio, Script
from .targets import Strongbox

GUESTS = {
    "uml": "x86-64, SIMD",
    "armhf": "Cortex-A15, NEON",
    "arm64": "Cortex-A53, NEON and AES instructions",
}
_PARAMETERS = "/sys/module/dm_strongbox/parameters"
_ENGINE = "/sys/module/sbx_engine/parameters"

# The extended requests paper's Table 1: 50 MiB takes its engine 5.31 s in requests of 512 bytes,
# and 2.75 s in requests of 4096. These two costs solve for both.
_REQUEST_NS = 28_600
_KIB_NS = 46_600
_IO_SIZES = {"4 KiB": 4 * KIB, "1 MiB": MIB}


def _speeds_in(guest: str, rounds: int) -> dict[str, str]:
    def measure(crypt: str) -> Capture:
        script.do(f"echo {crypt} 4096 >{_PARAMETERS}/benchmark")
        return script.capture(f"cut -d' ' -f3,4 {_PARAMETERS}/benchmark")

    def cell(runs: list[Capture]) -> str:
        rates = (
            statistics.median(run.field(name) for run in runs) / MIB
            for name in ("encrypt", "decrypt")
        )
        return " / ".join(f"{rate:.{int(rate < 10)}f}" for rate in rates)

    script = Script(guest)
    crypts = [row["name"] for row in json.loads(script.strongbox("crypts", "--json"))["crypts"]]
    runs = [{crypt: measure(crypt) for crypt in crypts} for _ in range(rounds)]
    script.run("each crypt")
    return {crypt: cell([run[crypt] for run in runs]) for crypt in crypts}


def speeds(rounds: int) -> Table:
    # Counts of instructions do not vary.
    columns = [_speeds_in(guest, rounds if guest == "uml" else 1) for guest in GUESTS]
    table = Table("Encrypt / decrypt, MiB/s", ["Crypt", *GUESTS.values()])
    table.rows = [[f"`{crypt}`", *(column[crypt] for column in columns)] for crypt in columns[0]]
    return table


def extended() -> Table:
    """In instruction time: a busy host would stretch the engine's waits, and flatter them."""

    def measure(mode: str, size: int) -> tuple[Fio, Fio, Capture]:
        script.do(f"echo {mode} >{_PARAMETERS}/xts_requests")
        volume.reformat()
        script.do(f"echo 0 >{_ENGINE}/requests")
        write, read = (
            script.fio(volume.path, direct=1, rw=rw, bs=size, size=2 * MIB, end_fsync=1)
            for rw in ("write", "read")
        )
        return write, read, script.capture(f"cat {_ENGINE}/requests")

    def gain(old: Fio, new: Fio) -> str:
        slow, fast = old.mib_per_second, new.mib_per_second
        return f"{slow:.1f} to {fast:.1f}: {fast / slow:.2f}x"

    script = Script("armhf", test_modules=True)
    engine = f"modes=ecb,xts dry=1 request_ns={_REQUEST_NS}"
    script.do(f"insmod $STRONGBOX_MODULES/sbx-engine.ko {engine}")
    volume = Strongbox(script, "aes256-xts", size=4 * MIB, flake_size=512)
    runs = {}
    for kib_ns, (name, size) in itertools.product((0, _KIB_NS), _IO_SIZES.items()):
        script.do(f"echo {kib_ns} >{_ENGINE}/kib_ns")
        cost = f"{_REQUEST_NS / 1000} µs" + f" + {kib_ns / 1000} µs a KiB" * bool(kib_ns)
        runs[cost, name] = measure("standard", size), measure("extended", size)
    volume.close()
    script.do("rmmod sbx_engine")
    script.run("extended requests")

    columns = ["Cost of a request", "I/O size", "Fewer requests", "Write", "Read"]
    table = Table("MiB/s, from standard to extended requests", columns)
    for setting, (old, new) in runs.items():
        fewer = int(old[2].text) / int(new[2].text)
        table.rows.append([*setting, f"{fewer:.0f}x", gain(old[0], new[0]), gain(old[1], new[1])])
    return table
