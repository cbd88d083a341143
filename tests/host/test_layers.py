# SPDX-License-Identifier: GPL-2.0
"""The layering check finds each kind of breach, in a copy of the module."""

import re

import pytest

from lab import cache, layers, product


def include(header):
    return f'#include "{header}"\n'


def function(name, body):
    return f"static void {name}(void)\n{{\n\t{body};\n}}\n"


BREACHES = {
    "an upper layer": (
        "metadata/tree/tree.c", include("../../switch/switch.h"), "switch.h, which is not below it",
    ),
    "a layer beside it": (
        "rpmb/device.c", include("../crypts/table.h"), "crypts/table.h, which is not below it",
    ),
    "an upper part": (
        "metadata/log/log.c", include("../place/place.h"), "place.h, which is not below it",
    ),
    "another layer's part": (
        "dm-strongbox.c", include("metadata/log/log.h"), "log.h, which is not below it",
    ),
    "a part's own state": (
        "metadata/fold/fold.c", include("../log/internal.h"), "internal.h, which is private",
    ),
    "state in a public header": (
        "rpmb/counter.h", include("backend.h"), "rpmb/backend.h, which is private",
    ),
    "a part in the common header": (
        "dm-strongbox.h", include("crypts/table.h"), "is for every part",
    ),
    "the kernel in the shared rules": (
        "metadata/disk/state.c", include("../../dm-strongbox.h"), "which is not below it",
    ),
    "a call upwards": (
        "metadata/log/log.c", function("new", "sbx_meta_fold(NULL)"), "uses sbx_meta_fold",
    ),
    "a name used twice": (
        "metadata/log/log.c", function("fold_work", ""), "a stack trace cannot tell",
    ),
}  # fmt: skip


@pytest.fixture
def sources(tmp_path):
    product.copy_sources(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", BREACHES)
def test_a_breach_is_found(name, sources):
    path, addition, finding = BREACHES[name]
    with (sources / path).open("a") as file:
        file.write(addition)
    assert any(path in line and finding in line for line in layers.breaches(sources))


def test_a_crowded_folder_is_found(sources):
    for number in range(layers.MOST_FILES):
        (sources / f"rpmb/more{number}.c").touch()
    assert any(line.startswith("rpmb: holds") for line in layers.breaches(sources))


def test_the_design_names_only_what_exists():
    page = (cache.CHECKOUT / "Documentation/design.md").read_text()
    sources = [*cache.CHECKOUT.glob("metadata/**/*.c"), *cache.CHECKOUT.glob("switch/**/*.c")]
    code = "".join(path.read_text() for path in sources)
    functions = re.findall(r"`(\w+\()\)`", page)
    assert functions
    assert [name for name in functions if f" {name}" not in code] == []
    assert [part for part in layers.PARTS if "/" in part and f"`{part}/`" not in page] == []
