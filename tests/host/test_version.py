# SPDX-License-Identifier: GPL-2.0
"""dkms.conf has the one version number, and the Debian packages name whoever builds them."""

import os
import re
import shutil
from pathlib import Path

import pytest
from tool import run, strongbox

import lab
from lab.cache import CHECKOUT

VERSION = run("bash", "-c", '. ./dkms.conf; printf %s "$PACKAGE_VERSION"', cwd=CHECKOUT).stdout
OTHER = "7.8.9"


@pytest.fixture
def renumbered(tmp_path: Path) -> Path:
    """A copy of the sources that differs in dkms.conf alone."""
    copy = tmp_path / "sources"
    shutil.copytree(CHECKOUT, copy, ignore=shutil.ignore_patterns(".*", "tests", "*.[od]"))
    conf = copy / "dkms.conf"
    conf.write_text(conf.read_text().replace(f'"{VERSION}"', f'"{OTHER}"'))
    return copy


def test_the_tool_and_the_module_have_the_version() -> None:
    assert strongbox("--version").stdout.split()[1] == VERSION
    output = lab.boot("uml", "cat /sys/module/dm_strongbox/version; dmsetup targets").output
    numbers = ".".join([*VERSION.split("."), "0", "0"][:3])
    assert output.splitlines()[0] == VERSION
    assert re.findall(r"^strongbox +v(\S+)", output, re.MULTILINE) == [numbers]


def test_the_tool_is_compiled_with_a_new_version(renumbered: Path, tmp_path: Path) -> None:
    main = tmp_path / "cli/main.o"
    run("make", "-s", "-C", renumbered / "tools", f"O={tmp_path}", main)
    assert f"{OTHER}\0".encode() in main.read_bytes()


def test_an_installation_takes_a_new_version(renumbered: Path, tmp_path: Path) -> None:
    root, built = tmp_path / "root", Path(shutil.which("strongbox")).parent
    run("make", "-s", "-o", "tool", "-C", renumbered, f"O={built}", f"DESTDIR={root}", "install")
    assert f'"{OTHER}"' in (root / f"usr/src/dm-strongbox-{OTHER}/dkms.conf").read_text()
    pages = [page.read_text() for page in root.glob("usr/local/share/man/*/*")]
    titles = [re.findall(r'^\.TH .*"strongbox (\S+)"', page, re.MULTILINE) for page in pages]
    assert titles == [[OTHER], [OTHER]]


@pytest.mark.parametrize(
    ("builder", "maintainer"),
    [
        ({}, "The dm-strongbox project <packages@dm-strongbox.invalid>"),
        (
            {"DEBFULLNAME": r"R&D / $Tests \1", "DEBEMAIL": "tests@example.invalid"},
            r"R&D / $Tests \1 <tests@example.invalid>",
        ),
    ],
    ids=["default", "builder"],
)
def test_the_packages_take_a_new_version_and_their_builders_name(
    renumbered: Path, builder: dict[str, str], maintainer: str
) -> None:
    options = {"cwd": renumbered, "env": {"PATH": os.environ["PATH"], **builder}}
    run("sh", "-ec", ". tools/packaging/common.sh; copy_debian .", **options)
    changes = run("dpkg-parsechangelog", **options)
    assert not changes.stderr and f"Maintainer: {maintainer}\n" in changes.stdout
    for package in ("strongbox", "strongbox-dkms"):
        fields = run("dpkg-gencontrol", f"-p{package}", "-P.", "-O", **options).stdout.splitlines()
        assert {f"Version: {OTHER}", f"Maintainer: {maintainer}"} <= set(fields)
