# SPDX-License-Identifier: GPL-2.0
"""The volumes of released format versions. See README.md."""

import tarfile
from pathlib import Path

from tool import digest

_ARCHIVE = Path(__file__).with_name("format-1.tar.xz")
_DIGEST = "8a13ac8be961ee2467096cc323295e768fb1a175653d1ec4ec14560de8cd5b21"


def unpack(directory: Path) -> Path:
    assert digest(_ARCHIVE) == _DIGEST, "a released volume must never be remade"
    with tarfile.open(_ARCHIVE) as archive:
        archive.extractall(directory)
    return directory
