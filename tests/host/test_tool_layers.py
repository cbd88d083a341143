# SPDX-License-Identifier: GPL-2.0
"""The tool's layering check finds each kind of breach, in a copy of its sources."""

import shutil
from pathlib import Path

import pytest

from lab import cache, tool_layers


@pytest.fixture
def top(tmp_path: Path) -> Path:
    shutil.copytree(cache.CHECKOUT / "tools", tmp_path / "tools")
    return tmp_path


@pytest.mark.parametrize(
    ("path", "line", "finding"),
    [
        ("core/open.c", '#include "cli/options.h"', "includes cli/options.h"),
        ("core/open.h", '#include "../cli/output.h"', "includes cli/output.h"),
        ("core/unlock.c", '#include "slots/keys.h"', "includes slots/keys.h"),
        ("boot/attach.c", '#include "cli/prompt.h"', "includes cli/prompt.h"),
        ("rescue/walk.c", '#include "boot/boot.h"', "includes boot/boot.h"),
        ("counters/rpmb.c", '#include "tpm/esys.h"', "includes counters/tpm/esys.h"),
        ("cli/prompt.c", "#include <libcryptsetup.h>", "includes libcryptsetup.h"),
        ("counters/retry.h", "#include <tss2/tss2_rc.h>", "includes tss2/tss2_rc.h"),
        ("core/format.c", 'printf("done");', "uses printf"),
        ("slots/keys.c", 'fputs("done", stderr);', "uses stderr"),
        ("core/base/text.c", "getopt_long(0, 0, 0, 0, 0);", "uses getopt_long"),
        ("stray.c", "", "is in no part"),
    ],
)
def test_a_breach_is_found(top: Path, path: str, line: str, finding: str) -> None:
    with (top / "tools" / path).open("a") as file:
        file.write(f"{line}\n")
    (found,) = tool_layers.breaches(top)
    assert found.startswith(f"tools/{path}: {finding}")


def test_a_crowded_folder_is_found(top: Path) -> None:
    (top / "tools/core/crowd").mkdir()
    for number in range(30):
        (top / f"tools/core/crowd/{number}.c").touch()
    assert not list(tool_layers.breaches(top))
    (top / "tools/core/crowd/last.h").touch()
    (found,) = tool_layers.breaches(top)
    assert found.startswith("tools/core/crowd: has 31 files")
