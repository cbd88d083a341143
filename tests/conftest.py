# SPDX-License-Identifier: GPL-2.0
"""Brings in the lab's hooks for every test, and keeps the tool out of the machine's /var."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest

pytest_plugins = ["lab.plugin"]


def _fresh_records() -> Iterator[Path]:
    parent = tempfile.mkdtemp(prefix="records")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STRONGBOX_STATE", f"{parent}/strongbox")
        yield Path(os.environ["STRONGBOX_STATE"])
    shutil.rmtree(parent)


@pytest.fixture(scope="session", autouse=True)
def _records_of_shared_fixtures() -> Iterator[Path]:
    yield from _fresh_records()


@pytest.fixture(autouse=True)
def machine_state() -> Iterator[Path]:
    """Where the tool remembers volumes. Each test starts on a machine that knows none."""
    yield from _fresh_records()
