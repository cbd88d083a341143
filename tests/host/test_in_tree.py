# SPDX-License-Identifier: GPL-2.0
"""What Android and vendor kernels need: an in-tree build, and the list of symbols."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from tool import MIB, make_key, run, sparse, strongbox

import lab
from lab import guests, kernel, product
from lab.cache import CHECKOUT
from lab.commands import CORES

MAIN_JOB = """
    set -e
    [ -z "$(grep strongbox /proc/modules)" ]
    cd /tmp
    truncate -s 16M image
    head -c 32 /dev/urandom >key
    strongbox format image --counter none --no-keyslots --volume-key-file key
    for crypt in chacha20 chacha8 salsa20 aes256-xts sosemanuk; do
        strongbox open image box --counter none --volume-key-file key --allow-discards
        strongbox switch box $crypt
        model /dev/mapper/box state 1 30 2
        strongbox close box
    done
"""


def add_to_tree(tree: Path) -> None:
    run("make", "-s", "-C", CHECKOUT, "in-tree", f"KERNEL={tree}")


def test_adding_to_a_tree_twice_changes_it_once(tmp_path: Path) -> None:
    run("make", "-s", "-C", CHECKOUT, "in-tree", f"KERNEL={tmp_path}", status=2)
    md = Path(shutil.copytree(kernel.source() / "drivers/md", tmp_path / "drivers/md"))
    add_to_tree(tmp_path)
    add_to_tree(tmp_path)
    assert (md / "Kconfig").read_text().endswith('strongbox/Kconfig"\n\nendif # MD\n')
    for name in ("Kconfig", "Makefile", "dm-init.c"):
        assert (md / name).read_text().count("strongbox") == 1


def test_the_symbol_list_has_what_the_module_imports(tmp_path: Path) -> None:
    guest = guests.find("uml")
    product.modules(guest, product.Options(extras=False), tmp_path)
    done = run("make", "-s", "-C", CHECKOUT, "symbols", f"MODULE={tmp_path}/dm-strongbox.ko")
    title, _, *lines = done.stdout.splitlines()
    symbols = {line.strip() for line in lines}
    built = product.kernel_of(guest)
    exporters = (built.image, built.preload[0])
    table = "".join(path.with_name("Module.symvers").read_text() for path in exporters)
    exported = {line.split()[1] for line in table.splitlines()}
    assert title == "[abi_symbol_list]"
    assert {"dm_register_target", "submit_bio_noacct"} <= symbols
    assert symbols - exported <= {"module_layout"}


@pytest.mark.slow
def test_the_target_can_be_built_into_the_kernel(tmp_path: Path) -> None:
    """Lays copies over the cached source and build, so that only what is new is compiled."""
    built = product.kernel_of(guests.find("uml-portable"))
    source, build = kernel.source(), built.image.parent
    (tmp_path / "drivers").mkdir()
    run("cp", "-a", source / "drivers/md", tmp_path / "drivers")
    run("cp", "-a", build, tmp_path / "build")
    add_to_tree(tmp_path)
    sandbox = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", source, source]
    sandbox += ["--ro-bind", tmp_path / "drivers/md", source / "drivers/md"]
    sandbox += ["--bind", tmp_path / "build", build]

    for option in ("DM_STRONGBOX", "DM_INIT"):
        run(source / "scripts/config", "--file", tmp_path / "build/.config", "-e", option)
    run(*sandbox, *built.make, "olddefconfig")
    assert run(*sandbox, *built.make, f"-j{CORES}", "linux").stderr.count("strongbox") == 0

    own = replace(built, image=tmp_path / "build/linux", make=())
    result = lab.boot("uml-portable", MAIN_JOB, kernel=own)
    assert result.status == 0, result.output

    drive, key = sparse(tmp_path / "drive"), make_key(tmp_path / "key")
    strongbox("format", drive, "--counter", "none", "--no-keyslots", "--volume-key-file", key)
    table = f"0 {4 * MIB // 512} strongbox {key.read_bytes().hex()} /dev/ubda 0 none"
    arguments = [f'dm-mod.create="early,,,rw,{table}"']
    result = lab.boot("uml-portable", "dmsetup status early", kernel=own, drives=[drive],
                      kernel_arguments=arguments)  # fmt: skip
    assert " strongbox rw " in result.output, result.console
