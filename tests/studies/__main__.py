# SPDX-License-Identifier: GPL-2.0
"""Runs the case studies in guests, and prints their results as Markdown tables."""

import argparse
import re
import sys
from pathlib import Path

from lab import LabError
from lab.commands import note

from . import STUDIES, run


def _table_of(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<=<!-- study: {name} -->\n\n)(\|.*\n)+")


def main() -> int:
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("name", nargs="*", help=f"{', '.join(STUDIES)}; by default all")
    parser.add_argument("--guest", help="use this one; only the ARM guests count instructions")
    parser.add_argument("--small", action="store_true", help="enough data to check, not to measure")
    parser.add_argument("--update", type=Path, metavar="PAGE", help="replace the tables there too")
    arguments = parser.parse_args()
    names, page = arguments.name or list(STUDIES), arguments.update
    try:
        for name in names:
            if name not in STUDIES:
                parser.error(f"there is no study {name!r}; choose from {', '.join(STUDIES)}")
            if page and not _table_of(name).search(page.read_text()):
                parser.error(f"{page} has no table after <!-- study: {name} -->")
        for name in names:
            table = run(name, arguments.guest, arguments.small)
            print(f"### {name}\n\n{table}", flush=True)
            if page:
                page.write_text(_table_of(name).sub(table, page.read_text()))
    except (LabError, OSError) as error:
        note(f"studies: {error}")
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
