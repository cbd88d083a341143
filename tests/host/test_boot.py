# SPDX-License-Identifier: GPL-2.0
"""A Debian system with its root on a volume, booted by initramfs-tools and systemd."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from tool import CHEAP, MIB, PASSPHRASE, dump, make_key, make_volume, sparse, strongbox

import lab
from lab import packages

pytestmark = pytest.mark.slow

# Stands for a slow driver: the counter appears only once it has been missed.
LATE_COUNTER = """#!/bin/sh
[ "$1" != prereqs ] || exit 0
(until pidof strongbox; do sleep 1; done; sleep 10; ln -s vdb /dev/trusted) >/dev/null &
"""
ROOT_COUNTER = "dev:0:/dev/trusted"
KEY = "/etc/keys/root key"
KEY_FIELD = KEY.replace(" ", r"\040")
ROOT = rf"root LABEL=the\040root {KEY_FIELD} counter={ROOT_COUNTER},initramfs,wait=0"


@dataclass
class Board:
    system: lab.System
    # vda has the root volume, and vdb its counter.
    drives: list[Path]
    directory: Path

    def write(self, path: str, *lines: str) -> None:
        (self.system.root / path[1:]).write_text("\n".join(lines) + "\n")

    def boot(self, script: str) -> lab.Machine:
        return self.system.machine(
            f"set -e\n{script}",
            "/dev/mapper/root",
            self.drives,
            tpm=self.directory / "tpm",
            scratch=self.directory / "scratch",
            timeout=600,
        )


@pytest.fixture(scope="module")
def installed(tmp_path_factory: pytest.TempPathFactory) -> Board:
    directory = tmp_path_factory.mktemp("installed")
    system = lab.System.create(directory / "root")
    system.run("make -j2 install; mkdir /etc/keys")
    key = make_key(system.root / KEY[1:])
    image = system.make_image(directory / "system")
    drives = [sparse(directory / "vda", 900 * MIB), sparse(directory / "vdb", MIB)]
    script = f"""
        set -e
        ln -s drive1 /dev/trusted
        strongbox format /dev/drive0 --counter {ROOT_COUNTER} --label 'the root' \\
            --key-file $SCRATCH/key {" ".join(CHEAP)}
        strongbox open /dev/drive0 root --counter {ROOT_COUNTER} --key-file $SCRATCH/key
        e2image -ra /dev/drive2 /dev/mapper/root
        strongbox close root
    """
    (directory / "scratch").mkdir()
    shutil.copy(key, directory / "scratch/key")
    result = lab.boot("uml", script, drives=[*drives, image], scratch=directory / "scratch")
    assert result.status == 0, result.output

    board = Board(system, drives, directory)
    board.write("/etc/initramfs-tools/scripts/init-premount/late", LATE_COUNTER)
    system.run("chmod +x /etc/initramfs-tools/scripts/init-premount/late")
    return board


@pytest.fixture
def board(installed: Board, tmp_path: Path) -> Board:
    """With drives of its own, and an entry for the root."""
    (tmp_path / "scratch").mkdir()
    drives = [Path(shutil.copy(drive, tmp_path)) for drive in installed.drives]
    board = Board(installed.system, drives, tmp_path)
    board.write("/etc/strongboxtab", ROOT)
    board.write("/etc/initramfs-tools/conf.d/private", "UMASK=0077")
    return board


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ("rm /etc/initramfs-tools/conf.d/private", "set UMASK=0077"),
        ("echo typo >>/etc/strongboxtab", "line 2 of /etc/strongboxtab"),
    ],
)
def test_a_doubtful_initramfs_is_not_installed(board: Board, spoil: str, message: str) -> None:
    before = board.system.run("cksum /boot/initrd*")
    with pytest.raises(lab.LabError, match=message):
        board.system.run(f"{spoil}; update-initramfs -u")
    assert board.system.run("cksum /boot/initrd*") == before


ODD_NAME = '$HOME "%h-é'
ODD_FIELD = ODD_NAME.replace(" ", r"\040")
TYPED = [
    ROOT,
    "early /dev/vde none counter=none,initramfs",
    "lower /dev/vdf none counter=none",
]
UNATTENDED = [
    ROOT,
    "sealed-early /dev/vdc /etc/keys/vdc.cred counter=tpm:0x150000c,credential,initramfs",
    "sealed /dev/vdd /etc/keys/vdd.cred counter=tpm:0x150000d,credential",
    f"upper /dev/mapper/lower {KEY_FIELD} counter=none,wait=0",
    f"lower /dev/vdf {KEY_FIELD} counter=none",
    f"{ODD_FIELD} LABEL={ODD_FIELD} {KEY_FIELD} counter=none,wait=0",
]

# From outside, as a rescue system would.
PREPARE = f"""
    set -e
    ln -s drive1 /dev/trusted
    strongbox open /dev/drive0 root --counter {ROOT_COUNTER} --key-file $SCRATCH/key
    mount /dev/mapper/root /mnt
    cp $SCRATCH/typed /mnt/etc/strongboxtab
    strongbox open /dev/drive5 lower --counter none --key-file $SCRATCH/key
    strongbox format /dev/mapper/lower --counter none --key-file $SCRATCH/key {" ".join(CHEAP)}
    strongbox open /dev/mapper/lower upper --counter none --key-file $SCRATCH/key
    mkfs.ext4 -q /dev/mapper/upper
"""

FIRST_BOOT = f"""
    dmsetup status lower
    cd /etc/keys
    for drive in vdc vdd; do
        head -c 32 /dev/urandom >/run/key
        systemd-creds encrypt --with-key=tpm2 --tpm2-pcrs=7 /run/key $drive.cred
        strongbox format /dev/$drive --counter tpm:0x150000${{drive#vd}} --key-file /run/key \\
            {" ".join(CHEAP)}
    done
    cp vdc.cred $SCRATCH
    cp $SCRATCH/unattended /etc/strongboxtab
    echo '/dev/mapper/upper /srv ext4 defaults' >/etc/fstab
    cp /usr/bin/bash /kept
    sync
    (while :; do cp /usr/bin/bash /busy; sync; touch /run/going; done) &
    until [ -e /run/going ]; do sleep 1; done
    echo written
    wait
"""

SECOND_BOOT = r"""
    cmp /usr/bin/bash /kept
    dmsetup status | grep 'strongbox rw .*integrity_errors=0' | cut -d: -f1
    findmnt -no SOURCE /
    findmnt -no SOURCE /srv
    systemctl --failed --no-legend
    systemctl is-active 'dev-mapper-\x5cx24HOME\x5cx20\x5cx22\x5cx25h\x2d\x5cxc3\x5cxa9.device'
    # The console shortens names, but the log does not.
    systemctl log-target kmsg
    dmesg -n 7
"""


def add_drives(board: Board) -> None:
    """vdc and vdd are blank. vde, vdf and vdg take the passphrase and the key file."""
    scratch, key = board.directory / "scratch", board.system.root / KEY[1:]
    board.drives += [sparse(board.directory / name) for name in ("vdc", "vdd")]
    for name, label in (("vde", "early"), ("vdf", "lower"), ("vdg", ODD_NAME)):
        board.drives.append(make_volume(sparse(board.directory / name, 32 * MIB), "--label", label))
        strongbox("key", "add", board.drives[-1], key, *CHEAP)
    # The initramfs must have what Argon2's threads need.
    threaded = ("--pbkdf-memory", 1024, "--pbkdf-force-iterations", 4)
    strongbox("key", "change", board.directory / "vde", *threaded, stdin=f"{PASSPHRASE}\n" * 2)
    shutil.copy(key, scratch / "key")
    (scratch / "typed").write_text("\n".join(TYPED))
    (scratch / "unattended").write_text("\r\n".join([*UNATTENDED, "typo"]))
    result = lab.boot("uml", PREPARE, drives=board.drives, scratch=scratch)
    assert result.status == 0, result.output


def boot_by_hand_and_cut_the_power(board: Board) -> None:
    board.write("/etc/strongboxtab", *TYPED)
    assert board.system.run("update-initramfs -u; stat -c %a /boot/initrd*").endswith("600\n")
    with board.boot(FIRST_BOOT) as machine:
        machine.answer("Enter passphrase for /dev/vde", PASSPHRASE)
        machine.answer("Enter passphrase for lower", PASSPHRASE)
        machine.wait_for("written")
        result = machine.cut_power()
    assert "strongbox rw" in result.output
    assert f"Waiting for the counter {ROOT_COUNTER}" in result.console
    assert PASSPHRASE not in result.console


def boot_unattended(board: Board) -> None:
    shutil.copy(board.directory / "scratch/vdc.cred", board.system.root / "etc/keys")
    board.write("/etc/strongboxtab", *UNATTENDED)
    board.system.run("update-initramfs -u")
    with board.boot(SECOND_BOOT) as machine:
        result = machine.wait().check()
    assert result.status == 0, result.output
    assert set(result.output.splitlines()) == {
        *("root", "sealed-early", "sealed", "upper", "lower", ODD_NAME),
        *("/dev/mapper/root", "/dev/mapper/upper", "active"),
    }
    assert "assphrase" not in result.console
    assert "That is line 7 of /etc/strongboxtab" in result.console

    steps = re.findall(r"systemd\[1\]: (Unmounted|Stopping|Stopped) (\S+)", result.console)
    order = [
        ("Unmounted", "srv.mount"),
        ("Stopping", "strongbox@upper.service"),
        ("Stopped", "strongbox@upper.service"),
        ("Stopping", "strongbox@lower.service"),
        ("Stopped", "strongbox@lower.service"),
    ]
    assert [step for step in steps if step in order] == order
    assert ("Stopping", "strongbox@root.service") not in steps
    assert not re.search(r"strongbox@\S+: Failed", result.console)
    assert "reboot: Power down" in result.console


def test_the_machine_comes_back_unattended_after_a_power_cut(board: Board) -> None:
    """One story, since each boot is costly. Every kind of key is used early and under systemd."""
    add_drives(board)
    boot_by_hand_and_cut_the_power(board)
    boot_unattended(board)


REBIND = """
    strongbox recover /dev/mmcblk0 --key-file $SCRATCH/key --rpmb-key-file $SCRATCH/chip \\
        --rebind rpmb:mmcblk0rpmb:0
"""
REBOOT_WITH_SWAP = """
    set -e
    if [ ! -e /kept ]; then
        cp /usr/bin/bash /kept
        fallocate -l 16M /swap
        chmod 600 /swap
        mkswap -q /swap
        swapon /swap
        # It tries logind first, which this system cannot reach.
        systemctl reboot 2>/dev/null
        exec sleep 900
    fi
    cmp /usr/bin/bash /kept
    findmnt -no SOURCE /
    dmsetup status root | grep -o -e 'last_close=[a-z]*' -e 'seal_errors=[0-9]*' | sort
    pidof strongbox || systemctl --failed --no-legend
"""


def test_a_root_on_an_emmc_is_sealed_in_its_rpmb_at_a_reboot(board: Board) -> None:
    """Debian's kernel has no CONFIG_RPMB. The initramfs is gone by then, and every process."""
    scratch = board.directory / "scratch"
    shutil.copy(board.system.root / KEY[1:], scratch / "key")
    key = make_key(scratch / "chip").read_bytes()
    # The image starts with the RPMB's 128 KiB.
    emmc = lab.Emmc(sparse(board.directory / "emmc", 1024 * MIB + (128 << 10)), key)
    copy = ["dd", f"if={board.drives[0]}", f"of={emmc.image}", "bs=128K", "seek=1"]
    subprocess.run([*copy, "conv=sparse,notrunc", "status=none"], check=True)
    result = lab.boot("debian", REBIND, emmc=emmc, scratch=scratch, cpus=1)
    assert result.status == 0, result.output

    entry = f"root /dev/mmcblk0 {KEY_FIELD} counter=rpmb:mmcblk0rpmb:0,initramfs,seal=3600"
    board.write("/etc/strongboxtab", entry)
    board.system.run("update-initramfs -u")
    options = {"emmc": emmc, "timeout": 900}
    with board.system.machine(REBOOT_WITH_SWAP, "/dev/mapper/root", [], **options) as machine:
        result = machine.wait().check()
    assert result.output.split() == ["/dev/mapper/root", "last_close=clean", "seal_errors=0"]
    assert "reboot: Restarting system" in result.console
    assert "cannot seal" not in result.console


PIN = "4711"
# Nothing that the tool has not loaded by then is left in memory.
SLEEP_HOOK = """#!/bin/sh
echo "$1 $2" >>/run/hooks
sync; echo 3 >/proc/sys/vm/drop_caches
"""
ENROL_AND_SLEEP = f"""
    export PASSWORD='{PASSPHRASE}' NEWPIN={PIN}
    echo "$PASSWORD" | strongbox key add /dev/vda --key-file '{KEY}' \\
        --pbkdf-memory 65536 --pbkdf-force-iterations 4
    systemd-cryptenroll /dev/vda --tpm2-device=auto --tpm2-pcrs=7 --tpm2-with-pin=yes 2>/dev/null
    cp $SCRATCH/tab /etc/strongboxtab
    install -D $SCRATCH/hook /usr/lib/systemd/system-sleep/lab
    systemctl daemon-reload
    systemd-run -q -u busy sh -c 'while :; do cp /usr/bin/bash /busy; sync; date >/run/busy; done'
    echo freezer >/sys/power/pm_test
    for turn in 1 2; do
        systemctl start systemd-suspend.service || journalctl -n 30
    done
    rm /run/busy
    until [ -e /run/busy ]; do sleep 1; done
    systemctl stop busy
    cat /run/hooks /sys/power/suspend_stats/success /sys/power/sync_on_suspend
    systemctl service-watchdogs
    systemctl --failed --no-legend
    dmsetup status root | grep -o 'strongbox rw'
"""


def test_the_root_is_locked_for_sleep_and_opens_with_the_tpm_and_a_pin(board: Board) -> None:
    """Linux goes as far into sleep as freezing every process. The TPM is swtpm."""
    typed = f"root /dev/vda none counter={ROOT_COUNTER},initramfs,wait=0"
    (board.directory / "scratch/tab").write_text(f"{typed},lock-on-sleep\n")
    (board.directory / "scratch/hook").write_text(SLEEP_HOOK)
    board.system.run("update-initramfs -u")
    with board.boot(ENROL_AND_SLEEP) as machine:
        machine.answer("Enter PIN for token 1", PIN)
        machine.answer("Enter PIN for token 1", "")
        machine.answer("Enter passphrase for /dev/vda", PASSPHRASE)
        result = machine.wait().check()
    hooks = ["pre suspend", "post suspend"] * 2
    assert result.output.splitlines() == [*hooks, "2", "1", "yes", "strongbox rw"]

    board.write("/etc/strongboxtab", typed)
    board.system.run("update-initramfs -u")
    with board.boot("findmnt -no SOURCE /") as machine:
        machine.answer("Enter PIN for token 1", PIN)
        assert machine.wait().check().output == "/dev/mapper/root\n"


GERMAN = "zwölf-y"
# The keys that type it, which QEMU names by what they give in the US layout.
GERMAN_KEYS = ("y", "w", "semicolon", "l", "f", "slash", "z", "ret")

# The keyboard belongs to the screen, and the lab sees only the serial port.
COPY_SCREEN = """#!/bin/sh
[ "$1" != prereqs ] || exit 0
while screen=$(cat /dev/vcs1); do
    [ "$screen" = "$shown" ] || echo "$screen" >/dev/ttyS0
    shown=$screen
    sleep 1
done >/dev/null 2>&1 &
"""


def choose_german(system: lab.System) -> None:
    system.run("sed -i 's/^XKBLAYOUT=.*/XKBLAYOUT=de/' /etc/default/keyboard")


def test_the_initramfs_has_the_systems_layout(board: Board) -> None:
    """A German keyboard has its Z where a US one has its Y, on key 21."""
    choose_german(board.system)
    tree = board.system.root / "root/initramfs"
    board.system.run("update-initramfs -u; unmkinitramfs /boot/initrd* /root/initramfs")
    (setup,) = tree.glob("**/usr/bin/setupcon")
    (keymap,) = re.findall(r"loadkeys '/(.*?)'", setup.read_text())
    assert re.search(r"keycode 21 = \+?U\+007a ", (setup.parents[2] / keymap).read_text())
    assert setup.with_name("loadkeys").exists()


@pytest.mark.skipif(os.cpu_count() == 1, reason="a slot made on one CPU has one thread")
def test_debian_12_opens_its_root_with_a_default_slot_and_a_german_keyboard(tmp_path: Path) -> None:
    system = lab.System.create(tmp_path / "root", packages.OLDEST_RELEASE)
    choose_german(system)
    (system.root / "etc/initramfs-tools/scripts/init-premount/screen").write_text(COPY_SCREEN)
    (system.root / "etc/strongboxtab").write_text("root /dev/vda none counter=none,initramfs\n")
    drive, master = sparse(system.root / "root/vda", 900 * MIB), make_key(system.root / "root/key")
    system.run(f"""
        make -j2 install
        chmod +x /etc/initramfs-tools/scripts/init-premount/screen
        update-initramfs -u
        echo {GERMAN} | strongbox format /root/vda --counter none --volume-key-file /root/key
    """)
    slot = dump(drive)["keyslots"][0]
    assert slot["pbkdf"] == "argon2id"
    assert slot["threads"] > 1

    fill = """
        set -e
        strongbox open /dev/drive0 root --counter none --volume-key-file $SCRATCH/key
        e2image -ra /dev/drive1 /dev/mapper/root
        strongbox close root
    """
    image = system.make_image(tmp_path / "system")
    result = lab.boot("uml", fill, drives=[drive, image], scratch=master.parent)
    assert result.status == 0, result.output

    script = "cut -d. -f1 /etc/debian_version; nproc; findmnt -no SOURCE /; dmsetup status root"
    options = {"cpus": 2, "memory": 512 + slot["memory_kib"] // 1024, "timeout": 900}
    with system.machine(script, "/dev/mapper/root", [drive], screen=True, **options) as machine:
        machine.press("Enter passphrase for /dev/vda", GERMAN_KEYS)
        result = machine.wait().check()
    assert result.output.splitlines()[:3] == ["12", "2", "/dev/mapper/root"]
    assert "strongbox rw" in result.output
