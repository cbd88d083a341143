# SPDX-License-Identifier: GPL-2.0
"""What uniform overwrites of single flakes cost a full volume, for some choice of free slots."""

import random
from collections import Counter
from typing import NamedTuple

ENTRY = 96
CHUNK = 3584
FANOUT = 64


class Cost(NamedTuple):
    blocks_per_write: float
    writes_per_commit: float


def _fold(changed: set[int]) -> int:
    """Leaves are stored once, and nodes twice."""
    blocks = len(changed)
    while len(changed) > 1:
        changed = {number // FANOUT for number in changed}
        blocks += 2 * len(changed)
    return blocks + 8


def simulate(nuggets: int, free_slots: int, spares: int, spill: int, writes: int) -> Cost:
    choose = random.Random(1)
    # Slots that await a commit, and for each borrower, coldest first, its flakes in the spare.
    awaiting: Counter[int] = Counter()
    away: dict[int, int] = {}
    changed: set[int] = set()
    blocks, commits, listed = 0.0, 0, 0
    for _ in range(writes):
        nugget = choose.randrange(nuggets)
        if nugget in away or awaiting[nugget] == free_slots:
            away[nugget] = away.pop(nugget, 0) + 1
        else:
            awaiting[nugget] += 1
        changed.add(nugget)
        blocks += 1 + 2 * ENTRY / CHUNK
        listed += ENTRY
        merges = spares - len(away) < spares // 8
        while merges and spares - len(away) < spares // 4:
            blocks += away.pop(next(iter(away)))
        folds = listed >= spill * CHUNK // 2
        if folds:
            blocks += _fold(changed)
            changed, listed = set(), 0
        if merges or folds:
            awaiting.clear()
            blocks += 2
            commits += 1
    return Cost(blocks / writes, writes / max(commits, 1))
