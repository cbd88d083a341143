# SPDX-License-Identifier: GPL-2.0
"""Drives and volumes for tests in a guest, mapped with a raw key.

Starting a program costs User-Mode Linux 10 to 40 ms, so what tests do often uses ioctls.
"""

import contextlib
import errno
import fcntl
import itertools
import json
import mmap
import os
import subprocess
import time
from pathlib import Path

import format1
from mapper import INFO, Device

KIB = 1024
MIB = 1024 * KIB
GIB = 1024 * MIB
BLOCK = 4096
NUGGET = 128 * BLOCK
LOOP_CTL_REMOVE = 0x4C81
BLKFLSBUF = 0x1261

_numbers = itertools.count()


def run(*command, check=True, stdin=None):
    result = subprocess.run(
        [str(word) for word in command], input=stdin, capture_output=True, text=True, check=False
    )
    if check and result.returncode:
        raise AssertionError(f"{command} gave {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def kernel_is_before(*version):
    return tuple(map(int, os.uname().release.split(".")[:2])) < version


def null_blk_node(directory):
    """Of a drive that has power. Older kernels name it by its number."""
    number = (directory / "index").read_text().strip()
    return f"/dev/nullb{number}" if kernel_is_before(6, 0) else f"/dev/{directory.name}"


def error_of(action, *arguments):
    """The errno that it fails with, or 0."""
    try:
        action(*arguments)
    except OSError as error:
        return error.errno
    return 0


def wait_until(condition, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"still waiting for {what}"
        time.sleep(0.02)


def drop_cache(device):
    with open(device, "rb", buffering=0) as file:
        fcntl.ioctl(file, BLKFLSBUF)


def direct_read(path, offset, size):
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECT)
    try:
        with mmap.mmap(-1, size) as buffer:
            return buffer[: os.preadv(descriptor, [buffer], offset)]
    finally:
        os.close(descriptor)


def direct_write(path, offset, data, flags=0):
    descriptor = os.open(path, os.O_WRONLY | os.O_DIRECT | flags)
    try:
        with mmap.mmap(-1, len(data)) as buffer:
            buffer[:] = data
            assert os.pwritev(descriptor, [buffer], offset) == len(data)
    finally:
        os.close(descriptor)


def parse_status(line):
    """The fields by name, numbers as integers, and the first word as `state`."""
    state, *fields = line.split()
    pairs = (field.split("=", 1) for field in fields)
    return {"state": state} | {name: int(v) if v.isdigit() else v for name, v in pairs}


class KernelLog:
    """The kernel's messages from now on."""

    def __enter__(self):
        self.descriptor = os.open("/dev/kmsg", os.O_RDONLY | os.O_NONBLOCK)
        os.lseek(self.descriptor, 0, os.SEEK_END)
        self.text = ""
        return self

    def __exit__(self, *_):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.text += os.read(self.descriptor, 8192).decode().partition(";")[2]
        os.close(self.descriptor)


class Drive:
    """A loop device over a sparse file."""

    def __init__(self, directory, size, sector_size=512):
        self.file = Path(directory) / f"disk{next(_numbers)}"
        self.size = size
        self.takes_discards = True
        with self.file.open("wb") as file:
            file.truncate(size)
        self.path = run(
            "losetup", "--find", "--show", "--sector-size", sector_size, self.file
        ).stdout.strip()

    def read(self, offset, size):
        with self.file.open("rb") as file:
            return os.pread(file.fileno(), size, offset)

    def write(self, offset, data):
        with self.file.open("r+b") as file:
            os.pwrite(file.fileno(), data, offset)

    def image(self):
        return self.file.read_bytes()

    def resize(self, size):
        os.truncate(self.file, size)
        run("losetup", "--set-capacity", self.path)
        self.size = size

    def refuse_discards(self):
        Path(f"/sys/block/{Path(self.path).name}/queue/discard_max_bytes").write_text("0")
        self.takes_discards = False

    def detach(self):
        run("losetup", "--detach", self.path)
        # The limit would outlast the file, and pass to the next drive.
        if not self.takes_discards:
            with open("/dev/loop-control", "rb", buffering=0) as control:
                fcntl.ioctl(control, LOOP_CTL_REMOVE, int(self.path.removeprefix("/dev/loop")))
        self.file.unlink()


def format_drive(key_file, device, counter, *options, version=2):
    """With no key slots, and the same crypt on any CPU. Gives the key, also left in `key_file`."""
    key = os.urandom(32)
    key_file.write_bytes(key)
    run("strongbox", "format", device, "-q", "--counter", counter, "--no-keyslots",
        "--volume-key-file", key_file, "--crypt", "chacha20", *options)  # fmt: skip
    if version == 1:
        format1.rewrite(device, key)
    return key


class Volume:
    """A volume with no key slots. `device` is what the table names, and may be replaced."""

    def __init__(self, directory, device, *format_options, counter="none", version=2):
        self.name = f"volume{next(_numbers)}"
        self.mapped = Device(self.name)
        self.path = self.mapped.path
        self.device = str(device)
        self.counter = counter
        self.key_file = Path(directory) / f"{self.name}.key"
        self.key = format_drive(self.key_file, device, counter, *format_options, version=version)
        self.options = ()
        self.lasting_options = ()
        self.size = self.dump()["sectors"] * 512

    def dump(self):
        if Path(self.device).is_block_device():
            drop_cache(self.device)
        command = ("strongbox", "dump", self.device, "--json", "--volume-key-file", self.key_file)
        return json.loads(run(*command).stdout)

    def with_discards(self):
        """Allows them in each of its tables from now on."""
        self.lasting_options = ("allow_discards",)
        return self

    def _arguments(self, options):
        options += self.lasting_options
        line = f"{self.key.hex()} {self.device} 0 {self.counter}"
        return f"{line} {len(options)} {' '.join(options)}" if options else line

    def table(self, *options):
        return f"0 {self.size // 512} strongbox {self._arguments(options)}"

    def create(self, table, read_only=False, check=True):
        """Maps any table, with dmsetup."""
        flags = ["--readonly"] if read_only else []
        return run("dmsetup", "create", self.name, *flags, stdin=table, check=check)

    def open(self, *options, read_only=False):
        self.mapped.create()
        self.reload(*options, read_only=read_only)
        return self

    def is_open(self):
        return error_of(self.mapped.call, INFO) != errno.ENXIO

    def close(self):
        def removed():
            error = error_of(self.mapped.remove)
            assert error in (0, errno.EBUSY), os.strerror(error)
            return not error

        wait_until(removed, "the last user to let go", seconds=5)

    def reopen(self):
        self.close()
        self.open(*self.options)

    def load_table(self, *options, read_only=False):
        self.options = options
        self.mapped.load(self.size // 512, "strongbox", self._arguments(options), read_only)

    def reload(self, *options, read_only=False):
        self.load_table(*options, read_only=read_only)
        self.mapped.resume()

    def message(self, *words):
        return self.mapped.message(" ".join(map(str, words)))

    def denial(self, *words):
        """The errno of a message, or 0."""
        return error_of(self.message, *words)

    def status(self):
        return parse_status(self.mapped.status())

    def flakes(self):
        field = self.status()["flakes"]
        pairs = (item.split(":") for item in field.split(",") if item != "-")
        return {crypt: int(count) for crypt, count in pairs}

    def wait_for_jobs(self):
        wait_until(lambda: self.status()["job"] == "none", "the background jobs")

    def read(self, offset, size):
        return direct_read(self.path, offset, size)

    def write(self, offset, data):
        direct_write(self.path, offset, data)

    def flush(self):
        descriptor = os.open(self.path, os.O_WRONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def discard(self, offset, size):
        run("blkdiscard", "--force", "--offset", offset, "--length", size, self.path)

    @contextlib.contextmanager
    def mounted(self, directory, *options):
        run("mount", *options, self.path, directory)
        try:
            yield Path(directory)
        finally:
            run("umount", directory)
