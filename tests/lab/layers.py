# SPDX-License-Identifier: GPL-2.0
"""The module's layering, from its includes.

Those are enough to hold the calls to it too: the compiler refuses a call that no header declares,
and checkpatch a declaration in a .c file.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

# Each layer, and those that it may call. The first is the top of the checkout.
_BELOW = {
    "": ("switch", "metadata", "crypts", "rpmb"),
    "switch": ("metadata", "crypts", "rpmb"),
    "metadata": ("crypts", "rpmb"),
    "crypts": (),
    "rpmb": (),
}
# For every layer, so they declare no function that one of them defines.
_SHARED = (
    "dm-strongbox.h",
    "metadata/disk/counter.h",
    "metadata/disk/format.h",
    "metadata/disk/portable.h",
    "metadata/disk/refusal.h",
)
# For their own layer alone.
_PRIVATE = ("switch/table.h", "metadata/core.h", "crypts/wrappers/crypt.h", "rpmb/backend.h")
_INCLUDE = re.compile(r'^\s*#\s*include\s+"(.+?)"', re.MULTILINE)


def _layer(name: str) -> str:
    return name.partition("/")[0] if "/" in name else ""


def _reached(top: Path, name: str) -> set[str]:
    """What a file includes, directly or not."""
    found: set[str] = set()
    unread = [name]
    while unread:
        path = Path(unread.pop())
        includes = _INCLUDE.findall((top / path).read_text())
        new = {os.path.normpath(path.parent / include) for include in includes} - found
        found |= new
        unread += [header for header in new if (top / header).is_file()]
    return found


def breaches(top: Path) -> Iterator[str]:
    for layer, below in _BELOW.items():
        for path in sorted(top.glob(f"{layer}/**/*.[chS]" if layer else "*.[ch]")):
            name = str(path.relative_to(top))
            for header in sorted(_reached(top, name).difference(_SHARED)):
                if name in _SHARED:
                    yield f"{name}: is for every layer, but includes {header}"
                elif _layer(header) not in (layer, *below):
                    yield f"{name}: includes {header}, which is not below it"
                elif _layer(header) != layer and header in _PRIVATE:
                    yield f"{name}: includes {header}, which is private to its layer"
