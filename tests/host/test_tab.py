# SPDX-License-Identifier: GPL-2.0
"""/etc/strongboxtab: its syntax, and what the generator and the initramfs hook make of it."""

import os
import subprocess
from pathlib import Path

import pytest
from tool import Word, make_key, make_volume, sparse, strongbox

import lab

UUID = "12345678-1234-4321-8765-123456789abc"
GOOD = "good /dev/absent none counter=none"


def with_tab(
    directory: Path, text: str | bytes, *words: Word, status: int = 0
) -> subprocess.CompletedProcess[str]:
    path = directory / "tab"
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return strongbox(*words, status=status, env=os.environ | {"STRONGBOXTAB": str(path)})


def units(directory: Path, text: str, status: int = 0) -> dict[str, list[str]]:
    """The lines of each file that the generator writes; none for a link."""
    out = directory / "units"
    out.mkdir()
    with_tab(directory, text, "tab", "units", out, status=status)
    return {
        str(path.relative_to(out)): [] if path.is_symlink() else path.read_text().splitlines()
        for path in out.glob("*/*")
    }


def test_a_file_from_any_editor_is_read(tmp_path: Path) -> None:
    text = (
        "\ufeff# name device key options\r\n\r\n \t \n"
        f'one\tUUID="{UUID.upper()}"\t-\tcounter=tpm:0x1500000,discard # remark\r\n'
        "  tw\\040o  LABEL=Größe\\040#1  /etc/a\\040key  counter=dev:8:/dev/absent,wait=0\n"
        "#three\n"
        "four PARTLABEL=x none counter=rpmb:mmcblk0rpmb:1:a:b,seal=flush,cache=1M"
    )
    assert with_tab(tmp_path, text, "tab", "check", "-v").stdout.splitlines() == [
        "Line 4 is good: one.",
        "Line 5 is good: tw o.",
        "Line 7 is good: four.",
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (b"alone", "needs a name and a device"),
        (b"a /dev/a none counter=none more", "at most 4 fields"),
        (b"a sda none counter=none", "A device is a full path"),
        (b"a LABEL= none counter=none", "A device is a full path"),
        (b"a UUID=1234 none counter=none", "`1234` is not a UUID"),
        (b"a /dev/a counter=none", "The key file is a full path"),
        (b"a /dev/a", "needs the option counter="),
        (b"a /dev/a none counter=disk", "Bad counter"),
        (b"a /dev/a none counter", "counter= takes a counter"),
        (b"a /dev/a none countre=none", "Unknown option `countre`"),
        (b"a /dev/a none counter=none,", "An option is empty"),
        (b"a /dev/a none counter=none,counter=tpm:0x1500000", "given twice"),
        (b"a /dev/a none counter=none,readonly=no", "takes no value"),
        (b"a /dev/a none counter=none,wait=-1", "takes a number of seconds"),
        (b"a /dev/a none counter=none,cache=lots", "takes a size"),
        (b"a /dev/a none counter=none,cache=15K", "from 16K to 16G"),
        (b"a /dev/a none counter=none,cache=17G", "from 16K to 16G"),
        (b"a /dev/a none counter=none,background-rate=20", "from 1K to 1T"),
        (b"a /dev/a none counter=none,background-rate=2T", "from 1K to 1T"),
        (b"a /dev/a none counter=none,seal=604801", "0 to 604800 seconds"),
        (b"a /dev/a none counter=none,key-slot=32", "from 0 to 31"),
        (b"a /dev/a none counter=none,tries=1001", "from 0 to 1000"),
        (b"a /dev/a /dev/k counter=none,volume-key,keyfile-size=32", "the whole key file"),
        (b"a /dev/a none counter=none,credential", "needs a key file"),
        (b"a /dev/a none counter=tee:0,lock-on-sleep", "freezes tee-supplicant"),
        (b"a /dev/a none counter=tee:0,initramfs,seal=flush", "would fail flushes"),
        (b"../a /dev/a none counter=none", "A name is plain text"),
        (b"good /dev/b none counter=none", "taken by line 1"),
        (b"a\\9 /dev/a none counter=none", "three octal digits"),
        (b"a\\000b /dev/a none counter=none", "three octal digits"),
        (b"a /dev/a /k\\012[Service] counter=none", "`/k\\x0a[Service]` is not plain"),
        (b"a LABEL=\x1b[2J\xff none counter=none", "`LABEL=\\x1b[2J\\xff` is not plain"),
        (b'"a" /dev/a none counter=none', "A name takes no quotes"),
        (b'a LABEL="my data none counter=none', "quote is not closed"),
        (b'a "/dev/"a none counter=none', "follows a closing quote"),
        (b"a LABEL=my data none counter=none", "quote one that holds a space"),
        (b"a /dev/a none counter=none, discard", "none among the options"),
        (b'a LABEL="" none counter=none', "A device is a full path"),
        ("a LABEL=\u201cdata\u201d none counter=none".encode(), "typographic quote"),
        ("a /dev/a\u00a0 none counter=none".encode(), "no-break or invisible space"),
        ("a\u200b /dev/a none counter=none".encode(), "no-break or invisible space"),
        (b"a /dev/a none counter=dev:0:PARTLABEL=counters", "by its full path"),
        (b"a LABEL=" + b"x" * 48 + b" none counter=none", "at most 47 bytes"),
        (b"a PARTUUID=1234 none counter=none", "not a partition's UUID"),
        (b"a /dev/a /k counter=none,keyfile-size=9M", "at most 8 MiB"),
        (b"# remark\ra /dev/a none counter=none", "end lines with LF or CRLF"),
        ("a /dev/a".encode("utf-16-le"), "save the file as UTF-8"),
        (b"-" * 100 + b" /dev/a none counter=none", "too long for a systemd unit"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_count(tmp_path: Path, line: bytes, message: str) -> None:
    text = GOOD.encode() + b"\n\n" + line + b"\nlast /dev/z none counter=none\n"
    done = with_tab(tmp_path, text, "tab", "check", "-v", status=1)
    complaint, place = (said for said in done.stderr.splitlines() if "Warning" not in said)
    assert message in complaint
    assert place == f"That is line 3 of {tmp_path / 'tab'}."
    assert done.stdout == "Line 1 is good: good.\nLine 4 is good: last.\n"


@pytest.mark.parametrize(
    "line",
    [
        'my\\040data "LABEL=Bob\'s #1" "/etc/a key" "counter=dev:16:/dev/A,initramfs,Seal=FLUSH"',
        "my\\040data LABEL=\"Bob's #1\" '/etc/a key' counter='dev:16:/dev/A','initramfs'",
        "my\\040data label=Bob's\\040#1 /etc/a\\040key Counter=DEV:0X10:/dev/A,INITRAMFS",
    ],
)
def test_quotes_and_case_change_nothing(tmp_path: Path, line: str) -> None:
    needs = with_tab(tmp_path, line, "tab", "initramfs").stdout.splitlines()
    assert needs[1:] == ["counter dev", "secret /etc/a key", "device /dev/A", "tokens unknown"]
    assert "strongbox@my\\x20data.service.d/strongboxtab.conf" in units(tmp_path, line)

    image = make_volume(sparse(tmp_path / "image"), "--label", "Bob's #1")
    done = with_tab(tmp_path, line, "recover", image, "--accept-rollback", status=7)
    assert "dev:16:/dev/A" in done.stderr


def test_a_quoted_value_keeps_its_commas(tmp_path: Path) -> None:
    line = 'a /dev/a NONE counter=rpmb:rpmb0:1:a:b,rpmb-key-file="/etc/a,b c",initramfs'
    assert with_tab(tmp_path, line, "tab", "initramfs").stdout.count("secret /etc/a,b c\n")


def test_a_file_that_cannot_be_read_is_not_an_empty_one(tmp_path: Path) -> None:
    done = with_tab(tmp_path, f"{GOOD}\n".encode("utf-16"), "tab", "check", status=1)
    assert done.stderr == f"{tmp_path / 'tab'} is UTF-16: save the file as UTF-8.\n"
    (tmp_path / "link").symlink_to("gone")
    for name, cause in (("link", "a file that does not exist"), (".", "Is a directory")):
        environment = os.environ | {"STRONGBOXTAB": str(tmp_path / name)}
        assert cause in strongbox("tab", "check", status=1, env=environment).stderr


@pytest.mark.parametrize("device", [f"UUID={UUID.upper()}", "LABEL=my\\040data", "{image}"])
def test_other_verbs_take_the_counter_of_the_drive(tmp_path: Path, device: str) -> None:
    image = make_volume(sparse(tmp_path / "image"), "--uuid", UUID, "--label", "my data")
    text = f"{GOOD}\ndata {device.format(image=image)} none counter=tpm:0x1500007\n"
    done = with_tab(tmp_path, text, "recover", image, "--accept-rollback", status=7)
    assert "not to tpm:0x1500007" in done.stderr


def test_units_follow_the_options(tmp_path: Path) -> None:
    made = units(
        tmp_path,
        "root LABEL=root /etc/k counter=none,initramfs\n"
        "data /dev/mapper/vg-lv /keys/k counter=dev:0:/dev/sdb1\n"
        "bad line\n"
        "spare /srv/image none counter=none,noauto\n"
        "far /dev/nbd0 none counter=none,_netdev,nofail\n",
        status=1,
    )
    assert {path for path in made if ".wants/" in path} == {
        "sysinit.target.wants/strongbox@root.service",
        "sysinit.target.wants/strongbox@data.service",
        "remote-fs.target.wants/strongbox@far.service",
    }
    root, data, spare, far = (
        made[f"strongbox@{name}.service.d/strongboxtab.conf"]
        for name in ("root", "data", "spare", "far")
    )
    assert set(data) == {
        "[Unit]",
        "Wants=blockdev@dev-mapper-data.target",
        "Before=blockdev@dev-mapper-data.target",
        "Before=sysinit.target",
        "Conflicts=umount.target",
        "After=blockdev@dev-mapper-vg\\x2dlv.target",
        'RequiresMountsFor="/keys/k"',
        "After=blockdev@dev-sdb1.target",
    }
    assert "Conflicts=umount.target" not in root
    assert "Before=sysinit.target" not in spare
    assert "dev-mapper-spare.device.requires/strongbox@spare.service" in made
    assert "Wants=network-online.target" in far
    assert "Before=remote-fs.target" not in far
    assert "dev-mapper-far.device.d/strongboxtab.conf" not in made


@pytest.mark.parametrize("counter", ["tee:0", "tpm:0x1500000", "none"])
def test_a_counter_that_optee_may_keep_is_ordered_after_its_supplicant(
    tmp_path: Path, counter: str
) -> None:
    made = units(tmp_path, f"root /dev/a none counter={counter},initramfs")
    root = made["strongbox@root.service.d/strongboxtab.conf"]
    supplicant = made.get("tee-supplicant.service.d/strongboxtab.conf", [])
    assert ("After=strongbox-seal.service" in root) == (counter != "none")
    assert ("DefaultDependencies=no" in supplicant) == (counter != "none")
    template = made.get("tee-supplicant@.service.d/strongboxtab.conf", [])
    assert ["Restart=always" in unit for unit in (supplicant, template)] == [counter != "none"] * 2
    assert ("Wants=tee-supplicant.service" in root) == (counter == "tee:0")


def test_names_and_paths_stay_text_in_units(tmp_path: Path) -> None:
    made = units(tmp_path, '.a-$b\\040%é /dev/a /k\\040"%h\\134 counter=none\n')
    service = r"strongbox@\x2ea\x2d\x24b\x20\x25\xc3\xa9.service"
    node = r"dev-mapper-.a\x2d\x5cx24b\x5cx20\x5cx25\x5cxc3\x5cxa9"
    assert f"{node}.device.requires/{service}" in made
    assert r'RequiresMountsFor="/k \"%%h\\"' in made[f"{service}.d/strongboxtab.conf"]


@pytest.mark.parametrize("option", ["", ",lock-on-sleep"])
def test_sleep_is_taken_over_only_for_an_entry_that_asks(tmp_path: Path, option: str) -> None:
    units = tmp_path / "units"
    units.mkdir()
    with_tab(tmp_path, f"a /dev/a none counter=none{option}", "tab", "units", units, "/lib/hook")
    found = [path.read_text() for path in units.glob("systemd-*.service.d/*")]
    assert found == ["[Unit]\n[Service]\nExecStart=\nExecStart=/lib/hook\n"] * 3 * bool(option)


def test_the_initramfs_gets_only_its_own_entries(tmp_path: Path) -> None:
    lines = [
        "a LABEL=a /etc/a\\040key counter=rpmb:rpmb0:1:a:b,initramfs,rpmb-key-file=/etc/chip",
        "b LABEL=b /etc/b.cred counter=tpm:0x1500000,initramfs,credential",
        "c LABEL=c /dev/sdc counter=none,initramfs,keyfile-size=32",
        "d LABEL=d /etc/d.key",
    ]
    assert with_tab(tmp_path, "\r\n".join(lines), "tab", "initramfs").stdout.splitlines() == [
        *(f"entry {lines[0]}", "counter rpmb", "secret /etc/a key", "secret /etc/chip"),
        "tokens unknown",
        *(f"entry {lines[1]}", "counter tpm", "program systemd-creds", "file /etc/b.cred"),
        "tokens unknown",
        *(f"entry {lines[2]}", "counter none", "device /dev/sdc", "tokens unknown"),
    ]


def test_unlocks_take_turns(tmp_path: Path) -> None:
    """systemd starts every entry at once, and this guest has the memory for one of them."""
    key, drives = make_key(tmp_path / "key"), [sparse(tmp_path / name) for name in "abc"]
    cost = ("--pbkdf-memory", 45000, "--pbkdf-force-iterations", 4, "--pbkdf-parallel", 1)
    for drive in drives:
        strongbox("format", drive, "--counter", "none", "--key-file", key, *cost)
    script = """
        export STRONGBOXTAB=/tmp/tab
        for n in 0 1 2; do echo "$n /dev/drive$n $SCRATCH/key counter=none,headless"; done >/tmp/tab
        echo 0 1 2 | xargs -n1 -P3 strongbox tab open
        dmsetup status | grep -c 'strongbox rw'
    """
    result = lab.boot("uml", script, drives=drives, scratch=tmp_path, memory=112, timeout=900)
    # On a slow host, one may say that it is waiting.
    assert result.output.splitlines()[-1] == "3"
