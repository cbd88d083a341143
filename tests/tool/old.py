# SPDX-License-Identifier: GPL-2.0
"""Drives as people have them before a conversion: plain, LUKS and format 1, with ext4 inside."""

import contextlib
import os
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import format1

from . import CHEAP, PASSPHRASE, Word, make_key, peek, poke, run, strongbox

KINDS = ("plain", "luks1", "luks2", "format1")
# Every sector of the data starts with this.
PLAINTEXT = b"<in the clear>"
_NAME = "old"


def labelled(size: int, rng: random.Random) -> bytes:
    noise = rng.randbytes(512 - len(PLAINTEXT) - 8)
    return b"".join(PLAINTEXT + b"%08d" % number + noise for number in range(size // 512))


def read_all(device: Path) -> bytes:
    run("blockdev", "--flushbufs", device, status=None)
    return device.read_bytes()


@dataclass
class Old:
    """Its filesystem takes `size` bytes. `options` go to cryptsetup, or to format."""

    kind: str
    drive: Path
    directory: Path
    size: int
    options: tuple[Word, ...] = ()
    counter: str = "none"
    seed: int = 0
    content: bytes = field(init=False)
    # What must not outlive the conversion.
    key_slot: bytes = b""

    def __post_init__(self) -> None:
        self.key_file = self.directory / "passphrase"
        self.key_file.write_text(PASSPHRASE)
        self.master, self.new_master = (make_key(self.directory / n) for n in ("old", "new"))
        if self.kind == "format1":
            strongbox("format", self.drive, "--no-keyslots", "--volume-key-file", self.master,
                      "--counter", self.counter, "--crypt", "chacha20", *self.options)  # fmt: skip
            format1.rewrite(self.drive, self.master.read_bytes())
        elif self.kind != "plain":
            run("cryptsetup", "luksFormat", "-q", "--type", self.kind, *CHEAP, *self.options,
                self.drive, self.key_file)  # fmt: skip
            self.key_slot = peek(self.drive, (520 if "256k" in self.options else 40) << 10, 64)
        with self.opened() as device:
            self._fill(device, random.Random(self.seed))
            self.content = read_all(device)

    def _fill(self, device: Path, rng: random.Random) -> None:
        with device.open("rb") as file:
            data = labelled(file.seek(0, os.SEEK_END), rng)
        if self.kind == "format1":
            # Some of it stays unwritten, and overwrites move the nuggets about.
            data = data[: self.size]
            poke(device, 0, data[: len(data) // 2 & -4096])
            for _ in range(120):
                at = rng.randrange(len(data) // 4096) * 4096
                poke(device, at, data[at : at + rng.randrange(1, 96) * 4096])
        else:
            poke(device, 0, data)
        run("mkfs.ext4", "-qF", "-b", 4096, "-O", "^has_journal", "-E", "nodiscard", device,
            self.size // 4096)  # fmt: skip

    @contextlib.contextmanager
    def opened(self, *options: str) -> Iterator[Path]:
        if self.kind == "plain":
            yield self.drive
            return
        program = "strongbox" if self.kind == "format1" else "cryptsetup"
        keys = ("--volume-key-file", self.master, "--counter", self.counter)
        run(program, "open", self.drive, _NAME, *options,
            *(keys if self.kind == "format1" else ("--key-file", self.key_file)))  # fmt: skip
        try:
            yield Path("/dev/mapper", _NAME)
        finally:
            run(program, "close", _NAME)

    @property
    def command(self) -> tuple[Word, ...]:
        keys: tuple[Word, ...] = ("--key-file", self.key_file, *CHEAP)
        if self.kind == "format1":
            keys = ("--volume-key-file", self.master, "--new-volume-key-file", self.new_master)
        return ("convert", self.drive, "--counter", self.counter, *keys)

    @property
    def new_key(self) -> tuple[Word, ...]:
        if self.kind == "format1":
            return ("--volume-key-file", self.new_master, "--counter", self.counter)
        return ("--key-file", self.key_file, "--counter", self.counter)

    def check_converted(self) -> None:
        """The module reads all that fitted, and the drive has nothing else of the old volume."""
        image = read_all(self.drive)
        assert PLAINTEXT not in image, "plaintext is left"
        assert not self.key_slot or self.key_slot not in image, "an old key slot is left"
        strongbox("open", self.drive, _NAME, *self.new_key)
        try:
            data = read_all(Path("/dev/mapper", _NAME))
        finally:
            strongbox("close", _NAME)
        assert len(data) >= self.size
        is_same = data == self.content[: len(data)].ljust(len(data), b"\0")
        assert is_same, "the data has changed"
