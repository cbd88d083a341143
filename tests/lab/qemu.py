# SPDX-License-Identifier: GPL-2.0
"""The commands that start QEMU and its TPM, and those that QEMU takes while it runs."""

import json
import socket
import time
from pathlib import Path
from typing import Any

from . import optee, packages, sysroot, uefi
from .commands import Command, LabError, run
from .guests import ARM64, ARMHF, X86, Guest
from .hardware import Emmc, Hardware, command_line
from .kernel import Kernel

_RPMB_SIZE = 128 << 10
_NINE_P = "trans=virtio,version=9p2000.L,msize=512000"
# The kernel's checks of its timers fail by chance when the host is busy.
_X86_ARGUMENTS = "console=ttyS0 no_console_suspend no_timer_check tsc=reliable"

# On ARM a guest second is 10^9 instructions, whatever the host is doing.
_ARM = "-icount shift=0,sleep=off -M virt,highmem=off"
# In real time, since a clock that leaps would trip the time limits of calls to OP-TEE.
_SECURE_ARM = "-M virt,highmem=off,secure=on"
_BOARDS = {
    X86: ("x86_64", "-M q35", "max,la57=off"),
    ARM64: ("aarch64", _ARM, "cortex-a53"),
    ARMHF: ("arm", _ARM, "cortex-a15"),
}


def installation() -> Path:
    return sysroot.unpack("qemu", packages.QEMU)


def _compile_python(root: Path) -> None:
    """Natively, or each boot would do it under emulation."""
    native = sysroot.unpack("python", packages.PYTHON)
    compileall = [*sysroot.program(native, "python3"), "-m", "compileall", "-q", "-s", str(root)]
    libraries = root.glob("usr/lib/python3*")
    run([*compileall, "-p", "/", *libraries], env={"PYTHONHOME": f"{native}/usr"})


def root_of(guest: Guest, extra_packages: str = "") -> Path:
    def finish(root: Path) -> None:
        if (root / "usr/bin/python3").exists():
            _compile_python(root)
        # Busybox lists the same applets on every architecture, near enough.
        for applet in run(["busybox", "--list"]).split():
            if not any((root / "usr" / place / applet).exists() for place in ("bin", "sbin")):
                (root / "usr/bin" / applet).unlink(missing_ok=True)
                (root / "usr/bin" / applet).symlink_to("busybox")

    if guest.has_host_root:
        return Path("/")
    packages.install(packages.GUEST)
    architecture = guest.arch.debian
    names = f"{packages.ARM_ROOT} {extra_packages}".rstrip()
    return sysroot.unpack(f"root-{architecture}", names, architecture, finish)


def _quoted(path: Path) -> str:
    return str(path).replace(",", ",,")


def _emmc(emmc: Emmc) -> list[str]:
    if not emmc.image.exists():
        with emmc.image.open("wb") as image:
            image.truncate(_RPMB_SIZE + emmc.size)
    key = f",auth-key={emmc.key.hex()}" if emmc.key else ""
    return [
        *("-drive", f"if=none,id=emmc,format=raw,file={_quoted(emmc.image)}"),
        *("-device", "sdhci-pci"),
        *("-device", f"emmc,drive=emmc,rpmb-partition-size={_RPMB_SIZE}{key}"),
    ]


def _secure_boot(firmware: Path, kernel: Kernel, log: Path) -> list[str]:
    """The firmware has no boot loader, so QEMU puts Linux in memory for it."""
    words = ["-bios", str(firmware), "-serial", f"file:{log}"]
    images = {optee.KERNEL_ADDRESS: kernel.image, optee.INITRAMFS_ADDRESS: kernel.initramfs}
    for address, image in images.items():
        if image:
            words += ["-device", f"loader,force-raw=on,addr={address:#x},file={_quoted(image)}"]
    return words


def _uefi(loaders: Path, kernel: Kernel, line: str, directory: Path) -> list[str]:
    code, variables, partition = map(_quoted, uefi.prepare(loaders, kernel, line, directory))
    return [
        *("-M", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on"),
        *("-drive", f"if=pflash,format=raw,readonly=on,file={code}"),
        *("-drive", f"if=pflash,format=raw,file={variables}"),
        # In a late slot, so that the other drives keep their names.
        *("-drive", f"if=none,id=esp,format=raw,readonly=on,file=fat:{partition}"),
        *("-device", "virtio-blk-pci,drive=esp,addr=0x1e,bootindex=0"),
    ]


def _start(kernel: Kernel, hardware: Hardware, line: str) -> list[str]:
    """The options that get this kernel running, with this command line."""
    control = hardware.scratch / ".lab"
    if kernel.loaders:
        return _uefi(kernel.loaders, kernel, line, control)
    words = ["-kernel", str(kernel.image), "-append", line]
    if hardware.firmware:
        return words + _secure_boot(hardware.firmware, kernel, control / "secure-console")
    return [*words, "-initrd", str(kernel.initramfs)] if kernel.initramfs else words


def tpm_command(state: Path, descriptor: int) -> Command:
    """swtpm, which takes QEMU's commands on a connected socket and ends when that closes."""
    packages.install(packages.TPM)
    state.mkdir(parents=True, exist_ok=True)
    control = f"type=unixio,clientfd={descriptor}"
    return ["swtpm", "socket", "--tpm2", "--tpmstate", f"dir={state}", "--ctrl", control]


def command(guest: Guest, kernel: Kernel, hardware: Hardware, tpm_socket: int | None) -> Command:
    x86 = guest.arch == X86
    if not x86 and (hardware.tpm or (hardware.emmc and not hardware.firmware)):
        raise LabError(f"{guest.name} has no TPM, and an eMMC only under OP-TEE")
    system, board, cpu = _BOARDS[guest.arch]
    board = _SECURE_ARM if hardware.firmware else board
    qemu = installation()
    bus = "pci" if x86 else "device"
    line = (_X86_ARGUMENTS if x86 else "console=ttyAMA0").split()
    # Debian's kernels test each cipher as it loads, and give up after a minute.
    line += ["cryptomgr.notests"]
    if hardware.firmware and kernel.initramfs:
        line += [f"initrd={optee.INITRAMFS_ADDRESS:#x},{kernel.initramfs.stat().st_size}"]
    if kernel.own_root:
        line += [f"root={kernel.own_root}", "rw", *hardware.kernel_arguments]
    else:
        line += ["root=root", "rootfstype=9p", f"rootflags={_NINE_P},cache=loose"]
        line += command_line(hardware, f"-t 9p -o {_NINE_P} scratch")

    # Several CPUs run side by side, and so in real time.
    if hardware.cpus > 1 or hardware.real_time:
        board = board[board.index("-M") :]
    words = [*sysroot.program(qemu, f"qemu-system-{system}"), *board.split()]
    words += ["-cpu", guest.cpu or cpu]
    words += ["-L", f"{qemu}/usr/share/qemu", "-L", f"{qemu}/usr/share/seabios"]
    words += ["-accel", "tcg,thread=multi" if x86 else "tcg"]
    words += ["-m", f"{hardware.memory_mib}M", "-smp", str(hardware.cpus)]
    words += ["-nodefaults", "-no-user-config", "-display", "none", "-nic", "none"]
    words += ["-serial", "stdio", *_start(kernel, hardware, " ".join(line))]

    root = root_of(guest, hardware.extra_packages)
    shares = (("root", root, ",readonly=on"), ("scratch", hardware.scratch, ""))
    for tag, path, access in shares:
        options = f"id={tag},path={_quoted(path)},security_model=none,multidevs=remap{access}"
        words += ["-fsdev", f"local,{options}"]
        words += ["-device", f"virtio-9p-{bus},fsdev={tag},mount_tag={tag}"]

    # The virt board hands out its virtio slots from the top down.
    for number, path in list(enumerate(hardware.drives))[:: 1 if x86 else -1]:
        options = f"id=drive{number},format=raw,discard=unmap,file={_quoted(path)}"
        words += ["-drive", f"if=none,{options}"]
        words += ["-device", f"virtio-blk-{bus},drive=drive{number}"]
    if hardware.emmc:
        words += _emmc(hardware.emmc)
    if tpm_socket is not None:
        words += ["-chardev", f"socket,id=swtpm,fd={tpm_socket}"]
        words += ["-tpmdev", "emulator,id=tpm,chardev=swtpm", "-device", "tpm-tis,tpmdev=tpm"]
    return words


def resuming(snapshot: Path) -> Command:
    return ["-incoming", f"file:{snapshot}"]


class Monitor:
    """A connection to QEMU's machine protocol, QMP."""

    def __init__(self, timeout: float) -> None:
        self._ours, self.theirs = socket.socketpair()
        self._ours.settimeout(None if timeout == float("inf") else timeout)
        self._replies = self._ours.makefile()
        self._greeted = False

    def close(self) -> None:
        for each in (self._replies, self._ours, self.theirs):
            each.close()

    def options(self) -> Command:
        """For a QEMU that inherits the other end."""
        device = f"socket,id=monitor,fd={self.theirs.fileno()}"
        return ["-chardev", device, "-mon", "monitor,mode=control"]

    def execute(self, name: str, **arguments: str) -> Any:
        if not self._greeted:
            self._greeted = True
            self.execute("qmp_capabilities")
        self._ours.sendall(json.dumps({"execute": name, "arguments": arguments}).encode())
        for reply in map(json.loads, self._replies):
            if "error" in reply:
                raise LabError(f"QEMU refused {name}: {reply['error']['desc']}")
            if "return" in reply:
                return reply["return"]
        raise LabError(f"QEMU ended during {name}")

    def save(self, snapshot: Path) -> None:
        """Writes memory and devices to a file, and leaves the guest paused."""
        self.execute("migrate", uri=f"file:{snapshot}")
        while (state := self.execute("query-migrate"))["status"] != "completed":
            if state["status"] == "failed":
                raise LabError(f"QEMU cannot save the guest: {state.get('error-desc')}")
            time.sleep(0.1)
