# SPDX-License-Identifier: GPL-2.0
"""Seeded fuzzing of the tool's parsers, under AddressSanitizer and UBSan.

STRONGBOX_SEED picks other cases. Nothing here reaches device-mapper or a counter.
"""

import json
import os
import random
import re
import shutil
import struct
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import reader
from reader.layout import Layout
from tool import MIB, PASSPHRASE, flip, forge, make_key, make_volume, peek, poke, sparse, strongbox
from tool.forge import BLOCK, CHUNK, PINS, REGIONS, Head

from lab import SCALE, cache, commands

SEED = os.environ.get("STRONGBOX_SEED", "1")
SANITIZE = "CFLAGS=-O0 -g -fsanitize=address,undefined -fno-sanitize-recover=all"
CRASH = 99
EDGES = [0, 1, 2, 7, 8, 63, 64, 65, 127, 128, 255, 256, CHUNK, 8192, 65528, 65536, 0xFFFF0000]

# The offset and size of each field that the tool acts on.
FIELDS = {
    "super": [(8, 4), (12, 1), (13, 1), (14, 2), (16, 4), (20, 2), (22, 1), (24, 8), (112, 48)],
    "commit": [(8, 8), (24, 4), (88, 32), (120, 1), (128, 8), (136, 8), (176, 8), (256, 256)],
    "state": [(16, 8), (24, 8), *[(at, 1) for at in range(64, 80)], (PINS + 8, 9)]
    + [(REGIONS + at, size) for at, size in [(0, 8), (8, 8), (16, 4), (20, 4), (24, 2), (26, 1)]]
    + [(REGIONS + 30, 1), (REGIONS + 64, 4), (REGIONS + 68, 2)]
    + [(32, 8), (REGIONS + 31 * 640, 28), (REGIONS + 128, 512)],
    "list": [(0, 1), (2, 1), (3, 1), (2, 2), (4, 4), (13, 1)],
    "root": [(0, 32), (53, 1), (117, 1), (15 * 64, 64)],
    "spill": [(0, 32), (512, 8)],
}


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory: pytest.TempPathFactory) -> Path:
    with cache.workspace("tool-sanitized") as directory:
        make = ["make", "-s", f"-j{commands.CORES}", "-C", cache.CHECKOUT / "tools"]
        commands.run([*make, f"O={directory}", SANITIZE])
        return Path(shutil.copy(directory / "strongbox", tmp_path_factory.mktemp("bin")))


def cases(count: int) -> Iterator[random.Random]:
    for number in range(count * SCALE):
        print(f"seed {SEED}, case {number}")
        yield random.Random(f"{SEED} {number}")


def attempt(sanitized: Path, *words: Any, **env: str) -> subprocess.CompletedProcess[bytes]:
    """Whatever the input, the tool ends by itself, with a known code and a reason."""
    done = subprocess.run(
        [sanitized, *words],
        input=PASSPHRASE.encode(),
        capture_output=True,
        timeout=120,
        check=False,
        env={
            "ASAN_OPTIONS": f"exitcode={CRASH}",
            "UBSAN_OPTIONS": f"exitcode={CRASH}",
            "STRONGBOX_STATE": os.environ["STRONGBOX_STATE"],
            **env,
        },
    )
    assert 0 <= done.returncode <= 9, f"{words}\n{done.stderr.decode(errors='replace')}"
    assert done.stderr or not done.returncode
    return done


def assert_is_text(done: subprocess.CompletedProcess[bytes]) -> None:
    assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", (done.stdout + done.stderr).decode())


def mutate(dice: random.Random, kind: str, data: bytearray) -> None:
    offset, size = dice.choice(FIELDS[kind])
    old = int.from_bytes(data[offset : offset + size], "little")
    choices = [dice.choice(EDGES), -dice.choice(EDGES), old + dice.choice([-8, -1, 1, 8, CHUNK])]
    value = dice.choice([*choices, dice.getrandbits(8 * size)])
    data[offset : offset + size] = (value % (1 << 8 * size)).to_bytes(size, "little")


def forge_head(dice: random.Random, head: Head) -> None:
    targets = dice.sample(sorted(FIELDS), dice.choice([1, 1, 2]))

    def edit(kind: str, data: bytearray) -> None:
        if kind in targets:
            mutate(dice, kind, data)

    entries = [
        bytearray(forge.change(dice.randrange(129), dice.choice([0, 184])))
        if dice.random() < 0.5
        else bytearray(forge.patch(PINS + 24 * dice.randrange(1536), dice.randbytes(24)))
        for _ in range(dice.randrange(1, 6))
    ]
    edit("list", dice.choice(entries))
    edit("state", head.state)
    head.fold(edit)
    head.set_list(b"".join(entries), 8 * dice.getrandbits(dice.choice([0, 12, 60])), edit)
    edit("super", head.super)
    head.write_super()
    edit("commit", head.commit)
    head.write_commit()


def test_heads_with_valid_macs(sanitized: Path, tmp_path: Path) -> None:
    image, key = sparse(tmp_path / "image"), make_key(tmp_path / "key")
    strongbox("format", image, "--no-keyslots", "--volume-key-file", key, "--counter", "none")
    fresh = peek(image, 0, 18 * BLOCK)
    outcomes = Counter()
    for dice in cases(250):
        poke(sparse(image), 0, fresh)
        forge_head(dice, Head(image, key))
        if dice.random() < 0.1:
            os.truncate(image, dice.randrange(MIB))
        style = dice.choice(["--json", "--verbose"])
        done = attempt(sanitized, "dump", image, "--volume-key-file", key, style)
        assert_is_text(done)
        if style == "--json" and not done.returncode:
            assert "state" in json.loads(done.stdout)
        outcomes[done.returncode] += 1
    # Or the cases stop at the first check, and exercise nothing.
    assert min(outcomes[0], outcomes[8]) > 25 * SCALE, outcomes


def forge_region(dice: random.Random, head: Head) -> None:
    """A tree, a spare table and changes that are authentic, and hold anything at all."""
    start, _, nuggets, spares, expansion = struct.unpack_from("<QQIIH", head.state, REGIONS)
    with reader.Image(head.image, head.master) as image:
        layout = Layout(image.superblock, image.state.regions[0])

    def number(limit: int) -> int:
        return dice.choice([*EDGES, 0xFFFFFFFF]) if dice.random() < 0.03 else dice.randrange(limit)

    def pointer(digest: bytes) -> bytes:
        mask = dice.choice([bytes(16), b"\xff" * 16, b"\xff" * 16, dice.randbytes(16)])
        fields = (number(nuggets), number(1) % 256, number(1) % 65536)
        digest = b"\xff" * 32 if dice.random() < 0.03 else digest
        return digest + mask + struct.pack("<IxB6xH2x", *fields)

    def spare() -> bytes:
        return struct.pack("<II", number(nuggets), number(nuggets)) + dice.randbytes(16)

    def put(index: int, content: bytes) -> bytes:
        apart = 2 * layout.node_area.blocks
        return pointer(head.put_hashed(start + index, apart, content.ljust(BLOCK, b"\0")))

    leaf = head.put_hashed(layout.leaf_address(0, 0, 0), 0, dice.randbytes(BLOCK))
    tree = put(2, b"".join(pointer(dice.choice([leaf, bytes(32)])) for _ in range(64)))
    top = put(0, tree + put(1, b"".join(spare() for _ in range(170))))

    def edit(kind: str, block: bytearray) -> None:
        if kind == "root":
            block[16 * 64 : 17 * 64] = top

    entries = b""
    for _ in range(dice.randrange(4)):
        count, extra = number(9) % 256, number(expansion // 8 + 1) % 256
        fields = (number(100) % 256, count, number(nuggets), number(nuggets), extra)
        entries += struct.pack("<BxBBIIxBH", 3, *fields, number(spares) % 65536) + spare()
        entries += dice.randbytes(24 + count * (32 + 8 * extra))
    if dice.random() < 0.3:
        mutate(dice, "state", head.state)
    head.fold(edit)
    head.set_list(entries)
    head.write_commit()


def test_export_of_forged_volumes(sanitized: Path, tmp_path: Path) -> None:
    image, key, plain = tmp_path / "image", make_key(tmp_path / "key"), tmp_path / "plain"
    raw = ("--no-keyslots", "--volume-key-file", key, "--counter", "none", "--flake-size", 512)
    fresh = []
    for crypt in ("chacha20", "freestyle-min"):
        strongbox("format", sparse(image), *raw, "--size", MIB, "--crypt", crypt)
        fresh.append(peek(image, 0, 18 * BLOCK))
    outcomes = Counter()
    for dice in cases(150):
        poke(sparse(image), 0, dice.choice(fresh))
        dice.choice([forge_region, forge_region, forge_head])(dice, Head(image, key))
        plain.unlink(missing_ok=True)
        style = dice.choice(["--verbose", "--accept-rollback"])
        done = attempt(sanitized, "export", image, plain, *raw[1:3], "--ignore-counter", style)
        assert_is_text(done)
        # No flake has a true tag, so no byte may come out.
        assert not plain.exists() or not plain.stat().st_blocks
        outcomes["listed" if done.stdout else done.returncode] += 1
    assert min(outcomes[0], outcomes[8], outcomes["listed"]) > 3 * SCALE, outcomes


def mutate_json(dice: random.Random, tree: Any) -> None:
    name = dice.choice(list(tree) if isinstance(tree, dict) else range(len(tree)))
    if tree[name] and isinstance(tree[name], dict | list) and dice.random() < 0.9:
        mutate_json(dice, tree[name])
    elif dice.random() < 0.2:
        del tree[name]
    else:
        # No large number: as a count of iterations it would be slow, but no fault.
        number = dice.choice(EDGES[:-1])
        tree[name] = dice.choice([number, str(number), "\033[2J" * 99, "", None, [], {}, True])


def test_key_slot_headers(sanitized: Path, tmp_path: Path) -> None:
    image = make_volume(sparse(tmp_path / "image"))
    fresh = peek(image, 0, 40 * BLOCK)
    outcomes = Counter()
    for dice in cases(60):
        poke(image, 0, fresh)
        if dice.random() < 0.9:
            forge.edit_luks(image, lambda luks, dice=dice: mutate_json(dice, luks))
        else:
            flip(image, dice.randrange(len(fresh)))
        (tmp_path / "backup").unlink(missing_ok=True)
        verbs = [("dump", image, "--unlock"), ("header", "backup", image, tmp_path / "backup")]
        done = attempt(sanitized, *dice.choice(verbs))
        assert_is_text(done)
        outcomes[done.returncode] += 1
    assert min(outcomes[0], outcomes[8]) > 3 * SCALE, outcomes


def garble(dice: random.Random, text: str) -> bytes:
    data = bytearray(text.encode())
    pieces = [b"", b":", b",", b"0", b"0x", b"-", b" ", b"\\", b"%n", b"\xff", b"9" * 20, b"K"]
    for _ in range(dice.randrange(3)):
        at = dice.randrange(len(data) + 1)
        data[at : at + dice.randrange(3)] = dice.choice(pieces) * dice.choice([1, 1, 1, 130])
    return bytes(data)


def size_of(text: bytes) -> int | None:
    match = re.fullmatch(rb"(\d+)(b?|s|([kmgtp])(|ib|b))", text.lower())
    if not match:
        return None
    if not match[3]:
        return int(match[1]) * (512 if match[2] == b"s" else 1)
    return int(match[1]) * (1000 if match[4] == b"b" else 1024) ** (b"kmgtp".index(match[3]) + 1)


def test_sizes_agree_with_a_model(sanitized: Path, tmp_path: Path) -> None:
    image, key = sparse(tmp_path / "image", 1 << 40), make_key(tmp_path / "key")
    raw = ("format", image, "--no-keyslots", "--volume-key-file", key, "--counter", "none")
    for dice in cases(60):
        number = dice.choice([*EDGES, (1 << 54) + 8, (1 << 64) + 4096])
        text = garble(dice, f"{number}{dice.choice(['', 's', 'K', 'MiB', 'gb', 'P'])}")
        done = attempt(sanitized, *raw, b"--size=" + text, "--flake-size", "512")
        size = size_of(text)
        if size and size % 512 == 0 and size < 1 << 39:
            assert done.returncode == 0, text
        if done.returncode == 0:
            assert int.from_bytes(peek(image, 16 * BLOCK + 176, 8), "little") * 512 == size


SPECS = ["none", "tpm:0x1500000", "rpmb:mmcblk0rpmb:7:strongbox:rpmb", "dev:64:/dev/absent"]


def test_counter_specs(sanitized: Path, tmp_path: Path) -> None:
    """`table` parses the spec first, and then finds no drive."""
    outcomes = Counter()
    for dice in cases(80):
        spec = b"--counter=" + garble(dice, dice.choice(SPECS))
        done = attempt(sanitized, "table", tmp_path / "absent", spec)
        assert_is_text(done)
        outcomes[done.returncode] += 1
    assert set(outcomes) == {1, 4}


def test_strongboxtab(sanitized: Path, tmp_path: Path) -> None:
    """The volume has counter none, so `recover` stops at any other that the file names."""
    image, table = make_volume(sparse(tmp_path / "image"), "--label", "data"), tmp_path / "tab"
    outcomes = Counter()
    for dice in cases(40):
        entry = f"data\tLABEL=data - nofail,counter={dice.choice(SPECS[:2])} # remark\r\n"
        table.write_bytes(b"".join(garble(dice, line) for line in ("\ufeff# top\n", "\n", entry)))
        done = attempt(sanitized, "recover", image, "--accept-rollback", STRONGBOXTAB=str(table))
        assert_is_text(done)
        outcomes[done.returncode] += 1
    assert set(outcomes) == {0, 1, 7}
