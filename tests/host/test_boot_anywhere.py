# SPDX-License-Identifier: GPL-2.0
"""One Debian system, booted three times, since a boot is costly. Each boot prepares the next.

The root is an LV, on a volume, on an LV, on a RAID 1. That array has three members, and each of
the first two boots finds one fewer. The volume's counter is an LV on another drive.
"""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from test_boot import GERMAN, GERMAN_KEYS, choose_german
from test_stacks import programs
from tool import CHEAP, MIB, make_key, sparse
from tool.advice import advised

import lab
from lab import packages

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

ROOT = "/dev/mapper/upper-root"
ARRAY = "11111111:22222222:33333333:44444444"
FORMAT = f"strongbox format {' '.join(CHEAP)}"
DRACUT = """
hostonly=no
compress="zstd -1"
drivers="virtio_pci virtio_blk ext4 crc32c"
omit_drivers+=" .*/gpu/.* .*/net/.* "
omit_dracutmodules+=" hwdb kernel-modules-extra nvdimm qemu terminfo "
"""

BUILD = f"""
    set -e
    mdadm --create /dev/md0 --run --level 1 -n 3 --assume-clean --uuid {ARRAY} /dev/drive[345]
    lvm vgcreate trusted /dev/drive0
    lvm lvcreate -n counter -L 4M trusted
    lvm vgcreate lower /dev/md0
    lvm lvcreate -n box -l 100%FREE lower
    echo {GERMAN} | {FORMAT} /dev/lower/box --counter dev:0:/dev/trusted/counter
    export STRONGBOXTAB=$SCRATCH/strongboxtab
    strongbox tab add /dev/lower/box box initramfs,wait=0
    echo {GERMAN} | strongbox tab open
    lvm vgcreate upper /dev/mapper/box
    lvm lvcreate -n root -l 100%FREE upper
    e2image -ra /dev/drive6 {ROOT}
    lvm vgchange -an upper
    strongbox close box
    lvm vgchange -an
    mdadm --stop /dev/md0
"""

# Each line of the output is a name and a value.
REPORT = r"""
    set -e
    echo stack $(lsblk -snlo TYPE $(findmnt -no SOURCE /))
    echo missing $(cat /sys/block/md*/md/degraded)
    echo plymouth $(systemctl show -P ConditionResult plymouth-start.service)
    echo lockdown $(grep -o '\[.*\]' /sys/kernel/security/lockdown)
    echo signer $(modinfo -F signer dm-strongbox)
    echo taint $(cat /sys/module/dm_strongbox/taint)
    echo open $(dmsetup status | grep 'strongbox rw .*integrity_errors=0' | cut -d: -f1 | sort)
    echo clean $(dmsetup status | grep 'last_close=clean' | cut -d: -f1 | sort)
    echo failed $(systemctl --failed --no-legend --plain)
"""

FIRST = f"""
    xz -dc $(modinfo -n dm-strongbox) | head -c -1 >/run/unsigned.ko
    echo unsigned $(insmod /run/unsigned.ko 2>&1)
    exec >$SCRATCH/said 2>&1

    cp $SCRATCH/strongboxtab $SCRATCH/key /etc
    umask 077
    printf {GERMAN} >/run/typed
    systemd-cryptenroll /dev/lower/box --unlock-key-file /run/typed --tpm2-device=auto --tpm2-pcrs=7
    systemd-creds encrypt --with-key=tpm2 --tpm2-pcrs=7 /run/typed /etc/vdb.cred
    {FORMAT} /dev/vdb --counter tpm --key-file /run/typed
    {FORMAT} /dev/vdc --counter none --key-file /run/typed
    until [ -c /dev/mmcblk0rpmb ]; do sleep 1; done
    {FORMAT} /dev/mmcblk0 --counter rpmb --key-file /etc/key --rpmb-key-file $SCRATCH/chip
    rm /usr/sbin/update-initramfs
    strongbox tab add /dev/vdb sealed initramfs,credential --key-file /etc/vdb.cred
    strongbox tab add /dev/mmcblk0 card initramfs,seal=3600 --key-file /etc/key
    strongbox tab add /dev/vdc swap initramfs,nofail
    cp /etc/strongboxtab /etc/vdb.cred $SCRATCH
"""

SECOND = """
    echo checked $(systemctl show -P ActiveState strongbox@box.service)
    echo order $(journalctl -o cat | grep -Po '^(Starting|Finished) (strongbox-early|systemd-hib)')
    for name in sealed card; do echo kept | dd of=/dev/mapper/$name conv=fsync status=none; done
    echo host $(dracut --hostonly --print-cmdline 2>/dev/null | grep -o 'rd[.][^ ]*' | sort -u)
    # At shutdown, systemd goes back to this.
    cp $SCRATCH/.lab/esp/initrd /boot/initrd.img-$(uname -r)
    /usr/lib/dracut/dracut-initramfs-restore
"""


@dataclass
class Boot:
    facts: dict[str, str]
    console: str


@dataclass
class Pc:
    system: lab.System
    directory: Path
    # The counter's, two blank ones, and the array's members.
    drives: list[Path]
    emmc: lab.Emmc

    def take(self, *names: str) -> None:
        for name in names:
            shutil.copy(self.directory / "scratch" / name, self.system.root / "etc")

    def start(self, script: str, **options: object) -> lab.Machine:
        options |= {"tpm": self.directory / "tpm", "scratch": self.directory / "scratch"}
        return self.system.machine(
            REPORT + script, ROOT, self.drives, emmc=self.emmc, timeout=1500, **options
        )


def finish(machine: lab.Machine) -> Boot:
    result = machine.wait().check()
    said = machine.scratch / "said"
    assert result.status == 0, result.output + (said.read_text() if said.exists() else "")
    facts = dict(line.partition(" ")[::2] for line in result.output.splitlines())
    return Boot(facts, result.console)


def follow_in(message: str, purpose: str, system: lab.System) -> None:
    system.run(advised(message, purpose))


@pytest.fixture(scope="module")
def pc(tmp_path_factory: pytest.TempPathFactory) -> Pc:
    directory = tmp_path_factory.mktemp("pc")
    scratch = directory / "scratch"
    scratch.mkdir()
    system = lab.System.create(directory / "root", more=packages.BOOTS)
    choose_german(system)
    (system.root / "etc/dracut.conf.d/lab.conf").write_text(DRACUT)
    (system.root / "etc/mdadm/mdadm.conf").write_text(f"ARRAY /dev/md0 UUID={ARRAY}\n")
    system.run("make -j2 install; systemctl -q mask mdmonitor.service grub-common.service")
    make_key(scratch / "key")
    emmc = lab.Emmc(directory / "emmc", make_key(scratch / "chip").read_bytes())
    drives = [sparse(directory / name, 16 * MIB) for name in "abc"]
    drives += [sparse(directory / name, 1024 * MIB) for name in "def"]
    image = system.make_image(directory / "system", 896 * MIB)
    result = lab.boot("uml", programs() + BUILD, drives=[*drives, image], scratch=scratch)
    assert result.status == 0, result.output
    image.unlink()

    made = Pc(system, directory, drives, emmc)
    made.take("strongboxtab")
    follow_in(result.output, "To rebuild the initramfs", system)
    return made


@pytest.fixture(scope="module")
def with_initramfs_tools(pc: Pc) -> Boot:
    pc.drives.pop()
    with pc.start(FIRST, secure_boot=True, screen=True) as machine:
        machine.press("Enter passphrase for box", ("n", "o", "ret"))
        machine.press("No key slot takes", ())
        machine.press("Enter passphrase for box", GERMAN_KEYS)
        return finish(machine)


@pytest.fixture(scope="module")
def with_dracut(pc: Pc, with_initramfs_tools: Boot) -> Boot:
    pc.take("strongboxtab", "key", "vdb.cred")
    said = (pc.directory / "scratch/said").read_text()
    follow_in(said, "To have dracut rebuild the initramfs", pc.system)
    # The array starts after 80 turns of dracut's loop, which outlast the resume device's time.
    arguments = "rd.auto rd.retry=60 resume=/dev/mapper/swap"
    arguments += " resumeflags=x-systemd.device-timeout=15"
    pc.drives.pop()
    with pc.start(SECOND, secure_boot=True, screen=True, more_arguments=arguments) as machine:
        machine.press("Enter passphrase for swap", GERMAN_KEYS)
        return finish(machine)


@pytest.fixture(scope="module")
def plainly(pc: Pc, with_dracut: Boot) -> Boot:
    """With a host-only initramfs's arguments, and no Plymouth, Secure Boot or drive for swap."""
    del pc.drives[2]
    # dracut's loop ends before the wait for that drive does.
    arguments = f"plymouth.enable=0 rd.retry=30 {with_dracut.facts['host']}"
    script = "echo data $(head -qc 5 /dev/mapper/sealed /dev/mapper/card)"
    with pc.start(script, more_arguments=arguments) as machine:
        for name in ("box", "sealed"):
            machine.answer(f"Enter passphrase for {name}", GERMAN)
        return finish(machine)


@pytest.fixture(params=["with_initramfs_tools", "with_dracut"])
def boot(request: pytest.FixtureRequest) -> Boot:
    return request.getfixturevalue(request.param)


def test_the_root_is_under_lvm_and_on_lvm_on_a_newly_degraded_raid(boot: Boot) -> None:
    missing = int(boot.facts["missing"])
    counter, drive = "lvm disk", "lvm raid1" + " disk" * (3 - missing)
    assert missing
    assert boot.facts["stack"] == f"lvm strongbox {counter} {drive}"
    assert "Waiting for the drive /dev/mapper/lower-box" in boot.console
    assert boot.facts["failed"] == ""


def test_plymouth_asks_in_the_systems_layout(boot: Boot) -> None:
    """Only Plymouth asks on the serial port too, while the console is the screen."""
    assert boot.facts["plymouth"] == "yes"
    assert re.search(r"Enter passphrase for \w+:+\*{7}", boot.console)
    assert GERMAN not in boot.console


def test_secure_boot_takes_the_module_that_dkms_signed(boot: Boot) -> None:
    assert "Secure boot enabled" in boot.console
    assert boot.facts["lockdown"] == "[integrity]"
    assert boot.facts["signer"] == "DKMS module signing key"
    # An unsigned one would add an E.
    assert boot.facts["taint"] == "O"


def test_secure_boot_refuses_it_unsigned(with_initramfs_tools: Boot) -> None:
    assert "Key was rejected by service" in with_initramfs_tools.facts["unsigned"]


def test_dracut_opens_with_a_token_a_credential_and_a_key_file(with_dracut: Boot) -> None:
    """The counters are a device, a TPM and an RPMB. Nothing takes a volume for LUKS."""
    assert with_dracut.facts["open"] == "box card sealed swap"
    assert set(re.findall(r"assphrase for (\w+)", with_dracut.console)) == {"swap"}
    assert with_dracut.facts["checked"] == "active"


def test_dracut_tries_to_resume_only_once_the_volumes_are_open(with_dracut: Boot) -> None:
    assert with_dracut.facts["order"].startswith(
        "Starting strongbox-early Finished strongbox-early Starting systemd-hib"
    )


def test_a_host_only_dracut_assembles_all_that_a_volume_needs(with_dracut: Boot) -> None:
    lvs = (f"rd.lvm.lv={name}" for name in ("lower/box", "trusted/counter", "upper/root"))
    assert with_dracut.facts["host"].split() == [*lvs, f"rd.md.uuid={ARRAY}"]


def test_dracuts_shutdown_seals(with_dracut: Boot, plainly: Boot) -> None:
    assert "Disassembling device-mapper devices" in with_dracut.console
    assert plainly.facts["clean"] == "box card sealed"
    assert plainly.facts["data"] == "kept kept"


def test_dracut_asks_on_the_console_when_the_tpm_keeps_its_keys(plainly: Boot) -> None:
    assert (plainly.facts["plymouth"], plainly.facts["lockdown"]) == ("no", "[none]")
    assert plainly.facts["open"] == "box card sealed"


def test_dracut_boots_without_a_drive_that_the_root_does_not_need(plainly: Boot) -> None:
    assert "dracut-initqueue: timeout" in plainly.console
    assert "swap stays closed" in plainly.console


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("typo", "", "has a bad line"),
        ("a /dev/a /absent counter=none,initramfs", "", "cannot copy /absent"),
        ("a /dev/a none counter=none,initramfs", "-m 'base strongbox'", "module systemd is needed"),
    ],
)
def test_dracut_installs_no_doubtful_initramfs(
    pc: Pc, line: str, options: str, message: str
) -> None:
    before = pc.system.run("cksum /boot/initrd*")
    rebuild = f"STRONGBOXTAB=/tmp/tab dracut --force --regenerate-all {options}"
    with pytest.raises(lab.LabError, match=message):
        pc.system.run(f"echo '{line}' >/tmp/tab; {rebuild}")
    assert pc.system.run("cksum /boot/initrd*") == before
