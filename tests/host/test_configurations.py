# SPDX-License-Identifier: GPL-2.0
"""The module builds with whatever a kernel has or exports, or names the option that it lacks."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from tool import run

from lab import guests, kernel, product

pytestmark = pytest.mark.slow

# It cannot boot, for want of a console.
LEAST = replace(guests.find("arm64"), name="arm64-least", configs=("least",))
NEEDED = ("BLK_DEV_DM", "CRYPTO_HMAC", "CRYPTO_SHA256")
LIBRARIES = re.compile("chacha|poly1305", re.IGNORECASE)
# What the module does without for Android's sake.
AVOIDED = {
    *("audit_enabled", "audit_log", "bio_uninit", "errno_to_blk_status", "key_type_user"),
    *("mempool_alloc_pages", "mempool_free_pages", "mempool_kfree", "mempool_kmalloc"),
    *("siphash_4u64", "submit_bio_noacct", "wait_for_random_bytes"),
}


def imports(path: Path) -> set[str]:
    return set(run("nm", "--undefined-only", "--format=just-symbols", path).stdout.split())


def module_imports(guest: guests.Guest, directory: Path) -> set[str]:
    product.modules(guest, product.Options(strict=True, extras=False), directory)
    return imports(directory / "dm-strongbox.ko")


def make_without(word: str, name: str, directory: Path, *words: str, status: int = 0) -> str:
    """Runs Kbuild for the least kernel, as if one of its files had no line with this word."""
    built = product.kernel_of(LEAST)
    file = built.image.parents[3] / name
    (directory / "edited").write_text(run("grep", "-vw", word, file).stdout)
    product.copy_sources(directory)
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", directory / "edited", file]
    return run(*sandbox, *built.make, f"M={directory}", *words, status=status).stderr


def test_the_defconfig_guest_has_nothing_that_the_defconfig_lacks(tmp_path: Path) -> None:
    """test_kernels.py runs the module there."""
    guest = guests.find("arm64-defconfig")
    directory = product.kernel_of(guest).image.parents[3]
    whole, cut = (kernel.settings(directory / name) for name in ("whole.config", ".config"))
    # These two only say that something is gone.
    assert cut.keys() - whole.keys() == {"DEBUG_INFO_NONE", "NO_IOPORT_MAP"}
    assert {(whole[name], cut[name]) for name in cut.keys() & whole.keys()
            if whole[name] != cut[name]} <= {("y", "m")}  # fmt: skip
    # This one is a number, which every kernel has.
    assert set(filter(LIBRARIES.search, whole)) == {"CRYPTO_LIB_POLY1305_RSIZE"}
    assert not set(filter(LIBRARIES.search, module_imports(guest, tmp_path)))


def test_the_options_that_the_build_asks_for_are_enough(tmp_path: Path) -> None:
    """The build fails if the kernel does not export all that the module imports."""
    options = kernel.settings(product.kernel_of(LEAST).image.parents[3] / ".config")
    assert not options.keys() & {"AUDIT", "CGROUPS", "KEYS", "PM", "PRINTK", "SYSFS", "CRYPTO_AES"}
    assert "dm_register_target" in module_imports(LEAST, tmp_path)


@pytest.mark.parametrize("option", NEEDED)
def test_a_missing_option_stops_the_build_with_its_name(tmp_path: Path, option: str) -> None:
    name = f"CONFIG_{option}"
    said = make_without(name, "include/generated/autoconf.h", tmp_path, "modules", status=2)
    assert re.findall("error: (.*)", said) == [f'#error "dm-strongbox needs a kernel with {name}"']


@pytest.mark.parametrize("trimmed", ["siphash_4u64", "siphash_3u64"])
def test_only_a_symbol_that_was_trimmed_is_done_without(tmp_path: Path, trimmed: str) -> None:
    target = "crypts/flake/keycount.o"
    make_without(trimmed, "Module.symvers", tmp_path, "CONFIG_TRIM_UNUSED_KSYMS=y", target)
    assert imports(tmp_path / target) & {"siphash_4u64"} == {"siphash_4u64"} - {trimmed}


def test_the_module_can_do_without_what_android_lacks(tmp_path: Path) -> None:
    symbols = module_imports(guests.find("uml-own"), tmp_path)
    assert "submit_bio" in symbols
    assert not symbols & AVOIDED
    assert not set(filter(LIBRARIES.search, symbols))
