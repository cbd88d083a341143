# SPDX-License-Identifier: GPL-2.0
"""The independent reader's ciphers give the known answers."""

from functools import partial
from pathlib import Path

import pytest
from reader import Damaged, crypts
from reader.ciphers import aegis, aes, dance, freestyle, hc, nh, rabbit, sosemanuk
from reader.keys import FlakeKeys, Keys, RegionKeys

STREAMS = {
    **{f"chacha{n}": partial(dance.chacha, rounds=n) for n in (8, 12, 20)},
    **{f"salsa20-{n}": partial(dance.salsa, rounds=n) for n in (8, 12, 20)},
    "aes128-ctr": aes.ctr,
    "aes256-ctr": aes.ctr,
    "rabbit": rabbit.stream,
    "sosemanuk": sosemanuk.stream,
    "hc128": hc.hc128,
    "hc256": hc.hc256,
}


def records(name):
    found = []
    for paragraph in (Path(__file__).parents[1] / f"vectors/{name}.txt").read_text().split("\n\n"):
        pairs = [line.split(" =") for line in paragraph.splitlines() if not line.startswith("#")]
        if pairs:
            found.append({field: bytes.fromhex(value) for field, value in pairs})
    assert found
    return found


def freestyle_stream(record, hashes):
    fields = ("min_rounds", "max_rounds", "hash_interval", "pepper_bits")
    parameters = freestyle.Parameters(*(int.from_bytes(record[field]) for field in fields))
    size = len(record["plaintext"])
    return freestyle.stream(record["key"], record["nonce"], size, parameters, hashes)


@pytest.mark.parametrize("name", STREAMS)
def test_keystream(name):
    for record in records(name):
        offset = int.from_bytes(record["offset"])
        stream = STREAMS[name](record["key"], record["iv"], offset + len(record["stream"]))
        assert stream[offset:] == record["stream"]


def test_xts():
    for record in records("aes256-xts"):
        assert (
            aes.xts_decrypt(record["key"], record["iv"], record["ciphertext"])
            == record["plaintext"]
        )


def test_aegis():
    for record in records("aegis256x2"):
        arguments = (record[field] for field in ("key", "nonce", "ciphertext", "associated"))
        assert aegis.decrypt(*arguments) == (record["plaintext"], record["tag"])


def test_nh():
    for record in records("nh"):
        assert nh.digest(record["key"], record["plaintext"]) == record["hash"]


def test_freestyle():
    for record in records("freestyle"):
        stream = freestyle_stream(record, record["init_hashes"] + record["block_hashes"])
        assert crypts.xor(stream, record["ciphertext"]) == record["plaintext"]


@pytest.mark.parametrize(("position", "cause"), [(54, "no pepper"), (56, "block 0")])
def test_freestyle_refuses_a_wrong_hash(position, cause):
    record = records("freestyle")[0]
    hashes = bytearray(record["init_hashes"] + record["block_hashes"])
    hashes[position] ^= 1
    with pytest.raises(Damaged, match=cause):
        freestyle_stream(record, bytes(hashes))


def test_from_master_key_to_plaintext():
    for record in records("flake"):
        keys = Keys(record["key"], record["salt"])
        region = RegionKeys(keys, record["region_salt"])
        crypt, flake = record["crypt"][0], record["flake"][0]
        nugget = int.from_bytes(record["nugget_high"] + record["nugget_low"])
        its_own = FlakeKeys(region, record["keycount"], crypt, nugget, flake)
        assert crypts.tag(its_own, record["ciphertext"], b"") == record["tag"]
        assert crypts.decrypt(its_own, record["ciphertext"], b"") == record["plaintext"]
        assert keys.mac("commit", record["plaintext"]) == record["commit_mac"]
