# SPDX-License-Identifier: GPL-2.0
"""The layering check finds each kind of breach, in a copy of the module."""

import pytest

from lab import layers, product


@pytest.mark.parametrize(
    ("path", "header", "finding"),
    [
        ("metadata/tree.c", "../switch/io/range.h", "metadata/tree.c: includes switch/io/range.h"),
        ("rpmb/device.c", "../crypts/table.h", "rpmb/device.c: includes crypts/table.h"),
        ("switch/io/read.c", "../../metadata/core.h", "switch/io/read.c: includes metadata/core.h"),
        ("rpmb/counter.h", "backend.h", "metadata/seal.c: includes rpmb/backend.h"),
        ("dm-strongbox.h", "crypts/table.h", "dm-strongbox.h: is for every layer"),
    ],
)
def test_a_breach_is_found(path, header, finding, tmp_path):
    product.copy_sources(tmp_path)
    with (tmp_path / path).open("a") as file:
        file.write(f'#include "{header}"\n')
    assert any(line.startswith(finding) for line in layers.breaches(tmp_path))
