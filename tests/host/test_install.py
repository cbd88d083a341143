# SPDX-License-Identifier: GPL-2.0
"""make install, make uninstall and make deb, in directories and in a sandboxed Debian system."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from tool import run, sparse

import lab
from lab.cache import CHECKOUT

MAIN_JOB = """
    set -ex
    modprobe dm-strongbox
    modinfo -n dm-strongbox
    modinfo -F signer dm-strongbox
    test "$(modinfo -F version dm-strongbox)" = "$(strongbox --version | cut -d" " -f2)"
    printf secret >/run/key
    strongbox format /dev/vdb --counter dev:0:/dev/vdc --key-file /run/key \\
        --pbkdf pbkdf2 --pbkdf-force-iterations 1000
    map() {
        strongbox table /dev/vdb --counter dev:0:/dev/vdc --key-file /run/key | dmsetup create box
    }
    map
    mkfs.ext4 -q /dev/mapper/box
    mount /dev/mapper/box /mnt
    cp /usr/bin/bash /mnt
    umount /mnt
    dmsetup remove --retry box
    cp /dev/vdb /run/old
    map
    mount /dev/mapper/box /mnt
    cmp /usr/bin/bash /mnt/bash
    umount /mnt
    dmsetup remove --retry box
    cp /run/old /dev/vdb
    if map; then exit 1; fi
    modprobe -r dm-strongbox
"""

# Records that dpkg, DKMS and the like keep of their own doings.
BOOKKEEPING = re.compile(r"root/|var/(log|cache|lib/dpkg)/|var/lib/dkms/mok\.|boot/initrd")


def make(*words: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
    """Takes the tool as built for the tests."""
    built = Path(shutil.which("strongbox")).parent
    return run("make", "-s", "-o", "tool", "-C", CHECKOUT, f"O={built}", *words, status=status)


def listing(root: Path) -> set[str]:
    return {
        os.path.relpath(os.path.join(directory, name), root)
        for directory, directories, files in os.walk(root)
        for name in directories + files
    }


@pytest.mark.parametrize("prefix", ["/usr", "/opt/box"])
def test_a_staged_installation_is_whole_and_comes_out_again(tmp_path: Path, prefix: str) -> None:
    root = tmp_path / "staging area"
    places = ("sbin", "lib", "share/man")
    fixed = ("usr/lib", "usr/src", "usr/share")
    for directory in (*fixed, *(f"{prefix[1:]}/{place}" for place in places)):
        (root / directory).mkdir(parents=True, exist_ok=True)
    (root / f"{prefix[1:]}/sbin/other").touch()
    before, settings = listing(root), (f"DESTDIR={root}", f"PREFIX={prefix}")
    (root / "usr/src/dm-strongbox-0.1").mkdir()
    (root / "usr/src/dm-strongbox-0.1/dkms.conf").touch()

    make("install", *settings)
    version = run(root / prefix[1:] / "sbin/strongbox", "--version").stdout.split()[1]
    assert os.listdir(root / "usr/src") == [f"dm-strongbox-{version}"]
    assert (root / f"usr/src/dm-strongbox-{version}/crypts/vector/neon64.S").exists()
    unit = (root / prefix[1:] / "lib/systemd/system/strongbox@.service").read_text()
    programs = re.findall(r"[: ](/\S+)", "".join(re.findall(r"^Exec.*\n", unit, re.MULTILINE)))
    assert len(programs) == 3
    assert all(os.access(root / program[1:], os.X_OK) for program in programs)
    run("grep", "-r", "@PREFIX@", root, status=1)
    assert not (root / "etc").exists()

    make("uninstall", *settings)
    assert listing(root) == before


def test_installing_refuses_to_do_harm(tmp_path: Path) -> None:
    done = make("install", f"DESTDIR={tmp_path}", "PREFIX=a b", status=2)
    assert "PREFIX is a full path" in done.stderr
    assert not listing(tmp_path)
    checkout = tmp_path / "usr/src/dm-strongbox-git"
    checkout.mkdir(parents=True)
    for name in ("Makefile", "dkms.conf"):
        (checkout / name).touch()
    make("install", f"DESTDIR={tmp_path}")
    make("uninstall", f"DESTDIR={tmp_path}")
    assert listing(checkout) == {"Makefile", "dkms.conf"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("install", "uninstall"),
    [
        ("make -j2 install", "make uninstall"),
        ("make deb; dpkg -i strongbox*.deb", "dpkg --purge strongbox strongbox-dkms"),
    ],
    ids=["make", "deb"],
)
def test_an_installation_works_and_leaves_nothing(
    tmp_path: Path, install: str, uninstall: str
) -> None:
    system = lab.System.create(tmp_path / "root")
    before = listing(system.root)
    system.run(install)
    assert "warning" not in system.run("cat /var/lib/dkms/dm-strongbox/*/*/*/log/make.log")

    drives = [system.make_image(tmp_path / "system"), *(sparse(tmp_path / n) for n in "bc")]
    with system.machine(MAIN_JOB, "/dev/vda", drives, timeout=600) as machine:
        result = machine.wait().check()
    assert result.status == 0, result.output
    assert "/updates/dkms/dm-strongbox.ko" in result.output
    assert "DKMS module signing key" in result.output
    assert "rolled back" in result.console

    system.run("echo root LABEL=root none counter=none,initramfs >/etc/strongboxtab")
    with pytest.raises(lab.LabError, match="needs strongbox to boot"):
        system.run(uninstall.removesuffix(" strongbox-dkms"))
    system.run(f"rm /etc/strongboxtab; {uninstall}")
    assert not {path for path in listing(system.root) ^ before if not BOOKKEEPING.match(path)}
    indexes = system.run("cat /lib/modules/*/modules.dep; lsinitramfs /boot/initrd*")
    assert "strongbox" not in indexes
