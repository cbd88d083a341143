# SPDX-License-Identifier: GPL-2.0
"""An arm64 Debian whose root has a `tee` counter, booted by OP-TEE, initramfs-tools or dracut."""

import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import reader
from tool import MIB, make_key, peek, run, sparse

import lab
from lab import debian, guests, optee, packages, product, sysroot
from lab.cache import CHECKOUT, LAB
from lab.kernel import Kernel
from lab.system import make_filesystem

GUEST = guests.find("debian-arm64")
BOOT_MODULES = ("virtio_mmio", "virtio_blk", "ext4", "crc32c", "chacha_neon", "poly1305_neon")
MODULES = (*BOOT_MODULES, "dm_mod", "optee", "sdhci_pci", "9p", "9pnet_virtio", "autofs4")
CIPHERS = ("libchacha", "libpoly1305", "ctr", "ecb", "xts")
MASKED = ("serial-getty@ttyAMA0.service", "getty.target", "timers.target", "ldconfig.service")
MASKED += ("systemd-hwdb-update.service", "systemd-journal-catalog-update.service")
ARGUMENTS = """systemd.show_status=no systemd.firstboot=no nosoftlockup apparmor=0 audit=0
    systemd.default_timeout_start_sec=900 systemd.default_timeout_stop_sec=900
    systemd.default_device_timeout_sec=900 udev.event_timeout=900 printk.devkmsg=on"""

# Only the shutdown seals these. systemd-shutdown removes `early`, once it has killed all processes.
OPTIONS = "volume-key,headless,wait=0,seal=3600"
TAB = f"""
root  /dev/vda /etc/key counter=tee:0,{OPTIONS},initramfs
early /dev/vdb /etc/key counter=tee:1,{OPTIONS},initramfs
data  /dev/vdc /etc/key counter=tee:2,{OPTIONS}
"""
FILL = """
    set -e
    key="--counter none --volume-key-file $SCRATCH/key"
    for n in 0 1 2; do strongbox format /dev/drive$n --no-keyslots --crypt chacha8 $key; done
    strongbox open /dev/drive0 root $key
    e2image -ra /dev/drive3 /dev/mapper/root
    strongbox close root
"""
INSTALL = """
    set -e
    key="--volume-key-file $SCRATCH/key"
    $SCRATCH/tee-supplicant -d
    until [ -c /dev/mmcblk0rpmb ]; do sleep 1; done
    for drive in 0 1 2; do strongbox recover /dev/drive$drive --rebind tee:$drive $key; done
    strongbox open /dev/drive0 root $key
    mount -t ext4 /dev/mapper/root /mnt
    for directory in dev proc run sys; do mount -o rbind /$directory /mnt/$directory; done
    mount -t tmpfs tmpfs /mnt/var/tmp
    PATH=/usr/sbin:/usr/bin chroot /mnt mkinitramfs -o $SCRATCH/initramfs
    PATH=/usr/sbin:/usr/bin chroot /mnt dracut -q --force /boot/initrd.img
    cp /mnt/boot/initrd.img $SCRATCH/dracut
    umount -l /mnt
    strongbox close root
"""
WRITE = """
    set -e
    dmsetup status
    for name in early data; do
        head -c 5 /dev/mapper/$name | tr -d '\\0'
        echo kept | dd of=/dev/mapper/$name conv=fsync status=none
    done
    # The seals at shutdown need it, so it must come back by itself.
    restarts() {{ systemctl show --value -p NRestarts {unit}; }}
    before=$(restarts)
    systemctl kill --signal KILL {unit}
    for _ in $(seq 60); do
        [ $(restarts) = $before ] || ! systemctl -q is-active {unit} || break
        sleep 1
    done
    systemctl is-active strongbox-seal.service {unit}
"""
# As after RAID or LVM, systemd then goes back to dracut's initramfs, which closes the root.
RETURN_TO_DRACUT = """
    touch /run/initramfs/.need_shutdown
    /usr/lib/dracut/dracut-initramfs-restore
"""
DRACUT = f"""
hostonly=no
do_strip=no
do_hardlink=no
# At shutdown dracut skips an archive that is not compressed, taking it for microcode.
compress="gzip -1"
dracutmodules="bash systemd dracut-systemd base fs-lib rootfs-block udev-rules shutdown strongbox"
add_drivers=" {" ".join(BOOT_MODULES)} "
# dracut finds this only through ld.so.cache, which no script has made.
install_items=" /usr/lib/{GUEST.arch.triplet}/libkmod.so.2 "
"""
# The units that come with OP-TEE's source, in place of Debian's.
SWITCH_UNITS = """
    rm /usr/lib/systemd/system/tee-supplicant.service
    cp $SCRATCH/tee-supplicant@.service /etc/systemd/system
    cp $SCRATCH/optee-udev.rules /etc/udev/rules.d
"""


def install_kernel(root: Path, built: Path) -> None:
    """Only the modules that are needed, since the guest runs depmod."""
    kernel = product.kernel_of(GUEST).module_root
    release = debian.release(kernel)
    modules = root / "usr/lib/modules" / release
    query = ("modprobe", "-d", kernel, "-S", release, "--show-depends", "-a", *MODULES, *CIPHERS)
    paths = re.findall(rf"^insmod .*/{re.escape(release)}/(\S+)", run(*query).stdout, re.MULTILINE)
    for name in (*paths, "modules.builtin", "modules.builtin.modinfo", "modules.order"):
        (modules / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(kernel / "usr/lib/modules" / release / name, modules / name)
    run(f"{GUEST.arch.triplet}-strip", "-g", shutil.copy(built / "dm-strongbox.ko", modules))
    shutil.copy(kernel / f"boot/config-{release}", root / "boot")
    run("depmod", "--basedir", root, release)


def make_root(root: Path, key: Path) -> Path:
    pristine = sysroot.unpack("optee-system", packages.OPTEE_SYSTEM, GUEST.arch.debian)
    unused = ("usr/include", "usr/share/doc", "usr/share/locale", "usr/share/man", "*.a")
    root.mkdir()
    copy = 'tar -c "$@" . | tar -x -C "$0"'
    run("sh", "-c", copy, root, *(f"--exclude={name}" for name in unused), cwd=pristine)
    built = root.with_name("built")
    product.modules(GUEST, product.Options(extras=False), built)
    product.cross_tool(GUEST, product.Options(), built)
    settings = (f"O={built}", f"DESTDIR={root}", "PREFIX=/usr", "DKMS=no")
    run("make", "-s", "-o", "tool", "-C", CHECKOUT, "install", *settings)
    install_kernel(root, built)

    # No package's script has run.
    (root / "usr/bin/awk").symlink_to("mawk")
    for name in ("passwd", "group"):
        shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
    shutil.copy(LAB / "lab.service", root / "etc/systemd/system")
    run("systemctl", "--root", root, "enable", "lab.service", "tee-supplicant.service")
    run("systemctl", "--root", root, "mask", *MASKED)
    shutil.copy(optee.firmware().supplicant, root / "usr/sbin")
    shutil.copy(key, root / "etc/key")
    for path, text in {
        "machine-id": "1" * 32,
        "strongboxtab": TAB,
        "dracut.conf.d/lab.conf": DRACUT,
        "initramfs-tools/conf.d/lab": "MODULES=list\nUMASK=0077\nCOMPRESSLEVEL=1\nRESUME=none\n",
        "initramfs-tools/modules": "\n".join(BOOT_MODULES) + "\n",
    }.items():
        (root / "etc" / path).write_text(text)
    return root


def fill_in(template: Path) -> str:
    text = re.sub(r"@\w+PREFIX@/@\w+SBINDIR@", "/usr/sbin", template.read_text())
    return re.sub(r"@CFG_\w+@", "root", text.replace("@CMAKE_INSTALL_SYSCONFDIR@", "/etc"))


def is_closed(drive: Path, key: Path) -> bool:
    """The module writes such a commit only when all is sealed."""
    with reader.Image(drive, key.read_bytes()) as image:
        newest = max(image.commits, key=lambda commit: commit.sequence)
    return peek(drive, newest.address * reader.BLOCK + 122, 1) == b"\2"


@pytest.mark.slow
@pytest.mark.timeout(7200)
def test_volumes_open_at_boot_and_are_sealed_at_power_off(tmp_path: Path) -> None:
    firmware, scratch = optee.firmware(), tmp_path / "scratch"
    scratch.mkdir()
    key = make_key(scratch / "key")
    shutil.copy(firmware.supplicant, scratch)
    for template in firmware.supplicant_source.glob("*.in"):
        (scratch / template.stem).write_text(fill_in(template))
    system = make_filesystem(make_root(tmp_path / "root", key), tmp_path / "system", 512 * MIB)
    drives = [sparse(tmp_path / "vda", 576 * MIB), *(sparse(tmp_path / n) for n in ("vdb", "vdc"))]

    def boot(guest: str, script: str, **options: object) -> lab.Result:
        result = lab.boot(guest, script, scratch=scratch, timeout=1800, **options)
        assert result.status == 0, result.output + result.console[-4000:]
        return result

    boot("uml", FILL, drives=[*drives, system])
    board = {"drives": drives, "firmware": firmware.flash, "emmc": lab.Emmc(tmp_path / "emmc")}
    boot(GUEST.name, INSTALL, **board)
    image = product.kernel_of(GUEST).image
    kernel = Kernel(image, (), initramfs=scratch / "initramfs", own_root="/dev/mapper/root")
    board |= {"kernel": kernel, "kernel_arguments": ARGUMENTS.split()}

    boot(GUEST.name, WRITE.format(unit="tee-supplicant.service") + SWITCH_UNITS, **board)
    assert [is_closed(drive, key) for drive in drives] == [True] * 3
    script = WRITE.format(unit="tee-supplicant@teepriv0.service")
    output = boot(GUEST.name, script, **board).output
    assert (output.count(" last_close=clean "), output.count("kept")) == (3, 2)
    assert [is_closed(drive, key) for drive in drives] == [True] * 3

    board["kernel"] = replace(kernel, initramfs=scratch / "dracut")
    result = boot(GUEST.name, script + RETURN_TO_DRACUT, **board)
    assert (result.output.count(" last_close=clean "), result.output.count("kept")) == (3, 2)
    assert "Disassembling device-mapper devices" in result.console
    assert [is_closed(drive, key) for drive in drives] == [True] * 3
