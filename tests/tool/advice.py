# SPDX-License-Identifier: GPL-2.0
"""Running the commands that messages advise, just as they are printed."""

import re
import subprocess
from typing import Any

from . import PASSPHRASE, run


def advised(message: str, purpose: str) -> str:
    found = re.search(rf"^  {re.escape(purpose)}: +(.+)$", message, re.MULTILINE)
    assert found, f"no advice {purpose!r} in:\n{message}"
    return found[1]


def follow(
    message: str, purpose: str, stdin: str = PASSPHRASE + "\n", **options: Any
) -> subprocess.CompletedProcess[str]:
    """Has a shell run the advice. Give `purpose` as a literal, which test_advice.py looks for."""
    return run("bash", "-c", advised(message, purpose), stdin=stdin, **options)
