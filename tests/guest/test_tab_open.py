# SPDX-License-Identifier: GPL-2.0
"""strongbox tab open: what the systemd unit and the initramfs run."""

import os
import shlex
import shutil
import struct
import subprocess
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path

import pytest
from tool import (
    CHEAP,
    PASSPHRASE,
    Word,
    dump,
    make_key,
    make_volume,
    on_terminal,
    poke,
    refused,
    run,
    sparse,
    strongbox,
)
from tool.advice import follow
from tool.rig import Rig, leftovers, mappings, status

# These test programs, which the kernel's checkers would only slow down.
pytestmark = pytest.mark.guests("uml")


@pytest.fixture
def rig(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Rig]:
    monkeypatch.setenv("STRONGBOXTAB", str(tmp_path / "tab"))
    made = Rig(tmp_path)
    yield made
    made.clear()


def write_tab(*lines: str) -> None:
    Path(os.environ["STRONGBOXTAB"]).write_text("\n".join(lines))


def askpass(rig: Rig, *answers: str) -> Path:
    """A program that gives each answer in turn, and logs its questions beside itself."""
    program = rig.directory / "askpass"
    program.write_text(
        '#!/bin/sh\nprintf "%s\\n" "$1" >>"$0.log"\nturn=$(wc -l <"$0.log")\n'
        f'set -- x {shlex.join(answers)}\nshift "$turn"\nprintf %s "${{1?}}"\n'
    )
    program.chmod(0o755)
    return program


def questions(program: Path) -> list[str]:
    return program.with_suffix(".log").read_text().splitlines()


def partition(rig: Rig, label: str, identity: uuid.UUID) -> Path:
    """The one partition of a new drive with a GPT."""
    drive, last = rig.loop(), 32767
    entry = b"\1" * 16 + identity.bytes_le + struct.pack("<QQQ", 2048, last - 2048, 0)
    entries = (entry + label.encode("utf-16-le")).ljust(128 * 128, b"\0")
    rest = struct.pack("<4xQQQQ16sQIII", 1, last, 34, last - 33, b"\2" * 16, 2, 128, 128,
                       zlib.crc32(entries))  # fmt: skip
    start = b"EFI PART" + struct.pack("<II", 0x10000, 92)
    poke(drive, 446, struct.pack("<4xB3xII48xH", 0xEE, 1, last, 0xAA55))
    poke(drive, 512, start + struct.pack("<I", zlib.crc32(start + bytes(4) + rest)) + rest)
    poke(drive, 1024, entries)
    # A loop device keeps the partitions of its last file.
    run("partx", "--delete", drive, status=None)
    run("partx", "--add", drive)
    return Path(f"{drive}p1")


@pytest.mark.parametrize("tag", ["UUID", "LABEL", "PARTUUID", "PARTLABEL"])
def test_a_drive_is_found_by_each_tag(rig: Rig, tag: str) -> None:
    identity = uuid.uuid4()
    make_volume(rig.loop(), "--label", "another")
    drive = make_volume(partition(rig, "my part", identity), "--label", "Größe")
    values = {
        "UUID": dump(drive)["uuid"],
        "LABEL": "Größe",
        "PARTUUID": identity,
        "PARTLABEL": "my\\040part",
    }
    write_tab(f"box {tag}={values[tag]} none counter=none,wait=1")
    try:
        strongbox("tab", "open")
        assert status()["device"] == str(drive)
        strongbox("close", "box")
        write_tab(f"other {tag}={values[tag]} none counter=none,readonly")
        strongbox("open", drive, "box")
        assert status()["state"] == "ro"
    finally:
        strongbox("close", "box", status=None)
        run("partx", "--delete", drive)


def test_every_entry_opens_with_its_options(rig: Rig) -> None:
    key, master, padded = (rig.directory / name for name in ("key", "master", "padded"))
    padded.write_bytes(b"head" + make_key(key).read_bytes() + b"tail")
    make_volume(rig.loop(), "--key-file", key, "--label", "my $(data)")
    part = make_volume(rig.loop(), "--key-file", key)
    bare = rig.loop()
    strongbox("format", bare, "--counter=none", "--no-keyslots", "--volume-key-file",
              make_key(master))  # fmt: skip
    write_tab(
        f"one LABEL=my\\040$(data) {key} counter=none,discard,seal=flush,cache=1M",
        "absent /dev/absent none counter=none,nofail,wait=1",
        f"two {part} {padded} counter=none,readonly,keyfile-offset=4,keyfile-size=32",
        "later /dev/absent none counter=none,noauto",
        f"-three {bare} {master} counter=none,volume-key",
    )
    assert "absent stays closed" in strongbox("tab", "open", stdin="").stderr
    assert mappings() == {"one", "two", "-three"}
    options = run("dmsetup", "table", "one").stdout.split()[8:]
    assert set(options) == {"allow_discards", "seal:flush", "cache_kib:1024"}
    assert (status("one")["state"], status("two")["state"]) == ("rw", "ro")

    strongbox("close", "--", "-three")
    key.unlink()
    strongbox("tab", "open", "one", stdin="")
    write_tab(f"one {part} none counter=none")
    refused(5, "open already, but not on", "tab", "open", "one")
    refused(1, "no good entry for other", "tab", "open", "other")


@pytest.mark.parametrize(
    "limits",
    [
        "cache=16K,background-rate=1K,seal=0,key-slot=31,tries=0",
        "cache=16G,background-rate=1T,seal=604800,key-slot=31,tries=1000",
    ],
)
def test_the_most_extreme_good_line_opens(rig: Rig, limits: str) -> None:
    write_tab(f"box {make_volume(rig.loop(), '--key-slot', 31)} none counter=none,{limits}")
    strongbox("tab", "open")
    assert status()["state"] == "rw"


def test_a_late_drive_counter_and_key_are_waited_for(rig: Rig) -> None:
    trusted, stick = rig.loop(), rig.loop()
    links = {what: Path(f"/dev/late-{what}") for what in ("drive", "counter", "key")}
    stick.write_bytes(PASSPHRASE.encode())
    drive = make_volume(rig.loop(), counter=f"dev:0:{trusted}")
    write_tab(
        f"box {links['drive']} {links['key']} counter=dev:0:{links['counter']},wait=240,"
        f"keyfile-size={len(PASSPHRASE)},headless"
    )
    with subprocess.Popen(["strongbox", "tab", "open"], stderr=subprocess.PIPE, text=True) as tool:
        for (what, link), device in zip(links.items(), (drive, trusted, stick), strict=True):
            assert tool.stderr.readline().startswith(f"Waiting for the {what} ")
            assert not mappings()
            link.symlink_to(device)
    for link in links.values():
        link.unlink()
    assert tool.returncode == 0
    assert status()["counter"] == "dev"


def test_a_program_helps_only_while_something_is_missing(rig: Rig) -> None:
    """As mdadm does, it starts the drive after some turns. Its failures end nothing."""
    drive, late, program = make_volume(rig.loop()), rig.directory / "a b", rig.directory / "help"
    program.write_text(
        f'#!/bin/sh\necho "$1" >>"$0.log"\n[ $(wc -l <"$0.log") = 2 ] && ln -s {drive} "$1"\n'
    )
    program.chmod(0o755)
    write_tab(f'box "{late}" none counter=none')
    strongbox("tab", "open", "--meanwhile", program, "--longer-wait", 5)
    assert (questions(program), mappings()) == ([str(late)] * 2, {"box"})
    write_tab("other /dev/absent none counter=none,wait=1")
    refused(4, "There is no drive", "tab", "open", "--longer-wait", 100000)


def test_what_never_comes_is_named_before_any_question(rig: Rig) -> None:
    drive, program, before = make_volume(rig.loop()), askpass(rig), leftovers()
    write_tab("a LABEL=none none counter=none,wait=1", f"b {drive} - counter=dev:0:/dev/no,wait=1")
    refused(4, "There is no drive LABEL=none", "tab", "open", "a", "--askpass", program)
    refused(7, "/dev/no is missing", "tab", "open", "b", "--askpass", program)
    assert not program.with_suffix(".log").exists()
    assert leftovers() == before


def test_the_passphrase_is_asked_for_until_the_tries_run_out(rig: Rig) -> None:
    write_tab(f"$a\\040%b {make_volume(rig.loop())} none counter=none,tries=2")
    program = askpass(rig, "wrong", "", "wrong", PASSPHRASE)
    refused(2, "The passphrase is empty", "tab", "open", "--askpass", program)
    assert not mappings()
    strongbox("tab", "open", "--askpass", program)
    assert questions(program) == ["Enter passphrase for $a %b:"] * 4
    strongbox("close", "$a %b")
    refused(2, "askpass has failed", "tab", "open", "--askpass", program)


@pytest.mark.parametrize("trouble", ["missing", "wrong", "empty", "short", "master", "credential"])
def test_a_passphrase_stands_in_for_the_key_file(rig: Rig, trouble: str) -> None:
    drive, key = make_volume(rig.loop()), make_key(rig.directory / "key")
    strongbox("key", "add", drive, key, *CHEAP)
    entry = f"box {drive} {key} counter=none,key-slot=1,keyfile-size=32"
    if trouble == "missing":
        key.unlink()
    elif trouble == "wrong":
        make_key(key)
    elif trouble in ("empty", "short"):
        os.truncate(key, 31 if trouble == "short" else 0)
    elif trouble == "master":
        os.truncate(key, 33)
        entry = f"box {drive} {key} counter=none,volume-key"
    else:
        entry += ",credential"
    write_tab(f"{entry},headless")
    strongbox("tab", "open", status=2)
    write_tab(entry)
    dialogue = [("passphrase for", "wrong"), ("passphrase for", PASSPHRASE)]
    code, screen = on_terminal(["tab", "open"], dialogue)
    assert (code, mappings()) == (0, {"box"}), screen


def test_a_rollback_is_refused_with_no_further_question(rig: Rig) -> None:
    counter = f"dev:0:{rig.loop()}"
    drive = make_volume(rig.loop(), counter=counter)
    old, program = drive.read_bytes(), askpass(rig, PASSPHRASE, PASSPHRASE)
    write_tab(f"box {drive} none counter={counter}")
    strongbox("tab", "open", "--askpass", program)
    strongbox("close", "box")
    drive.write_bytes(old)
    refused(6, "has been rolled back", "tab", "open", "--askpass", program)
    assert len(questions(program)) == 2
    assert not mappings()


def test_a_passphrase_stands_in_for_a_key_device_that_is_too_short(rig: Rig) -> None:
    drive, stick, program = make_volume(rig.loop()), rig.loop(), askpass(rig, PASSPHRASE)
    write_tab(f"box {drive} {stick} counter=none,keyfile-offset=1G,keyfile-size=32")
    strongbox("tab", "open", "--askpass", program)
    assert (len(questions(program)), mappings()) == (1, {"box"})


def test_no_passphrase_is_asked_for_when_none_could_help(rig: Rig) -> None:
    drive, program = make_volume(rig.loop()), askpass(rig, PASSPHRASE)
    strongbox("erase", drive)
    write_tab(f"box {drive} {make_key(rig.directory / 'key')} counter=none")
    refused(2, "has been erased", "tab", "open", "--askpass", program)
    assert not program.with_suffix(".log").exists()


def test_an_open_entry_leaves_no_key_and_no_blocked_signal_for_the_next(rig: Rig) -> None:
    key, program = make_key(rig.directory / "key"), rig.directory / "askpass"
    first, second = make_volume(rig.loop(), "--key-file", key), make_volume(rig.loop())
    program.write_text(
        '#!/bin/sh\ngrep SigBlk /proc/$PPID/status >"$0.log"\n'
        f'until ! grep -q {dump(first)["uuid"]} /proc/keys; do sleep 1; done\n'
        f"printf %s {shlex.quote(PASSPHRASE)}\n"
    )
    program.chmod(0o755)
    write_tab(f"one {first} {key} counter=none", f"two {second} none counter=none")
    strongbox("tab", "open", "--askpass", program, timeout=60)
    assert mappings() == {"one", "two"}
    assert int(questions(program)[0].split()[1], 16) == 0


def table_options(name: str) -> set[str]:
    return set(run("dmsetup", "table", name).stdout.split()[8:])


@pytest.mark.parametrize("found_by", ["name", "path", "uuid"])
def test_open_honours_all_of_an_entry(rig: Rig, found_by: str) -> None:
    key, padded = make_key(rig.directory / "key"), rig.directory / "padded"
    padded.write_bytes(b"head" + key.read_bytes() + b"tail")
    drive = make_volume(rig.loop(), "--key-file", key)
    start = {
        "name": "box /dev/elsewhere",
        "path": f"other {drive}",
        "uuid": f"other UUID={dump(drive)['uuid']}",
    }[found_by]
    write_tab(
        f"{start} {padded} counter=none,readonly,discard,seal=flush,cache=1M,background-rate=2M,"
        "keyfile-offset=4,keyfile-size=32,headless"
    )
    wanted = {"allow_discards", "seal:flush", "cache_kib:1024", "background_kibps:2048"}
    for words in ((), ("--counter", "none")):
        strongbox("open", drive, "box", *words, stdin="")
        assert (table_options("box"), status()["state"]) == (wanted, "ro")
        strongbox("close", "box")
    if found_by != "name":
        assert set(strongbox("table", drive, "--key-file", key).stdout.split()[8:]) == wanted

    padded.unlink()
    refused(2, "Cannot open the key file", "open", drive, "box")
    strongbox("open", drive, "box", "--key-file", key, "--seal", 7, "--cache", "2M")
    assert table_options("box") >= {"allow_discards", "seal:7", "cache_kib:2048"}


def test_open_takes_the_slot_the_tries_and_the_wait_of_an_entry(rig: Rig) -> None:
    drive, late = make_volume(rig.loop()), rig.directory / "late"
    strongbox("key", "add", drive, *CHEAP, stdin=f"{PASSPHRASE}\nsecond\n")
    write_tab(f"box {late} none counter=none,key-slot=1,tries=1,wait=240")
    assert on_terminal(["open", drive, "box"], [("passphrase for", PASSPHRASE)])[0] == 2
    words = ["strongbox", "open", late, "box"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tool:
        assert tool.stderr.readline().startswith("Waiting for the drive")
        late.symlink_to(drive)
        tool.communicate("second\n")
    assert (tool.returncode, mappings()) == (0, {"box"})


def test_a_mapping_that_is_not_what_the_entry_describes_is_refused(rig: Rig) -> None:
    counter, image = f"dev:0:{rig.loop()}", sparse(rig.directory / "image")
    make_volume(image, counter=counter)
    other = make_volume(sparse(rig.directory / "other"))
    entry = f"box {image} none counter={counter},seal=flush"
    for said, drive, *options in (
        ("not on", other, "--counter=none"),
        ("no check for rollback", image, "--ignore-counter"),
        ("but read-only", image, f"--counter={counter}", "--seal=flush", "--readonly"),
        ("without the option seal:flush", image, f"--counter={counter}", "--seal=60"),
        ("with the option allow_d", image, f"--counter={counter}", "--seal=flush",
         "--allow-discards"),
    ):  # fmt: skip
        write_tab()
        strongbox("open", drive, "box", *options)
        write_tab(entry)
        refused(5, said, "tab", "open")
        strongbox("close", "box")

    strongbox("tab", "open")
    strongbox("tab", "open", stdin="")
    for said, line in (
        ("with the counter dev:0:", entry.replace("dev:0", "dev:16")),
        ("with the counter dev:0:", entry.replace(counter, "none")),
        ("but for writing", f"{entry},readonly"),
    ):
        write_tab(line)
        refused(5, said, "tab", "open")


def test_what_an_older_initramfs_opened_gets_the_options_of_its_entry(rig: Rig) -> None:
    entry = f"box {make_volume(rig.loop())} none counter=none,initramfs"
    write_tab(f"{entry},discard")
    strongbox("tab", "open")
    for more, options in ((",seal=flush", {"seal:flush"}), ("", set())):
        write_tab(entry + more)
        assert "Rebuild the initramfs" in strongbox("tab", "open", stdin="").stderr
        assert (table_options("box"), status()["state"]) == (options, "rw")


def test_entries_close_from_the_last_to_the_first(rig: Rig) -> None:
    key = make_key(rig.directory / "key")
    lower, root = (make_volume(rig.loop(), "--key-file", key) for _ in range(2))
    write_tab(
        f"root {root} {key} counter=none,initramfs",
        f"lower {lower} {key} counter=none",
        f"upper /dev/mapper/lower {key} counter=none",
        "never /dev/absent none counter=none,noauto",
    )
    strongbox("tab", "open", "lower")
    make_volume(Path("/dev/mapper/lower"), "--key-file", key)
    strongbox("tab", "open")
    strongbox("tab", "close", "lower", status=5)
    strongbox("tab", "close")
    assert mappings() == {"root"}
    for _ in range(2):
        strongbox("tab", "close", "root")
    assert not mappings()
    refused(1, "no good entry for other", "tab", "close", "other")


def added(*words: Word) -> tuple[list[str], str]:
    """The fields of the line that tab add writes to an empty file, and what it says."""
    write_tab()
    said = strongbox("tab", "add", *words).stderr
    return Path(os.environ["STRONGBOXTAB"]).read_text().split(), said


def test_an_added_entry_has_lasting_names_and_opens(rig: Rig) -> None:
    drive, trusted = partition(rig, "a", uuid.uuid4()), rig.loop()
    strongbox("format", drive, "--counter", f"dev:0:{trusted}", *CHEAP)
    tag = f"UUID={dump(drive)['uuid']}"
    disk = rig.stack("disk", f"0 28000 linear {drive} 0")
    assert added(disk, "box", "readonly")[0][1] == str(disk)
    run("dmsetup", "remove", "disk")

    line, said = added(drive, "box")
    assert line == ["box", tag, "none", f"counter=dev:0:{trusted}"]
    assert f"no lasting name for {trusted}" in said
    follow(said, "To open it now")
    assert status()["state"] == "rw"

    link = Path("/dev/disk/by-id/trusted")
    link.parent.mkdir(parents=True)
    try:
        link.symlink_to(trusted)
        # As in a chroot, which has none of the rescue system's notes.
        shutil.rmtree(os.environ["STRONGBOX_STATE"])
        line, _ = added(drive, "box", "initramfs")
        assert line == ["box", tag, "none", f"counter=dev:0:{link},initramfs"]
        strongbox("close", "box")
        strongbox("tab", "open")
        assert added("PARTLABEL=a", "box")[0][1] == "PARTLABEL=a"
        assert added('PARTLABEL="a"', "box")[0][1] == tag
    finally:
        shutil.rmtree("/dev/disk")


def test_a_copy_gets_no_entry_and_takes_the_uuid_from_its_origin(rig: Rig) -> None:
    drive, copy = (partition(rig, name, uuid.uuid4()) for name in "ab")
    strongbox("format", drive, "--counter", f"dev:0:{rig.loop()}", *CHEAP)
    run("dd", f"if={drive}", f"of={copy}", "bs=1M", "conv=fsync")
    refused(5, "is a copy", "tab", "add", copy, "box")
    assert added(drive, "box")[0][1] == str(drive)
