#!/usr/bin/python3 -BP
# SPDX-License-Identifier: GPL-2.0
"""Speed of each crypt, and of extended requests, as the tables of Documentation/crypts.md."""

import argparse
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import lab

MIB = 1 << 20
PARAMETERS = "/sys/module/dm_strongbox/parameters"
ENGINE = "/sys/module/sbx_engine/parameters"

# The extended requests paper's Table 1: 50 MiB takes its engine 5.31 s in requests of 512 bytes,
# and 2.75 s in requests of 4096. These two costs solve for both.
REQUEST_NS = 28_600
KIB_NS = 46_600

# The ARM guests have no tool, so every guest uses the module's parameter.
SPEEDS = """
for round in $(seq {rounds}); do
    for crypt in {crypts}; do
        echo $crypt 4096 >{parameters}/benchmark
        cat {parameters}/benchmark
    done
done
"""

EXTENDED = """
insmod $STRONGBOX_MODULES/sbx-engine.ko modes=ecb,xts request_ns={request_ns} kib_ns={kib_ns}
cd /tmp
head -c 32 /dev/urandom >key
head -c 64M /dev/zero >drive
loop=$(losetup --find --show drive)
strongbox format $loop --counter none --volume-key-file key --no-keyslots \\
    --crypt aes256-xts --flake-size 512
for round in $(seq {rounds}); do
    for mode in standard extended; do
        echo $mode >{parameters}/xts_requests
        strongbox open $loop v --counter none --volume-key-file key
        for work in write read; do
            echo 0 >{engine}/requests
            fio --name=job --filename=/dev/mapper/v --rw=$work --bs={size} --size=8M --direct=1 \\
                --end_fsync=1 --output-format=json --output=$SCRATCH/$round-$mode-$work
            echo $round $mode $work $(cat {engine}/requests)
        done
        strongbox close v
    done
done
losetup --detach $loop
rmmod sbx_engine
"""


def output_of(guest: str, script: str, scratch: Path | None = None) -> list[list[str]]:
    result = lab.boot(guest, "set -e\n" + script, timeout=1200, scratch=scratch)
    if result.status:
        raise lab.LabError(result.output)
    return [line.split() for line in result.output.splitlines()]


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def speeds(guests: Sequence[str], rounds: int) -> None:
    listed = json.loads(lab.boot("uml", "strongbox crypts --json").output)
    crypts = [crypt["name"] for crypt in listed["crypts"]]
    rows = {crypt: [f"`{crypt}`"] for crypt in crypts}
    for guest in guests:
        # Instruction counts do not vary.
        repeats = 1 if guest.startswith("arm") else rounds
        script = SPEEDS.format(rounds=repeats, crypts=" ".join(crypts), parameters=PARAMETERS)
        if guest == "uml-portable":
            script = f"echo N >{PARAMETERS}/vector\n{script}"
        samples: dict[tuple[str, str], list[float]] = defaultdict(list)
        for crypt, _, *fields, _ in output_of(guest, script):
            for name, value in (field.split("=") for field in fields):
                samples[crypt, name].append(int(value) / MIB)
        for crypt in crypts:
            medians = (statistics.median(samples[crypt, name]) for name in ("encrypt", "decrypt"))
            rows[crypt].append(" / ".join(f"{m:.{int(m < 10)}f}" for m in medians))
    print_table(["Encrypt / decrypt, MiB/s", *(f"`{guest}`" for guest in guests)], [*rows.values()])


def extended_row(kib_ns: int, size: str, rounds: int) -> list[str]:
    script = EXTENDED.format(
        request_ns=REQUEST_NS,
        kib_ns=kib_ns,
        size=size,
        rounds=rounds,
        parameters=PARAMETERS,
        engine=ENGINE,
    )
    requests: dict[str, int] = defaultdict(int)
    rates: dict[tuple[str, str], list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as scratch:
        for number, mode, work, count in output_of("uml", script, Path(scratch)):
            report = json.loads(Path(scratch, f"{number}-{mode}-{work}").read_text())
            rates[mode, work].append(report["jobs"][0][work]["bw_bytes"])
            requests[mode] += int(count)

    row = [f"{REQUEST_NS / 1000} µs" + f" + {kib_ns / 1000} µs a KiB" * bool(kib_ns), size]
    row.append(f"{requests['standard'] / requests['extended']:.0f}x")
    for work in ("write", "read"):
        pairs = zip(rates["extended", work], rates["standard", work], strict=True)
        ratios = [extended / standard for extended, standard in pairs]
        row.append(f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")
    return row


def extended(rounds: int) -> None:
    rows = [extended_row(cost, size, rounds) for cost in (0, KIB_NS) for size in ("4k", "1m")]
    print_table(["Cost of a request", "I/O size", "Fewer requests", "Write", "Read"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["speeds", "extended"])
    parser.add_argument("--guest", action="append", help="for speeds; may be repeated (uml)")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    try:
        if arguments.table == "speeds":
            speeds(arguments.guest or ["uml"], arguments.rounds)
        else:
            extended(arguments.rounds)
    except lab.LabError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
