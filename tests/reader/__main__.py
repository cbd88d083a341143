# SPDX-License-Identifier: GPL-2.0
"""The command line: `PYTHONPATH=tests python3 -m reader VERB IMAGE KEY_FILE`."""

import argparse
import pprint
import sys
from collections.abc import Callable
from pathlib import Path

from . import Damaged, Image, Refused, audit


def _state(image: Image, _: int | None) -> int:
    for part in (image.superblock, image.commit, image.state):
        pprint.pp(part, width=100)
    return 0


def _blocks(image: Image, _: int | None) -> int:
    for block in image.blocks():
        print(f"{block.kind}:", *(f"{a}{' (bad)' * (a in block.bad)}" for a in block.addresses))
    return 0


def _flakes(image: Image, side: int | None) -> int:
    for flake in image.flakes(side):
        notes = ["hinted"] * flake.hinted + ["bad"] * (not image.intact(flake))
        print(flake.index, flake.crypt, flake.keycount.hex(), flake.offset, *notes)
    return 0


def _verify(image: Image, _: int | None) -> int:
    problems = audit.problems(image)
    print("\n".join(problems) or "intact")
    return 1 if problems else 0


def _decrypt(image: Image, side: int | None) -> int:
    step = image.superblock.nugget_size
    for offset in range(0, image.size, step):
        sys.stdout.buffer.write(image.read(offset, step, side))
    return 0


_VERBS: dict[str, Callable[[Image, int | None], int]] = {
    verb.__name__[1:]: verb for verb in (_state, _blocks, _flakes, _verify, _decrypt)
}


def main() -> int:
    parser = argparse.ArgumentParser("reader", description="Reads a dm-strongbox image.")
    parser.add_argument("verb", choices=_VERBS)
    parser.add_argument("image")
    parser.add_argument("key_file", type=Path, help="the master key: 32 bytes")
    parser.add_argument("--offset", type=int, default=0, help="the table's, in sectors")
    parser.add_argument("--side", type=int, choices=(0, 1), help="if not the side to read")
    arguments = parser.parse_args()
    try:
        with Image(arguments.image, arguments.key_file.read_bytes(), arguments.offset) as image:
            return _VERBS[arguments.verb](image, arguments.side)
    except (Damaged, Refused, IndexError, OSError) as error:
        print(f"reader: {error}", file=sys.stderr)
        return 1


if __name__ == "__main__":
    sys.exit(main())
