# SPDX-License-Identifier: GPL-2.0
"""Running the strongbox command as a user would, for its tests on the host and in guests."""

import hashlib
import json
import os
import pty
import select
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

MIB = 1 << 20
KEYSLOTS = 2 * MIB
PASSPHRASE = "correct horse"
CHEAP = ("--pbkdf", "pbkdf2", "--pbkdf-force-iterations", "1000")
CRYPTS = [
    *(f"{family}{rounds}" for family in ("chacha", "salsa") for rounds in (20, 12, 8)),
    *("aes128-ctr", "aes256-ctr", "aes256-xts", "rabbit", "sosemanuk", "hc128", "hc256"),
    *(f"freestyle-{level}" for level in ("min", "fast", "balanced", "strong")),
    *("aegis256x2", "chacha12-nh"),
]

Word = str | int | Path


def run(
    *words: Word, stdin: str = "", status: int | None = 0, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs any command, and checks its exit code unless `status` is None."""
    command = [str(word) for word in words]
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, check=False, **options
    )
    assert status in (None, done.returncode), f"{command}: {done.returncode}\n{done.stderr}"
    return done


def strongbox(
    *words: Word, stdin: str = PASSPHRASE + "\n", **options: Any
) -> subprocess.CompletedProcess[str]:
    return run("strongbox", *words, stdin=stdin, **options)


def refused(status: int, message: str, *words: Word, **options: Any) -> str:
    done = strongbox(*words, status=status, **options)
    assert message in done.stderr
    assert done.stdout == ""
    return done.stderr


def sparse(path: Path, size: int = 16 * MIB) -> Path:
    with path.open("wb") as file:
        file.truncate(size)
    return path


def make_volume(drive: Path, *options: Word, counter: str = "none") -> Path:
    """Formats with one key slot, for PASSPHRASE, and the same crypt on any CPU."""
    strongbox("format", drive, "--counter", counter, "--crypt", "chacha20", *CHEAP, *options)
    return drive


def make_key(path: Path) -> Path:
    path.write_bytes(os.urandom(32))
    return path


def dump(drive: Path, *options: Word, **more: Any) -> Any:
    return json.loads(strongbox("dump", "--json", drive, *options, **more).stdout)


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def peek(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        return os.pread(file.fileno(), size, offset)


def poke(path: Path, offset: int, data: bytes) -> None:
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), data, offset)
        os.fsync(file.fileno())


def flip(path: Path, offset: int) -> None:
    poke(path, offset, bytes([peek(path, offset, 1)[0] ^ 1]))


def on_terminal(words: Sequence[Word], dialogue: Sequence[tuple[str, str]]) -> tuple[int, str]:
    """Types each answer once its prompt has appeared. Gives the exit code and the screen."""
    ours, theirs = pty.openpty()
    command = ["strongbox", *map(str, words)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        screen, seen, waiting = b"", 0, list(dialogue)
        try:
            while select.select([ours], [], [], 60)[0]:
                screen += os.read(ours, 4096)
                if waiting and waiting[0][0].encode() in screen[seen:]:
                    seen = len(screen)
                    os.write(ours, waiting.pop(0)[1].encode() + b"\n")
            process.kill()
        except OSError:
            pass  # The command has closed its end.
    os.close(ours)
    assert not waiting, f"never asked {waiting[0][0]!r}: {screen!r}"
    return process.returncode, screen.decode()
