# SPDX-License-Identifier: GPL-2.0
"""The command line, in a guest: `PYTHONPATH=tests python3 -m explorer WORKLOAD...`."""

import argparse
import time

from . import convert
from .explore import Explorer
from .workloads import WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser("explorer", description="Opens a volume after power cuts.")
    parser.add_argument("workloads", nargs="+", choices=[*WORKLOADS, "convert"])
    parser.add_argument("--states", type=int, default=120, help="for each workload")
    parser.add_argument("--seed", type=int, default=0, help="of the first history")
    parser.add_argument("--format", type=int, choices=(1, 2), help="if not both in turn")
    arguments = parser.parse_args()
    for workload in arguments.workloads:
        start = time.monotonic()
        run = convert.explore if workload == "convert" else Explorer(workload, arguments.format).run
        tally = run(arguments.states, arguments.seed)
        print(f"{workload}, in {time.monotonic() - start:.0f} s: {dict(tally)}", flush=True)


if __name__ == "__main__":
    main()
