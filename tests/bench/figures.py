# SPDX-License-Identifier: GPL-2.0
"""Results: paired ratios, and tables of them in Markdown."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Ratio:
    """Ours to theirs, from rounds that ran side by side."""

    ours: Sequence[float]
    theirs: Sequence[float]

    @property
    def pairs(self) -> list[float]:
        return [a / b for a, b in zip(self.ours, self.theirs, strict=True)]

    @property
    def median(self) -> float:
        return statistics.median(self.pairs)

    @property
    def sides(self) -> str:
        return " / ".join(number(statistics.median(side)) for side in (self.ours, self.theirs))

    def __str__(self) -> str:
        return f"{self.median:.2f}x ({min(self.pairs):.2f} to {max(self.pairs):.2f})"


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    rows: list[Sequence[str | Ratio]] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"| {' | '.join(map(str, row))} |" for row in (self.columns, *self.rows)]
        lines.insert(1, "|" + "---|" * len(self.columns))
        return "\n".join([f"### {self.title}", "", *lines, ""])
