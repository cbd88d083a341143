# SPDX-License-Identifier: GPL-2.0
"""Measures dm-strongbox in guests. Prints Markdown tables, and saves them with their charts."""

import argparse
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from lab import LabError, packages
from lab.cache import CACHE
from lab.commands import note

from . import amplification, crypts, filesystems, latency, scale, throughput
from .figures import Ratio, Table

# Counts of instructions hardly vary; native times swing by a third.
_ARM_ROUNDS = 2
_ROUNDS = 5
_RAW_ROUNDS = 9


def _raw(guest: str, rounds: int) -> Callable[[], Table]:
    return lambda: throughput.table(guest, throughput.ROWS[guest], rounds)


BENCHMARKS: dict[str, Callable[[], Table]] = {
    "arm": _raw("armhf", _ARM_ROUNDS),
    "portable": _raw("uml-portable", _RAW_ROUNDS),
    "simd": _raw("uml", _RAW_ROUNDS),
    "f2fs": lambda: filesystems.paper("armhf", "f2fs", _ARM_ROUNDS),
    "ext4": lambda: filesystems.paper("armhf", "ext4", _ARM_ROUNDS),
    "nilfs2": lambda: filesystems.paper("uml-portable", "nilfs2", 3),
    "hard": lambda: filesystems.hard_cases("uml-portable", _ROUNDS),
    "amplification": amplification.measure,
    "depth": lambda: latency.depths(3),
    "tail": lambda: latency.tail(3),
    "sizes": lambda: scale.sizes(5),
    "cpus": lambda: scale.cpus(3),
    "crypts": lambda: crypts.speeds(_ROUNDS),
    "extended": crypts.extended,
}
QUICK = {"quick": lambda: throughput.table("uml", throughput.QUICK_ROWS, 3)}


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


def main() -> int:
    choices = BENCHMARKS | QUICK
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("name", nargs="*", help=f"{', '.join(choices)}; by default all but quick")
    parser.add_argument("--output", type=Path, default=CACHE / "bench", metavar="DIRECTORY")
    parser.add_argument("--update", type=Path, metavar="PAGE", help="replace the tables there too")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.name if name not in choices]:
        parser.error(f"there is no benchmark {unknown[0]!r}; choose from {', '.join(choices)}")

    arguments.output.mkdir(parents=True, exist_ok=True)
    try:
        packages.install(packages.TESTS)
        for name in arguments.name or BENCHMARKS:
            table = choices[name]()
            print(table, flush=True)
            _save(table, arguments.output / name)
            if arguments.update and name in BENCHMARKS:
                _update(arguments.update, table, arguments.output / f"{name}.svg")
    except (LabError, OSError) as error:
        note(f"bench: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    note(f"The tables and charts are in {arguments.output}.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
