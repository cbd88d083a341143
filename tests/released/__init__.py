# SPDX-License-Identifier: GPL-2.0
"""The volumes of released format versions. See README.md."""

import tarfile
from pathlib import Path

from tool import digest

DIGESTS = {
    1: "8a13ac8be961ee2467096cc323295e768fb1a175653d1ec4ec14560de8cd5b21",
    2: "1ca1e9a1ab266e33bdd0da5092de03a70e3a63c982e5964bb80749da18d5eefd",
}


def unpack(directory: Path, version: int = 1) -> Path:
    path = Path(__file__).with_name(f"format-{version}.tar.xz")
    assert digest(path) == DIGESTS[version], "a released volume must never be remade"
    with tarfile.open(path) as archive:
        archive.extractall(directory)
    return directory
