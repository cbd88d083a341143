# SPDX-License-Identifier: GPL-2.0
"""The module's parts, and what each may touch. Documentation/design.md has the same map.

A part's state is in headers that only its own folder may include, so the compiler keeps it opaque.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MOST_FILES = 30


@dataclass(frozen=True)
class Part:
    # Its headers that others may include.
    public: str
    # The parts that it may include and call.
    uses: str = ""


_OUTSIDE = "metadata metadata/drive crypts"
# A folder that is not listed belongs to the part that it lies in. The first is the top.
PARTS = {
    "": Part("", "switch/volume crypts"),
    "switch/volume": Part(
        "volume.h", f"switch/models switch/jobs switch/io switch/policy {_OUTSIDE} rpmb"
    ),
    "switch/models": Part("models.h", f"switch/jobs switch/io switch/policy {_OUTSIDE}"),
    "switch/jobs": Part("jobs.h", f"switch/io switch/policy {_OUTSIDE}"),
    "switch/io": Part("io.h", f"switch/policy {_OUTSIDE}"),
    "switch/policy": Part("policy.h", _OUTSIDE),
    "switch": Part("table.h", "metadata"),
    "metadata": Part(
        "metadata.h nugget.h region.h",
        "metadata/fold metadata/place metadata/log metadata/tree metadata/core metadata/drive"
        " crypts rpmb",
    ),
    "metadata/fold": Part(
        "fold.h", "metadata/place metadata/log metadata/tree metadata/core metadata/drive"
    ),
    "metadata/place": Part(
        "place.h", "metadata/log metadata/tree metadata/core metadata/drive crypts"
    ),
    "metadata/log": Part("log.h", "metadata/core metadata/drive crypts rpmb"),
    "metadata/tree": Part("tree.h", "metadata/core metadata/drive"),
    "metadata/core": Part("core.h", "crypts"),
    "metadata/drive": Part("drive.h", "crypts"),
    "crypts": Part("block-mac.h flake.h keys.h list.h table.h"),
    "rpmb": Part("counter.h"),
}
# Every part may use these. The tool compiles the folder too.
_EVERYONE = "dm-strongbox.h"
_DISK = "metadata/disk"
# Each is built in place of another file that defines the same functions.
_ALTERNATIVES = ("rpmb/chip.c",)

_INCLUDE = re.compile(r'^\s*#\s*include\s+"(.+?)"', re.MULTILINE)
_COMMENT = re.compile(r"/\*.*?\*/|//[^\n]*", re.DOTALL)
_FUNCTION = re.compile(r"^(static )?(?:\w[^\n;=(]*?[ *])?(\w+)\([^;{]*\)\n\{", re.MULTILINE)
_NAME = re.compile(r"(?<!struct )(?<![.>])\b\w+")
_OBJECT = re.compile(r"^(?!static )\w[^\n;=(]*[ *](\w+)(?:\[\w*\])? =", re.MULTILINE)


def _part_of(name: str) -> str:
    folders = [str(folder) for folder in Path(name).parents]
    return next((folder for folder in folders if folder in (*PARTS, _DISK)), "")


def _layer_of(part: str) -> str:
    return part.partition("/")[0]


def _is_public(header: str) -> bool:
    part = _part_of(header)
    if part == _DISK or header == _EVERYONE:
        return True
    return os.path.relpath(header, part or ".") in PARTS[part].public.split()


def _may_use(user: str, owner: str) -> bool:
    return owner in (user, _DISK) or (user != _DISK and owner in PARTS[user].uses.split())


def _include_breaches(name: str, text: str) -> Iterator[str]:
    user = _part_of(name)
    for include in _INCLUDE.findall(text):
        header = os.path.normpath(Path(name).parent / include)
        owner = _part_of(header)
        # A layer's own headers hold the types that its parts are handed.
        shared = user != _DISK and (header == _EVERYONE or owner == _layer_of(user))
        if name == _EVERYONE and owner != _DISK:
            yield f"{name}: is for every part, but includes {header}"
        elif not shared and not _may_use(user, owner):
            yield f"{name}: includes {header}, which is not below it"
        elif not _is_public(header) and (owner != user or _is_public(name)):
            yield f"{name}: includes {header}, which is private to its part"


def _call_breaches(sources: dict[str, str]) -> Iterator[str]:
    """Includes alone would let a part call upwards, through its layer's headers."""
    code = {name: text for name, text in sources.items() if name.endswith(".c")}
    owners = {
        symbol: _part_of(name)
        for name, text in code.items()
        for symbol in _OBJECT.findall(text)
        + [function for static, function in _FUNCTION.findall(text) if not static]
    }
    for name, text in code.items():
        user = _part_of(name)
        for symbol in sorted(set(_NAME.findall(text)) & owners.keys()):
            owner = owners[symbol]
            # Another layer's parts are reached through that layer's headers.
            outside = _layer_of(owner) != _layer_of(user) and _may_use(user, _layer_of(owner))
            if not outside and not _may_use(user, owner):
                yield f"{name}: uses {symbol} of {owner or 'the top'}, which is not below it"


def _shared_names(sources: dict[str, str]) -> Iterator[str]:
    files = defaultdict(set)
    for name, text in sources.items():
        if name.endswith(".c") and name not in _ALTERNATIVES:
            for _, function in _FUNCTION.findall(text):
                files[function].add(name)
    for function, names in sorted(files.items()):
        if len(names) > 1:
            yield f"{function}: a stack trace cannot tell {' from '.join(sorted(names))}"


def _crowded_folders(top: Path) -> Iterator[str]:
    paths = (path.relative_to(top) for path in top.rglob("*.[ch]"))
    counts = Counter(path.parent for path in paths if not path.name.endswith(".mod.c"))
    for folder, count in sorted(counts.items()):
        if count > MOST_FILES:
            yield f"{folder}: holds {count} C files and headers, more than {MOST_FILES}"


def breaches(top: Path) -> Iterator[str]:
    layers = {_layer_of(part) for part in PARTS} - {""}
    paths = [*top.glob("*.[ch]"), *(p for layer in layers for p in top.glob(f"{layer}/**/*.[chS]"))]
    sources = {
        str(path.relative_to(top)): _COMMENT.sub("", path.read_text())
        for path in sorted(paths)
        # Kbuild generates these.
        if not path.name.endswith(".mod.c")
    }
    for name, text in sources.items():
        yield from _include_breaches(name, text)
    yield from _call_breaches(sources)
    yield from _shared_names(sources)
    yield from _crowded_folders(top)
