# SPDX-License-Identifier: GPL-2.0
"""strongbox format on image files, and the command line's conventions."""

import fcntl
import hashlib
import hmac
import os
import re
import shutil
import struct
import tempfile
from pathlib import Path

import pytest
from tool import (
    CHEAP,
    KEYSLOTS,
    MIB,
    PASSPHRASE,
    digest,
    dump,
    forge,
    make_key,
    make_volume,
    on_terminal,
    peek,
    refused,
    run,
    sparse,
    strongbox,
)

CHECKOUT = Path(__file__).parents[2]
UUID = "12345678-1234-4321-8765-123456789abc"
NOBODY = 65534


@pytest.fixture
def image(tmp_path: Path) -> Path:
    return sparse(tmp_path / "image")


def region_of(image: Path) -> dict[str, int]:
    return dump(image, "--unlock")["state"]["regions"][0]


def test_the_head_is_as_the_format_page_says(image: Path, tmp_path: Path) -> None:
    image.write_bytes(b"\xff" * (16 * MIB))
    key = make_key(tmp_path / "key")
    raw = ("--no-keyslots", "--volume-key-file", key, "--counter", "none", "--crypt", "chacha20")
    done = strongbox("format", image, *raw, "--uuid", UUID, "--label", "data")
    assert done.stdout == done.stderr == ""

    head = forge.Head(image, key)
    blocks = [peek(image, 4096 * address, 4096) for address in range(80)]
    first, commit = blocks[0], blocks[16]
    assert blocks == [first, *[bytes(4096)] * 14, first, commit, commit, *[bytes(4096)] * 62]
    assert struct.unpack_from("<8sIBBHIHBxQ", first) == (b"STRNGBOX", 2, 12, 7, 64, 32, 0, 9, 4020)
    assert first[32:48].hex() == UUID.replace("-", "")
    assert first[80:160] == head.key("key check") + b"data".ljust(48, b"\0")
    assert first[4032:4064] == hmac.digest(head.key("superblock"), first[:4032], "sha256")
    assert first[4064:] == hashlib.sha256(first[:4064]).digest() == commit[56:88]
    assert struct.unpack_from("<8sQQI4xQ", commit) == (b"SBXCOMIT", 1, 0, 0, 0)
    assert commit == forge.sign_commit(commit, head.key("commit"))

    # 256 blocks of head and 4 times 3 of nodes leave 28 cells of 134.
    assert struct.unpack_from("<QQ", head.state, 24) == (1 << 1, 25 * 1024)
    assert head.state[64:70] == bytes([1, 0, 1, 0, 0, 1])
    assert struct.unpack_from("<QQIIH4xB", head.state, 4096) == (256, 0, 25, 3, 0, 4)
    assert struct.unpack_from("<I", head.state, 4096 + 64) == (64,)


def test_each_format_draws_its_own_salts_and_binding(image: Path, tmp_path: Path) -> None:
    key = make_key(tmp_path / "key")
    drawn = []
    for _ in range(2):
        strongbox("format", image, "--no-keyslots", "--volume-key-file", key, "--counter", "none")
        head = forge.Head(image, key)
        drawn += [head.super[32:48], head.super[48:80], head.commit[40:56], head.state[4128:4160]]
    assert len({bytes(value) for value in drawn}) == 8


def test_the_options_shape_the_volume(image: Path) -> None:
    shape = ("--flake-size", "1K", "--nugget-flakes", 8, "--spares", 5, "--size", "1025KiB")
    make_volume(image, *shape, "--crypt", "chacha12", "--allow-crypts", "chacha8,freestyle-fast")
    facts = dump(image, "--unlock")
    assert (facts["flake_size"], facts["nugget_flakes"], facts["sectors"]) == (1024, 8, 2050)
    assert facts["offset"] * 512 == KEYSLOTS
    assert facts["state"]["crypts_used"] == ["chacha12"]
    region = facts["state"]["regions"][0]
    assert (region["nuggets"], region["spares"], region["expansion"]) == (129, 5, 56 + 2 * 16)
    assert region["end"] == facts["blocks"]
    assert (facts["sector_size"], region["free_slots"]) == (512, 0)
    make_volume(image, "--sector-size", "4K", "--free-slots", 3)
    assert (dump(image)["sector_size"], region_of(image)["free_slots"]) == (4096, 3)


def test_a_size_fits_if_a_larger_one_does(tmp_path: Path) -> None:
    """From 16384 nuggets on, each has fewer free slots."""
    image = make_volume(sparse(tmp_path / "image", 8560 * MIB))
    assert region_of(image)["nuggets"] > 16384
    assert region_of(make_volume(image, "--size", 16383 * MIB // 2))["free_slots"] == 2
    assert region_of(make_volume(image, "--size", 16000 * MIB // 2))["free_slots"] == 4


@pytest.mark.parametrize(("gib", "share"), [(1, 0.92), (16, 0.96)])
def test_little_of_the_drive_goes_to_metadata(tmp_path: Path, gib: int, share: float) -> None:
    image = make_volume(sparse(tmp_path / "image", gib << 30))
    assert dump(image)["sectors"] * 512 >= share * (gib << 30)


@pytest.mark.parametrize(
    ("text", "size"),
    [("4096", 4096), ("8s", 4096), ("4k", 4096), ("2MiB", 2 * MIB), ("512KB", 512000)],
)
def test_sizes_are_cryptsetups(image: Path, text: str, size: int) -> None:
    assert dump(make_volume(image, "--size", text))["sectors"] * 512 == size


@pytest.mark.parametrize("size", [5 * MIB + 1, 16 * MIB - 1, 100 * MIB + 4097, 3 << 30])
def test_an_odd_size_is_rounded_down_and_no_more_would_fit(tmp_path: Path, size: int) -> None:
    image = make_volume(sparse(tmp_path / "image", size))
    assert image.stat().st_size == size
    assert KEYSLOTS + region_of(image)["end"] * 4096 <= size
    more = dump(image)["sectors"] * 512 + 4096
    refused(4, "too small", "format", image, "--counter", "none", "--size", more)


@pytest.mark.parametrize("options", [(), ("--size", "3G"), ("--spares", "100")])
def test_a_small_drive_is_told_the_least_size(tmp_path: Path, options: tuple[str, ...]) -> None:
    image = sparse(tmp_path / "image", 0)
    message = refused(4, "too small", "format", image, "--counter", "none", *options)
    least = int(re.findall(r"at least (\d+) bytes", message)[0])
    refused(4, str(least), "format", sparse(image, least - 1), "--counter", "none", *options)
    make_volume(sparse(image, least), *options)


def test_16_tib_takes_under_a_second_and_a_few_megabytes(tmp_path: Path) -> None:
    try:
        # One block short, which is the largest file on ext4.
        image = sparse(tmp_path / "image", (16 << 40) - 4096)
    except OSError as error:
        pytest.skip(f"the temporary directory cannot hold so large a file: {error}")
    before = os.times()
    make_volume(image)
    after = os.times()
    assert sum(after[2:4]) - sum(before[2:4]) < 1
    assert image.stat().st_blocks * 512 < 4 * MIB
    assert dump(image)["sectors"] * 512 > 0.96 * (16 << 40)
    assert region_of(image)["spares"] == 8192


def test_a_plain_user_can_format_an_image() -> None:
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o755)
        command = shutil.copy(shutil.which("strongbox"), directory)
        image = sparse(directory / "image")
        image.chmod(0o666)
        run(command, "format", image, "--counter", "none", *CHEAP, stdin="secret\n", **user)
        run(command, "key", "add", image, *CHEAP, stdin="secret\nother\n", **user)
        run(command, "key", "test", image, stdin="other\n", **user)
        image.chmod(0o444)
        denied = run(command, "format", image, "--counter", "none", status=2, **user)
        assert "Permission denied" in denied.stderr


BAD_OPTIONS = {
    "--flake-size 8192": "512, 1024, 2048 or 4096",
    "--flake-size 768": "512, 1024, 2048 or 4096",
    "--sector-size 256": "from 512 to the flake size",
    "--sector-size 1536": "from 512 to the flake size",
    "--flake-size 1K --sector-size 2K": "from 512 to the flake size, 1024",
    "--free-slots 5": "from 0 to 4",
    "--nugget-flakes 0": "from 1 to 128",
    "--nugget-flakes 96": "power of two",
    "--spares 8193": "from 1 to 8192",
    "--spares -1": "from 1 to 8192",
    "--size 0": "whole flakes",
    "--size 4097": "whole flakes",
    "--size 1.5G": "takes a size",
    "--size 99999999P": "takes a size",
    "--size 3P": "at most",
    "--crypt null": "Unknown crypt `null`",
    "--allow-crypts chacha8,,salsa8": "Unknown crypt ``",
    "--uuid 1234": "--uuid takes",
    "--label " + "x" * 48: "at most 47",
    "--label a\033[2J": "no control characters",
    "--counter disk": "the kinds are",
    "--counter none:1": "no arguments",
    "--counter tpm:5": "NV index",
    "--counter rpmb:chip:65536": "RPMB block",
    "--counter dev:8": "dev:<sector>:<device>",
    "--counter dev:7:other": "multiple of 8",
    "--counter dev:0:image": "another drive",
    "--no-keyslots": "needs --volume-key-file",
    "--no-keyslots --volume-key-file key --key-file key": "exclude each other",
    "--volume-key-file image": "exactly 32",
    "--volume-key-file absent": "Cannot open the key file",
    "--key-file /dev/null": "nothing to read",
    "--key-file /dev/zero": "at most 8 MiB",
    "--key-file key --keyfile-size 33": "shorter than",
    "--keyfile-offset 1": "need a file",
    "--key-slot 32": "from 0 to 31",
    "--pbkdf scrypt": "argon2id, argon2i or pbkdf2",
    "--pbkdf pbkdf2 --pbkdf-memory 64": "no memory cost",
    "--pbkdf pbkdf2 --pbkdf-force-iterations 1": "--pbkdf settings",
    "--iter-time 1 --pbkdf-force-iterations 4": "exclude each other",
    "--readonly": "does not take --readonly",
    "--frobnicate": "Unknown option --frobnicate",
    "--no-keyslots=yes": "takes no value",
    "--label": "needs a value",
    "another": "Usage: strongbox format",
}


@pytest.mark.parametrize("options", BAD_OPTIONS)
def test_a_bad_option_is_named_and_nothing_is_written(tmp_path: Path, options: str) -> None:
    image = make_volume(sparse(tmp_path / "image", 5 * MIB))
    make_key(tmp_path / "key")
    before = digest(image)
    words = ("format", "image", "--counter", "none", *options.split(" "))
    refused(1, BAD_OPTIONS[options], *words, cwd=tmp_path)
    assert digest(image) == before


@pytest.mark.parametrize(("stdin", "message"), [("", "ended before"), ("\n", "is empty")])
def test_no_passphrase_is_no_volume(image: Path, stdin: str, message: str) -> None:
    refused(1, message, "format", image, "--counter", "none", *CHEAP, stdin=stdin)
    assert image.stat().st_blocks == 0


def test_only_drives_and_files_are_formatted(tmp_path: Path) -> None:
    os.mkfifo(tmp_path / "pipe")
    refused(4, "does not exist", "format", tmp_path / "absent", "--counter", "none")
    refused(4, "neither a block device", "format", tmp_path, "--counter", "none")
    refused(4, "neither a block device", "format", tmp_path / "pipe", "--counter", "none")


def test_an_image_that_an_emulator_has_locked_is_busy(image: Path) -> None:
    with image.open("r+b") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        refused(5, "locked", "format", image, "--counter", "none")


def test_a_filesystem_is_named_and_only_yes_destroys_it(image: Path) -> None:
    run("mkfs.ext4", "-q", "-L", "photos\033", image)
    before = digest(image)
    words = ("format", image, "--counter", "none", *CHEAP)
    status, screen = on_terminal(words, [("YES", "yes")])
    assert (status, digest(image)) == (1, before)
    assert 'ext4, labelled "photos\\x1b"' in screen

    status, screen = on_terminal(words, [("YES", "YES"), ("new pass", "one"), ("Verify", "two")])
    assert (status, digest(image)) == (2, before)

    answers = [("YES", "YES"), ("new pass", PASSPHRASE), ("Verify", PASSPHRASE)]
    status, screen = on_terminal(words, answers)
    assert status == 0
    assert PASSPHRASE not in screen
    strongbox("key", "test", image)


def test_batch_mode_skips_the_question_and_the_retype(image: Path) -> None:
    words = ("-q", "format", image, "--counter", "none", *CHEAP)
    assert on_terminal(words, [("new pass", "a")])[0] == 0
    assert on_terminal((*words, "-y"), [("new pass", "a"), ("Verify", "a")])[0] == 0


def test_old_signatures_go_wherever_they_lie(image: Path) -> None:
    # LUKS2 with its largest header keeps a second copy at 4 MiB, beyond our own head.
    sizes = ("--luks2-metadata-size", "4M", "--luks2-keyslots-size", "1M")
    run("cryptsetup", "luksFormat", "-q", *CHEAP, *sizes, image, stdin="old")
    assert peek(image, 4 * MIB, 4) == b"SKUL"
    assert "crypto_LUKS" in strongbox("format", image, "--counter", "none", *CHEAP).stderr
    assert peek(image, 4 * MIB, 4) == bytes(4)


def test_a_reformat_without_key_slots_destroys_the_old_ones(image: Path, tmp_path: Path) -> None:
    make_volume(image)
    raw = ("--no-keyslots", "--volume-key-file", make_key(tmp_path / "key"), "--counter", "none")
    assert "holds a StrongBox volume" in strongbox("format", image, *raw).stderr
    assert not any(peek(image, 18 * 4096, KEYSLOTS + 62 * 4096))


def test_blkid_finds_the_uuid_and_label(image: Path) -> None:
    make_volume(image, "--uuid", UUID, "--label", "données")
    for tag, value in {"UUID": UUID, "SUBSYSTEM": "strongbox"}.items():
        assert run("blkid", "-p", "-s", tag, "-o", "value", image).stdout == value + "\n"
    assert dump(image)["label"] == "données"


def test_a_closed_stderr_puts_no_message_on_the_drive(image: Path) -> None:
    before = digest(make_volume(image))
    run("sh", "-c", 'strongbox format "$0" --counter none --crypt bad 2>&-', image, status=1)
    assert digest(image) == before


def test_output_that_cannot_be_written_is_an_error(image: Path) -> None:
    done = run("sh", "-c", 'strongbox dump "$0" >/dev/full', make_volume(image), status=1)
    assert "No space left" in done.stderr


def test_usage_goes_to_stderr_and_help_to_stdout() -> None:
    refused(1, "Usage: strongbox VERB")
    refused(1, "key change", "key")
    refused(1, "Unknown verb `luksFormat`", "luksFormat")
    assert "--nugget-flakes" in strongbox("format", "--help").stdout
    assert "format version 2" in strongbox("--version").stdout


def test_the_man_page_has_every_verb_and_option() -> None:
    page = (CHECKOUT / "tools/strongbox.8").read_text().replace("\\-", "-")
    verbs = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", strongbox("--help").stdout, re.MULTILINE)
    assert "header restore" in verbs
    missing = {verb for verb in verbs if f'.SS "{verb}' not in page}
    for verb in verbs:
        options = re.findall(r"--[a-z-]+", strongbox(*verb.split(), "--help").stdout)
        missing |= {option for option in options if option not in page}
    assert not missing
