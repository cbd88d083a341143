# SPDX-License-Identifier: GPL-2.0
"""What a guest is plugged into."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SCRATCH = "/run/scratch"


@dataclass(frozen=True)
class Emmc:
    """An eMMC with an RPMB partition, kept in an image that is created if missing.

    QEMU keeps the RPMB's data there, but forgets its key and write counter when it exits.
    """

    image: Path
    # An RPMB key of 32 bytes that is already programmed.
    key: bytes | None = None
    # A power of two.
    size: int = 64 << 20


@dataclass(frozen=True)
class Hardware:
    scratch: Path
    memory_mib: int
    cpus: int
    drives: Sequence[Path]
    emmc: Emmc | None
    # The directory that holds swtpm's state.
    tpm: Path | None
    kernel_arguments: Sequence[str]
    # A flash image from optee.py, which starts before Linux does.
    firmware: Path | None = None
    # More of Debian's, for an ARM guest's root.
    extra_packages: str = ""
    # Or else an ARM guest counts instructions, and its clock leaps whenever it waits.
    real_time: bool = False


def command_line(hardware: Hardware, scratch_mount: str) -> list[str]:
    """The part of the kernel's command line that every guest has. It must come last."""
    start = (
        f"busybox mount -t tmpfs run /run; busybox mkdir {SCRATCH}; "
        f"busybox mount {scratch_mount} {SCRATCH}; exec busybox sh {SCRATCH}/.lab/init"
    )
    common = ["ro", "loglevel=7", "printk.devkmsg=on", "kunit.enable=1", "init=/bin/busybox"]
    return [*common, *hardware.kernel_arguments, "--", "sh", "-c", f'"{start}"']
