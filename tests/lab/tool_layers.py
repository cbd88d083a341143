# SPDX-License-Identifier: GPL-2.0
"""The tool's layering: what each folder may include, and that only cli/ talks to the user."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

_MOST_FILES = 30
# Each part, and the others that it may include.
_BELOW = {
    "cli": ("core", "slots", "counters", "rescue", "convert", "boot", "power"),
    "core": (),
    "slots": ("core",),
    "counters": ("core",),
    "counters/tpm": ("core", "counters"),
    "rescue": ("core",),
    "convert": ("core", "slots", "rescue"),
    "boot": ("core",),
    "power": ("core",),
    "min": ("core",),
}
# The headers of libraries that a build without the part does not have.
_LIBRARIES = {"libcryptsetup.h": "slots", "tss2/": "counters/tpm"}
_INCLUDE = re.compile(r'^\s*#\s*include\s+["<](.+?)[">]', re.MULTILINE)
_NOT_CODE = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\])*"|\'(?:\\.|[^\'\\])*\'', re.DOTALL)
_FOR_CLI = re.compile(
    r"(?<!format\()\b(?:v?printf|puts|putchar|perror|getopt\w*|getpass|stdin|stdout|stderr|argv)\b"
)


def _part(name: str) -> str:
    return max((part for part in _BELOW if name.startswith(f"{part}/")), key=len, default="")


def _wrong_includes(tools: Path, name: str, text: str) -> Iterator[str]:
    part = _part(name)
    for include in _INCLUDE.findall(text):
        beside = os.path.normpath(Path(name).parent / include)
        header = beside if (tools / beside).is_file() else include
        if _part(header) not in ("", part, *_BELOW[part]):
            yield f"includes {header}, which is not below it"
        for start, owner in _LIBRARIES.items():
            if include.startswith(start) and part != owner:
                yield f"includes {include}, which is for {owner} alone"


def breaches(top: Path) -> Iterator[str]:
    tools = top / "tools"
    paths = sorted(tools.rglob("*.[ch]"))
    for path in paths:
        name, text = str(path.relative_to(tools)), path.read_text()
        if not _part(name):
            yield f"tools/{name}: is in no part"
            continue
        yield from (f"tools/{name}: {wrong}" for wrong in _wrong_includes(tools, name, text))
        if _part(name) != "cli":
            for word in sorted(set(_FOR_CLI.findall(_NOT_CODE.sub(" ", text)))):
                yield f"tools/{name}: uses {word}, which is for cli alone"
    for folder, count in Counter(path.parent for path in paths).items():
        if count > _MOST_FILES:
            yield f"{folder.relative_to(top)}: has {count} files, and the most is {_MOST_FILES}"
