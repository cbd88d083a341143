# SPDX-License-Identifier: GPL-2.0
"""Measures dm-strongbox in guests. Prints Markdown tables, and saves them with their charts."""

import argparse
import re
import shutil
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lab import LabError, packages
from lab.cache import CACHE
from lab.commands import note
from lab.stopwatch import Stopwatch

from . import amplification, converting, crypts, filesystems, latency, scale, scattered, throughput
from .figures import Ratio, Table

# Each takes a number of rounds, and has one by default. Counts of instructions hardly vary, but
# native times swing by a third.
BENCHMARKS: dict[str, tuple[Callable[[int], Table], int]] = {
    "arm64": (partial(throughput.table, throughput.ARM64), 2),
    "arm64-plain": (partial(throughput.table, throughput.ARM64_PLAIN), 2),
    "arm": (partial(throughput.table, throughput.ARMHF), 2),
    "portable": (partial(throughput.table, throughput.PORTABLE), 9),
    "simd": (partial(throughput.table, throughput.SIMD), 9),
    "f2fs": (partial(filesystems.paper, "armhf", "f2fs"), 2),
    "ext4": (partial(filesystems.paper, "armhf", "ext4"), 2),
    "nilfs2": (partial(filesystems.paper, "uml-portable", "nilfs2"), 3),
    "hard": (partial(filesystems.hard_cases, "uml-portable"), 5),
    "amplification": (lambda _: amplification.measure(), 1),
    "scattered": (scattered.measure, 3),
    "depth": (latency.depths, 3),
    "tail": (latency.tail, 3),
    "sizes": (scale.sizes, 5),
    "cpus": (scale.cpus, 3),
    "converting": (converting.measure, 3),
    "crypts": (crypts.speeds, 5),
    "extended": (lambda _: crypts.extended(), 1),
}
QUICK = {"quick": (partial(throughput.table, throughput.QUICK), 3)}


def _save(table: Table, path: Path) -> None:
    path.with_suffix(".md").write_text(str(table))
    if any(isinstance(cell, Ratio) for cell in table.rows[0]):
        packages.install("python3-matplotlib")
        from . import chart

        chart.draw(table, path.with_suffix(".svg"))


def _update(page: Path, table: Table, chart: Path) -> None:
    """Replaces the table under the same heading, and the chart if the page shows it."""
    text = page.read_text()
    old = re.search(rf"^### {re.escape(table.title)}\n\n(\|.*\n)+", text, re.MULTILINE)
    if not old:
        raise LabError(f"{page} has no table under the heading {table.title!r}")
    page.write_text(text.replace(old[0], str(table)))
    if f"(charts/{chart.name})" in text:
        shutil.copy(chart, page.parent / "charts")


def _measure(name: str, arguments: argparse.Namespace) -> bool:
    """However it fails, the other benchmarks go on."""
    measure, rounds = (BENCHMARKS | QUICK)[name]
    try:
        packages.install(packages.TESTS)
        table = measure(arguments.rounds or rounds)
        print(table, flush=True)
        _save(table, arguments.output / name)
        if arguments.update and name in BENCHMARKS:
            _update(arguments.update, table, arguments.output / f"{name}.svg")
    except Exception as error:
        note(f"bench: {error if isinstance(error, LabError) else traceback.format_exc()}")
        return False
    return True


def main() -> int:
    choices = BENCHMARKS | QUICK
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("name", nargs="*", help=f"{', '.join(choices)}; by default all but quick")
    parser.add_argument("--rounds", type=int, metavar="N", help="in place of each one's own number")
    parser.add_argument("--output", type=Path, default=CACHE / "bench", metavar="DIRECTORY")
    parser.add_argument("--update", type=Path, metavar="PAGE", help="replace the tables there too")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.name if name not in choices]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(choices)}")

    arguments.output.mkdir(parents=True, exist_ok=True)
    whole, lines, all_worked = Stopwatch(), [], True
    try:
        for name in arguments.name or BENCHMARKS:
            stopwatch = Stopwatch()
            worked = _measure(name, arguments)
            all_worked &= worked
            lines.append(f"{'ok' if worked else 'FAIL':4} {name:14} {stopwatch.read()}")
            note(lines[-1])
    except KeyboardInterrupt:
        return 130
    note("\n".join(["", *lines, f"{'':4} {'in all':14} {whole.read()}"]))
    note(f"The tables and charts are in {arguments.output}.")
    return 0 if all_worked else 1


if __name__ == "__main__":
    sys.exit(main())
