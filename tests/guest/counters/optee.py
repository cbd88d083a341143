# SPDX-License-Identifier: GPL-2.0
"""The real OP-TEE of tests/host/test_optee.py, whose eMMC's image is in $SCRATCH."""

import contextlib
import dataclasses
import fcntl
import hmac
import itertools
import mmap
import os
import signal
import struct
import subprocess
import uuid
from array import array
from pathlib import Path

from hardware import Counters
from volumes import wait_until

APPLICATION = uuid.UUID("320f6d4d-394b-441d-b889-962f7790bdee")
READ, ADVANCE, CREATE, RELEASE = range(1, 5)
HOLDS, ADVANCED, EMPTY, OTHER_ID, OTHER_KEY, NO_SLOTS = range(0x101, 0x107)
PUBLIC, USER = 0, 1
ACCESS_DENIED, BAD_PARAMETERS, MAC_INVALID = 0xFFFF0001, 0xFFFF0006, 0xFFFF3071

_SHM_ALLOC, _OPEN_SESSION, _INVOKE = 0xC010A401, 0x8010A402, 0x8010A403
_MEMREF_INOUT = 7
_LAYOUT = struct.Struct("=IIQ16s16s16s32s32s")
_RPMB_SIZE = 128 << 10


class RefusalError(Exception):
    """With OP-TEE's result."""


@dataclasses.dataclass(frozen=True)
class Message:
    code: int
    slot: int = 0
    value: int = 0
    id: bytes = b""
    nonce: bytes = b""
    challenge: bytes = b""
    key: bytes = b""
    mac: bytes = b""

    def pack(self) -> bytes:
        return _LAYOUT.pack(*vars(self).values())

    def signed(self, key: bytes) -> "Message":
        return dataclasses.replace(self, mac=hmac.digest(key, self.pack()[:-32], "sha256"))


def _ioctl(node: int, command: int, packed: bytes) -> bytes:
    argument = array("B", packed)
    fcntl.ioctl(node, command, bytearray(struct.pack("=QQ", *argument.buffer_info())))
    return argument.tobytes()


@contextlib.contextmanager
def _as_user(user: int):
    """This signals every thread, which disconnects any Disk."""
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)


def call(data: bytes, function: int = 1, login: int = USER, user: int = 0) -> bytes:
    """Sends any bytes to the application, with no code from the module or the tool."""
    with open("/dev/tee0", "r+b", buffering=0) as file:
        node, shared = file.fileno(), bytearray(struct.pack("=QIi", 4096, 0, 0))
        memory = fcntl.ioctl(node, _SHM_ALLOC, shared)
        page = mmap.mmap(memory, 4096)
        os.close(memory)
        page.write(data)
        opening = struct.pack("=16s16xI20x", APPLICATION.bytes, login)
        with _as_user(user) if user else contextlib.nullcontext():
            opened = _ioctl(node, _OPEN_SESSION, opening)
        session, result = struct.unpack_from("=II", opened, 40)
        if not result:
            parameter = (_MEMREF_INOUT, 0, len(data), struct.unpack("=QIi", shared)[2])
            invocation = struct.pack("=II12xI4Q", function, session, 1, *parameter)
            (result,) = struct.unpack_from("=I", _ioctl(node, _INVOKE, invocation), 12)
        if result:
            raise RefusalError(result)
        return page[: len(data)]


def ask(request: Message, **options: int) -> Message:
    return Message(*_LAYOUT.unpack(call(request.pack(), **options)))


class Tee(Counters):
    """Starts with every slot empty, and runs tee-supplicant."""

    _empty = _unused = b""

    def __init__(self) -> None:
        self._witness = None
        super().__init__()
        self._scratch = Path(os.environ["SCRATCH"])
        self._slots = itertools.count()
        self.start_supplicant()
        if not Tee._empty:
            assert ask(Message(READ)).code == NO_SLOTS
            Tee._unused = self._read()
            ask(Message(CREATE, 31, key=bytes(32)).signed(bytes(32)))
            assert ask(Message(RELEASE, 31)).code == EMPTY
            Tee._empty = self._read()
        self.clear()

    def start_supplicant(self) -> None:
        self.supplicant = subprocess.Popen(["tee-supplicant", "-f", "/tmp/tee", "-l", "/tmp/ta"])
        descriptors = Path(f"/proc/{self.supplicant.pid}/fd")

        def is_ready():
            return any(path.resolve().name == "teepriv0" for path in descriptors.iterdir())

        wait_until(is_ready, "tee-supplicant")

    def close(self) -> None:
        self.supplicant.kill()
        self.supplicant.wait()

    @contextlib.contextmanager
    def absent(self):
        self.close()
        try:
            yield
        finally:
            self.start_supplicant()

    @contextlib.contextmanager
    def stopped(self):
        self.supplicant.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.supplicant.send_signal(signal.SIGCONT)

    def place(self) -> str:
        return f"tee:{next(self._slots)}"

    def _read(self) -> bytes:
        with (self._scratch / "emmc").open("rb") as image:
            return image.read(_RPMB_SIZE)

    # Nothing here sees the chip's writes, so one is reported when somebody next looks.
    @property
    def witness(self):
        return self._witness

    @witness.setter
    def witness(self, witness):
        if self._witness:
            self.save()
        self._witness = witness

    def save(self) -> bytes:
        before, self._last = self._last, self._read()
        if self._last != before:
            self._witness(self._last)
        return self._last

    def restore(self, state: bytes) -> None:
        """What no attacker can do. QEMU keeps the chip's write counter elsewhere."""
        with (self._scratch / "emmc").open("r+b") as image:
            image.write(state)
        self._last = state

    def clear(self) -> None:
        self.restore(Tee._empty)

    def wipe(self) -> None:
        """As before the first counter was made."""
        self.restore(Tee._unused)
