# SPDX-License-Identifier: GPL-2.0
"""The commands of Documentation/moving-from-luks.md, through three boots of one Debian system."""

import re
import shutil
from pathlib import Path

import pytest
from tool import CHEAP, MIB, PASSPHRASE, dump, sparse

import lab
from lab import packages
from lab.cache import CHECKOUT

NAME = "sda2_crypt"
UUID = "12345678-1234-4321-8765-123456789abc"
SIZE = 896 * MIB

ENCRYPT = f"""
    set -e
    printf '{PASSPHRASE}' >/tmp/key
    cryptsetup luksFormat -q /dev/drive0 /tmp/key --uuid {UUID} {" ".join(CHEAP)}
    cryptsetup open /dev/drive0 old --key-file /tmp/key
    e2image -ra /dev/drive1 /dev/mapper/old
    cryptsetup close old
"""
# The lab boots the initramfs of the system outside, and ends the guest by itself.
AROUND = f"""
    set -e
    export PASSWORD='{PASSPHRASE}'
    reboot() {{ :; }}
    update-initramfs() {{
        echo update-initramfs "$@" >$SCRATCH/update
        cp -a /etc/crypttab /etc/strongboxtab /etc/initramfs-tools/hooks $SCRATCH
    }}
    echo target $(dmsetup table {NAME} | cut -d' ' -f3)
"""
DATA = "find /usr/bin /etc/fstab -type f | sort | xargs cat | cksum"


@pytest.mark.slow
@pytest.mark.timeout(3600)
def test_a_luks_root_becomes_one_that_the_tpm_unlocks(tmp_path: Path) -> None:
    page = (CHECKOUT / "Documentation/moving-from-luks.md").read_text()
    blocks = re.findall(r"^```sh\n(.*?)^```", page.replace("/dev/sda2", "/dev/vda"), re.M | re.S)
    before, in_the_shell, after = blocks

    system = lab.System.create(tmp_path / "root", more=packages.LUKS_BOOT)
    etc, scratch = system.root / "etc", tmp_path / "scratch"
    (etc / "crypttab").write_text(f"{NAME} UUID={UUID} none luks\n")
    (etc / "fstab").write_text(f"/dev/mapper/{NAME} / ext4 defaults 0 0\n")
    # That hook looks for the root's drive, which is not here.
    system.run("""
        echo dm-crypt >>/etc/initramfs-tools/modules
        make -j2 install
        printf '#!/bin/sh\\n[ "$1" = prereqs ] || cp /etc/crypttab $DESTDIR/cryptroot\\n' \\
            >/etc/initramfs-tools/hooks/zz-lab
        chmod +x /etc/initramfs-tools/hooks/zz-lab
        update-initramfs -u
    """)
    image, drive = system.make_image(tmp_path / "system", SIZE), tmp_path / "drive"
    result = lab.boot("uml", ENCRYPT, drives=[sparse(drive, SIZE + 16 * MIB), image])
    assert result.status == 0, result.output
    image.unlink()
    scratch.mkdir()

    def boot(script: str) -> lab.Machine:
        options = {"tpm": tmp_path / "tpm", "scratch": scratch, "timeout": 1500}
        return system.machine(
            f"{AROUND}{DATA}\n{script}", f"/dev/mapper/{NAME}", [drive], **options
        )

    def finish(machine: lab.Machine) -> list[str]:
        result = machine.wait().check()
        assert result.status == 0, result.output
        shutil.rmtree(etc / "initramfs-tools/hooks")
        shutil.copytree(scratch / "hooks", etc / "initramfs-tools/hooks")
        shutil.rmtree(scratch / "hooks")
        for name in ("crypttab", "strongboxtab"):
            shutil.copy(scratch / name, etc)
        system.run((scratch / "update").read_text())
        return result.output.splitlines()[:2]

    with boot(before) as machine:
        machine.answer(f"unlock disk {NAME}", PASSPHRASE)
        target, data = finish(machine)
    assert target == "target crypt"

    with boot(after) as machine:
        for line in in_the_shell.splitlines():
            sizes = re.findall(r"resize2fs /dev/mapper/old (\d+K)", machine.console)
            machine.answer("(initramfs)", line.replace("SIZE", sizes[0]) if sizes else line)
            if line.startswith(("strongbox", "cryptsetup open")):
                machine.answer("Enter passphrase", PASSPHRASE)
            if line.startswith("strongbox convert") and sizes:
                machine.answer("YES", "YES")
        assert finish(machine) == ["target strongbox", data]

    with boot("strongbox status --json sda2_crypt; systemctl is-system-running || :") as machine:
        result = machine.wait().check()
    assert result.output.splitlines()[:2] == ["target strongbox", data]
    assert "tpm:0x1500000" in result.output and "degraded" not in result.output
    assert "passphrase" not in result.console
    assert dump(drive)["uuid"] == UUID
