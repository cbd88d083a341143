# SPDX-License-Identifier: GPL-2.0
"""Counts what an image has been through, so that a test can show that it got there."""

from collections import Counter

from .drive import integer
from .image import Image


def _shuffled_merges(image: Image) -> int:
    """Of those that the pending list still shows: changes that free such a nugget's spare."""
    merges, shuffled = 0, set()
    for change in image.changes:
        nugget = change.region, change.nugget
        frees = change.spare is not None and not integer(change.spare_entry[4:8])
        merges += frees and bool(change.written) and nugget in shuffled
        if change.shuffled:
            shuffled.add(nugget)
        else:
            shuffled.discard(nugget)
    return merges


def count(image: Image) -> Counter[str]:
    nuggets = [region.nugget(number) for region in image.regions for number in region.touched()]
    return Counter(
        {
            "shuffled nuggets": sum(nugget.shuffled for nugget in nuggets),
            "borrowed spares": sum(bool(nugget.spare) for nugget in nuggets),
            "shuffled merges": _shuffled_merges(image),
        }
    )
