# SPDX-License-Identifier: GPL-2.0
"""Every Debian package that the lab uses, and their installation on the host."""

import os
import platform
import subprocess
from contextlib import suppress

from .cache import locked
from .commands import LabError, progress, run

# Installed on the host. None of these is a kernel or touches the boot setup.
KERNEL_SOURCE = "linux-source-6.12"
KERNEL_BUILD = "build-essential bc bison flex kmod libelf-dev perl xz-utils"
TOOL_LIBRARIES = """libblkid-dev libcryptsetup-dev libdevmapper-dev
    libjson-c-dev libkeyutils-dev libssl-dev libtss2-dev uuid-dev"""
TOOL_BUILD = f"build-essential pkg-config {TOOL_LIBRARIES}"
GUEST = "bubblewrap busybox dmsetup e2fsprogs f2fs-tools keyutils kmod"
TESTS = "cryptsetup-bin fio nilfs-tools python3-cryptography python3-pytest sqlite3"
TPM = "swtpm"
TPM_TOOLS = "tpm2-tools"
SMALL = "musl-tools toybox"
# systemd-cryptenroll and its plugins, by Debian's release.
ENROL = {"bookworm": "systemd", "trixie": "systemd-cryptsetup"}
_HOST = platform.freedesktop_os_release().get("VERSION_CODENAME", "")
_HOST_ENROL = ENROL.get(_HOST, ENROL["trixie"])
LINT = "python3-venv shellcheck"
UNPACK = "cpio debian-archive-keyring"
BOOTSTRAP = "mmdebstrap"
BOOTSTRAP_UNPRIVILEGED = "uidmap"
CLANG = "clang lld llvm"
OPTEE_BUILD = """build-essential device-tree-compiler libc6-dev-arm64-cross libssl-dev
    python3-cryptography python3-pyelftools"""
CROSS_COMPILER = "gcc-{triplet}"
FOR_TESTS = (KERNEL_SOURCE, KERNEL_BUILD, TOOL_BUILD, GUEST, TESTS, TPM, _HOST_ENROL, LINT, UNPACK)

# Unpacked in the cache, because Debian 12's are too old or of another architecture.
RELEASE = "trixie"
OLDEST_RELEASE = "bookworm"
QEMU = "qemu-system-x86/trixie-backports qemu-system-arm/trixie-backports"
SPARSE = "sparse"
MUSL = "musl-dev linux-libc-dev toybox"
DEBIAN_KERNEL = "linux-image-{flavour} linux-headers-{flavour} busybox-static"
DEBIAN_SOURCE = "linux-source"
DEBIAN_BUILD = "bash binutils coreutils dash diffutils findutils gcc grep make mawk perl sed"
STACKS = "lvm2 mdadm nbd-client nbd-server"
FILESYSTEMS = "btrfs-progs dosfstools exfatprogs lvm2 ntfs-3g xfsprogs"
CEPH = "ceph-mon ceph-osd rbd-nbd"
CRYPTSETUP = "cryptsetup-bin"
PYTHON = "python3"
ARM_PYTEST = "base-files python3-cryptography python3-pytest"
OPTEE_SOURCES = "arm-trusted-firmware optee-client optee-os"
INITRAMFS = "initramfs-tools-core"
UEFI = "ovmf python3-virt-firmware"
# Installed in a directory of the cache.
SYSTEM = f"""{TOOL_BUILD} busybox console-setup debhelper dh-dkms dkms dmsetup e2fsprogs
    initramfs-tools linux-headers-amd64 linux-image-amd64 openssl systemd-sysv udev zstd"""
# Beside those, for the boots from stacked drives under Secure Boot.
BOOTS = "dracut-core grub-efi-amd64-signed lvm2 mdadm plymouth shim-signed"
LUKS_BOOT = "cryptsetup-initramfs"
CROSS_SYSTEM = " ".join(
    ["build-essential crossbuild-essential-arm64 debhelper dh-dkms"]
    + [f"{name}:arm64" for name in f"pkgconf {TOOL_LIBRARIES}".split()]
)
# What DKMS and the tool's package take for granted or depend on.
BOARD = f"""{DEBIAN_BUILD} {TOOL_LIBRARIES} base-files base-passwd dkms dmsetup dpkg e2fsprogs gzip
    libc-bin mount openssl tar util-linux xz-utils"""
ARM_ROOT = f"{TOOL_LIBRARIES} busybox dmsetup e2fsprogs f2fs-tools fio keyutils libc6-dev"
OPTEE_SYSTEM = f"""{TOOL_LIBRARIES} base-files base-passwd bash busybox coreutils dash dmsetup dpkg
    dracut-core findutils grep gzip initramfs-tools-core libc-bin mawk mount procps sed
    systemd-sysv tee-supplicant udev util-linux"""

_present: set[str] = set()


def _missing(names: set[str]) -> list[str]:
    query = ["dpkg-query", "-W", "-f", "${db:Status-Status} ${Package}\n", *names]
    lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    return sorted(name for name in names if f"installed {name}" not in lines)


def _apt_install(names: list[str]) -> None:
    sudo = ["sudo"] if os.geteuid() else []
    apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
    apt += ["-o", "DPkg::Lock::Timeout=600"]
    if sudo:
        # Any password prompt comes before the progress line, which would overwrite it.
        run(["sudo", "true"])
    with progress(f"Installing {len(names)} Debian packages"):
        # One unreachable third-party source need not stop the installation.
        with suppress(LabError):
            run([*apt, "update"])
        run([*apt, "install", "--no-install-recommends", "--no-remove", *names])


def install(*lists: str) -> None:
    """Installs those packages that the host lacks."""
    wanted = set(" ".join(lists).split()) - _present
    if wanted and _missing(wanted):
        with locked("packages"):
            if missing := _missing(wanted):
                _apt_install(missing)
    _present.update(wanted)


def version(name: str) -> str:
    return run(["dpkg-query", "-W", "-f", "${Version}", name])
