# SPDX-License-Identifier: GPL-2.0
"""swtpm as the guest's TPM, through the kernel's proxy driver, with this process as the bus."""

import fcntl
import itertools
import os
import select
import socket
import struct
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from hardware import Counters, Fault
from volumes import run, wait_until

UNDEFINE, CHANGE_AUTH, DEFINE, INCREMENT, READ = 0x122, 0x129, 0x12A, 0x134, 0x14E
FLUSH_CONTEXT, START_SESSION, GET_CAPABILITY = 0x165, 0x176, 0x17A
RC_FAILURE, RC_NV_RATE = 0x101, 0x920
OWNER, LOCKOUT = 0x40000001, 0x4000000A

_CLEAR, _STARTUP, _SET_LOCALITY = 0x126, 0x144, 0x20001000
_RC_HANDLE = 0x18B
_NO_SESSIONS, _SESSIONS = 0x8001, 0x8002
_EMPTY_PASSWORD = struct.pack(">IIHBH", 9, 0x40000009, 0, 0, 0)
_NEW_DEVICE, _IS_TPM2 = 0xC014A100, 1


def message(code: int, body: bytes = b"", tag: int = _NO_SESSIONS) -> bytes:
    """A command, or a reply."""
    return struct.pack(">HII", tag, 10 + len(body), code) + body


def code_of(message: bytes) -> int:
    return int.from_bytes(message[6:10], "big")


class Tpm(Counters):
    def __init__(self, directory: Path) -> None:
        super().__init__()
        directory.mkdir()
        self._state = directory / "tpm2-00.permall"
        self._indexes = itertools.count(0x1800000)
        self._lock = threading.Lock()
        # What happens between the host and the TPM.
        self.bus: Callable[[bytes], bytes] = self.execute
        self._power_on()
        self.plug()

    def plug(self) -> None:
        if not Path("/dev/vtpmx").exists():
            run("modprobe", "tpm_vtpm_proxy")
        request = bytearray(struct.pack("5I", _IS_TPM2, 0, 0, 0, 0))
        with open("/dev/vtpmx", "r+b", buffering=0) as control:
            fcntl.ioctl(control, _NEW_DEVICE, request)
        _, number, self._host, _, _ = struct.unpack("5I", request)
        os.set_inheritable(self._host, False)
        self._stop: int | None = os.eventfd(0)
        self._start(self._serve, lambda: None)
        wait_until(Path(f"/dev/tpmrm{number}").exists, "the TPM")

    def unplug(self) -> None:
        if self._stop is not None:
            os.eventfd_write(self._stop, 1)
            self._join()
            os.close(self._stop)
            self._stop = None

    def close(self) -> None:
        self.unplug()
        self._power_off()

    def place(self) -> str:
        return f"tpm:{next(self._indexes):#x}"

    def save(self) -> bytes:
        return self._state.read_bytes()

    def restore(self, state: bytes) -> None:
        with self._lock:
            self._power_off()
            self._state.write_bytes(state)
            self._power_on()

    def clear(self) -> None:
        self.command(_CLEAR, LOCKOUT)

    def denial(self, reply: bytes) -> bytes:
        return message(_RC_HANDLE)

    def command(self, code: int, hierarchy: int, parameters: bytes = b"") -> None:
        body = struct.pack(">I", hierarchy) + _EMPTY_PASSWORD + parameters
        assert not code_of(self.execute(message(code, body, _SESSIONS)))

    def _capability(self, kind: int, first: int, count: int) -> list[int]:
        reply = self.execute(message(GET_CAPABILITY, struct.pack(">3I", kind, first, count)))
        return [word for (word,) in struct.iter_unpack(">I", reply[19:])]

    def failed_tries(self) -> int:
        """How far the TPM has come towards a lockout."""
        name, value = self._capability(6, 0x20E, 1)
        assert name == 0x20E
        return value

    def indexes(self) -> list[int]:
        return self._capability(1, 0x1000000, 100)

    def sessions(self) -> list[int]:
        return self._capability(1, 0x2000000, 100)

    def execute(self, command: bytes) -> bytes:
        writes = code_of(command) == INCREMENT
        fault = self._begin_write() if writes else Fault.NONE
        if fault is Fault.LOST:
            return message(RC_FAILURE)
        with self._lock:
            reply = self._exchange(command)
        if writes:
            self.witness(self.save())
        return reply if fault is Fault.NONE else message(RC_FAILURE)

    def _exchange(self, command: bytes) -> bytes:
        self._socket.send(command)
        return self._socket.recv(8192)

    def _power_on(self) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        words = ["swtpm", "chardev", "--tpm2", "--fd", str(theirs.fileno())]
        words += ["--tpmstate", f"dir={self._state.parent}", "--flags", "not-need-init"]
        # The guests' kernels have no seccomp.
        words += ["--seccomp", "action=none"]
        with theirs:
            self._process = subprocess.Popen(words, pass_fds=[theirs.fileno()])
        assert self._exchange(message(_STARTUP, bytes(2))) == message(0)

    def _power_off(self) -> None:
        self._process.kill()
        self._process.wait()
        self._socket.close()

    def _serve(self) -> None:
        try:
            while self._stop not in select.select([self._host, self._stop], [], [])[0]:
                command = os.read(self._host, 8192)
                local = code_of(command) == _SET_LOCALITY
                reply = message(0) if local else self.noise(self.bus(command))
                os.write(self._host, reply or b"!")
        finally:
            os.close(self._host)
