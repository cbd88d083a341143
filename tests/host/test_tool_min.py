# SPDX-License-Identifier: GPL-2.0
"""What strongbox-min has in place of libraries, against those libraries."""

import ctypes
import hashlib
import hmac
import json
import os
import random
import shutil
import uuid
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.poly1305 import Poly1305
from tool import CHEAP, MIB, digest, dump, make_key, make_volume, poke, run, sparse

from lab import cache

TOOLS = ("strongbox", "strongbox-min")
SIZE = ctypes.c_size_t


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    library, top = tmp_path_factory.mktemp("own") / "own.so", cache.CHECKOUT
    sources = ("tools/min/crypto.c", "crypts/cores/poly1305.c")
    paths = ("-iquote", "tools", "-iquote", ".", "-Itools/min/include")
    run("cc", "-Os", "-shared", "-fPIC", *paths, *sources, "-o", library, cwd=top)
    return ctypes.CDLL(str(library))


def call(function, size, *inputs, tail=()):
    out = ctypes.create_string_buffer(b"\xaa" * (size + 1), size + 1)
    function.restype = ctypes.c_bool
    assert function(*inputs, out, *tail)
    assert out.raw[size:] == b"\xaa"
    return out.raw[:size]


def sized(data):
    return data, SIZE(len(data))


def hkdf(own, salt, key, info, size):
    return call(own.crypto_hkdf, size, salt, key, *sized(info), tail=[SIZE(size)])


def test_the_published_vectors(own):
    # FIPS 180-2, appendix B.
    for message, expected in {
        b"abc": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        b"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq": (
            "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"
        ),
        b"a" * 10**6: "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0",
    }.items():
        assert call(own.crypto_sha256, 32, *sized(message)).hex() == expected
    # RFC 4231, cases 1 and 2. HMAC pads a short key with zeros.
    for key, message, expected in (
        (
            b"\x0b" * 20,
            b"Hi There",
            "b0344c61d8db38535ca8afceaf0bf12b881dc200c9833da726e9376c2e32cff7",
        ),
        (
            b"Jefe",
            b"what do ya want for nothing?",
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
        ),
    ):
        assert call(own.crypto_hmac, 32, key.ljust(32, b"\0"), *sized(message)).hex() == expected
    # RFC 5869 has no case with a key of 32 bytes, which is all that HKDF takes here.
    records = (cache.TESTS / "vectors/poly1305.txt").read_text().split("\nkey = ")[1:]
    assert records
    for record in records:
        key, message, tag = (line.split("=")[-1] for line in record.splitlines()[:3])
        found = call(own.crypto_poly1305, 16, bytes.fromhex(key), *sized(bytes.fromhex(message)))
        assert found == bytes.fromhex(tag)


def test_the_primitives_agree_with_openssl_at_every_length(own):
    draw = random.Random(1).randbytes
    for size in [*range(300), 4096, 4104, 8160]:
        key, salt, data, info = draw(32), draw(32), draw(size), draw(size % 129)
        assert call(own.crypto_sha256, 32, *sized(data)) == hashlib.sha256(data).digest()
        assert call(own.crypto_hmac, 32, key, *sized(data)) == hmac.digest(key, data, "sha256")
        assert call(own.crypto_poly1305, 16, key, *sized(data)) == Poly1305.generate_tag(key, data)
        if size:
            assert hkdf(own, salt, key, info, size) == HKDF(SHA256(), size, salt, info).derive(key)
    with pytest.raises(AssertionError):
        hkdf(own, salt, key, info, 8161)


def test_the_comparison_sees_every_bit(own):
    assert own.CRYPTO_memcmp(bytes(32), *sized(bytes(32))) == 0
    for bit in range(256):
        assert own.CRYPTO_memcmp(bytes(32), *sized((1 << bit).to_bytes(32, "little")))


def test_it_is_static_and_under_512_kib():
    tool = Path(shutil.which("strongbox-min"))
    assert tool.stat().st_size < 512 << 10
    assert "no dynamic section" in run("readelf", "--dynamic", tool).stdout


@pytest.fixture
def bare(tmp_path):
    return ("--no-keyslots", "--counter", "none", "--volume-key-file", make_key(tmp_path / "key"))


def same(*words, status=0):
    whole, least = (run(tool, *words, status=status) for tool in TOOLS)
    assert (least.stdout, least.stderr) == (whole.stdout, whole.stderr)
    return least.stdout + least.stderr


def test_both_tools_say_the_same(tmp_path, bare):
    image = sparse(tmp_path / "image")
    same("dump", image, status=4)
    run("strongbox-min", "format", image, *bare, "--label", 'a/"ö\\')
    assert uuid.UUID(dump(image)["uuid"]).version == 4
    same("dump", image, *bare[3:])
    same("dump", image, "--volume-key-file", make_key(tmp_path / "other"), status=2)
    same("open", "--help")
    for words in (("dump", image, *bare[3:]), ("crypts",)):
        whole, least = (json.loads(run(tool, *words, "--json").stdout) for tool in TOOLS)
        assert json.dumps(least) == json.dumps(whole)
    for words in (["--nonsense"], ["-Z"], ["--size"], ["--json=1"], ["--size", "1X"], ["extra"]):
        same("format", image, *bare, *words, status=1)
    good = str(uuid.uuid4())
    for bad in ("", good[:-1], good + "0", good.replace("-", "0"), "g" + good[1:], "-" + good[1:]):
        same("format", image, *bare, f"--uuid={bad}", status=1)
    run("strongbox-min", "format", image, *bare, "--uuid", good.upper())
    assert dump(image)["uuid"] == good


@pytest.mark.parametrize("tool", TOOLS)
def test_a_label_must_be_well_formed_utf8(tool, tmp_path, bare):
    image = sparse(tmp_path / "image")
    for bad in ("80", "c0af", "c3", "c328", "e080af", "eda080", "f08080af", "f4908080", "ff"):
        label = os.fsdecode(bytes.fromhex(bad))
        assert "UTF-8" in run(tool, "format", image, *bare, "--label", label, status=1).stderr
    label = "\xa0\u07ff\u0800\ud7ff\ue000\U00010000\U0010ffff"
    run(tool, "format", image, *bare, "--label", label)
    assert dump(image)["label"] == label


@pytest.mark.parametrize(
    ("command", "warning"),
    [
        ("mkfs.ext4 -q -L photos", 'ext4, labelled "photos"'),
        ("mkfs.f2fs -q", "signature of f2fs"),
        ("mkswap", "signature of swap"),
        ("busybox mkdosfs", "signature of vfat"),
        ("mkfs.nilfs2 -q -B 16", "signature of nilfs2"),
        (f"cryptsetup luksFormat -q -d /dev/zero -l 8 {' '.join(CHEAP)}", "of crypto_LUKS"),
    ],
)
def test_format_overwrites_nothing_in_silence(command, warning, tmp_path, bare):
    image = sparse(tmp_path / "image", 64 * MIB)
    run(*command.split(), image)
    said = run("strongbox-min", "format", image, *bare, "--crypt", "chacha20").stderr
    assert warning in said and said.count("\n") == 1
    run("blkid", "-p", image, status=2)


def test_format_warns_of_a_volume_and_of_any_data_but_not_of_erased_flash(tmp_path, bare):
    def said(image):
        return run("strongbox-min", "format", image, *bare, "--crypt", "chacha20").stderr

    image = sparse(tmp_path / "image")
    assert said(image) == ""
    assert said(image) == f"Warning: {image} holds a StrongBox volume.\n"
    assert "holds a StrongBox volume" in said(make_volume(image))
    image.write_bytes(b"\xff" * 16 * MIB)
    assert said(image) == ""
    poke(sparse(image), MIB - 1, b"x")
    assert "is not blank" in said(image)
    # What a partitioned drive keeps at its end.
    poke(sparse(image), 16 * MIB - 512, b"EFI PART")
    assert "partition table (gpt)" in said(image)
    assert b"EFI PART" not in image.read_bytes()


def test_a_refused_format_writes_nothing(tmp_path, bare):
    image = make_volume(sparse(tmp_path / "image"))
    before = digest(image)
    said = run("strongbox-min", "format", image, "--counter", "none", status=1).stderr
    assert "needs the part `slots`" in said
    run("strongbox-min", "format", image, *bare, "--volume-key-keyring", "a:b", status=1)
    assert digest(image) == before


@pytest.mark.parametrize(("maker", "other"), [TOOLS, TOOLS[::-1]])
def test_a_note_keeps_any_path(maker, other, tmp_path, bare, machine_state):
    image = sparse(tmp_path / 'a"\\\b\f\n\r\t\x01\x7f größe')
    run(maker, "format", image, *bare)
    (note,) = machine_state.iterdir()
    assert json.loads(note.read_text())["path"] == str(image)
    # A reformat writes the former note back, as retired.
    assert "no note" not in run(other, "format", image, *bare).stderr
    assert json.loads(note.read_text())["path"] == str(image)
    assert json.loads(note.read_text())["state"] == "retired"


def test_a_note_that_is_cut_short_is_ignored(tmp_path, bare, machine_state):
    run("strongbox-min", "format", sparse(tmp_path / 'a\\"\x01'), *bare)
    (note,) = machine_state.iterdir()
    text = note.read_text().rstrip()
    for length in range(len(text)):
        note.with_name(f"{note.name[:-32]}{length:032x}").write_text(text[:length])
    said = run("strongbox-min", "format", sparse(tmp_path / "other"), *bare).stderr
    assert len({line for line in said.splitlines() if "is no note of a" in line}) == len(text)
