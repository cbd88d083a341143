# SPDX-License-Identifier: GPL-2.0
"""An installed Debian system: changed at native speed in a sandbox, then booted under systemd."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from . import debian, packages, sysroot
from .cache import CHECKOUT, LAB, cached
from .commands import progress, run
from .kernel import Kernel
from .machine import Machine

# What a booted system can do without.
_UNUSED = (
    *("boot/*", "usr/src/*", "usr/include", "usr/lib/gcc", "usr/libexec/gcc", "var/lib/dpkg"),
    *("usr/share/doc", "usr/share/locale", "usr/share/man", "usr/share/perl", "*.a", "root/*"),
    *(f"kernel/{name}" for name in ("sound", "drivers/gpu", "drivers/media", "drivers/net")),
)
# These only cost time under emulation, or would take the console.
_MASKED = (
    *("serial-getty@ttyS0.service", "getty.target", "timers.target", "ldconfig.service"),
    *("e2scrub_reap.service", "console-setup.service"),
    *("systemd-firstboot.service", "systemd-journal-catalog-update.service"),
)
# The guest has one time limit, the lab's: a busy host would trip these.
_ARGUMENTS = (
    "nosoftlockup udev.event_timeout=900 "
    "systemd.default_timeout_start_sec=900 systemd.default_device_timeout_sec=900"
)
_QUICKER = (
    "systemd.show_status=no "
    "mitigations=off apparmor=0 audit=0 8250.nr_uarts=1 printk.devkmsg=on "
    "module_blacklist=ahci,aesni_intel,i2c_i801,lpc_ich,pcspkr,psmouse,evdev"
)


def _names(suite: str) -> str:
    return f"{packages.SYSTEM} {packages.ENROL[suite]}"


def _bootstrap(suite: str, names: str, directory: Path) -> None:
    packages.install(packages.BOOTSTRAP, packages.UNPACK)
    if os.geteuid():
        packages.install(packages.BOOTSTRAP_UNPRIVILEGED)
    script = (
        'mmdebstrap --quiet --variant=apt --include="$1" "$2" - "$3" $4 | '
        "tar -x --no-same-owner --exclude='./dev/*' -C root"
    )
    (directory / "root").mkdir()
    arguments = [",".join(names.split()), suite, sysroot.source(suite)]
    arguments += ["--architectures=amd64,arm64"] * (":arm64" in names)
    with progress(f"Installing Debian {suite} in a directory (once)"):
        run(["bash", "-o", "pipefail", "-c", script, "bash", *arguments], cwd=directory)


def make_filesystem(tree: Path, image: Path, size: int) -> Path:
    """An ext4 filesystem with this tree in it. The sandbox makes the files root's."""
    as_root = ["bwrap", "--unshare-user", "--uid", "0", "--gid", "0", "--dev-bind", "/", "/"]
    run([*as_root, "mkfs.ext4", "-q", "-b", "4096", "-d", tree, image, f"{size >> 10}k"])
    return image


@dataclass(frozen=True)
class System:
    root: Path

    @staticmethod
    def of_packages(root: Path, names: str, suite: str = packages.RELEASE) -> "System":
        """A new system with these packages, and the checkout in /root/source."""
        packages.install(packages.GUEST)
        pristine = cached("system", f"{suite} {names}", partial(_bootstrap, suite, names))
        run(["cp", "-a", "--reflink=auto", pristine / "root", root])
        built = shutil.ignore_patterns(".*", "*.o", "*.d", "*.ko", "*.deb", "strongbox", "tests")
        shutil.copytree(CHECKOUT, root / "root/source", ignore=built)
        return System(root)

    @staticmethod
    def create(root: Path, suite: str = packages.RELEASE, more: str = "") -> "System":
        """One that can boot, with DKMS, the build's packages and any `more`."""
        system = System.of_packages(root, f"{_names(suite)} {more}".rstrip(), suite)
        shutil.copy(LAB / "lab.service", root / "etc/systemd/system")
        (root / "etc/initramfs-tools/conf.d/lab").write_text("MODULES=list\n")
        (root / "etc/initramfs-tools/modules").write_text("virtio_pci\nvirtio_blk\next4\ncrc32c\n")
        system.run(f"systemctl -q enable lab.service && systemctl -q mask {' '.join(_MASKED)}")
        return system

    def run(self, script: str) -> str:
        """Runs as root, but with no power over the host. Gives the output."""
        sandbox = ["bwrap", "--die-with-parent", "--unshare-all", "--unshare-user"]
        sandbox += ["--uid", "0", "--gid", "0", "--bind", str(self.root), "/"]
        sandbox += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", "/run"]
        sandbox += ["--clearenv", "--setenv", "PATH", f"/usr/local/sbin:/usr/sbin:{os.defpath}"]
        sandbox += ["--setenv", "HOME", "/root", "--chdir", "/root/source"]
        return run([*sandbox, "sh", "-ec", script])

    def make_image(self, image: Path, size: int = 768 << 20) -> Path:
        """An ext4 filesystem with the system in it."""
        tree = image.with_suffix(".tree")
        tree.mkdir()
        excluded = [f"--exclude={pattern}" for pattern in _UNUSED]
        copy = 'tar -c "$@" . | tar -x -C "$0"'
        run(["bash", "-o", "pipefail", "-c", copy, tree, *excluded], cwd=self.root)
        make_filesystem(tree, image, size)
        shutil.rmtree(tree)
        return image

    def machine(
        self,
        script: str,
        root: str,
        drives: Sequence[Path],
        *,
        screen: bool = False,
        secure_boot: bool = False,
        more_arguments: str = "",
        **options: Any,
    ) -> Machine:
        """Boots the kernel and the initramfs in /boot, and runs the script once all is up.

        With `screen`, programs use the screen and keyboard, and only the kernel the serial port.
        `secure_boot` starts from the system's shim and GRUB, with DKMS's key enrolled.
        """
        release = debian.release(self.root)
        kernel = Kernel(
            self.root / f"boot/vmlinuz-{release}",
            make=(),
            initramfs=self.root / f"boot/initrd.img-{release}",
            own_root=root,
            loaders=self.root if secure_boot else None,
        )
        arguments = f"{_ARGUMENTS} {_QUICKER} {more_arguments}".split() + ["console=tty0"] * screen
        options = {"kernel_arguments": arguments, "cpus": 1, **options}
        return Machine("debian", script, drives=drives, kernel=kernel, **options)
