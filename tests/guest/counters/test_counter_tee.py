# SPDX-License-Identifier: GPL-2.0
"""What needs no OP-TEE: its mark on a chip, and its absence. See tests/host/test_optee.py too."""

import errno
import os
import struct

import pytest
from bound import NEW
from disk import Disk
from emmc import PROGRAM_KEY, WRITE
from tool import CHEAP, dump, refused, run, strongbox

from lab.cache import CHECKOUT

pytestmark = pytest.mark.guests("uml")

# Its magic, version, write count and the address of its file table.
OPTEE_HEADER = struct.pack("<4I", 0x52504D42, 2, 0, 512).ljust(256, b"\0")
IN_USE = "OP-TEE keeps its storage"


@pytest.mark.parametrize("whose", ["the chip's", "another"])
def test_a_chip_that_optee_uses_gets_no_key_and_no_counter(rpmb, keep, tmp_path, whose):
    (tmp_path / "chip.key").write_bytes(os.urandom(32) if whose == "another" else rpmb.key)
    disk, key = keep(Disk(8 << 20)), ("--rpmb-key-file", tmp_path / "chip.key")
    strongbox("format", disk.path, *CHEAP, "--counter", "none")
    rpmb.blocks[0], writes = OPTEE_HEADER, disk.writes

    refused(5, IN_USE, "counter", "provision", "-q", "--force", *key)
    for spec in ("rpmb", f"rpmb:{rpmb.name}:100"):
        refused(5, IN_USE, "format", disk.path, *CHEAP, "--force", "--counter", spec, *key)
        refused(5, IN_USE, "recover", disk.path, "--rebind", spec, *key)
    refused(5, IN_USE, "format", keep(Disk(8 << 20)).path, *CHEAP)
    assert not {PROGRAM_KEY, WRITE} & set(rpmb.requests)
    assert disk.writes == writes


def test_format_passes_over_that_chip_to_a_tpm(rpmb, tpm, keep):
    disk, rpmb.blocks[0] = keep(Disk(8 << 20)), OPTEE_HEADER
    assert "in use by firmware" in strongbox("format", disk.path, *CHEAP).stderr
    assert dump(disk.path)["counter"].startswith("tpm:")


def test_a_volume_that_shares_the_chip_already_still_opens_and_moves_off(bind, rpmb):
    rpmb.place()
    volume = bind(rpmb)
    rpmb.blocks[0] = OPTEE_HEADER
    volume.load()
    volume.tool("recover", "--rebind", "none")
    assert not any(rpmb.blocks[1])


def test_a_machine_with_no_optee_says_so(bind, dev, keep):
    volume = bind(dev, "none")
    refused(7, "has no OP-TEE", "counter", "probe", "tee")
    refused(7, "has no OP-TEE", "format", keep(Disk(8 << 20)).path, *CHEAP, "--counter", "tee")
    for spec in ("tee:", "tee:32", "tee:x"):
        refused(1, "0 to 31", "counter", "probe", spec)
    for volume.counter, error, cause in (
        ("tee:31", errno.ENOLINK, "CONFIG_OPTEE"),
        ("tee:32", errno.EINVAL, "0 to 31"),
        ("tee", errno.EINVAL, "names no slot"),
    ):
        volume.refuses(error, cause)


def test_the_script_that_runs_before_the_supplicant_stops_seals_what_it_can(bind, dev):
    bind(dev).open(read_only=True)
    volumes = [bind(dev).open("seal:3600") for _ in range(2)]
    versions = [volume.status()["version"] for volume in volumes]
    for volume in volumes:
        volume.put(NEW)
    run(CHECKOUT / "tools/boot/seal")
    assert [volume.status()["version"] - 1 for volume in volumes] == versions
