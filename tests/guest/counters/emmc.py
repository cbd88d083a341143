# SPDX-License-Identifier: GPL-2.0
"""An eMMC's RPMB after JESD84-B51, behind tests/modules/sbx-rpmb.c."""

import dataclasses
import fcntl
import hmac
import itertools
import os
import struct
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from hardware import Counters, Fault
from volumes import run

PROGRAM_KEY, COUNT_WRITES, WRITE, READ = range(1, 5)
OK, FAILED, BAD_MAC, BAD_COUNT, BAD_BLOCK, WRITE_FAILED, _, NO_KEY = range(8)
EXPIRED = 0x80
LAST_WRITE = 0xFFFFFFFF
BLOCKS = 512

CONTROL, LEND = "/dev/strongbox-rpmb", 0xFDE0

_LENDER = f"""
import fcntl, os, sys, threading, time
if sys.argv[2:]:
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
fcntl.ioctl(os.open({CONTROL!r}, os.O_RDWR), {LEND}, os.open(sys.argv[1], os.O_RDWR))
"""
_PLUG, _UNPLUG = 0x40107301, 0x7302
_LAYOUT = struct.Struct(">196x32s256s16sIHHHH")


@dataclasses.dataclass(frozen=True)
class Frame:
    mac: bytes = b""
    data: bytes = b""
    nonce: bytes = b""
    writes: int = 0
    block: int = 0
    blocks: int = 0
    result: int = OK
    type: int = 0

    def pack(self) -> bytes:
        return _LAYOUT.pack(*vars(self).values())

    def signed(self, key: bytes) -> "Frame":
        return dataclasses.replace(self, mac=hmac.digest(key, self.pack()[228:], "sha256"))


class Emmc(Counters):
    def __init__(self, number: int = 0, *, blank: bool = False) -> None:
        super().__init__()
        if not Path("/sys/module/sbx_rpmb").exists():
            run("insmod", Path(os.environ["STRONGBOX_MODULES"]) / "sbx-rpmb.ko")
        self.key = None if blank else os.urandom(32)
        self.count = 0
        self.blocks: dict[int, bytes] = {}
        self.requests: list[int] = []
        # What happens between the host and the chip. None is a failure of the bus.
        self.bus: Callable[[Frame], Frame | None] = self.execute
        self.cid = bytes([0x15, 1, 0]) + b"MODEL1\x01" + bytes([0xC0, 0xFF, 0xEE, number, 0x3A, 1])
        self.name = f"emmc-15-c0ffee{number:02x}"
        self.node = f"/dev/sbxemmc{number}rpmb"
        self._places = itertools.count()
        self._keyring_entry = ""
        self._bus = os.open(f"/dev/sbxemmc{number}bus", os.O_RDWR)
        self.plug()
        # For the tests that load a table with dmsetup.
        if Path(CONTROL).exists():
            self.lend()

    def lend(self, *threaded: str) -> subprocess.CompletedProcess:
        return run(sys.executable, "-Sc", _LENDER, self.node, *threaded, check=False)

    def plug(self) -> None:
        fcntl.ioctl(self._bus, _PLUG, self.cid)
        self._start(self._serve, lambda: fcntl.ioctl(self._bus, _UNPLUG))

    def unplug(self) -> None:
        fcntl.ioctl(self._bus, _UNPLUG)
        self._join()

    def close(self) -> None:
        if self._keyring_entry:
            run("keyctl", "invalidate", self._keyring_entry)
        self.unplug()
        os.close(self._bus)

    def place(self) -> str:
        """Also puts the chip's key in the keyring."""
        assert self.key
        description = f"test:{self.name}"
        added = run("keyctl", "add", "-x", "user", description, self.key.hex(), "@u")
        self._keyring_entry = added.stdout.strip()
        return f"rpmb:{self.name}:{next(self._places)}:{description}"

    def save(self) -> tuple[int, dict[int, bytes]]:
        return self.count, dict(self.blocks)

    def restore(self, state: tuple[int, dict[int, bytes]]) -> None:
        self.count, self.blocks = state[0], dict(state[1])

    def clear(self) -> None:
        self.blocks = {}

    def denial(self, reply: bytes) -> bytes:
        return dataclasses.replace(Frame(*_LAYOUT.unpack(reply)), result=NO_KEY).pack()

    def execute(self, request: Frame) -> Frame:
        self.requests.append(request.type)
        fields: dict = {"nonce": request.nonce, "block": request.block}
        if request.type == PROGRAM_KEY:
            result = self._program(request)
        elif not self.key:
            result = NO_KEY
        elif request.type == COUNT_WRITES:
            result, fields = OK, {"nonce": request.nonce, "writes": self.count}
        elif request.block >= BLOCKS:
            result = BAD_BLOCK
        elif request.type == READ:
            result = OK
            fields |= {"data": self.blocks.get(request.block, b""), "blocks": 1}
        else:
            result = self._write(request, self.key)
            fields = {"block": request.block, "writes": self.count}
        result |= EXPIRED if self.count == LAST_WRITE else 0
        reply = Frame(**fields, result=result, type=request.type << 8)
        return reply.signed(self.key) if self.key else reply

    def _program(self, request: Frame) -> int:
        fault = self._begin_write()
        if self.key or fault is Fault.LOST:
            return WRITE_FAILED
        self.key = request.mac
        return OK if fault is Fault.NONE else FAILED

    def _write(self, request: Frame, key: bytes) -> int:
        assert (request.type, request.blocks) == (WRITE, 1)
        fault = self._begin_write()
        if self.count == LAST_WRITE or fault is Fault.LOST:
            return WRITE_FAILED
        if request != request.signed(key):
            return BAD_MAC
        if request.writes != self.count:
            return BAD_COUNT
        self.blocks[request.block] = request.data
        self.count += 1
        self.witness(self.save())
        return OK if fault is Fault.NONE else FAILED

    def _serve(self) -> None:
        while frame := os.read(self._bus, _LAYOUT.size):
            reply = self.bus(Frame(*_LAYOUT.unpack(frame)))
            os.write(self._bus, (reply and self.noise(reply.pack())) or b"!")
