# SPDX-License-Identifier: GPL-2.0
"""A PC's start under Secure Boot: OVMF with Microsoft's keys, then a system's shim and GRUB."""

import shutil
from pathlib import Path

from . import packages, sysroot
from .commands import run
from .kernel import Kernel

_SHIM_GUID = "605dab50-e046-4300-abb6-3dd810dd8b23"
_MOK = "var/lib/dkms/mok.pub"


def _fill_partition(system: Path, kernel: Kernel, line: str, partition: Path) -> None:
    assert kernel.initramfs
    (partition / "EFI/BOOT").mkdir(parents=True)
    (partition / "EFI/debian").mkdir()
    for name, source in {
        "EFI/BOOT/BOOTX64.EFI": system / "usr/lib/shim/shimx64.efi.signed",
        "EFI/BOOT/grubx64.efi": system / "usr/lib/grub/x86_64-efi-signed/grubx64.efi.signed",
        "linux": kernel.image,
        "initrd": kernel.initramfs,
    }.items():
        shutil.copy(source, partition / name)
    (partition / "EFI/debian/grub.cfg").write_text(f"linux /linux {line}\ninitrd /initrd\nboot\n")


def prepare(system: Path, kernel: Kernel, line: str, directory: Path) -> tuple[Path, Path, Path]:
    """Gives the firmware, its variables, and the files of the EFI system partition.

    The variables have DKMS's key where shim's "Enroll MOK" would put it.
    """
    root = sysroot.unpack("ovmf", packages.UEFI)
    ovmf, variables = root / "usr/share/OVMF", directory / "variables"
    edit = [*sysroot.program(root, "python3"), "-m", "virt.firmware.vars"]
    edit += ["--input", f"{ovmf}/OVMF_VARS_4M.ms.fd", "--output", str(variables)]
    run([*edit, "--add-mok", _SHIM_GUID, system / _MOK], env={"PYTHONHOME": f"{root}/usr"})
    _fill_partition(system, kernel, line, directory / "esp")
    return ovmf / "OVMF_CODE_4M.secboot.fd", variables, directory / "esp"
