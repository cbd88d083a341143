# SPDX-License-Identifier: GPL-2.0
"""Searches a whole drive for ciphertext, by the first bytes of each flake.

note DRIVE KEY_FILE SIDE    prints them for the flakes that this side holds now
count DRIVE NOTES           prints how many of those noted are on the drive
"""

import sys
from pathlib import Path

import reader

_START = 16


def note(drive: str, key_file: str, side: str) -> None:
    with reader.Image(drive, Path(key_file).read_bytes()) as image:
        for flake in image.flakes(int(side)):
            print(image.ciphertext(flake)[:_START].hex())


def count(drive: str, notes: str) -> None:
    noted = set(map(bytes.fromhex, Path(notes).read_text().split()))
    data = Path(drive).read_bytes()
    print(len(noted.intersection(data[at : at + _START] for at in range(0, len(data), 512))))


if __name__ == "__main__":
    if sys.argv[1] == "note":
        note(*sys.argv[2:])
    else:
        count(*sys.argv[2:])
