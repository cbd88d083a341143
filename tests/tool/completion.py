# SPDX-License-Identifier: GPL-2.0
"""Calling tools/completion.bash as readline does."""

import re
from pathlib import Path

from . import run

SCRIPT = Path(__file__).parents[2] / "tools/completion.bash"
CALL = """
source "$1"
compopt() { [[ $2 == default ]] && echo '<files>'; }
COMP_LINE=$2 COMP_POINT=${#2} COMP_WORDS=("${@:4}") COMP_CWORD=$(($# - 4))
_strongbox strongbox "$3"
for word in "${COMPREPLY[@]}"; do echo "$word"; done
"""


def complete(line: str) -> list[str]:
    """What a tab at the end of `line` offers. `<files>` stands for readline's own file names."""
    words = re.findall(r"[=:]+|[^ =:]+", line) + [""] * line.endswith(" ")
    done = run("bash", "-uc", CALL, "bash", SCRIPT, line, words[-1].strip("=:"), *words)
    assert done.stderr == ""
    return done.stdout.splitlines()
