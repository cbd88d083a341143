# SPDX-License-Identifier: GPL-2.0
"""Builds of the tool that leave parts out."""

import shutil
from collections.abc import Callable
from pathlib import Path

import pytest
from tool import PASSPHRASE, Word, digest, dump, make_key, make_volume, run, sparse

from lab import cache, commands

EVERY_PART = "slots counters tpm rescue convert boot"
MAKE = ("make", "-s", f"-j{commands.CORES}", "-C", cache.CHECKOUT / "tools", "CFLAGS=-O0")


@pytest.fixture(scope="module")
def without(tmp_path_factory: pytest.TempPathFactory) -> Callable[[str], Path]:
    """The builds share their objects, so each after the first is little more than a link."""

    def build(parts: str) -> Path:
        with cache.workspace("tool-parts") as directory:
            # With --as-needed, the linker would hide a library that is named in vain.
            flags = (f"O={directory}", f"WITHOUT={parts}", "LDFLAGS=-Wl,--no-as-needed")
            commands.run([*MAKE, *flags])
            return Path(shutil.copy(directory / "strongbox", tmp_path_factory.mktemp("bin")))

    return build


@pytest.fixture(scope="module")
def smallest(without: Callable[[str], Path]) -> Path:
    return without(EVERY_PART)


def optional_libraries(tool: Path) -> set[str]:
    dynamic = run("readelf", "--dynamic", tool).stdout
    return {name for name in ("libcryptsetup", "libtss2") if name in dynamic}


def needs(part: str, tool: Path, *words: Word) -> None:
    done = run(tool, *words, stdin=PASSPHRASE, status=1)
    assert f"needs the part `{part}`" in done.stderr
    assert done.stdout == ""


def test_the_smallest_tool_formats_a_volume_that_the_whole_one_reads(
    smallest: Path, tmp_path: Path
) -> None:
    assert optional_libraries(smallest) == set()
    image, key = sparse(tmp_path / "image"), ("--volume-key-file", make_key(tmp_path / "key"))
    run(smallest, "format", image, "--counter", "none", "--no-keyslots", *key)
    assert dump(image, *key)["authenticated"]
    assert run(smallest, "dump", image, *key).stdout == run("strongbox", "dump", image, *key).stdout


@pytest.mark.parametrize(
    ("part", "words"),
    [
        ("slots", "key add image"),
        ("slots", "header backup image file"),
        ("slots", "erase image"),
        ("counters", "counter probe"),
        ("rescue", "export image file"),
        ("boot", "tab open"),
    ],
)
def test_a_verb_names_the_part_that_it_needs(smallest: Path, part: str, words: str) -> None:
    needs(part, smallest, *words.split())


def test_an_input_names_the_part_that_it_needs(smallest: Path, tmp_path: Path) -> None:
    key = ("--volume-key-file", make_key(tmp_path / "key"))
    image = make_volume(sparse(tmp_path / "image"), *key)
    before = digest(image)
    needs("slots", smallest, "format", image, "--counter", "none")
    needs("slots", smallest, "dump", image, "--unlock")
    bare = ("format", image, "--no-keyslots", *key)
    needs("counters", smallest, *bare)
    needs("counters", smallest, *bare, "--counter", "dev:0:/dev/absent")
    needs("tpm", smallest, *bare, "--counter", "tpm")
    assert digest(image) == before
    assert "crypts used" in run(smallest, "dump", image, *key).stdout


@pytest.mark.parametrize(
    ("parts", "libraries"),
    [
        ("slots", {"libtss2"}),
        ("tpm", {"libcryptsetup"}),
        ("counters", {"libcryptsetup"}),
        ("rescue boot", {"libcryptsetup", "libtss2"}),
    ],
)
def test_each_part_takes_its_own_libraries_with_it(
    without: Callable[[str], Path], parts: str, libraries: set[str]
) -> None:
    assert optional_libraries(without(parts)) == libraries


def test_a_build_without_tpm_asks_for_nothing_of_tpm2_tss(tmp_path: Path) -> None:
    """The layering lint keeps that library's headers within counters/tpm."""
    plan = (*MAKE, f"O={tmp_path}", "--dry-run", "--always-make", "PKG_CONFIG=echo")
    whole, without = (run(*plan, f"WITHOUT={parts}").stdout for parts in ("", "tpm"))
    for word in ("tss2", "counters/tpm/"):
        assert word in whole and word not in without


def test_an_unknown_part_is_refused(tmp_path: Path) -> None:
    assert EVERY_PART in run(*MAKE, f"O={tmp_path}", "WITHOUT=slot", status=2).stderr
