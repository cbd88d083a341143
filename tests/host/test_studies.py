# SPDX-License-Identifier: GPL-2.0
"""Runs the case studies, which check their own data, and holds them to their goals."""

import pytest
import studies


def cells(table: str) -> list[list[str]]:
    heading, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()
    )
    assert rows and all(len(row) == len(heading) for row in rows)
    return rows


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "name",
    [n if n == "panic" else pytest.param(n, marks=pytest.mark.slow) for n in studies.STUDIES],
)
def test_a_study_runs_and_finds_its_data(name: str) -> None:
    assert cells(studies.run(name, "uml", small=True))


@pytest.mark.slow
def test_the_battery_saver_takes_3_3_times_fewer_instructions() -> None:
    assert all(float(row[3].rstrip("x")) >= 3.3 for row in cells(studies.run("battery")))


@pytest.mark.slow
def test_with_forward_off_a_switch_costs_under_3_percent() -> None:
    slowdowns = [row[4] for row in cells(studies.run("forward")) if row[1] == "`off`"]
    assert len(slowdowns) == 2 and all(float(cell.rstrip("%")) < 3 for cell in slowdowns)
