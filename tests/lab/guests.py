# SPDX-License-Identifier: GPL-2.0
"""The guests, and what sets each apart."""

from dataclasses import dataclass

from .commands import LabError
from .packages import RELEASE


@dataclass(frozen=True)
class Architecture:
    kbuild: str
    target: str
    image: str
    # Set for those that cannot run the host's programs.
    triplet: str = ""
    debian: str = ""


UM = Architecture("um", "linux", "linux")
X86 = Architecture("x86_64", "bzImage", "arch/x86/boot/bzImage")
ARM64 = Architecture("arm64", "Image", "arch/arm64/boot/Image", "aarch64-linux-gnu", "arm64")
ARMHF = Architecture("arm", "zImage", "arch/arm/boot/zImage", "arm-linux-gnueabihf", "armhf")


@dataclass(frozen=True)
class Guest:
    name: str
    arch: Architecture
    # Files in configs/. With none, the guest boots one of Debian's own kernels.
    configs: tuple[str, ...]
    memory_mib: int = 2048
    cpus: int = 1
    # Stretches every timeout.
    slowness: int = 1
    # Loads the x86 SIMD ciphers, which User-Mode Linux does not have by itself.
    uml_simd: bool = False
    # Compiles modules with Clang and LLVM's tools, although GCC compiled the kernel.
    clang: bool = False
    # Builds the module as for a kernel that exports no ChaCha or Poly1305, nor what Android's lack.
    few_symbols: bool = False
    # Builds it to reach an RPMB through the MMC driver, as where the kernel has no CONFIG_RPMB.
    mmc_way: bool = False
    # Which of Debian's kernels, or of its kernel sources.
    suite: str = RELEASE
    flavour: str = "amd64"
    # QEMU's name for it, if not the architecture's usual one.
    cpu: str = ""

    @property
    def has_host_root(self) -> bool:
        return not self.arch.triplet


# Makes Debian's kernels as open to races as smp is.
PREEMPT = "preempt=full"
# In place of files: the architecture's defconfig, less configs/defconfig.removed.
DEFCONFIG = ("defconfig",)
_UML = ("base", "full", "uml")

GUESTS = {
    guest.name: guest
    for guest in (
        Guest("uml", UM, _UML, uml_simd=True),
        Guest("uml-portable", UM, _UML),
        Guest("uml-own", UM, _UML, few_symbols=True),
        Guest("uml-debug", UM, (*_UML, "debug", "uml-debug"), slowness=3),
        Guest("uml-5.10", UM, (*_UML, "uml-5.10"), suite="bullseye", mmc_way=True),
        Guest("uml-mmc", UM, (*_UML, "debug", "uml-debug"), slowness=3, mmc_way=True),
        Guest("uml-clang", UM, _UML, clang=True),
        Guest("smp", X86, ("base", "full", "qemu", "x86", "debug"), cpus=2, slowness=4),
        Guest("trusted", X86, ("base", "qemu", "x86", "trusted"), slowness=3),
        Guest("debian", X86, (), cpus=2, slowness=3),
        Guest("debian-oldest", X86, (), cpus=2, slowness=3, suite="bookworm"),
        Guest("debian-5.10", X86, (), cpus=2, slowness=3, suite="bullseye"),
        Guest("debian-newest", X86, (), cpus=2, slowness=3, suite=f"{RELEASE}-backports"),
        Guest("debian-arm64", ARM64, (), 1024, slowness=3, flavour="arm64"),
        Guest("arm64-16k", ARM64, (), 1024, slowness=3, flavour="arm64-16k", cpu="cortex-a76"),
        Guest("arm64", ARM64, ("base", "qemu", "arm64"), memory_mib=1024, slowness=3),
        Guest("arm64-clang", ARM64, ("base", "qemu", "arm64"), 1024, slowness=3, clang=True),
        Guest("arm64-defconfig", ARM64, DEFCONFIG, memory_mib=1024, slowness=3),
        Guest("armhf", ARMHF, ("base", "qemu", "armhf"), memory_mib=1024, slowness=3),
    )
}

# Under make test-all, each of these also runs the other's tests on the oldest kernel.
OLDEST = {"uml": "uml-5.10", "debian": "debian-5.10"}


def find(name: str) -> Guest:
    if name not in GUESTS:
        raise LabError(f"there is no guest {name!r}; choose from {', '.join(GUESTS)}")
    return GUESTS[name]
