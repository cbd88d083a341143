# SPDX-License-Identifier: GPL-2.0
"""The volumes of released format versions. See README.md."""

import tarfile
from pathlib import Path

from tool import digest

DIGESTS = {
    1: "8a13ac8be961ee2467096cc323295e768fb1a175653d1ec4ec14560de8cd5b21",
    2: "b12d652ee218be6bc520d125e187e7c270ace75d89a30b88c9f1e3c8d95b85c5",
}


def unpack(directory: Path, version: int = 1) -> Path:
    path = Path(__file__).with_name(f"format-{version}.tar.xz")
    assert digest(path) == DIGESTS[version], "a released volume must never be remade"
    with tarfile.open(path) as archive:
        archive.extractall(directory)
    return directory
