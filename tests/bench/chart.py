# SPDX-License-Identifier: GPL-2.0
"""Draws a table's ratios as grouped bars, with their spreads."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from .figures import Ratio, Table


def draw(table: Table, path: Path) -> None:
    columns = [i for i, cell in enumerate(table.rows[0]) if isinstance(cell, Ratio)]
    figure = Figure(figsize=(9, 1.4 + 0.2 * len(table.rows) * (len(columns) + 1)), layout="tight")
    axes = figure.subplots()
    height = 1 / (len(columns) + 1)
    for number, column in enumerate(columns):
        cells = [(y + number * height, row[column]) for y, row in enumerate(table.rows)]
        bars = [(y, cell) for y, cell in cells if isinstance(cell, Ratio)]
        axes.barh(
            [y for y, _ in bars],
            [ratio.median for _, ratio in bars],
            height,
            xerr=[[abs(end(r.pairs) - r.median) for _, r in bars] for end in (min, max)],
            label=table.columns[column],
        )

    middle = height * (len(columns) - 1) / 2
    labels = ["\nagainst ".join(map(str, row[: columns[0]])).replace("`", "") for row in table.rows]
    axes.set_yticks([y + middle for y in range(len(labels))], labels)
    axes.invert_yaxis()
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_title(table.title)
    axes.set_xlabel("Ratio: median and range")
    axes.legend()
    # Text stays text, and the same figures give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "strongbox"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
