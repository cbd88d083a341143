# SPDX-License-Identifier: GPL-2.0
"""A root of a few programs, for guests in QEMU that cannot have the host's files mounted."""

import lzma
import re
import shutil
from dataclasses import replace
from pathlib import Path

from tool import MIB, run

from lab import debian, guests, product, system

START = """#!/busybox sh
set -e
/busybox mount -t tmpfs tmpfs /bin
/busybox --install -s /bin
export PATH=/programs:/bin DM_DISABLE_UDEV=1
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t tmpfs tmpfs /run
grep -q ' /dev ' /proc/mounts || mount -t devtmpfs devtmpfs /dev
for module in /modules/*.ko /needed/*.ko; do insmod $module 2>/dev/null || true; done
insmod /dm-strongbox.ko
"""


def add_modules(tree, guest, more=()):
    built = tree.with_name("built")
    product.modules(guests.find(guest), product.Options(extras=False), built)
    module = shutil.copy(built / "dm-strongbox.ko", tree)
    kernel = product.kernel_of(guests.find(guest))
    if not kernel.initramfs:
        return
    names = [*run("modinfo", "--field", "depends", module).stdout.strip().split(","), *more]
    root = kernel.module_root
    query = ["modprobe", "-d", root, "-S", debian.release(root), "--show-depends", "-a", *names]
    (tree / "needed").mkdir()
    paths = dict.fromkeys(re.findall(r"^insmod (\S+)", run(*query).stdout, re.MULTILINE))
    for number, path in enumerate(map(Path, paths)):
        unpack = lzma.decompress if path.suffix == ".xz" else bytes
        (tree / f"needed/{number:02}.ko").write_bytes(unpack(path.read_bytes()))


def add_programs(tree, *names):
    (tree / "programs").mkdir(parents=True, exist_ok=True)
    for name in names:
        program = shutil.copy(shutil.which(name), tree / "programs")
        for library in re.findall(r"/(\S+) \(0x", run("ldd", program).stdout):
            (tree / library).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(f"/{library}", tree / library)


def pack(tree, guest, script):
    """Gives the kernel that runs the script, and the drives that must come first.

    The tree goes on top of the guest's initramfs. With none, boot with `ro init=/init`.
    """
    kernel, image = product.kernel_of(guests.find(guest)), tree.with_name("root")
    for name in ("bin", "proc", "sys", "dev", "run", "mnt"):
        (tree / name).mkdir()
    (tree / "init").write_text(START + script)
    (tree / "init").chmod(0o755)
    if not kernel.initramfs:
        add_programs(tree, "busybox")
        (tree / "programs/busybox").rename(tree / "busybox")
        system.make_filesystem(tree, image, 128 * MIB)
        return replace(kernel, own_root="/dev/vda"), [image]
    shutil.copy(kernel.initramfs, image)
    run("sh", "-c", 'find . | cpio --quiet -o -H newc >>"$0"', image, cwd=tree)
    return replace(kernel, initramfs=image, own_root="/dev/ram0"), []
