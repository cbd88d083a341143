# SPDX-License-Identifier: GPL-2.0
"""strongbox tab check: entries that parse, but could never open."""

import os
import subprocess
from pathlib import Path

import pytest
from tool import digest, make_key, make_volume, sparse, strongbox
from tool.advice import follow

A, B, C = "/dev/absent-a", "/dev/absent-b", "/dev/absent-c"
TPM = "none counter=tpm:0x1500000"


def check(directory: Path, *lines: str, status: int) -> subprocess.CompletedProcess[str]:
    (directory / "tab").write_text("\n".join(lines))
    environment = os.environ | {"STRONGBOXTAB": str(directory / "tab")}
    return strongbox("tab", "check", "-v", status=status, env=environment)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (f"{A} {TPM}", f"{B} none counter=TPM:22020096", "taken by line 1"),
        (f"{A} none counter=dev:0:{C}", f"{B} none counter=dev:8:{C}", "taken by line 1"),
        (f"{A} none counter=rpmb:rpmb0:1:a:b", f"{B} none counter=rpmb:rpmb0:1:a:c", "taken by"),
        (f"{A} {TPM}", f"{A} none counter=none", "Line 1 opens that drive already"),
        (f"{A} {TPM}", f"{B} none counter=dev:0:{B}", "on another drive"),
        (f"{A} {TPM}", "/dev/mapper/b none counter=none", "b needs itself"),
        (f"{A} {TPM}", f"{B} /dev/mapper/a counter=none,initramfs", "the initramfs does not open"),
        (f"{A} {TPM}", "/srv/image none counter=none,initramfs", "initramfs has no /srv/image"),
        (f"{A} none counter=dev:0:/dev/mapper/b", f"{B} {TPM}", "a needs b, so put it after"),
    ],
)
def test_entries_that_contradict_each_other(
    tmp_path: Path, first: str, second: str, message: str
) -> None:
    done = check(tmp_path, f"a {first}", f"b {second}", status=1)
    assert message in done.stderr
    assert done.stdout.count("is good") == 1


def test_what_may_be_there_at_boot_is_only_warned_of(tmp_path: Path) -> None:
    lines = (
        f"a {A} none counter=dev:0:{C}",
        f"b /dev/mapper/a none counter=dev:16:{C}",
        f"again {A} none counter=dev:0:{C},noauto",
    )
    done = check(tmp_path, *lines, status=0)
    assert f"line 1 does not open as things are: There is no drive {A}." in done.stderr
    assert f"{C} is missing" in done.stderr


@pytest.mark.parametrize(
    ("rest", "status", "message"),
    [
        ("{image} {key} counter=none,headless", 0, ""),
        ("{image} {wrong} counter=none", 0, "No key slot takes"),
        ("{image} {wrong} counter=none,headless", 1, "No key slot takes"),
        ("{image} {key} counter=none,headless,keyfile-size=33", 1, "shorter than"),
        ("{image} {key} counter=none,headless,volume-key", 1, "not the master key"),
        ("{image} {key}.absent counter=none", 0, "Cannot open the key file"),
        ("{image} none counter=none,key-slot=5", 1, "not in use"),
        ("{image} none counter=tpm:0x1500000", 1, "is bound to the counter none"),
        ("{bare} {key} counter=none,volume-key", 0, ""),
        ("{bare} {key} counter=none", 1, "has no key slots"),
        ("{key} none counter=none", 1, "not a StrongBox volume"),
    ],
)
def test_a_drive_that_is_there_is_tried(
    tmp_path: Path, rest: str, status: int, message: str
) -> None:
    key, wrong = make_key(tmp_path / "key"), make_key(tmp_path / "wrong")
    image, bare = make_volume(sparse(tmp_path / "image"), "-d", key), sparse(tmp_path / "bare")
    strongbox("format", bare, "--counter", "none", "--no-keyslots", "--volume-key-file", key)
    before = digest(image)
    line = "a " + rest.format(image=image, bare=bare, key=key, wrong=wrong)
    said = check(tmp_path, line, status=status).stderr
    assert message in said and bool(said) == bool(message)
    assert digest(image) == before


def test_a_counter_that_is_named_in_part(tmp_path: Path) -> None:
    image = make_volume(sparse(tmp_path / "my image"))
    said = check(tmp_path, f'a "{image}" none counter=tpm', status=1).stderr
    assert "counter:" in follow(said, "To see its name").stdout
