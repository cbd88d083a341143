# SPDX-License-Identifier: GPL-2.0
"""strongbox-min against the module, beside the whole tool, and in a root that has only toybox."""

import json
import os
import struct
import uuid
import zlib
from pathlib import Path

import pytest
from emmc import PROGRAM_KEY, Emmc
from tool import MIB, digest, make_key, make_volume, peek, poke, run, sparse
from tool.embedded import make_root
from tool.rig import MAPPED, NAME, leftovers, mappings

TOOLS = ("strongbox", "strongbox-min")
LENDER = Path("/dev/strongbox-rpmb")


def small(*words, **options):
    return run("strongbox-min", *words, **options)


def same(*words, status=0):
    """Both tools say just the same."""
    whole, least = (run(tool, *words, status=status) for tool in TOOLS)
    assert (least.stdout, least.stderr) == (whole.stdout, whole.stderr)
    return least.stdout + least.stderr


@pytest.fixture
def key(tmp_path):
    return ("--volume-key-file", make_key(tmp_path / "key"))


@pytest.fixture
def add_key(cleanup):
    def add(kind, description, payload):
        serial = run("keyctl", "add", kind, description, payload, "@u").stdout.strip()
        cleanup.callback(run, "keyctl", "unlink", serial, "@u", status=None)
        return serial

    return add


def test_it_does_it_all_with_an_rpmb_in_a_root_with_only_toybox(rig, keep, cleanup, tmp_path):
    root, chip, drive = make_root(tmp_path / "root"), keep(Emmc(blank=True)), rig.loop()
    # No /dev/mapper, no /var and no shell. Only a kernel without CONFIG_RPMB needs /proc.
    lends = LENDER.exists()
    for name in ("sys", *["proc"] * lends):
        run("mount", "--bind", f"/{name}", root / name)
        cleanup.callback(run, "umount", root / name)
    for node in (drive, chip.node, *[LENDER] * lends):
        os.mknod(root / str(node)[1:], os.stat(node).st_mode, os.stat(node).st_rdev)

    def inside(*words, status=0):
        return run("/usr/sbin/chroot", root, *words, status=status, env={"PATH": "/bin"}).stdout

    def tool(*words, status=0):
        return inside("strongbox-min", *words, status=status)

    data = make_key(root / "data/file")
    chip_key = ("--rpmb-key-file", "/" + make_key(root / "chip.key").name)
    keys = (*chip_key, "--volume-key-file", "/" + make_key(root / "volume.key").name)
    tool("counter", "provision", "-q", "--force", *chip_key)
    assert chip.key == (root / "chip.key").read_bytes()
    counter = tool("format", drive, "--no-keyslots", "--counter", "rpmb", *keys).split()[-1]
    old = drive.read_bytes()
    opening = ("open", drive, NAME, *keys)
    # The drive's word for its counter is not taken.
    tool(*opening, status=7)
    tool(*opening, "--counter", "none", status=7)
    tool(*opening, "--counter", counter)
    inside("cp", "/data/file", MAPPED)
    tool("message", NAME, "crypt", "chacha8")
    assert "chacha8 id=" in tool("message", NAME, "crypts")
    facts = json.loads(tool("status", NAME, "--json"))
    assert (facts["state"], facts["counter"], facts["crypt"]) == ("rw", "rpmb", "chacha8")
    tool("close", NAME)
    assert inside("ls", "/dev/mapper").split() == ["control"]

    tool(*opening, "--counter", counter, "--readonly")
    assert peek(root / str(MAPPED)[1:], 0, 32) == data.read_bytes()
    tool("close", NAME)
    poke(drive, 0, old)
    tool(*opening, "--counter", counter, status=6)
    assert NAME not in mappings()


@pytest.mark.parametrize(("maker", "other"), [TOOLS, TOOLS[::-1]], ids=["to-min", "from-min"])
@pytest.mark.parametrize("kind", ["dev", "rpmb"])
def test_volumes_and_notes_pass_between_the_tools(request, rig, key, maker, other, kind):
    drive, data = rig.loop(), os.urandom(MIB)
    counter = request.getfixturevalue(kind).place()
    before = leftovers()
    run(maker, "format", drive, "--no-keyslots", "--counter", counter, *key)
    run(other, "open", drive, NAME, *key)
    poke(MAPPED, 0, data)
    run(other, "message", NAME, "fold")
    run(maker, "close", NAME)
    same("dump", drive, *key)
    old = drive.read_bytes()
    run(maker, "open", drive, NAME, *key)
    assert peek(MAPPED, 0, MIB) == data
    run(other, "close", NAME)

    poke(drive, 0, old)
    assert "rolled back" in same("open", drive, NAME, *key, status=6)
    run(other, "recover", drive, "--accept-rollback", *key)
    run(maker, "open", drive, NAME, *key)
    run(maker, "close", NAME)
    assert leftovers() == before


def test_it_opens_a_volume_with_key_slots_on_a_tpm(rig, tpm, key):
    drive = make_volume(rig.loop(), *key, "--label", "größe", counter="tpm")
    assert "needs the part `slots`" in small("open", drive, NAME, status=1).stderr
    identity = json.loads(small("dump", drive, "--json").stdout)["uuid"]
    for tag in ("LABEL=größe", f'UUID="{identity.upper()}"'):
        small("open", tag, NAME, *key)
        assert json.loads(small("status", NAME, "--json").stdout)["counter"] == "tpm"
        small("close", NAME)


def test_an_open_volume_looks_the_same_to_both(rig, key, tmp_path):
    image, name = sparse(tmp_path / "image"), "my größe"
    small("format", image, "--no-keyslots", "--counter", "none", "--size", "4M", *key)
    node = Path(small("open", image, name, "-v", *key).stdout.removesuffix(" is open.\n"))
    poke(node, 0, b"data")
    small("pin", name, "chacha8", "--offset", "0", "--size", "64K", "--wait")
    small("resize", name)
    small("verify", name)
    small("suspend", name)
    for verb in (["status", name], ["status", node], ["list"], ["message", name, "key", "others"]):
        same(*verb)
    assert "chacha8" in same("status", name)
    whole, least = (json.loads(run(tool, "status", name, "--json").stdout) for tool in TOOLS)
    assert least == whole
    small("resume", name, *key)
    small("rekey", name, "--new-volume-key-file", make_key(tmp_path / "next"), "--wait")
    assert peek(node, 0, 4) == b"data"
    assert same("message", name, "pins") == "0 128 chacha8\n"
    assert "nonsense" not in same("message", name, "nonsense", status=1)
    small("message", name, "rekey", "start", ":32:user:absent", status=2)
    same("message", "absent", "seal", status=4)
    same("open", image, name, *key, status=5)
    number = node.stat().st_rdev
    rig.stack("upper", f"0 8 linear {os.major(number)}:{os.minor(number)} 0")
    assert "upper" in same("close", name, status=5)
    run("dmsetup", "remove", "upper")
    small("close", name)
    assert not node.exists()


def test_a_long_answer_comes_whole(rig, key):
    drive = rig.loop(64 * MIB)
    small("format", drive, "--no-keyslots", "--counter", "none", *key)
    names = [f"{number:03}{'x' * 120}" for number in range(130)]
    run("dmsetup", "create", "--concise", ";".join(f"{name},,,,0 8 zero" for name in names))
    small("open", drive, NAME, *key)
    assert NAME in same("list")
    run("dmsetup", "remove", *names)


def test_format_refuses_a_drive_that_is_in_use(rig, key):
    drive = rig.loop()
    run("mkfs.ext4", "-q", drive)
    rig.mount(drive)
    same("format", drive, "--no-keyslots", "--counter", "none", *key, status=5)


def test_a_dev_counter_keeps_off_a_filesystem(rig, key):
    drive, other = rig.loop(), rig.loop()
    run("mkfs.ext4", "-q", other)
    before = digest(other)
    words = ("format", drive, "--no-keyslots", "--counter", f"dev:16384:{other}", *key)
    assert "which this would destroy" in small(*words, status=None).stderr
    assert digest(other) == before


def write_table(disk, kind, identity):
    """One partition, of 8 MiB from the first. Gives its PARTUUID."""
    first, count, last = 2048, 16384, 16 * 2048 - 1
    row = (0xEE, 1, last) if kind == "gpt" else (0x83, first, count)
    poke(disk, 440, struct.pack("<I2x4xB3xII48xH", 0x1A2B3C4D, *row, 0xAA55))
    if kind == "dos":
        return "1a2b3c4d-01"
    name, end = "userdata".encode("utf-16-le"), first + count - 1
    entry = struct.pack("<16s16sQQ8x72s", b"T" * 16, identity.bytes_le, first, end, name)
    entries = entry.ljust(128 * 128, b"\0")
    fields = (1, last, 34, last - 33, b"D" * 16, 2, 128, 128, zlib.crc32(entries))
    header = bytearray(struct.pack("<8sII8x4Q16sQIII", b"EFI PART", 1 << 16, 92, *fields))
    header[16:20] = struct.pack("<I", zlib.crc32(header))
    poke(disk, 512, bytes(header).ljust(512, b"\0") + entries)
    return str(identity)


@pytest.mark.parametrize("kind", ["gpt", "dos"])
def test_it_finds_a_partition_by_its_tags(rig, key, kind, tmp_path):
    image = sparse(tmp_path / "disk")
    tags = [f"PARTUUID={write_table(image, kind, uuid.uuid4())}"]
    tags += ["PARTLABEL=userdata"] * (kind == "gpt")
    rig.loops.append(Path(run("losetup", "--find", "--show", "--partscan", image).stdout.strip()))
    small("format", f"{rig.loops[-1]}p1", "--no-keyslots", "--counter", "none", *key)
    for tag in tags:
        assert f"{rig.loops[-1]}p1" in same("dump", tag)
        same("dump", tag[:-1] + "x", status=4)


def test_a_user_key_provisions_and_formats(rig, keep, add_key):
    chip, drive = keep(Emmc(blank=True)), rig.loop()
    counter, chip_key = f"rpmb:{chip.name}:3:unit:rpmb", os.urandom(16).hex()
    provision = ("counter", "provision", counter, "-q")
    small(*provision, "--force", status=2)
    add_key("user", "unit:rpmb", chip_key)
    assert "only in memory" in small(*provision, status=1).stderr
    assert PROGRAM_KEY not in chip.requests
    small(*provision, "--force")
    assert chip.key == chip_key.encode()

    add_key("user", "unit:data", os.urandom(16).hex())
    named = ("--volume-key-keyring", "unit:data")
    small("format", drive, "--no-keyslots", "--counter", counter, *named)
    assert json.loads(run("strongbox", "dump", drive, "--json", *named).stdout)["authenticated"]


@pytest.mark.parametrize(("tool", "kind"), [(TOOLS[0], "logon"), (TOOLS[1], "encrypted")])
def test_a_key_that_only_the_kernel_reads_formats_and_opens(rig, rpmb, add_key, tool, kind):
    drive, data = rig.loop(), os.urandom(4096)
    add_key("user", "kmk", os.urandom(16).hex())
    payloads = [os.urandom(16).hex() if kind == "logon" else "new user:kmk 32" for _ in "ab"]
    serial = add_key(kind, "unit:data", payloads[0])
    add_key(kind, "unit:other", payloads[1])
    named, other = (("--volume-key-keyring", f"%{kind}:unit:{n}") for n in ("data", "other"))
    counter, before = rpmb.place(), leftovers()
    run(tool, "format", drive, "--no-keyslots", "--counter", counter, *named)
    assert leftovers() == before
    old = drive.read_bytes()

    if kind == "encrypted":
        blob = run("keyctl", "pipe", serial).stdout
        run("keyctl", "invalidate", serial)
        run(tool, "open", drive, NAME, *named, status=2)
        add_key(kind, "unit:data", f"load {blob}")
    run(tool, "open", drive, NAME, *other, status=2)
    assert run(tool, "open", drive, NAME, *named).stderr == ""
    assert json.loads(run(tool, "status", NAME, "--json").stdout)["rekey"] is None
    poke(MAPPED, 0, data)
    run(tool, "suspend", NAME)
    run(tool, "resume", NAME, *named)
    run(tool, "message", NAME, "rekey", "start", f":32:{kind}:unit:other")
    run(tool, "close", NAME)
    run(tool, "open", drive, NAME, *other)
    assert peek(MAPPED, 0, 4096) == data
    run(tool, "close", NAME)

    poke(drive, 0, old)
    run(tool, "open", drive, NAME, *named, status=6)
    said = run(tool, "recover", drive, "--accept-rollback", *named, status=1).stderr
    assert "Only the kernel can read" in said
    run(tool, "open", drive, NAME, *named, "--ignore-counter")
    run(tool, "close", NAME)


def test_a_key_that_the_module_refuses_costs_no_data(rig, key, add_key):
    drive = make_volume(rig.loop(), *key)
    add_key("logon", "unit:short", "short")
    add_key("logon", "unit:good", os.urandom(16).hex())
    before = digest(drive), leftovers()
    words = ("format", drive, "--counter", "none", "--volume-key-keyring")
    for name, status, text in (
        ("%logon:unit:short", 1, "must have 32 bytes"),
        ("%logon:unit:absent", 2, "has no logon key"),
        ("%trusted:unit:absent", 2, "has no trusted key"),
        ("%big_key:unit:good", 1, "A key's type is"),
    ):
        assert text in same(*words, name, "--no-keyslots", status=status)
    assert "add --no-keyslots" in run("strongbox", *words, "%logon:unit:good", status=1).stderr
    assert (digest(drive), leftovers()) == before


def test_a_failed_handover_leaves_no_volume(rig, rpmb, add_key):
    drive, counter = rig.loop(), rpmb.place()
    serial = add_key("logon", "unit:data", os.urandom(16).hex())
    # The key goes once the format has passed its checks, and has made the counter.
    rpmb.witness = lambda state: run("keyctl", "invalidate", serial, status=None)
    before = leftovers()
    named = ("--volume-key-keyring", "%logon:unit:data")
    said = small("format", drive, "--no-keyslots", "--counter", counter, *named, status=1).stderr
    assert "refuses `rekey start" in said
    small("dump", drive, status=4)
    assert not any(rpmb.blocks[0]) and leftovers() == before
