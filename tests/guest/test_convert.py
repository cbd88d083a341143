# SPDX-License-Identifier: GPL-2.0
"""strongbox convert, on drives that dm-crypt and the module have written."""

import itertools
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
import reader
import released
from explorer import convert
from faults.drive import FaultyDrive
from mapper import Device
from reader import audit
from tool import (
    CHEAP,
    KEYSLOTS,
    MIB,
    PASSPHRASE,
    digest,
    dump,
    make_key,
    on_terminal,
    peek,
    poke,
    refused,
    run,
    strongbox,
)
from tool.advice import follow
from tool.old import KINDS, Old, read_all
from tool.rig import MAPPED, NAME, load
from volumes import direct_read

from lab import SCALE

SMALL = ("--nugget-flakes", 32)


@pytest.fixture
def counter(rig):
    return f"dev:0:{rig.loop(MIB)}"


@pytest.fixture
def flawed(rig):
    """A drive, and a way to make sectors of it unreadable until they are written."""
    below = rig.loop(24 * MIB)
    device = Device("flawed").create()
    device.map(24 * MIB, "dust", below, 0, 512)
    device.message("enable")
    return device


def stop_half_way(old, device, *more):
    """At a sector of the old data that cannot be read for now. Gives that sector."""
    sector = (old.size - 64 * 4096) // 512 + 1
    device.message(f"addbadblock {sector + (0 if old.kind == 'plain' else 8192)}")
    # This LUKS header is longer than the new head, so that data is first moved aside.
    said = strongbox(*old.command, *more, status=8 if old.kind == "plain" else 1).stderr
    assert "--accept-loss" in said and "half converted" in said
    return sector


@pytest.mark.guests("uml")
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("states", [32, pytest.param(1000, marks=pytest.mark.slow)])
def test_every_state_of_a_power_cut_is_finished_by_the_same_command(states):
    tally = convert.explore(states if states > 32 else states * SCALE)
    print(dict(tally))
    assert tally["states"] >= states and tally["torn"] and tally["lost"] and tally["moving"]
    wanted = ("untouched", "starting", "begun", "finished", "replays refused", "replays finished")
    assert all(tally[what] for what in (*KINDS, *wanted * (states >= 1000)))


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("luks1", ("--cipher", "aes-xts-plain", "--key-size", 256)),
        ("luks1", ("--cipher", "aes-cbc-essiv:sha256", "--key-size", 128)),
        ("luks2", ("--sector-size", 4096)),
        ("luks2", ("--sector-size", 512, "--luks2-metadata-size", "256k")),
    ],
)
def test_it_reads_what_dm_crypt_wrote(new_old, kind, options):
    old = new_old(kind, *options)
    uuid = run("cryptsetup", "luksUUID", old.drive).stdout.strip()
    # Typed, and with the first copy of a LUKS2 header lost.
    if "256k" in options:
        poke(old.drive, 0, bytes(4096))
    strongbox("convert", old.drive, "--counter", "none", *CHEAP)
    old.check_converted()
    assert dump(old.drive)["uuid"] == uuid
    assert dump(old.drive)["sector_size"] == (4096 if 4096 in options else 512)
    assert run("cryptsetup", "open", old.drive, "x", "-d", old.key_file, status=None).returncode


@pytest.mark.parametrize("kind", ["plain", "luks2", "format1"])
def test_a_large_drive_with_the_default_shape(rig, new_old, counter, kind):
    sector_size = 4096 if kind == "plain" else 512
    options = ("--offset", 32768) if kind == "luks2" else ()
    old = new_old(kind, *options, drive=rig.loop(80 * MIB, sector_size), content=56 * MIB,
                  counter=counter)  # fmt: skip
    made = json.loads(strongbox(*old.command, "--json", "--label", "moved").stdout)
    assert (made["counter"], dump(old.drive)["label"]) == (counter, "moved")
    assert dump(old.drive)["far"]
    old.check_converted()
    strongbox("open", old.drive, NAME, *old.new_key[:2])
    run("e2fsck", "-fn", MAPPED)
    poke(MAPPED, 4096, b"later" * MIB)
    strongbox("switch", NAME, "chacha20", "--converge", "--wait")
    strongbox("verify", NAME)
    strongbox("close", NAME)
    assert "format 2 already" in strongbox(*old.command).stderr


def test_format_1_keeps_its_names_and_counter_and_leaves_no_way_back(new_old, counter):
    old = new_old("format1", "--label", "mine", "--nugget-flakes", 16, counter=counter)
    before, stale = dump(old.drive), read_all(old.drive)
    with old.opened():
        pass
    current = read_all(old.drive)

    poke(old.drive, 0, stale)
    refused(6, "rolled back", *old.command)
    assert read_all(old.drive) == stale
    poke(old.drive, 0, current)
    refused(1, "--new-volume-key-file", *old.command[:-2])
    refused(1, "keeps its UUID", *old.command, "--uuid", "12345678-1234-1234-1234-123456789abc")

    # The machine remembers the counter.
    strongbox(*old.command[:2], *old.command[4:])
    after = dump(old.drive)
    assert (after["uuid"], after["label"]) == (before["uuid"], "mine")
    refused(2, "not the master key", "open", old.drive, NAME, "--volume-key-file", old.master)
    old.check_converted()
    poke(old.drive, 0, current)
    refused(6, "rolled back", "open", old.drive, NAME, "--volume-key-file", old.master)


def test_the_released_volume_of_format_1_converts(rig, tmp_path):
    files = released.unpack(tmp_path)
    drive, plaintext = files / "drive", (files / "plaintext").read_bytes()
    rig.loops.append(run("losetup", "--find", "--show", files / "counter").stdout.strip())
    options = ("--key-file", files / "passphrase", "--counter", f"dev:16:{rig.loops[-1]}")
    refused(1, "has a mirror", "convert", drive, *options, *CHEAP)
    strongbox("open", drive, NAME, *options)
    strongbox("mirror", "drop", NAME, 0, "--wait")
    strongbox("close", NAME)
    assert "pins" in strongbox("convert", drive, *options, *CHEAP).stderr
    assert load(drive, len(plaintext), *options) == plaintext
    assert strongbox("key", "export", drive, *options[:2]).stdout.strip() != (
        (files / "master").read_bytes().hex()
    )


@pytest.mark.parametrize("kind", ["plain", "luks2"])
def test_what_does_not_fit_is_left_alone_until_it_is_shrunk(rig, tmp_path, kind):
    old = Old(kind, rig.loop(32 * MIB), tmp_path, 30 * MIB, ("--offset", 4096) * (kind != "plain"))
    before = digest(old.drive)
    said = refused(1, f"takes {30 * MIB} bytes", *old.command)
    assert digest(old.drive) == before
    with old.opened() as device:
        follow(said, "To check it first")
        follow(said, "To shrink it")
        old.content = read_all(device)
    old.size = int(re.search(r"room for (\d+)", said)[1])
    strongbox(*old.command)
    old.check_converted()
    strongbox("open", old.drive, NAME)
    assert f"/{old.size // 4096} blocks" in run("e2fsck", "-fn", MAPPED).stdout


def test_what_can_be_refused_is_before_the_first_write(rig, new_old, tmp_path, counter):
    old = new_old("luks2")
    strongbox("format", rig.loop(), "--counter", counter, *CHEAP)
    before = digest(old.drive)
    command = ("convert", old.drive, *CHEAP, "--counter")
    refused(2, "No key slot takes", *command, "none", stdin="wrong\n")
    refused(1, "--spares", *command, "none", "--nugget-flakes", 1, "--spares", 1)
    refused(1, "--new-volume-key-file", *command[:2], "--counter", "none", "--no-keyslots")
    with old.opened():
        refused(5, "old", *command, "none")
    status, screen = on_terminal((*command, "none"), [("passphrase", PASSPHRASE), ("YES", "no")])
    assert status == 1 and "rewrites all" in screen
    assert digest(old.drive) == before

    # This one shows only once the old volume is hidden, which is then undone.
    refused(5, counter.split(":/")[0], *command, counter)
    with old.opened() as device:
        assert read_all(device).startswith(old.content[: old.size])

    plain = rig.loop()
    poke(plain, 0, os.urandom(MIB))
    before = digest(plain)
    refused(1, "is not known", "convert", plain, "--counter", "none")
    refused(1, "larger ones", "convert", plain, "--counter", "none", "--sector-size", 4096)
    assert digest(plain) == before


def test_another_cipher_is_changed_first(new_old):
    old = new_old("luks2", "--cipher", "aes-cbc-plain64", "--key-size", 256)
    follow(refused(1, "aes-cbc-plain64", *old.command), "To change its cipher first")
    strongbox(*old.command)
    old.check_converted()


def test_other_passphrases_are_named_and_a_new_one_can_be_chosen(new_old, tmp_path):
    old = new_old("luks2")
    other = make_key(tmp_path / "other")
    run("cryptsetup", "luksAddKey", *CHEAP, "-d", old.key_file, old.drive, other)
    assert "has 2 key slots" in strongbox(*old.command, "--old-key-file", other).stderr
    old.check_converted()
    refused(2, "No key slot", "key", "test", old.drive, "-d", other)


@pytest.mark.guests("uml")
@pytest.mark.parametrize("kind", ["plain", "luks2"])
def test_a_read_error_stops_it_and_loses_nothing(new_old, flawed, kind):
    old = new_old(kind, *("--sector-size", 512) * (kind == "luks2"), drive=Path(flawed.path))
    names = run("blkid", "-p", "-s", "UUID", old.drive).stdout
    stop_half_way(old, flawed, *SMALL)
    assert run("blkid", "-p", "-s", "UUID", old.drive).stdout == names
    assert run("mount", "-t", "ext4", old.drive, "/mnt", status=None).returncode
    assert run("cryptsetup", "isLuks", old.drive, status=None).returncode
    _, screen = on_terminal(("format", old.drive, "--counter", "none"), [("YES", "no")])
    assert "half converted" in screen
    before = digest_around_errors(flawed)
    refused(2, "No key slot", "convert", old.drive, stdin="wrong\n")
    assert digest_around_errors(flawed) == before

    flawed.message("disable")
    follow(refused(5, "half converted", "open", old.drive, NAME), "To finish the conversion")
    old.check_converted()


def digest_around_errors(device):
    device.message("disable")
    found = hash(read_all(Path(device.path)))
    device.message("enable")
    return found


@pytest.mark.guests("uml")
@pytest.mark.parametrize("kind", ["plain", "luks2"])
def test_a_lasting_read_error_costs_one_flake_if_that_is_accepted(new_old, flawed, tmp_path, kind):
    old = new_old(kind, *("--sector-size", 512) * (kind == "luks2"), drive=Path(flawed.path))
    sector = stop_half_way(old, flawed, *SMALL) & -8
    assert "is converted, but for 512 " in strongbox(*old.command, "--accept-loss", status=8).stderr
    strongbox("key", "export", old.drive, tmp_path / "master")
    with reader.Image(old.drive, (tmp_path / "master").read_bytes(), KEYSLOTS // 512) as image:
        failed = [problem for problem in audit.problems(image) if "verification" in problem]
        assert failed == [f"region 0: flake {sector // 8} fails verification"]
    strongbox("open", old.drive, NAME)
    assert strongbox("verify", NAME, status=8).stdout == f"{sector} 8\n"
    with MAPPED.open("r+b", buffering=0) as file:
        os.pwrite(file.fileno(), old.content[512 * sector :][:4096], 512 * sector)
        os.fsync(file.fileno())
    strongbox("close", NAME)
    old.check_converted()


@pytest.mark.guests("uml")
@pytest.mark.parametrize("first_sector", ["zeros", "old"])
def test_it_outlives_the_loss_of_its_first_sector(new_old, flawed, first_sector):
    old = new_old("luks2", "--sector-size", 512, drive=Path(flawed.path))
    was = peek(old.drive, 0, 512)
    stop_half_way(old, flawed, *SMALL)
    flawed.message("disable")
    if first_sector == "old":
        poke(old.drive, 0, was)
        refused(5, "shows both", *old.command, "--force")
    poke(old.drive, 0, bytes(512))
    strongbox(*old.command)
    old.check_converted()


def summaries(drive):
    """The places of each batch's, by its number. They are the only blocks that end so."""
    image, found = read_all(drive), {}
    for at in range(3 * MIB, len(image), 4096):
        if not any(image[at + 3624 : at + 4064]) and any(image[at + 4064 : at + 4096]):
            found.setdefault(int.from_bytes(image[at : at + 8], "little"), []).append(at)
    return found


@pytest.mark.parametrize("lost", ["a stretch", "the last two"])
def test_lost_summaries_never_make_it_convert_twice(new_drive, new_old, lost):
    faulty = FaultyDrive(new_drive(24 * MIB))
    old = new_old("plain", drive=Path(faulty.path))
    # It stops near the end, with the first of the old data cleared away.
    faulty.make_unwritable(24 * MIB - 4096)
    strongbox(*old.command, "--nugget-flakes", 4, "--spares", 40, "--size", "9M", status=1)
    faulty.heal()
    found = summaries(old.drive)
    assert sorted(found) == list(range(len(found))) and len(found) > 8
    for batch in (0, 1) if lost == "the last two" else range(2, len(found) - 1):
        for at in found[batch]:
            poke(old.drive, at, bytes(4096))
    if lost == "the last two":
        before = read_all(old.drive)
        refused(6, "older than its data", *old.command)
        assert read_all(old.drive).startswith(before)
    strongbox(*old.command, *["--accept-loss"] * (lost == "the last two"))
    old.check_converted()


@pytest.mark.parametrize("kind", ["plain", "format1"])
@pytest.mark.parametrize(("first", "then"), [(4096, 512), (512, 4096)])
def test_a_cut_start_is_undone_on_a_copy_with_other_sectors(
    rig, new_drive, new_old, kind, first, then
):
    faulty = FaultyDrive(new_drive(12 * MIB, first))
    old = new_old(kind, "--nugget-flakes", 16, "--size", "8M", drive=Path(faulty.path))
    # The drive fails from the moment that the signatures are spoilt.
    for skip in range(99):
        faulty.fail("wf", skip=skip)
        strongbox(*old.command, *SMALL, status=1)
        faulty.heal()
        if direct_read(old.drive, 0, 64 << 10).count(b"strongbox-converting") > (first == 512):
            break
    assert direct_read(old.drive, 0, 4096)[264] == 0
    old.drive = rig.loop(12 * MIB, then)
    poke(old.drive, 0, read_all(Path(faulty.path)))
    strongbox(*old.command, *SMALL)
    old.check_converted()


@pytest.mark.guests("uml")
def test_a_half_converted_copy_is_no_way_back(new_old, flawed, counter):
    old = new_old("plain", drive=Path(flawed.path), counter=counter)
    stop_half_way(old, flawed, *SMALL)
    flawed.message("disable")
    half = read_all(old.drive)
    strongbox(*old.command)
    old.check_converted()
    poke(old.drive, 0, half)
    strongbox(*old.command)
    refused(6, "rolled back", "open", old.drive, NAME)


@pytest.mark.parametrize("kinds", ["r", "w", "f"])
def test_one_failed_request_anywhere_loses_nothing(new_drive, new_old, kinds):
    faulty = FaultyDrive(new_drive(12 * MIB))
    old = new_old("format1", "--nugget-flakes", 16, "--size", "8M", drive=Path(faulty.path))
    for skip in range(0, 400, 7):
        faulty.fail(kinds, skip=skip, count=1)
        if not strongbox(*old.command, *SMALL, status=None).returncode:
            break
    faulty.heal()
    strongbox(*old.command, *SMALL)
    old.check_converted()
    assert skip or kinds == "r"


@pytest.mark.guests("uml")
def test_one_wrong_read_of_format_1_loses_nothing(new_drive, new_old):
    faulty = FaultyDrive(new_drive(12 * MIB))
    old = new_old("format1", "--nugget-flakes", 16, "--size", "8M", drive=Path(faulty.path))
    image = read_all(old.drive)
    faulty.heal()
    strongbox(*old.command, *SMALL)
    reads = faulty.counts().reads
    for skip in range(0, reads, -(-reads // (24 * SCALE))):
        poke(old.drive, 0, image)
        faulty.fail("r", skip=skip, count=1, how="zeroed")
        has_stopped = strongbox(*old.command, *SMALL, status=None).returncode
        faulty.heal()
        if has_stopped:
            strongbox(*old.command, *SMALL)
        old.check_converted()


@pytest.mark.guests("uml")
def test_one_wrong_read_of_the_ring_does_not_hide_the_last_flush(new_drive, new_old):
    faulty = FaultyDrive(new_drive(12 * MIB))
    old = new_old("format1", "--nugget-flakes", 16, "--size", "8M", drive=Path(faulty.path))
    with old.opened() as device:
        for _ in range(3):
            poke(device, 5 * MIB, os.urandom(4096))
        old.content = direct_read(device, 0, 8 * MIB)
        crashed = direct_read(old.drive, 0, 12 * MIB)
    ring = [crashed[at : at + 16] for at in range(16 * 4096, 80 * 4096, 4096)]
    sequences = [(head[:8] == b"SBXCOMIT", int.from_bytes(head[8:], "little")) for head in ring]
    assert sequences.count(max(sequences)) == 1
    newest = (16 + sequences.index(max(sequences))) * 4096
    for skip in itertools.count():
        poke(old.drive, 0, crashed)
        faulty.fail("r", skip=skip, count=1, how="zeroed", where=range(newest, newest + 4096))
        has_stopped = strongbox(*old.command, *SMALL, status=None).returncode
        has_struck = faulty.counts().failed
        faulty.heal()
        if has_stopped:
            strongbox(*old.command, *SMALL)
        old.check_converted()
        if not has_struck:
            break
    assert skip


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_stops_it_and_a_terminal_sees_the_time_left(rig, new_old, how):
    old = new_old("plain")
    slow = rig.stack("slow", f"0 {24 * MIB // 512} delay {old.drive} 0 0 {old.drive} 0 150")
    words = ["strongbox", *map(str, ("convert", slow, *old.command[2:], *SMALL))]
    ours, theirs = os.openpty()
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stderr=theirs) as process:
        screen = b""
        while not re.search(rb"convert: [\d.]+%, .* of .*, \d+:\d\d:\d\d left", screen):
            screen += os.read(ours, 4096)
        process.send_signal(how)
    assert process.returncode == (1 if how == signal.SIGINT else -how)
    os.close(ours)
    os.close(theirs)
    run("dmsetup", "remove", "--retry", "slow")
    assert "Going on" in strongbox(*old.command).stderr
    old.check_converted()
