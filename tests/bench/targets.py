# SPDX-License-Identifier: GPL-2.0
"""StrongBox and its peers, each at its best settings, in a slot of one drive."""

import json
import os
from collections.abc import Callable, Sequence
from typing import TypeVar

from .script import GIB, KIB, RAM_DISK, SLOT, Capture, Script

VOLUME = 64 * GIB
# The superblocks and the commit ring, which are all that format writes, lie in two such pieces.
_HEAD = 512 * KIB
_FAR = 17
_CRYPT_OPTIONS = "sector_size:4096 no_read_workqueue no_write_workqueue"

XTS = "AES-256-XTS"
ADIANTUM = "Adiantum"
AEAD_CHACHA = "ChaCha20-Poly1305 on dm-integrity"
AEAD_GCM = "AES-GCM on dm-integrity"

T = TypeVar("T")


class Target:
    """A device that is mapped from its construction on."""

    def __init__(self, script: Script, drive: str, size: int) -> None:
        self.script = script
        self.drive = drive
        self.size = size
        self.name = script.new_name("target")
        self.path = f"/dev/mapper/{self.name}"
        self.offset = script.new_slot()

    def _create(self, name: str, table: str) -> None:
        self.script.do(
            f"dmsetup create {name} --table '0 {self.size // 512} {table}'",
            f"dmsetup mknodes {name}",
        )

    def reformat(self) -> None:
        """Makes the next writes first writes."""

    def chill(self) -> None:
        """Leaves no metadata in memory."""


class Crypt(Target):
    def __init__(
        self, script: Script, kind: str, drive: str = RAM_DISK, size: int = VOLUME
    ) -> None:
        super().__init__(script, drive, size)
        cipher, key_size = {
            XTS: ("aes-xts-plain64", 64),
            ADIANTUM: ("xchacha12,aes-adiantum-plain64", 32),
            AEAD_CHACHA: ("capi:rfc7539(chacha20,poly1305)-random", 32),
            AEAD_GCM: ("capi:gcm(aes)-random", 32),
        }[kind]
        below = f"{drive} {self.offset} 3"
        if kind in (AEAD_CHACHA, AEAD_GCM):
            tags = f"{self.name}-tags"
            self._create(tags, f"integrity {drive} {self.offset} 28 J 1 block_size:4096")
            below = f"/dev/mapper/{tags} 0 4 integrity:28:aead"
        self._create(
            self.name, f"crypt {cipher} {os.urandom(key_size).hex()} 0 {below} {_CRYPT_OPTIONS}"
        )


class Strongbox(Target):
    def __init__(
        self,
        script: Script,
        crypt: str = "chacha20",
        drive: str = RAM_DISK,
        size: int = VOLUME,
        spares: int | None = None,
        flake_size: int = 4096,
        free_slots: int | None = None,
    ) -> None:
        super().__init__(script, drive, size)
        self._key = os.urandom(32)
        image, key_file = script.scratch / self.name, script.scratch / f"{self.name}.key"
        key_file.write_bytes(self._key)
        image.touch()
        os.truncate(image, min(SLOT, 2 * size + GIB))
        key = ("--volume-key-file", key_file)
        options = ["--counter", "none", "--no-keyslots", "--crypt", crypt, "--size", str(size)]
        options += ["--flake-size", str(flake_size)]
        options += ["--spares", str(spares)] if spares else []
        options += [] if free_slots is None else ["--free-slots", str(free_slots)]
        script.strongbox("format", image, "-q", *key, *options)
        dump = json.loads(script.strongbox("dump", image, "--json", *key))
        self.region: dict[str, int] = dump["state"]["regions"][0]
        os.truncate(image, (_FAR + 1) * _HEAD)
        self._format()

    def _format(self) -> None:
        seek = self.offset * 512 // _HEAD
        copy = f"dd if=$SCRATCH/{self.name} of={self.drive} bs={_HEAD} count=1 conv=fsync"
        self.script.do(*(f"{copy} skip={at} seek={seek + at} 2>/dev/null" for at in (0, _FAR)))
        self.open()

    def open(self) -> None:
        self._create(self.name, f"strongbox {self._key.hex()} {self.drive} {self.offset} none")

    def close(self) -> None:
        self.script.do(f"dmsetup remove {self.name}")

    def reformat(self) -> None:
        self.close()
        self._format()

    def chill(self) -> None:
        self.message("fold")
        self.close()
        self.open()

    def message(self, words: str) -> None:
        self.script.do(f"dmsetup message {self.name} 0 {words}")

    def status(self) -> Capture:
        return self.script.capture(f"dmsetup status {self.name}")


def alternate(targets: Sequence[Target], rounds: int, work: Callable[[Target], T]) -> list[list[T]]:
    """Gives each target's results. The order changes from round to round."""
    results: list[list[T]] = [[] for _ in targets]
    # One more, in which the RAM disk gets its pages.
    for number in range(1 + rounds):
        for i in range(len(targets))[:: -1 if number % 2 else 1]:
            results[i].append(work(targets[i]))
    return [each[1:] for each in results]
