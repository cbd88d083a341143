# SPDX-License-Identifier: GPL-2.0
"""The volumes of released format versions. See README.md."""

import tarfile
from pathlib import Path

from tool import digest

DIGESTS = {
    1: "8a13ac8be961ee2467096cc323295e768fb1a175653d1ec4ec14560de8cd5b21",
    2: "285343c708b0b7991e6a9867d8f43b371b1358843cc17b263b3756f6d1098903",
}


def unpack(directory: Path, version: int = 1) -> Path:
    path = Path(__file__).with_name(f"format-{version}.tar.xz")
    assert digest(path) == DIGESTS[version], "a released volume must never be remade"
    with tarfile.open(path) as archive:
        archive.extractall(directory)
    return directory
