#!/usr/bin/python3 -BP
# SPDX-License-Identifier: GPL-2.0
"""Speed of each crypt, and of extended requests, as the tables of the performance page."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import lab
from lab import product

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

# In instruction time: a busy host would stretch the engine's waits, and flatter extended requests.
EXTENDED_GUEST = "armhf"
EXTENDED = """
insmod $STRONGBOX_MODULES/sbx-engine.ko modes=ecb,xts dry=1 request_ns={request_ns}
cd $SCRATCH
for case in {cases}; do
    IFS=- read -r cost size mode <<END
$case
END
    echo $cost >{engine}/kib_ns
    echo $mode >{parameters}/xts_requests
    dd if=image of=/dev/ram0 bs=1M oflag=direct status=none
    dmsetup create v --table "0 {sectors} strongbox {key} /dev/ram0 0 none"
    dmsetup mknodes
    echo 0 >{engine}/requests
    fio --filename=/dev/mapper/v --bs=$size --size=2M --direct=1 --output-format=json \\
        --output=$case --name=write --rw=write --end_fsync=1 --name=read --rw=read --stonewall
    echo $case $(cat {engine}/requests)
    dmsetup remove v
done
rmmod sbx_engine
"""


def output_of(guest: str, script: str, scratch: Path | None = None) -> list[list[str]]:
    ram = ["brd.rd_nr=1", "brd.rd_size=8192"]
    result = lab.boot(
        guest, "set -e\n" + script, timeout=1200, scratch=scratch, kernel_arguments=ram
    )
    if result.status:
        raise lab.LabError(result.output)
    return [line.split() for line in result.output.splitlines()]


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(row) + " |")
    print(flush=True)


def speeds(guests: Sequence[str], rounds: int) -> None:
    with tempfile.TemporaryDirectory() as directory:
        listed = json.loads(run_tool(Path(directory), "crypts", "--json"))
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


def run_tool(directory: Path, *words: str) -> str:
    product.programs(product.Options(extras=False), directory)
    command = [str(directory / "strongbox"), *words]
    return subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True).stdout


def measure_extended(cases: Sequence[str], scratch: Path) -> dict[str, list[float]]:
    """For each case, bytes for a request, then bytes a second written and read."""
    key = os.urandom(32)
    (scratch / "key").write_bytes(key)
    (scratch / "image").write_bytes(bytes(8 * MIB))
    options = "--counter none --volume-key-file key --no-keyslots --crypt aes256-xts --size 4M"
    run_tool(scratch, "format", "image", "--flake-size", "512", *options.split())
    script = EXTENDED.format(
        request_ns=REQUEST_NS,
        cases=" ".join(cases),
        sectors=4 * MIB // 512,
        key=key.hex(),
        parameters=PARAMETERS,
        engine=ENGINE,
    )
    figures = {}
    for case, requests in output_of(EXTENDED_GUEST, script, scratch):
        jobs = json.loads((scratch / case).read_text())["jobs"]
        moved = sum(job[job["jobname"]]["io_bytes"] for job in jobs)
        figures[case] = [moved / int(requests), *(job[job["jobname"]]["bw_bytes"] for job in jobs)]
    return figures


def extended() -> None:
    settings = [(cost, size) for cost in (0, KIB_NS) for size in ("4k", "1m")]
    cases = [f"{c}-{size}-{mode}" for c, size in settings for mode in ("standard", "extended")]
    with tempfile.TemporaryDirectory() as scratch:
        figures = measure_extended(cases, Path(scratch))
    rows = []
    for cost, size in settings:
        (few, *slow), (many, *fast) = (
            figures[f"{cost}-{size}-{mode}"] for mode in ("standard", "extended")
        )
        row = [f"{REQUEST_NS / 1000} µs" + f" + {cost / 1000} µs a KiB" * bool(cost), size]
        row.append(f"{many / few:.1f}x")
        for old, new in zip(slow, fast, strict=True):
            row.append(f"{old / MIB:.1f} to {new / MIB:.1f}: {new / old:.2f}x")
        rows.append(row)
    print_table(["Cost of a request", "I/O", "Fewer requests", "Write, MiB/s", "Read, MiB/s"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["speeds", "extended"])
    parser.add_argument("--guest", action="append", help="for speeds; may be repeated (uml)")
    parser.add_argument("--rounds", type=int, default=5, help="for speeds on x86")
    arguments = parser.parse_args()
    try:
        if arguments.table == "speeds":
            speeds(arguments.guest or ["uml"], arguments.rounds)
        else:
            extended()
    except lab.LabError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
