# SPDX-License-Identifier: GPL-2.0
"""An independent reader of dm-strongbox images, written from Documentation/ alone.

with reader.Image(path, key) as image:
    image.read(0, 4096)                     # plaintext, or reader.Damaged
    image.flake(7, side=1)                  # written, crypt, keycount, hinted, slot, offset
    [flake for flake in image.flakes() if not image.intact(flake)]
    image.regions[0].nugget(3)              # home, spare, shuffled, free_slots
    image.state.pins, image.commits, image.blocks()
"""

from .drive import BLOCK, Block, Damaged, Refused
from .image import Image
from .region import Flake, Nugget, Region
from .ring import Commit
from .state import Pin, State
from .superblock import Superblock

__all__ = [
    "BLOCK",
    "Block",
    "Commit",
    "Damaged",
    "Flake",
    "Image",
    "Nugget",
    "Pin",
    "Refused",
    "Region",
    "State",
    "Superblock",
]
